"""Definitions, indexes, queries and replicas."""

import pytest
from dynamodb_support import (
    Table,
    by_key,
    definitions,
    index,
    invalid,
    key_schema,
    provisioned,
    streamed,
    typed,
)
from support import fails_with, unique

KEYS = {"pk": "S", "sk": "N"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"KeySchema": key_schema("pk", "sk")[::-1]}, "first KeySchemaElement is not a HASH"),
        ({"KeySchema": key_schema("pk")}, "does not exactly match"),
        ({"KeySchema": key_schema("pk", "other")}, "not defined in AttributeDefinitions"),
        (provisioned(1, 1), "Neither ReadCapacityUnits nor WriteCapacityUnits"),
        ({"LocalSecondaryIndexes": [index("loc", "sk", "pk")]}, "same leading hash key"),
        ({"GlobalSecondaryIndexes": [index("one", "sk")] * 2}, "Duplicate index name"),
        ({"GlobalSecondaryIndexes": [index(f"ix{n}", "sk") for n in range(21)]}, "limit of 20"),
        ({"StreamSpecification": {"StreamEnabled": True}}, "view type is required"),
        ({"ResourcePolicy": "{}"}, "does not support ResourcePolicy"),
    ],
)
def test_a_bad_definition_makes_no_table(server, change, words):
    table = Table(server, unique("table"))
    usual = {"KeySchema": key_schema(*KEYS), "AttributeDefinitions": definitions(**KEYS)}
    with invalid(words):
        table.create_table(BillingMode="PAY_PER_REQUEST", **usual | change)
    with fails_with("ResourceNotFoundException"):
        table.described()


def test_a_protected_table_stays_and_a_new_one_of_its_name_is_empty(server):
    table = Table.create(server, DeletionProtectionEnabled=True, Tags=[{"Key": "a", "Value": "b"}])
    table.put_item(Item={"pk": "k"})
    assert Table(server, table.arn).get(pk="k") == {"pk": "k"}
    assert (table.described()["ItemCount"], table.described()["TableSizeBytes"]) == (1, 3)
    assert (
        table.name not in server.client("dynamodb", region="eu-west-1").list_tables()["TableNames"]
    )
    with invalid("protected against deletion"):
        table.delete_table()
    table.update_table(DeletionProtectionEnabled=False)
    table.delete_table()
    types = definitions(pk="S")
    table.create_table(KeySchema=key_schema("pk"), AttributeDefinitions=types, **provisioned(1, 1))
    assert table.items() == table.client.list_tags_of_resource(ResourceArn=table.arn)["Tags"] == []


def test_endpoint_discovery_stays_on_this_server(server):
    (endpoint,) = server.client("dynamodb").describe_endpoints()["Endpoints"]
    assert endpoint["Address"] == server.endpoint


def test_key_conditions_pages_and_segments(server):
    table = Table.create(server, KEYS)
    items = table.load([{"pk": pk, "sk": sk} for pk in "abcdef" for sk in range(-3, 4)])
    for test, expected in [
        ("sk < :v", [-3, -2]),
        ("sk <= :v", [-3, -2, -1]),
        (":v < sk", [0, 1, 2, 3]),
        ("sk >= :v", [-1, 0, 1, 2, 3]),
        ("sk BETWEEN :v AND :v", [-1]),
    ]:
        for step in (1, -1):
            request = {"Limit": 2, "ScanIndexForward": step == 1}
            found = table.select(f"pk = :pk AND {test}", {"pk": "c", "v": -1}, **request)
            assert [item["sk"] for item in found] == expected[::step]
    segments = [table.items(Segment=n, TotalSegments=4, Limit=5) for n in range(4)]
    assert by_key(item for segment in segments for item in segment) == items
    assert sum(len({item["pk"] for item in segment}) for segment in segments) == 6
    with invalid("outside query boundaries"):
        table.select("pk = :pk", {"pk": "c"}, ExclusiveStartKey={"pk": "d", "sk": 1})
    with invalid("Invalid operator used in KeyConditionExpression: OR"):
        table.select("pk = :pk OR pk = :pk", {"pk": "c"})


def test_an_index_answers_only_with_what_it_has(server):
    table = Table.create(
        server,
        KEYS,
        {"tag": "S"},
        GlobalSecondaryIndexes=[index("glo", "tag", projection=["kept"])],
        LocalSecondaryIndexes=[index("loc", "pk", "tag", projection="KEYS_ONLY")],
    )
    keys = {"pk": "p", "sk": 1, "tag": "p"}
    reply = table.put_item(Item=keys | {"kept": 1, "more": 2}, ReturnItemCollectionMetrics="SIZE")
    assert reply["ItemCollectionMetrics"]["SizeEstimateRangeGB"] == [0, 1]
    assert table.items(IndexName="glo") == [keys | {"kept": 1}]
    assert table.items(IndexName="loc", ProjectionExpression="more") == [{"more": 2}]
    with invalid("does not project [more]"):
        table.items(IndexName="glo", ProjectionExpression="more")
    with invalid("does not project one or more filter attributes"):
        table.select("tag = :v", {"v": "p"}, IndexName="glo", FilterExpression="more = :v")
    with invalid("secondary index key"):
        table.put_item(Item=keys | {"tag": ""})


