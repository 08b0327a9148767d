"""What follows the service clock: streams, time to live and capacity."""

import pytest
from botocore.exceptions import ClientError
from dynamodb_support import (
    DAY,
    HOUR,
    KB,
    Table,
    index,
    invalid,
    provisioned,
    sized,
    streamed,
    typed,
)
from support import Server, allow, fails_with

EXHAUSTED = "ProvisionedThroughputExceededException"


def now(server):
    return int(server.call("POST", "/_lakeyard/clock", {"advance_seconds": 0})[1]["now"])


@pytest.mark.parametrize("view", ["KEYS_ONLY", "NEW_IMAGE", "OLD_IMAGE", "NEW_AND_OLD_IMAGES"])
def test_a_stream_has_each_real_change_as_its_view_says(server, view):
    table, one, two = (
        Table.create(server, **streamed(view)),
        {"pk": "k", "v": 1},
        {"pk": "k", "v": 2},
    )
    for item in (one, one, two):
        table.put_item(Item=item)
    for _ in range(2):
        table.delete_item(Key={"pk": "k"})
    assert table.changes() == [
        (event, old if "OLD" in view else None, new if "NEW" in view else None)
        for event, old, new in [("INSERT", None, one), ("MODIFY", one, two), ("REMOVE", two, None)]
    ]
    second = table.records()[1]["dynamodb"]
    assert second["Keys"] == typed({"pk": "k"})
    for kind, count in [("AT_SEQUENCE_NUMBER", 2), ("AFTER_SEQUENCE_NUMBER", 1)]:
        assert len(table.records(kind, SequenceNumber=second["SequenceNumber"])) == count
    assert table.records("LATEST") == []


def test_records_last_a_day_iterators_a_quarter_hour_and_a_stream_outlives_its_table(server):
    table, streams = Table.create(server, **streamed()), server.client("dynamodbstreams")
    table.put_item(Item={"pk": "old"})
    arn, iterator, (first,) = (
        table.described()["LatestStreamArn"],
        table.iterator(),
        table.records(),
    )
    server.advance_clock(23 * HOUR)
    with fails_with("ExpiredIteratorException"):
        streams.get_records(ShardIterator=iterator)
    table.put_item(Item={"pk": "new"})
    table.delete_table()
    server.advance_clock(2 * HOUR)
    assert table.changes(arn=arn) == [("INSERT", None, {"pk": "new"})]
    assert "NextShardIterator" not in streams.get_records(ShardIterator=table.iterator(arn=arn))
    with fails_with("TrimmedDataAccessException"):
        table.iterator(
            "AT_SEQUENCE_NUMBER", arn, SequenceNumber=first["dynamodb"]["SequenceNumber"]
        )
    server.advance_clock(DAY)
    with fails_with("ResourceNotFoundException"):
        streams.describe_stream(StreamArn=arn)


def test_time_to_live_follows_changes_and_survives_a_kill(server):
    table, soon = Table.create(server, **streamed("KEYS_ONLY")), now(server) + 2 * HOUR
    table.load([{"pk": str(number), "ends": soon} for number in range(600)])

    def switch(is_on):
        table.update_time_to_live(
            TimeToLiveSpecification={"Enabled": is_on, "AttributeName": "ends"}
        )

    switch(True)
    with invalid("multiple times within a fixed interval"):
        switch(False)
    table.update({"pk": "0"}, "SET ends = :v", v=soon + DAY)
    table.update({"pk": "1"}, "REMOVE ends")
    table.put_item(Item={"pk": "past", "ends": soon - DAY})
    table.put_item(Item={"pk": "ancient", "ends": 1})
    assert table.get(pk="past")
    server.kill_and_restart()
    server.advance_clock(HOUR)
    assert (table.get(pk="past"), table.described()["ItemCount"]) == (None, 601)
    server.advance_clock(HOUR)
    assert {item["pk"] for item in table.items()} == {"0", "1", "ancient"}
    assert sum("userIdentity" in record for record in table.records()) == 599
    switch(False)
    server.advance_clock(2 * DAY)
    assert table.get(pk="0")


