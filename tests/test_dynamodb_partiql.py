"""PartiQL, and what policies can say about items. Expected answers are from the DynamoDB guide."""

import pytest
from dynamodb_support import Table, by_key, index, invalid, plain, typed
from support import allow, deny, fails_with

ITEMS = [
    {"pk": pk, "sk": sk, "tag": f"t{sk % 2}", "m": {"l": [sk]}} for pk in "abc" for sk in range(4)
]


def denied():
    return fails_with("AccessDeniedException")


@pytest.fixture
def table(server):
    by_tag = index("by_tag", "tag", projection="KEYS_ONLY")
    table = Table.create(
        server, {"pk": "S", "sk": "N"}, {"tag": "S"}, GlobalSecondaryIndexes=[by_tag]
    )
    table.load(ITEMS)
    return table


def test_select_reads_each_matching_item_once_and_in_order(table):
    for rest, expected in [
        ("pk = 'b' AND sk >= 2", "b2 b3"),
        ("pk IN ['c', 'a', 'c'] AND sk < 2 ORDER BY pk DESC, sk DESC", "c1 c0 a1 a0"),
        ("(pk = 'a' AND sk <= 2) OR (pk = 'a' AND sk BETWEEN 1 AND 3)", "a0 a1 a2 a3"),
        ("pk = 'a' AND (sk = 3 OR sk = 0) ORDER BY sk DESC", "a3 a0"),
        ("pk = 'a' AND sk > 2 AND sk < 1", ""),
        ("\"pk\" = 'a' and NOT begins_with(tag, 't0') /* odd */ AND m.l[0] + 1 != 2", "a3"),
        ("pk = 'a' AND sk NOT IN (0, 1) AND gone IS MISSING AND m IS MAP;", "a2 a3"),
        ("pk > 'b' AND m['l'] = [1]", "c1"),
    ]:
        found = table.run(f"SELECT pk, sk FROM TABLE WHERE {rest}", Limit=1)
        assert " ".join(f"{item['pk']}{item['sk']}" for item in found) == expected, rest
    assert table.run("SELECT m.l[0], gone FROM TABLE WHERE pk = ? AND sk = ?", "a", 2) == [
        {"l[0]": 2}
    ]
    keys = by_key(table.run("SELECT * FROM TABLE.by_tag WHERE tag = 't1' AND sk = 3"))
    assert keys == [{"pk": pk, "sk": 3, "tag": "t1"} for pk in "abc"]


def test_writes_and_what_they_return(table):
    where = "WHERE pk = 'it''s' AND sk = -1.5e0"
    table.run(
        "INSERT INTO TABLE VALUE {'pk': 'it''s', 'sk': -1.5, 's': <<1, 2>>, 'l': [NULL, true, ?]}",
        b"x",
    )
    change = "SET s = set_delete(s, <<1>>), n = 1 SET l = list_append(l, [{}])"
    assert table.run(f"UPDATE TABLE {change} {where} RETURNING MODIFIED NEW *") == [
        {"s": {2}, "n": 1, "l": [None, True, b"x", {}]}
    ]
    assert table.run(f"UPDATE TABLE REMOVE l, s {where} RETURNING MODIFIED NEW *") == []
    with fails_with("ConditionalCheckFailedException"):
        table.run(f"DELETE FROM TABLE {where} AND n = 2")
    assert [
        len(table.run(f"DELETE FROM TABLE {where} AND n = 1 RETURNING ALL OLD *")) for _ in "12"
    ] == [1, 0]


def test_bad_statements_change_nothing(table):
    for text, words in [
        ("DELETE FROM TABLE", "mandatory equality on all key attributes"),
        ("DELETE FROM TABLE WHERE pk = 'a' AND (sk = 1 OR sk = 2)", "mandatory equality"),
        ("UPDATE TABLE SET sk = 9 WHERE pk = 'a' AND sk = 1", "part of the key"),
        ("UPDATE TABLE SET n = 9 WHERE pk = 1 AND sk = 1", "should match its data type"),
        ("INSERT INTO TABLE VALUE {'pk': 'z'}", "Missing the key sk"),
        ("INSERT INTO TABLE VALUE {'pk': 'z', 'sk': 1, 's': <<1, 'a'>>}", "Bag"),
        ("SELECT * FROM TABLE WHERE pk = ?", "Number of parameters"),
        ("SELECT * FROM TABLE LIMIT 1", "Unexpected token: LIMIT"),
        ("SELECT * FROM TABLE ORDER BY pk", "Must have WHERE clause"),
        ("SELECT * FROM TABLE WHERE pk = 'a' ORDER BY tag", "part of the primary key"),
        ("EXISTS(SELECT * FROM TABLE WHERE pk = 'a' AND sk = 1)", "ExecuteTransaction"),
    ]:
        with invalid(words):
            table.run(text)
    assert by_key(table.items()) == ITEMS


def test_a_batch_fails_one_by_one_and_a_transaction_as_a_whole(table):
    insert = "INSERT INTO TABLE VALUE {'pk': ?, 'sk': 0}"
    statements = [table.statement(insert, pk) for pk in "ax"]
    with fails_with("TransactionCanceledException", "[DuplicateItem, None]"):
        table.client.execute_transaction(TransactStatements=statements)
    replies = table.client.batch_execute_statement(Statements=[*statements, {"Statement": "?"}])
    codes = [reply.get("Error", {}).get("Code") for reply in replies["Responses"]]
    assert codes == ["DuplicateItem", None, "ValidationError"]

    check = table.statement(
        "EXISTS(SELECT * FROM TABLE WHERE pk = 'x' AND sk = 0 AND tag IS MISSING)"
    )
    table.client.execute_transaction(TransactStatements=[check, table.statement(insert, "y")])
    reads = [table.statement("SELECT pk FROM TABLE WHERE pk = ? AND sk = 0", pk) for pk in "yz"]
    replies = table.client.execute_transaction(TransactStatements=reads)["Responses"]
    assert [plain(reply.get("Item")) for reply in replies] == [{"pk": "y"}, None]
    with invalid("both read and write"):
        table.client.execute_transaction(TransactStatements=[reads[0], statements[0]])


