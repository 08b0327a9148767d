"""Items, expressions, batches and transactions. Expected answers are from the DynamoDB guide."""

from decimal import Decimal

import pytest
from dynamodb_support import KB, Table, invalid, placeholders, plain, sized, typed
from support import fails_with, unique

KEY = {"pk": "k"}
SAMPLE = KEY | {
    "n": 10,
    "s": "héllo",
    "b": b"\x00\x01",
    "yes": True,
    "nil": None,
    "ss": {"x", "y"},
    "ns": {1, 2},
    "l": [1, "two", {"deep": [3]}],
    "m": {"a": 1, "b": {"c": 2}},
}


@pytest.fixture(scope="module")
def table(server):
    return Table.create(server)


@pytest.fixture
def sample(table):
    table.put_item(Item=SAMPLE)
    return table


@pytest.mark.parametrize(
    ("condition", "value", "holds"),
    [
        ("n = :v", Decimal("10.0"), True),
        ("n = :v", "10", False),
        ("n <> :v", "10", True),
        ("absent <> :v", 1, True),
        ("absent < :v", 1, False),
        ("n > :v", 9, True),
        ("s < :v", "hz", False),
        ("n BETWEEN m.a AND :v", 10, True),
        ("n IN (m.a, :v)", 10, True),
        ("ss = :v", {"y", "x"}, True),
        ("m = :v", {"b": {"c": 2}, "a": 1}, True),
        ("l[2].deep[0] = :v", 3, True),
        ("ss[0] = :v", "x", False),
        ("begins_with(b, :v)", b"\x00", True),
        ("contains(s, :v)", "él", True),
        ("contains(ns, :v)", 2, True),
        ("contains(l, :v)", {"deep": [3]}, True),
        ("size(l) = :v AND size(m) < :v AND size(s) > :v", 3, True),
        ("attribute_type(nil, :v)", "NULL", True),
        ("NOT n = :v AND attribute_exists(absent) OR attribute_not_exists(m.z)", 1, True),
        ("NOT (n = :v OR attribute_exists(nil))", 1, False),
    ],
)
def test_conditions(sample, condition, value, holds):
    found = sample.scan(
        FilterExpression=f"pk = :k AND ({condition})",
        ExpressionAttributeValues={":v": value, ":k": "k"},
    )
    assert found["Count"] == holds


@pytest.mark.parametrize(
    ("expression", "value", "changes"),
    [
        ("SET n = s, s = n, z = :v", 1, {"n": "héllo", "s": 10, "z": 1}),
        ("SET n = :v - n", Decimal("0.25"), {"n": Decimal("-9.75")}),
        ("SET z = if_not_exists(z, :v) + if_not_exists(n, :v)", 1, {"z": 11}),
        ("SET l = list_append(:v, l[2].deep)", [0], {"l": [0, 3]}),
        ("SET l[9] = n, l[7] = :v REMOVE l[0], l[2]", 7, {"l": ["two", 7, 10]}),
        ("SET m.b.d = :v REMOVE m.a, m.gone", 1, {"m": {"b": {"c": 2, "d": 1}}}),
        ("ADD ns :v, fresh :v", {2, 3}, {"ns": {1, 2, 3}, "fresh": {2, 3}}),
        ("ADD m.a :v", 4, {"m": {"a": 5, "b": {"c": 2}}}),
        ("DELETE ss :v, absent :v", {"x", "q"}, {"ss": {"y"}}),
    ],
)
def test_updates(sample, expression, value, changes):
    assert sample.update(KEY, expression, v=value) == sample.get(**KEY) == SAMPLE | changes