def test_units_are_counted_for_the_table_and_each_index(server):
    table = Table.create(
        server,
        {"pk": "S", "sk": "S"},
        {"tag": "S"},
        GlobalSecondaryIndexes=[index("glo", "tag", projection="KEYS_ONLY")],
        LocalSecondaryIndexes=[index("loc", "pk", "tag")],
    )

    def units(operation, **request):
        used = operation(ReturnConsumedCapacity="INDEXES", **request)["ConsumedCapacity"]
        used = used[0] if isinstance(used, list) else used
        parts = used.get("LocalSecondaryIndexes", {}) | used.get("GlobalSecondaryIndexes", {})
        return used["CapacityUnits"], {name: it["CapacityUnits"] for name, it in parts.items()}

    item = sized("k", 4 * KB) | {"sk": "s", "tag": "a"}
    assert units(table.put_item, Item=item) == (11, {"loc": 5, "glo": 1})
    assert units(table.put_item, Item=item) == (5, {})
    assert units(table.put_item, Item=item | {"more": 1}) == (10, {"loc": 5})
    assert units(table.put_item, Item=item | {"tag": "b"}) == (17, {"loc": 10, "glo": 2})
    assert units(table.scan, IndexName="glo") == (0.5, {"glo": 0.5})
    assert units(table.client.execute_statement, **table.statement("SELECT pk FROM TABLE")) == (
        1,
        {},
    )
    put = {"Put": {"TableName": table.name, "Item": typed(sized("new", 2 * KB) | {"sk": "s"})}}
    assert units(table.client.transact_write_items, TransactItems=[put]) == (6, {})


def test_a_spent_burst_throttles_and_the_finding_names_the_key(server):
    table = Table.create(server, **provisioned(1, 1))
    writer = table.seen_by(allow("dynamodb:*"))
    puts = [
        {"PutRequest": {"Item": typed(sized(pk, 200 * KB))}} for pk in ("hot", "hot!", "c", "d")
    ]
    for _ in range(2):
        writer.put_item(Item=sized("hot", 100 * KB))
    left = writer.client.batch_write_item(RequestItems={table.name: puts})["UnprocessedItems"]
    assert left == {table.name: puts[1:]}
    with fails_with(EXHAUSTED) as caught:
        writer.client.batch_write_item(RequestItems=left)
    reason = {"reason": "TableWriteProvisionedThroughputExceeded", "resource": table.arn}
    assert caught.value.response["ThrottlingReasons"] == [reason]
    with fails_with("TransactionCanceledException", "[ProvisionedThroughputExceeded]"):
        table.client.execute_transaction(
            TransactStatements=[table.statement("INSERT INTO TABLE VALUE {'pk': 'n'}")]
        )
    assert 'the partition key pk = "hot"' in server.cli("why", table.name).stdout
    path = f"/_lakeyard/findings/{table.name}"
    assert server.call("GET", path, keys=writer.settings["keys"])[0] == 200
    assert server.call("GET", path, keys=server.user(allow("*")))[0] == 404
    server.advance_clock(101)
    table.put_item(Item={"pk": "again"})


def test_a_starved_index_throttles_its_table(server):
    starved = index("glo", "tag", **provisioned(1, 1))
    table = Table.create(
        server, None, {"tag": "S"}, GlobalSecondaryIndexes=[starved], **provisioned(9, 900)
    )
    table.put_item(Item=sized("a", 390 * KB) | {"tag": "t"})
    with fails_with(EXHAUSTED, "global secondary indexes"):
        table.put_item(Item={"pk": "b", "tag": "t"})
    table.put_item(Item={"pk": "b"})


def test_on_demand_throttles_only_at_its_maximum_and_a_scan_is_a_finding(server):
    table = Table.create(server, OnDemandThroughput={"MaxReadRequestUnits": 1})
    table.load([sized(str(number), 400 * KB) for number in range(2)])
    table.run("SELECT pk FROM TABLE WHERE v = 'x'")
    with fails_with("ThrottlingException", "maximum OnDemandThroughput"):
        table.get(pk="0")
    scan, throttled = (finding["cause"] for finding in server.findings(table.name))
    assert scan.endswith("WHERE v = 'x'")
    assert "scans took the largest share" in throttled
    table.update_table(OnDemandThroughput={"MaxReadRequestUnits": -1})
    assert table.get(pk="0")


def test_hot_partitions_are_modelled_on_request(tmp_path):
    with Server(tmp_path, "--dynamodb-hot-partitions") as server:
        table = Table.create(server)
        table.put_item(Item=sized("hot", 400 * KB))
        with pytest.raises(ClientError, match=r"ThrottlingException.*hot key"):
            for _ in range(200):
                table.update({"pk": "hot"}, "REMOVE absent", "NONE")
        table.put_item(Item={"pk": "cold"})
        assert 'pk = "hot" is hot' in server.findings(table.name)[0]["cause"]
