"""Backups, point-in-time recovery, exports, imports and crawls."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from crawler_support import Yard
from dynamodb_support import (
    DAY,
    HOUR,
    Table,
    by_key,
    definitions,
    index,
    invalid,
    key_schema,
    plain,
    typed,
)
from support import allow, fails_with, unique, wait_until

ITEMS = [
    {"pk": "a", "tag": "t", "n": Decimal("1.5"), "m": {"Deep": [1, None]}, "ss": {"x\n"}},
    {"pk": "b", "n": 2, "b": b"\xff", "yes": True, "ns": {1, 10**30}},
]


@pytest.fixture
def table(server):
    table = Table.create(
        server, None, {"tag": "S"}, GlobalSecondaryIndexes=[index("by_tag", "tag")]
    )
    table.load(ITEMS)
    return table


def recoverable(table, **more):
    specification = {"PointInTimeRecoveryEnabled": True, **more}
    table.update_continuous_backups(PointInTimeRecoverySpecification=specification)


def pause(table, seconds=HOUR):
    """Lets time pass, and returns a moment in the middle of it."""
    table.server.advance_clock(seconds / 2)
    described = table.describe_continuous_backups()["ContinuousBackupsDescription"]
    table.server.advance_clock(seconds / 2)
    return described["PointInTimeRecoveryDescription"]["LatestRestorableDateTime"]


def restored(table, operation, **request):
    copy = Table(table.server, unique("copy"))
    getattr(table.client, operation)(TargetTableName=copy.name, **request)
    return copy.settle()


def ended(describe, status):
    return wait_until(lambda: (found := describe())[status] != "IN_PROGRESS" and found)


def export(table, bucket, **request):
    request |= {"TableArn": table.arn, "S3Bucket": bucket}
    arn = table.client.export_table_to_point_in_time(**request)["ExportDescription"]["ExportArn"]
    return described_export(table, arn)


def described_export(table, arn):
    return ended(
        lambda: table.client.describe_export(ExportArn=arn)["ExportDescription"], "ExportStatus"
    )


def data_folder(exported):
    return exported["ExportManifest"].replace("manifest-summary.json", "data/")


def imported(server, bucket, prefix, kind="S", **request):
    table = Table(server, unique("imported"))
    definition = {"KeySchema": key_schema("pk"), "AttributeDefinitions": definitions(pk=kind)}
    arn = table.client.import_table(
        S3BucketSource={"S3Bucket": bucket, "S3KeyPrefix": prefix},
        TableCreationParameters={"TableName": table.name, "BillingMode": "PAY_PER_REQUEST"}
        | definition,
        **request,
    )["ImportTableDescription"]["ImportArn"]
    return table, ended(
        lambda: table.client.describe_import(ImportArn=arn)["ImportTableDescription"],
        "ImportStatus",
    )


def test_a_backup_outlives_its_table_and_a_kill(server, table):
    arn = table.create_backup(BackupName="before")["BackupDetails"]["BackupArn"]
    wait_until(lambda: table.list_backups()["BackupSummaries"][0]["BackupStatus"] == "AVAILABLE")
    table.delete_table()
    server.kill_and_restart()
    copy = restored(table, "restore_table_from_backup", BackupArn=arn)
    assert (by_key(copy.items()), copy.items(IndexName="by_tag")) == (ITEMS, ITEMS[:1])
    bare = restored(
        table, "restore_table_from_backup", BackupArn=arn, GlobalSecondaryIndexOverride=[]
    )
    assert "GlobalSecondaryIndexes" not in bare.described()
    with fails_with("TableAlreadyExistsException"):
        table.client.restore_table_from_backup(BackupArn=arn, TargetTableName=copy.name)
    table.client.delete_backup(BackupArn=arn)
    with fails_with("BackupNotFoundException"):
        table.client.describe_backup(BackupArn=arn)


def test_any_moment_of_the_recovery_period_can_be_restored(server, table):
    def at(time):
        request = {"SourceTableName": table.name, "RestoreDateTime": time}
        return by_key(restored(table, "restore_table_to_point_in_time", **request).items())

    with fails_with("PointInTimeRecoveryUnavailableException"):
        at(0)
    recoverable(table, RecoveryPeriodInDays=2)
    first = pause(table)
    table.delete_item(Key={"pk": "a"})
    table.load([{"pk": "b"}, {"pk": "c"}])
    second = pause(table, DAY)
    table.load([{"pk": "a"}, {"pk": "c", "v": 2}])
    assert (at(first), at(second)) == (ITEMS, [{"pk": "b"}, {"pk": "c"}])
    server.advance_clock(DAY + HOUR)
    assert at(second) == [{"pk": "b"}, {"pk": "c"}]
    with fails_with("InvalidRestoreTimeException"):
        at(first)

    last = by_key(table.items())
    table.delete_table()
    (kept,) = table.list_backups(BackupType="SYSTEM")["BackupSummaries"]
    assert (
        by_key(restored(table, "restore_table_from_backup", BackupArn=kept["BackupArn"]).items())
        == last
    )
    server.advance_clock(35 * DAY)
    assert table.list_backups(BackupType="ALL")["BackupSummaries"] == []


@pytest.mark.parametrize("form", ["DYNAMODB_JSON", "ION"])
def test_an_export_of_the_past_imports_as_the_same_items(server, table, bucket, form):
    recoverable(table)
    then = pause(table)
    table.delete_item(Key={"pk": "a"})
    exported = export(table, bucket, ExportFormat=form, ExportTime=then, S3Prefix="out")
    copy, done = imported(
        server, bucket, data_folder(exported), InputFormat=form, InputCompressionType="GZIP"
    )
    assert (exported["ItemCount"], done["ImportStatus"], by_key(copy.items())) == (
        2,
        "COMPLETED",
        ITEMS,
    )


def test_an_incremental_export_has_each_changed_item_once(table, s3, bucket):
    recoverable(table)
    start = pause(table)
    for value in (1, 2):
        table.load([{"pk": "b", "v": value}, {"pk": "brief"}])
    table.delete_item(Key={"pk": "brief"})
    table.delete_item(Key={"pk": "a"})
    period = {"ExportFromTime": start, "ExportToTime": pause(table)}
    table.load([{"pk": "b", "v": 3}, {"pk": "later"}])
    export(table, bucket, ExportType="INCREMENTAL_EXPORT", IncrementalExportSpecification=period)
    (file,) = s3.list_objects_v2(Bucket=bucket, Prefix="AWSDynamoDB/data/")["Contents"]
    lines = gzip.decompress(
        s3.get_object(Bucket=bucket, Key=file["Key"])["Body"].read()
    ).splitlines()
    changes = {it["Keys"]["pk"]["S"]: it for it in map(json.loads, lines)}
    assert {pk: (len(it["OldImage"]), plain(it.get("NewImage"))) for pk, it in changes.items()} == {
        "a": (5, None),
        "b": (5, {"pk": "b", "v": 2}),
    }


def test_exports_and_imports_use_s3_as_their_caller(server, table, s3, bucket):
    recoverable(table)
    failed = export(table.seen_by(allow("dynamodb:*")), bucket)
    assert (failed["ExportStatus"], failed["FailureCode"]) == ("FAILED", "S3AccessDenied")
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    copy, failed = imported(server, unique("absent"), "", InputFormat="CSV")
    assert failed["FailureCode"] == "S3NoSuchBucket"
    with fails_with("ResourceNotFoundException"):
        copy.described()
    with invalid("does not support"):
        export(table, bucket, S3SseAlgorithm="KMS")


def test_an_import_skips_bad_rows_and_says_where_they_are(server, s3, bucket):
    s3.put_object(
        Bucket=bucket, Key="in/a.csv", Body='\ufeffpk;v\n1;"a;\nb"\nx;2\n3;\n4\n'.encode()
    )
    options = {"Csv": {"Delimiter": ";"}}
    table, done = imported(
        server, bucket, "in/", "N", InputFormat="CSV", InputFormatOptions=options
    )
    assert by_key(table.items()) == [{"pk": 1, "v": "a;\nb"}, {"pk": 3}]
    assert (done["FailureCode"], done["ErrorCount"], done["ProcessedItemCount"]) == (
        "ItemValidationError",
        2,
        4,
    )
    assert [it["line"] for it in server.findings(done["ImportArn"].rpartition("/")[2])] == [4, 6]


def test_athena_reads_an_export(server, table, bucket):
    recoverable(table)
    yard = Yard(server, bucket, None)
    yard.glue.create_database(DatabaseInput={"Name": yard.database})
    yard.rows(
        f"""CREATE EXTERNAL TABLE exported (Item struct<pk:struct<S:string>, n:struct<N:string>>)
        ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'
        LOCATION '{yard.url(data_folder(export(table, bucket)))}'"""
    )
    assert yard.rows("SELECT Item.pk.S, Item.n.N FROM exported ORDER BY 1") == ["a,1.5", "b,2"]


def test_a_crawler_describes_a_table_as_its_role(server, table, bucket):
    targets = {"DynamoDBTargets": [{"Path": table.name}]}
    outsider = Yard(server, bucket, server.role(allow(["glue:*", "dynamodb:DescribeTable"])))
    outsider.define(Targets=targets)
    outsider.crawl(expect="FAILED")
    assert "dynamodb:Scan" in outsider.last_crawl()["ErrorMessage"]

    yard = Yard(server, bucket, server.role(allow(["glue:*", "dynamodb:*"])))
    yard.define(Targets=targets)
    yard.crawl()
    assert yard.columns(table.name) == (
        "pk string, b binary, m struct<deep:array<bigint>>, n double, ns set<decimal(38,0)>, "
        "ss set<string>, tag string, yes boolean"
    )
    found = yard.tables()[table.name]
    assert (found["StorageDescriptor"]["Location"], found["Parameters"]["hashKey"]) == (
        table.arn,
        "pk",
    )
    table.client.put_item(TableName=table.name, Item=typed({"pk": "c", "yes": 1}))
    yard.crawl()
    assert yard.columns(table.name).endswith("yes string")
    assert yard.finding("several types")
    table.delete_table()
    yard.crawl()
    assert "DEPRECATED_BY_CRAWLER" in yard.tables()[table.name]["Parameters"]


def test_an_export_of_the_present_has_the_writes_that_were_being_synced(table, bucket):
    recoverable(table)
    is_done = threading.Event()

    def write():
        while not is_done.is_set():
            table.load([{"pk": unique("item")} for _ in range(5)])

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write) for _ in range(2)]
        try:
            exports = [export(table, bucket) for _ in range(6)]
        finally:
            is_done.set()
    for writer in writers:
        writer.result()
    for first in exports:
        # botocore sends whole seconds.
        request = {"TableArn": table.arn, "S3Bucket": bucket}
        request["ExportTime"] = first["ExportTime"].timestamp()
        headers = {"X-Amz-Target": "DynamoDB_20120810.ExportTableToPointInTime"}
        _, reply = table.server.call("POST", "/", request, "dynamodb", headers=headers)
        again = described_export(table, reply["ExportDescription"]["ExportArn"])
        assert again["ItemCount"] == first["ItemCount"]