@pytest.mark.parametrize(
    ("expression", "value", "words"),
    [
        ("SET n = :v SET s = :v", 1, '"SET" section can only be used once'),
        ("SET m = :v, m.a = :v", 1, "overlap with each other; must remove or rewrite one"),
        ("SET l[0] = :v, l.a = :v", 1, "path one: [l, [0]], path two: [l, a]"),
        ("SET name = :v,", 1, 'Syntax error; token: "<EOF>", near: ","'),
        ("SET name = :v", 1, "reserved keyword: name"),
        ("SET n = n + :v + :v", 1, 'token: "+"'),
        ("SET n = n + :v", "1", "operator or function: +, operand type: S"),
        ("SET n = size(s), z = :v", 1, "not allowed in an update expression"),
        ("SET n = s + :v", 1, "incorrect data type"),
        ("SET n = absent + :v", 1, "does not exist in the item"),
        ("SET absent.a = :v", 1, "invalid for update"),
        ("SET n = n + :v", Decimal("1E+100"), "38 significant digits"),
        ("ADD s :v", "x", "operator: ADD, operand type: STRING"),
        ("ADD ss :v", {1}, "incorrect data type"),
        ("SET pk = :v", "k", "part of the key"),
        ("SET a = :v, b = :v", "x" * 300 * KB, "exceeded the maximum allowed size"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_update_changes_nothing(sample, expression, value, words):
    with invalid(words):
        sample.update(KEY, expression, v=value)
    assert sample.get(**KEY) == SAMPLE


def test_return_values_have_only_what_was_touched(sample):
    change = "SET m.b.c = :v, z = :v REMOVE s, l[0]"
    old = sample.update(KEY, change, "UPDATED_OLD", v=5)
    assert old == {"m": {"b": {"c": 2}}, "s": "héllo", "l": [1]}
    assert sample.update(KEY, change, "UPDATED_NEW", v=6) == {"m": {"b": {"c": 6}}, "z": 6}
    assert "ss" not in sample.update(KEY, "DELETE ss :v", v={"x", "y"})


def test_the_older_parameters_mean_the_same(sample):
    one = {"N": "1"}
    updates = {
        "n": {"Action": "ADD", "Value": one},
        "l": {"Action": "ADD", "Value": {"L": [one]}},
        "s": {"Action": "DELETE"},
    }
    expected = {"n": {"ComparisonOperator": "LT", "Value": one}, "absent": {"Exists": False}}
    with fails_with("ConditionalCheckFailedException"):
        sample.update_item(Key=KEY, AttributeUpdates=updates, Expected=expected)
    sample.update_item(
        Key=KEY, AttributeUpdates=updates, Expected=expected, ConditionalOperator="OR"
    )
    found = sample.get_item(Key=KEY, AttributesToGet=["n", "l", "s"])["Item"]
    assert plain(found) == {"n": 11, "l": [*SAMPLE["l"], 1]}
    with invalid("Can not use both expression and non-expression"):
        sample.update_item(Key=KEY, AttributeUpdates=updates, ConditionExpression="n = s")


def test_size_and_depth_are_exact(table):
    def nested(levels):
        return [nested(levels - 1)] if levels > 1 else 1

    # A list takes 3 bytes and 1 for each member, 120 takes 3, and true 1.
    extras = {"l": [120, True]}
    table.put_item(Item=sized("big", 400 * KB - 10) | extras)
    with invalid("Item size has exceeded"):
        table.put_item(Item=sized("big", 400 * KB - 9) | extras)
    table.put_item(Item={"pk": "deep", "v": nested(32)})
    with invalid("Nesting Levels"):
        table.put_item(Item={"pk": "deep", "v": nested(33)})
    with invalid("Nesting Levels"):
        table.update({"pk": "deep"}, "SET v[0] = :v", v=nested(32))


def test_malformed_requests_get_dynamodbs_own_words(server, table):
    def refusal(operation, **request):
        headers = {"X-Amz-Target": f"DynamoDB_20120810.{operation}"}
        status, reply = server.call("POST", "/", request, "dynamodb", headers=headers)
        assert status == 400
        return f"{reply['__type'].partition('#')[2]}: {reply['message']}"

    def put(value, **request):
        return refusal("PutItem", TableName=table.name, Item=typed(KEY) | {"v": value}, **request)

    assert put({"S": "a", "N": "1"}).startswith("ValidationException: Supplied AttributeValue has")
    assert put({"S": 1}).startswith("SerializationException")
    assert put({"NS": ["1", "1.0"]}).endswith("contains duplicates")
    both = put({"S": ""}, ReturnValues="X", ReturnConsumedCapacity="Y")
    assert "2 validation errors detected: Value 'X' at 'returnValues' failed" in both
    assert "Value null at 'tableName'" in refusal("GetItem")


def test_a_batch_reads_sixteen_megabytes_and_hands_back_the_rest(server):
    table = Table.create(server)
    table.load([sized(str(number), 400 * KB) for number in range(42)])
    wanted = {table.name: {"Keys": [typed({"pk": str(number)}) for number in range(43)]}}
    first = table.client.batch_get_item(RequestItems=wanted)
    rest = table.client.batch_get_item(RequestItems=first["UnprocessedKeys"])
    counts = [len(reply["Responses"][table.name]) for reply in (first, rest)]
    assert (counts, rest["UnprocessedKeys"]) == ([40, 2], {})


def test_a_transaction_reports_each_action_and_its_token_lasts_ten_minutes(server, sample):
    other = Table.create(server)

    def actions(limit):
        add = {"TableName": other.name, "Key": typed(KEY), "UpdateExpression": "ADD n :v"}
        check = {"TableName": sample.name, "Key": typed(KEY), "ConditionExpression": "n < :v"}
        values = {"ExpressionAttributeValues": typed(placeholders({"v": limit}))}
        check |= {"ReturnValuesOnConditionCheckFailure": "ALL_OLD"}
        return [{"Update": add | values}, {"ConditionCheck": check | values}]

    token = unique("token")
    with fails_with("TransactionCanceledException", "[None, ConditionalCheckFailed]") as caught:
        other.client.transact_write_items(TransactItems=actions(5), ClientRequestToken=token)
    assert plain(caught.value.response["CancellationReasons"][1]["Item"]) == SAMPLE
    assert other.get(**KEY) is None

    for seconds, total in [(0, 20), (590, 20), (20, 40)]:
        server.advance_clock(seconds)
        other.client.transact_write_items(TransactItems=actions(20), ClientRequestToken=token)
        assert other.get(**KEY)["n"] == total
    with fails_with("IdempotentParameterMismatchException"):
        other.client.transact_write_items(TransactItems=actions(21), ClientRequestToken=token)
