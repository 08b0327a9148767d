"""Seeded writes against a dictionary, with the server killed while they go on.

After each kill the items, both indexes, the totals and the stream must all show the same writes:
every acknowledged one, and the one in flight either whole or not at all.
"""

import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from botocore.exceptions import BotoCoreError, ClientError
from dynamodb_support import Table, by_key, index, streamed, typed

WRITERS = "abc"


def random_step(rng, table, pk, items):
    """A request, and the items by sort key as it leaves them. It may be one that must fail."""
    sk, other = rng.sample(range(6), 2)
    key, tag, after = {"pk": pk, "sk": sk}, rng.choice("xyz"), dict(items)
    count = items.get(sk, {}).get("n", 0)
    match rng.randrange(6):
        case 0:
            after[sk] = key | rng.choice([{}, {"tag": tag}])
            return lambda: table.put_item(Item=after[sk]), after
        case 1:
            after.pop(sk, None)
            return lambda: table.delete_item(Key=key), after
        case 2:
            after[sk] = items.get(sk, key) | {"tag": tag, "n": count + 1}
            return lambda: table.update(key, "SET tag = :tag ADD n :one", tag=tag, one=1), after
        case 3:
            after |= {it: {"pk": pk, "sk": it, "tag": tag} for it in (sk, other)}
            return lambda: table.load([after[sk], after[other]]), after
        case 4:
            if sk in items:
                after[sk] = {name: value for name, value in items[sk].items() if name != "tag"}
            return lambda: table.run(
                "UPDATE TABLE REMOVE tag WHERE pk = ? AND sk = ?", pk, sk
            ), after
        case _:
            moved = items.get(sk, key) | {"sk": other}
            if sk in items:
                after[other] = moved
                del after[sk]
            delete = {"Key": typed(key), "ConditionExpression": "attribute_exists(pk)"}
            actions = [{"Put": {"Item": typed(moved)}}, {"Delete": delete}]
            for action in actions:
                next(iter(action.values()))["TableName"] = table.name
            return lambda: table.client.transact_write_items(TransactItems=actions), after


def write_until_killed(rng, table, pk, items, acknowledged):
    """Returns the two states that the partition may be in."""
    while True:
        request, after = random_step(rng, table, pk, items)
        try:
            request()
        except ClientError as error:
            code = error.response["Error"]["Code"]
            assert code in ("ConditionalCheckFailedException", "TransactionCanceledException")
            assert after == items
        except BotoCoreError:
            return items, after
        items = after
        acknowledged.release()


def replayed(table):
    items = {}
    for _, old, new in table.changes():
        key = tuple((old or new)[name] for name in ("pk", "sk"))
        assert items.pop(key, None) == old != new
        items |= {key: new} if new else {}
    return by_key(items.values())


def test_items_indexes_and_stream_agree_with_the_model_after_every_kill(server):
    table = Table.create(
        server,
        {"pk": "S", "sk": "N"},
        {"tag": "S"},
        GlobalSecondaryIndexes=[index("glo", "tag", "sk")],
        LocalSecondaryIndexes=[index("loc", "pk", "tag", projection="KEYS_ONLY")],
        **streamed(),
    )
    model = {pk: {} for pk in WRITERS}
    for seed in range(5):
        acknowledged = threading.Semaphore(0)
        with ThreadPoolExecutor(len(WRITERS)) as pool:
            writers = {
                pk: pool.submit(
                    write_until_killed,
                    random.Random(f"{seed}{pk}"),
                    table,
                    pk,
                    model[pk],
                    acknowledged,
                )
                for pk in WRITERS
            }
            is_busy = all(acknowledged.acquire(timeout=30) for _ in range(60 + 17 * seed))
            server.stop(signal.SIGKILL)
        server.start()
        items = by_key(table.items())
        for pk, writer in writers.items():
            model[pk] = {item["sk"]: item for item in items if item["pk"] == pk}
            assert model[pk] in writer.result()
        tagged = [item for item in items if "tag" in item]
        assert is_busy
        assert replayed(table) == items
        assert by_key(table.items(IndexName="glo", Limit=4)) == tagged
        assert by_key(table.items(IndexName="loc", Select="ALL_ATTRIBUTES")) == tagged
        described = table.described()
        counts = [it["ItemCount"] for it in (described, *described["GlobalSecondaryIndexes"])]
        assert counts == [len(items), len(tagged)]