def test_a_global_index_may_have_several_attributes_in_each_part(server):
    elements = [{"AttributeName": it, "KeyType": "HASH" if it < "c" else "RANGE"} for it in "abcd"]
    wide = index("wide") | {"KeySchema": elements}
    table = Table.create(server, None, dict.fromkeys("abcd", "N"), GlobalSecondaryIndexes=[wide])
    table.load(
        [
            {"pk": f"{n:04b}"} | dict(zip("abcd", map(int, f"{n:04b}"), strict=True))
            for n in range(16)
        ]
    )
    found = table.select(
        "a = :y AND b = :n AND c = :y AND d >= :n", {"y": 1, "n": 0}, IndexName="wide", Limit=1
    )
    assert [item["pk"] for item in found] == ["1010", "1011"]
    with invalid("missed key schema element: c"):
        table.select("a = :y AND b = :y AND d = :y", {"y": 1}, IndexName="wide")


def test_a_backfill_goes_on_after_a_kill_and_leaves_out_keys_of_the_wrong_type(server):
    table = Table.create(server, {"pk": "N"})
    table.load([{"pk": n, "tag": n if n % 10 else "odd one"} for n in range(2500)])
    create = {"Create": index("by_tag", "tag", projection="KEYS_ONLY")}
    table.update_table(
        AttributeDefinitions=definitions(tag="N"), GlobalSecondaryIndexUpdates=[create]
    )
    table.update({"pk": 1}, "SET tag = :v", v=-1)
    table.delete_item(Key={"pk": 2})
    server.kill_and_restart()
    table.update({"pk": 10}, "SET other_one = :v", v=1)
    expected = [{"pk": n, "tag": -1 if n == 1 else n} for n in range(2500) if n % 10 and n != 2]
    assert by_key(table.settle().items(IndexName="by_tag")) == expected
    assert table.described()["GlobalSecondaryIndexes"][0]["ItemCount"] == len(expected)

    table.update_table(GlobalSecondaryIndexUpdates=[{"Delete": {"IndexName": "by_tag"}}])
    assert table.described()["AttributeDefinitions"] == definitions(pk="N")
    with invalid("does not have the specified index"):
        table.items(IndexName="by_tag")


def test_replicas_share_items_and_each_has_its_own_stream(server):
    east = Table.create(server, **streamed())
    west = Table(server, east.name, region="eu-west-1")
    east.put_item(Item={"pk": "early"})
    east.update_table(ReplicaUpdates=[{"Create": {"RegionName": "eu-west-1"}}])
    west.put_item(Item={"pk": "late"})
    assert by_key(east.items()) == by_key(west.items()) == [{"pk": "early"}, {"pk": "late"}]
    assert [len(table.changes()) for table in (east, west)] == [2, 1]
    assert [replica["RegionName"] for replica in west.described()["Replicas"]] == ["us-east-1"]
    with invalid("already existed"):
        west.update_table(ReplicaUpdates=[{"Create": {"RegionName": "us-east-1"}}])

    east.delete_table()
    server.advance_clock(0)
    assert len(west.items()) == 2
    assert "Replicas" not in west.described()


def test_what_changes_nothing_leaves_no_record_during_a_backfill(server):
    table = Table.create(server, {"pk": "N"})
    items = table.load([{"pk": n, "tag": n} for n in range(2000)])
    same = [{"Put": {"TableName": table.name, "Item": typed(item)}} for item in items[:50]]
    checked = {"TableName": table.name, "ConditionExpression": "attribute_exists(tag)"}
    same += [{"ConditionCheck": {"Key": typed({"pk": n}), **checked}} for n in range(50, 100)]
    create = {"Create": index("by_tag", "tag")}
    table.update_table(
        AttributeDefinitions=definitions(tag="N"),
        GlobalSecondaryIndexUpdates=[create],
        **streamed(),
    )
    table.client.transact_write_items(TransactItems=same)
    assert table.settle().changes() == []
    assert table.described()["GlobalSecondaryIndexes"][0]["ItemCount"] == len(items)


def test_indexes_and_replicas_are_limited_in_number(server):
    with invalid("count exceeds the per-table limit of 200"):
        Table.create(server, GlobalSecondaryIndexes=[index(f"by_{n}", "pk") for n in range(201)])
    table = Table.create(server)
    for count in (50, 51):
        replicas = [{"Create": {"RegionName": f"eu-west-{n}"}} for n in range(count)]
        with fails_with("LimitExceededException", "at most 50 replicas"):
            table.update_table(ReplicaUpdates=replicas)
    assert "Replicas" not in table.described()


def test_strong_consistency_ends_with_the_replicas(server):
    table, regions = Table.create(server), [{"RegionName": f"eu-west-{n}"} for n in (1, 2)]
    table.update_table(
        ReplicaUpdates=[{"Create": it} for it in regions], MultiRegionConsistency="STRONG"
    )
    with invalid("no time to live"):
        table.update_time_to_live(TimeToLiveSpecification={"Enabled": True, "AttributeName": "t"})
    table.update_table(ReplicaUpdates=[{"Delete": it} for it in regions])
    table.update_table(ReplicaUpdates=[{"Create": regions[0]}])
    put = {"Put": {"TableName": table.name, "Item": typed({"pk": "a"})}}
    table.client.transact_write_items(TransactItems=[put])
    assert table.changes() == [("INSERT", None, {"pk": "a"})]