def test_leading_keys_hold_on_every_way_to_an_item(table):
    own = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["a"]}}
    scans = {"Bool": {"dynamodb:FullTableScan": "true"}}
    user = table.seen_by(
        allow("dynamodb:*", table.arn, Condition=own), deny("dynamodb:*", Condition=scans)
    )
    client, name = user.client, table.name
    for attempt in [
        lambda key: user.get_item(Key=key),
        lambda key: user.put_item(Item=key),
        lambda key: user.update(key, "REMOVE m"),
        lambda key: user.select("pk = :pk", {"pk": key["pk"]}),
        lambda key: client.batch_get_item(RequestItems={name: {"Keys": [typed(key)]}}),
        lambda key: user.load([{"pk": "a", "sk": 9}, key]),
        lambda key: client.transact_get_items(
            TransactItems=[{"Get": {"TableName": name, "Key": typed(key)}}]
        ),
        lambda key: client.transact_write_items(
            TransactItems=[{"Delete": {"TableName": name, "Key": typed(key)}}]
        ),
        lambda key: user.run("INSERT INTO TABLE VALUE ?", key),
        lambda key: user.run("SELECT * FROM TABLE WHERE pk IN ['a', ?]", key["pk"]),
        lambda key: user.run("DELETE FROM TABLE WHERE pk = ? AND sk = 1", key["pk"]),
    ]:
        attempt({"pk": "a", "sk": 1})
        with denied():
            attempt({"pk": "b", "sk": 1})
    with denied():
        user.run("SELECT * FROM TABLE WHERE pk = 'a' OR sk = 1")
    with denied():
        user.select("tag = :v", {"v": "a"}, IndexName="by_tag")
    assert by_key(table.items())[-8:] == ITEMS[-8:]


def test_a_policy_can_hide_attributes_and_demand_a_transaction(table):
    narrow = {
        "ForAllValues:StringEquals": {"dynamodb:Attributes": ["pk", "sk", "tag"]},
        "StringEqualsIfExists": {
            "dynamodb:Select": "SPECIFIC_ATTRIBUTES",
            "dynamodb:ReturnValues": ["NONE", "UPDATED_NEW"],
        },
    }
    user, key = table.seen_by(allow("dynamodb:*", Condition=narrow)), {"pk": "a", "sk": 0}
    assert user.update(key, "SET tag = :v", "UPDATED_NEW", v="new") == {"tag": "new"}
    assert user.get_item(Key=key, ProjectionExpression="tag")["Item"] == typed({"tag": "new"})
    failing = {"ConditionExpression": "attribute_not_exists(pk)"}
    for attempt in [
        lambda: user.get(**key),
        lambda: user.items(ProjectionExpression="pk", FilterExpression="attribute_exists(m.l)"),
        lambda: user.update(key, "SET tag = m", "NONE"),
        lambda: user.update(key, "REMOVE tag", "ALL_NEW"),
        lambda: user.delete_item(Key=key, ReturnValuesOnConditionCheckFailure="ALL_OLD", **failing),
        lambda: user.run("SELECT * FROM TABLE WHERE pk = 'a'"),
    ]:
        with denied():
            attempt()

    within = {"StringEquals": {"dynamodb:EnclosingOperation": "TransactWriteItems"}}
    user = table.seen_by(allow("dynamodb:PutItem", Condition=within))
    user.client.transact_write_items(
        TransactItems=[{"Put": {"TableName": table.name, "Item": typed(key)}}]
    )
    with denied():
        user.put_item(Item=key)


def test_the_key_that_a_batch_reads_is_a_leading_key_in_any_condition(table):
    own = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["a"]}}
    user = table.seen_by(allow("dynamodb:PartiQLSelect", Condition=own))
    where = f"pk IN {['a'] * 40} AND (sk IN {[1] * 40} AND pk = 'b' AND sk = 1)"
    select = user.statement(f"SELECT * FROM TABLE WHERE {where}")
    (reply,) = user.client.batch_execute_statement(Statements=[select])["Responses"]
    assert reply["Error"]["Code"] == "AccessDenied"


def test_a_page_ends_when_its_rows_are_large(table):
    select = table.statement("SELECT if_not_exists(gone, ?) FROM TABLE", "x" * 300_000)
    assert len(table.client.execute_statement(**select)["Items"]) == 4
    assert len(table.run(select["Statement"], "x" * 300_000)) == len(ITEMS)
    with invalid("parameters together exceed"):
        table.run("SELECT * FROM TABLE WHERE tag = ?", "x" * 3_000_000)


def test_sums_are_limited_however_they_are_bracketed(table):
    update = "UPDATE TABLE SET n = {} WHERE pk = 'a' AND sk = 1 RETURNING MODIFIED NEW *"
    deepest = "if_not_exists(x, " * 290 + "sk" + "+1" * 300 + ")" * 290
    assert table.run(update.format(deepest)) == [{"n": 301}]
    with invalid("nests too deeply"):
        table.run(update.format("(" * 14 + "sk" + ("+1" * 280 + ")") * 14))
