"""COPY from S3. The expected rows, codes and refusals are those of Redshift's guide."""

import bz2
import datetime as dt
import gzip
import io
import json
from decimal import Decimal

import awswrangler as wr
import boto3
import fastavro
import pandas as pd
import pyarrow as pa
import pytest
import redshift_connector
from loading_support import Files, associated_role, parquet
from pyarrow import orc
from support import REGION, ROOT_KEYS, allow, unique

at = dt.datetime.fromisoformat
PAIR = "id INT, note VARCHAR(8)"


@pytest.fixture
def files(db, s3, bucket):
    return Files(db, s3, bucket)


def test_every_type_is_read_from_text(files):
    columns = """a SMALLINT, b BIGINT, c DECIMAL(6,2), d REAL, e FLOAT8, f BOOLEAN, g CHAR(3),
        h DATE, i TIMESTAMP, j TIMESTAMPTZ, k TIME, l VARBYTE(4), m SUPER"""
    line = " 7 |-9000000000|1.259|1.5|1e3|yes|ab|2024-02-29|2024-02-29 10:00:00.123456|"
    line += '2024-02-29 10:00:00-05|10:30:00|00ff|{"a": [1]}\n'
    full, empty = files.loaded(columns, line + "8" + "|" * 12)
    assert full[:7] == (7, -9000000000, Decimal("1.25"), 1.5, 1000.0, True, "ab ")
    assert full[7:9] == (dt.date(2024, 2, 29), at("2024-02-29 10:00:00.123456"))
    assert full[9:] == (at("2024-02-29 15:00:00+00:00"), dt.time(10, 30), "00ff", '{"a":[1]}')
    assert empty == (8, *[None] * 5, "   ", *[None] * 6)
    assert files.findings() == {("choice", "c", 1)}


@pytest.mark.parametrize(
    ("body", "options", "notes"),
    [
        ('1,"a,\n""b"""\r\n2, "c" \r\n3,\\N', "CSV", ['a,\n"b"', "c", None]),
        ("1;%a;%%%", "FORMAT AS CSV QUOTE AS '%' DELIMITER ';'", ["a;%"]),
        ("\ufeff1|é|\n2|\n", "", ["é", ""]),
        ("1\t'a\tb'\n2\t\"it's\"\n3\tc'", "DELIMITER '\\t' REMOVEQUOTES", ["a\tb", "it's", "c'"]),
        ("1|a\\|\\\nb\\\\\n2|\\N\n3|\\\\N", "ESCAPE", ["a|\nb\\", None, None]),
        ("1 é  \n22abc\n3 -", "FIXEDWIDTH 'id:2,note:3' TRIMBLANKS NULL '-'", ["é", None, "abc"]),
        ("title\nid|note\n1|a\n\n2", "IGNOREHEADER 2 IGNOREBLANKLINES FILLRECORD", ["a", ""]),
        ("1|\n2|  \n3", "EMPTYASNULL FILLRECORD", [None, "  ", None]),
        ("1|\n2|  \n3|a ", "BLANKSASNULL", [None, None, "a "]),
        ("1|1234567é\n2|12345678   ", "TRUNCATECOLUMNS", ["1234567", "12345678"]),
        ("1|\0\n2|\\N", "NULL AS '\\000'", [None, "\\N"]),
        (b"1|a\xe2\x82b", "ACCEPTINVCHARS AS '^'", ["a^^b"]),
        ("1|九".encode("utf-16"), "ENCODING UTF16", ["九"]),
        ("1|九".encode("utf-16-be"), "ENCODING AS UTF16BE", ["九"]),
        (b"1|caf\xe9", "ENCODING ISO88591", ["café"]),
        (gzip.compress(b"1|a\n") + gzip.compress(b"2|b"), "GZIP", ["a", "b"]),
        (bz2.compress(b"1|a"), "BZIP2", ["a"]),
        (pa.compress(b"1|a", "zstd", asbytes=True), "ZSTD", ["a"]),
        (b"\x89LZO\0\r\n\x1a\n" + bytes(29) + b"\0\0\0\3" * 2 + b"1|a" + bytes(4), "LZOP", ["a"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_options_say_how_fields_are_spelled(files, body, options, notes):
    assert [note for _, note in files.loaded(PAIR, body, options)] == notes


@pytest.mark.parametrize(
    ("ty", "text", "options", "value"),
    [
        ("DECIMAL(4,1)", "-1.25", "ROUNDEC", Decimal("-1.3")),
        ("DATE", "March 4, 99", "DATEFORMAT 'MON DD, YY'", dt.date(1999, 3, 4)),
        ("DATE", "2024-03-04 10:00:00", "", dt.date(2024, 3, 4)),
        ("DATE", "00/00/00", "ACCEPTANYDATE", None),
        ("DATE", "20240304", "DATEFORMAT 'auto'", dt.date(2024, 3, 4)),
        ("TIMESTAMP", "2024-03-04", "", at("2024-03-04")),
        (
            "TIMESTAMP",
            "4.3.2024 12:05 am",
            "TIMEFORMAT 'DD.MM.YYYY HH12:MI AM'",
            at("2024-03-04 00:05"),
        ),
        ("TIMESTAMP", "2024-03-04T10:00:00Z", "TIMEFORMAT 'auto'", at("2024-03-04 10:00")),
        ("TIMESTAMP", "86401.5", "TIMEFORMAT 'epochsecs'", at("1970-01-02 00:00:01.5")),
        ("TIMESTAMP", "-1", "TIMEFORMAT 'epochmillisecs'", at("1969-12-31 23:59:59.999")),
    ],
)
def test_options_say_how_values_are_converted(files, ty, text, options, value):
    assert files.loaded(f"v {ty}", text, options) == [(value,)]


def test_each_bad_row_is_logged_with_its_code_and_place(files):
    columns = "n SMALLINT NOT NULL, v VARCHAR(3), c CHAR(2), d DATE, m DECIMAL(3,1), b BOOLEAN"
    bad = [
        (b"1x,,,,,", "n", 1207, "1x"),
        (b"40000,,,,,", "n", 1222, "40000"),
        (b",,,,,", "n", 1213, ""),
        ("1,éé,,,,".encode(), "v", 1204, "éé"),
        (b"1,\xff,,,,", "v", 1220, "?"),
        ("1,,é,,,".encode(), "c", 1220, "é"),
        (b"1,,,2023-02-29,,", "d", 1205, "2023-02-29"),
        (b"1,,,,100,", "m", 1204, "100"),
        (b"1,,,,,maybe", "b", 1210, "maybe"),
        (b"1,abc", "v", 1214, "abc"),
        (b"1,,,,,,more", "", 1202, "more"),
        (b'1,"a"b,,,,', "v", 1214, ""),
        (b"1,a\rb,,,,", "v", 1216, ""),
    ]
    body = b"\n".join([b"heading", b'5,"\n",,,,', *(line for line, *_ in bad)])
    copy = files.copy(columns, body, "CSV IGNOREHEADER 1")
    notices = files.db.notices(f"{copy} MAXERROR {len(bad) + 1}")
    assert "1 record(s) loaded" in notices and f"{len(bad)} record(s) could not" in notices
    logged = files.errors("line_number, TRIM(colname), err_code, TRIM(raw_field_value)")
    assert logged == [(line, *rest) for line, (_, *rest) in enumerate(bad, 4)]
    details = files.errors('TRIM(raw_line), "position", TRIM(type), TRIM(err_reason)')
    assert details[0] == ("1x,,,,,", 0, "int2", "Invalid digit, Value 'x', Pos 1, Type: Short")
    assert details[3] == ("1,éé,,,,", 2, "varchar", "String length exceeds DDL length")
    fields = "SELECT TRIM(value) FROM stl_loaderror_detail WHERE query = pg_last_copy_id()"
    assert files.db.column(f"{fields} AND line_number = 7 ORDER BY field") == ["1", "éé"]
    assert files.findings() == {("skipped_rows", "n", len(bad))}

    files.db.fails(f"{copy} MAXERROR {len(bad)}", "XX000", "Load into table 't' failed")
    files.db.run(f"{copy} IGNOREALLERRORS NOLOAD")
    assert len(files.errors()) == len(bad)
    assert files.db.column("SELECT n FROM t") == [5]


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        ("id,note\n1,a", "CSV", "IGNOREHEADER"),
        ("1,a", "", "DELIMITER"),
        ("1|a\n\n2|b", "", "IGNOREBLANKLINES"),
        ('[{"id": 1}]', "JSON 'auto'", "without an array"),
        ("id,note\r1,a\r", "CSV IGNOREHEADER 1", "carriage returns"),
    ],
)
def test_a_failed_load_names_the_usual_cause(files, body, options, words):
    files.db.fails(files.copy("id INT, note TEXT", body, options), "XX000", words)


def test_a_large_file_is_read_in_pieces_and_fails_at_its_first_bad_line(files):
    lines = [f'{n},"{"x" * 90}\n{n}"' for n in range(30_000)]
    columns, db = "id INT, note VARCHAR(99)", files.db
    db.run(files.copy(columns, gzip.compress("\n".join(lines).encode()), "CSV GZIP"))
    whole = "SELECT count(DISTINCT id) FROM t WHERE split_part(note, chr(10), 2)::INT = id"
    assert db.value(whole) == db.value("SELECT pg_last_copy_count()") == len(lines)

    lines[19_000] = lines[29_000] = "bad,row"
    db.fails(files.copy(columns, "\n".join(lines), "CSV"), "XX000", "line 38001, column id")
    assert files.errors() == [(38_001, "id", 1207)]
    assert db.value("SELECT count(*) FROM t") == 0
    endless = files.copy(columns, '1,a\n2,"' + "x\n" * 2_200_000, "CSV MAXERROR 9")
    db.fails(endless, "XX000", "line 2: A row is longer than 4 MB")


def test_errors_outlive_a_rollback_and_a_kill_and_are_their_users_own(files, server):
    db, copy = files.db, files.copy(PAIR, "1|a\nx|b")
    with db.new_user() as user:
        user.fails(copy, "42501")
        db.run(f"GRANT INSERT ON t TO {user.user}")
        user.fails(f"{copy} STATUPDATE ON", "42501")
        user.fails(copy, "XX000")
        db.run("BEGIN")
        db.fails(copy, "XX000")
        db.run("ROLLBACK")
        assert user.value("SELECT count(*) FROM sys_load_error_detail") == 1
    server.kill_and_restart()
    with db.another() as after:
        mine = f"SELECT status FROM sys_load_history WHERE data_source = '{files.url('file')}'"
        assert after.column(mine) == ["aborted"] * 2
        errors = f"SELECT count(*) FROM stl_load_errors WHERE filename = '{files.url('file')}'"
        assert after.value(errors) == 2
        server.advance_clock(8 * 24 * 3600)
        after.run(f"{copy} MAXERROR 2")
        assert after.value(errors) == 1
        commits = "SELECT lines_scanned, errors FROM stl_load_commits"
        assert after.rows(commits) == [(2, 1)]


def test_omitted_columns_get_defaults_and_identities(files):
    db, columns = files.db, "id INT IDENTITY(10, 5), note TEXT NOT NULL, state TEXT DEFAULT 'new'"
    assert files.loaded(columns, "a|x\nb|y") == [(10, "a", "x"), (15, "b", "y")]

    def copy(names, body, options=""):
        return f"COPY t ({names}) FROM '{files.put('more', body)}' IAM_ROLE default {options}"

    db.run(copy("note, id", "c|7", "EXPLICIT_IDS"))
    assert db.rows("SELECT * FROM t WHERE id = 7") == [(7, "c", "new")]
    db.fails(copy("note, id", "c|7"), "0A000", "EXPLICIT_IDS")
    db.fails(copy("note", "c", "EXPLICIT_IDS"), "0A000", "identity column")
    db.fails(copy("state", "c"), "23502", "note")
    db.fails(copy("note, nope", "c|d"), "42703")
    db.fails(copy("note, note", "c|d"), "42701")


def test_compupdate_chooses_the_encodings_of_an_empty_table(files):
    encodings = "SELECT encoding FROM pg_table_def WHERE tablename = 't'"
    for option, encoding in [("COMPUPDATE OFF", "zstd"), ("COMPUPDATE PRESET", "az64")]:
        assert files.loaded("id INT ENCODE ZSTD", "1", option) == [(1,)]
        assert files.db.value(encodings) == encoding


def test_json_values_are_found_by_name_by_path_or_kept_whole(files):
    body = '{"id": 1, "Note": "a\\tb"}{"note": {"k": [true, "x"]},\n"id": "2"}\n'
    body += '{"id": 3, "note": null}'
    columns = "id INT, note VARCHAR(20)"
    assert files.loaded(columns, body, "JSON 'auto'") == [
        (1, None),
        (2, '{"k":[true,"x"]}'),
        (3, None),
    ]
    assert files.loaded(columns, body, "FORMAT JSON AS 'auto ignorecase'")[0] == (1, "a\tb")
    assert files.loaded("nope INT", body, "JSON 'auto'") == [(None,)] * 3
    assert files.findings() == {("null_value", "nope", 3)}
    files.db.run(files.copy("doc SUPER", body, "JSON 'noshred'"))
    assert files.db.column("SELECT doc.note.k[1]::TEXT FROM t WHERE doc.id = '2'") == ["x"]

    paths = files.put("paths", json.dumps({"jsonpaths": ["$[0]", "$[1]['a b'].c"]}))
    body = '[1, {"a b": {"c": "x"}}]\n[2, {}]\n[3]\n[4, {"a b": \n[5,\n{}] ,'
    assert files.loaded(PAIR, body, f"JSON '{paths}' MAXERROR 9") == [
        (1, "x"),
        (2, None),
        (5, None),
    ]
    assert files.errors("line_number, err_code") == [(3, 1216), (4, 1216), (6, 1216)]
    files.db.fails(files.copy("id INT", body, f"JSON '{paths}'"), "22023", "Number of jsonpaths")


def test_avro_records_load_as_json_does(files):
    fields = {
        "Id": "long",
        "seen": {"type": "long", "logicalType": "timestamp-millis"},
        "cost": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        "tags": ["null", {"type": "array", "items": "string"}],
    }
    fields = [{"name": name, "type": ty} for name, ty in fields.items()]
    records = [{"Id": 1, "seen": 1500, "cost": Decimal("-0.05"), "tags": ['"é', "b"]}]
    file = io.BytesIO()
    fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, records, "deflate")
    columns = "id INT, seen TIMESTAMP, cost DECIMAL(5,2), tags TEXT"
    options = "AVRO 'auto ignorecase' TIMEFORMAT 'epochmillisecs'"
    assert files.loaded(columns, file.getvalue(), options) == [
        (1, at("1970-01-01 00:00:01.5"), Decimal("-0.05"), '["\\"é","b"]')
    ]
    paths = files.put("paths", '{"jsonpaths": ["$.Id", "$.tags[1]"]}')
    assert files.loaded(PAIR, file.getvalue(), f"AVRO '{paths}'") == [(1, "b")]
    files.db.fails(files.copy(PAIR, file.getvalue()[:-20], "AVRO 'auto'"), "XX000", "Avro")


def as_orc(table):
    file = io.BytesIO()
    orc.write_table(table, file)
    return file.getvalue()


@pytest.mark.parametrize(("name", "write"), [("PARQUET", parquet), ("ORC", as_orc)])
def test_columnar_files_match_by_position_and_strictly(files, name, write):
    moment = at("2024-03-04 10:00:00.123456")
    nested = pa.array(
        [{"Key": [1, None], "m": [("k", 2)]}],
        pa.struct({"Key": pa.list_(pa.int32()), "m": pa.map_(pa.string(), pa.int32())}),
    )
    table = pa.table(
        [pa.array([1], pa.int32()), ["été"], [Decimal("1.5")], [moment], nested],
        names=list("edcba"),
    )
    columns = ["a BIGINT", "b VARCHAR(5)", "c DECIMAL(9,2)", "d TIMESTAMP", "e SUPER"]
    body, options = write(table), f"FORMAT AS {name} SERIALIZETOJSON"
    row = (1, "été", Decimal("1.50"), moment, '{"Key":[1,null],"m":{"k":2}}')
    assert files.loaded(", ".join(columns), body, options) == [row]
    assert files.loaded(", ".join([*columns, "f INT"]), body, f"{options} FILLRECORD") == [
        (*row, None)
    ]
    for place, column, words in [
        (1, "b VARCHAR(4)", "Table: 4, Data: 5"),
        (0, "a VARCHAR", "incompatible"),
        (2, "c DECIMAL(9,0)", "incompatible"),
        (3, "d TIMESTAMP, x INT", "Unmatched number of columns"),
    ]:
        changed = ", ".join([*columns[:place], column, *columns[place + 1 :]])
        files.db.fails(files.copy(changed, body, options), "XX000", words)
        assert files.errors("err_code") == [(15007,)]
    files.db.fails(files.copy(", ".join(columns), body, name), "22023", "SERIALIZETOJSON")
    files.db.fails(files.copy(PAIR, body[:-9], name), "XX000", "no valid")


def test_a_prefix_or_a_manifest_names_the_files(files):
    db, copy = files.db, files.copy("id INT", "1")
    for key, body in [("file.old", "2"), ("file/", ""), ("file/_3", "3"), ("other", "4")]:
        files.put(key, body)
    db.run(copy)
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2, 3]
    assert files.findings() == {("choice", None, 2)}

    def listing(*entries):
        manifest = files.put("list", json.dumps({"entries": entries}))
        return f"COPY t FROM '{manifest}' IAM_ROLE default MANIFEST"

    other, absent = {"url": files.url("other")}, {"url": files.url("absent")}
    assert db.run(listing(other, absent, other)) == 2
    assert files.findings() == {("skipped_file", None, 1)}
    db.fails(listing(other, absent | {"mandatory": True}), "XX000", "Mandatory url")
    db.fails(listing(absent), "XX000", "None of the files")
    db.fails(listing(other) + " PARQUET", "XX000", "content_length")
    db.fails(f"{copy} MANIFEST", "XX000", "entries")
    db.fails(f"COPY t FROM '{files.url('nope')}' IAM_ROLE default", "XX000", "does not exist")
    db.fails(files.copy(PAIR, gzip.compress(b"1|a")), "XX000", "Add GZIP")
    db.fails(files.copy(PAIR, "1|a".encode("utf-16")), "XX000", "Add ENCODING UTF16")


def test_what_redshift_refuses_and_what_we_lack_is_refused_by_name(files):
    copy = files.copy(PAIR, "1|a")
    for options, state, words in [
        ("CSV ESCAPE", "0A000", "CSV is not compatible with ESCAPE"),
        ("JSON 'auto' NULL AS 'x'", "0A000", "NULL"),
        ("FIXEDWIDTH 'a:1,b:1' DELIMITER ','", "0A000", "DELIMITER"),
        ("FIXEDWIDTH 'a:1'", "22023", "2 columns"),
        ("PARQUET MAXERROR 1", "0A000", "MAXERROR argument is not supported for PARQUET"),
        ("GZIP ZSTD", "0A000", "ZSTD"),
        ("QUOTE 'x'", "0A000", "CSV"),
        ("GZIP GZIP", "42601", "twice"),
        ("DELIMITER '||'", "22023", "single ASCII"),
        ("MAXERROR 100001", "22023", "100000"),
        ("TIMEFORMAT 'AUTO'", "22023", "lower case"),
        ("ENCRYPTED", "0A000", "ENCRYPTED"),
        ("SHAPEFILE", "0A000", "SHAPEFILE"),
        ("REGION 'eu-west-1'", "XX000", "PermanentRedirect"),
    ]:
        files.db.fails(f"{copy} {options}", state, words)
    files.db.fails("COPY t FROM 'emr://j-1/f' IAM_ROLE default", "0A000", "EMR")
    files.db.fails("COPY t FROM '/data/file' IAM_ROLE default", "0A000", "source")
    files.db.fails("COPY t FROM STDIN", "0A000", "STDIN")


def test_a_load_has_only_the_rights_of_its_role_or_keys(files, server):
    db, copy = files.db, files.copy(PAIR, "1|a").removesuffix("IAM_ROLE default ")
    reads = allow(["s3:ListBucket", "s3:GetObject"])
    db.fails(copy, "22023", "Missing credentials")
    unlisted = server.role(reads, trusts={"Service": "redshift.amazonaws.com"})
    db.fails(f"{copy} IAM_ROLE '{unlisted}'", "XX000", "not associated")
    untrusting = associated_role(server, reads, trusts={"Service": "glue.amazonaws.com"})
    db.fails(f"{copy} IAM_ROLE '{untrusting}'", "XX000", "not authorized to assume")
    first = associated_role(server, allow("s3:ListBucket"))
    db.fails(f"{copy} CREDENTIALS 'aws_iam_role={first}'", "XX000", "Access Denied")
    db.fails(f"{copy} IAM_ROLE '{first},{unlisted}'", "XX000", "not authorized to assume")
    second = server.role(reads, trusts={"AWS": first})
    assert db.run(f"{copy} IAM_ROLE '{first},{second}'") == 1

    user, nobody = server.user(reads), server.user()
    keys = "ACCESS_KEY_ID '{}' SECRET_ACCESS_KEY '{}'".format
    assert db.run(f"{copy} {keys(user.access_key, user.secret_key)}") == 1
    db.fails(f"{copy} {keys(user.access_key, nobody.secret_key)}", "XX000", "SignatureDoesNotMatch")
    db.fails(f"{copy} {keys(nobody.access_key, nobody.secret_key)}", "XX000", "Access Denied")
    role = server.role(reads, trusts={"AWS": "arn:aws:iam::000000000000:root"})
    lent = server.client("sts", keys=server.user(allow("sts:*")))
    lent = lent.assume_role(RoleArn=role, RoleSessionName="load")["Credentials"]
    pairs = (
        f"aws_access_key_id={lent['AccessKeyId']};aws_secret_access_key={lent['SecretAccessKey']}"
    )
    assert db.run(f"{copy} WITH CREDENTIALS AS '{pairs};token={lent['SessionToken']}'") == 1
    db.fails(f"{copy} CREDENTIALS '{pairs}'", "XX000", "InvalidAccessKeyId")
    history = "".join(db.column("SELECT query_text FROM sys_query_history"))
    assert "SECRET_ACCESS_KEY '***'" in history
    assert user.secret_key not in history and lent["SecretAccessKey"] not in history


def test_dynamodb_items_load_by_name_in_any_case(files, server):
    db, dynamodb, name = files.db, server.client("dynamodb"), unique("items")
    dynamodb.create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "Id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "Id", "AttributeType": "N"}],
        BillingMode="PAY_PER_REQUEST",
    )

    def put(key, **attributes):
        dynamodb.put_item(TableName=name, Item={"Id": {"N": str(key)}, **attributes})

    db.run("CREATE TABLE t (id INT, note VARCHAR(9), price FLOAT8)")
    source = f"COPY t FROM 'dynamodb://{name}'"
    copy = f"{source} IAM_ROLE default READRATIO 50"
    assert db.run(copy) == 0
    put(1, NOTE={"S": '\\N"é\n'}, price={"N": "-.5"}, other={"BOOL": True})
    put(2)
    db.run(copy)
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, '\\N"é\n', -0.5), (2, "", None)]
    put(3, price={"S": "free"})
    assert db.run(f"{copy} EMPTYASNULL MAXERROR 2") == 2
    assert files.errors("TRIM(colname), TRIM(raw_field_value)") == [("price", "free")]
    put(3, note={"S": "a"}, Note={"S": "b"})
    db.fails(f"{copy} MAXERROR 9", "XX000", "only in case")
    put(3, note={"SS": ["a"]})
    db.fails(copy, "XX000", "Unsupported Data Type")
    assert db.rows("SELECT count(*), count(note) FROM t") == [(4, 3)]

    db.fails(f"{copy} CSV", "0A000", "CSV")
    db.fails(f"{copy} REGION 'eu-west-1'", "XX000", "not found")
    role = associated_role(server, allow("dynamodb:DescribeTable"))
    db.fails(f"{source} IAM_ROLE '{role}' READRATIO 50", "XX000", "dynamodb:Scan")


def test_awswrangler_copies_and_unloads_a_frame(files, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    session = boto3.Session(ROOT_KEYS.access_key, ROOT_KEYS.secret_key, region_name=REGION)
    frame = pd.DataFrame({"id": [1, 2], "shop": ["é", None], "seen": [at("2024-03-04 10:00")] * 2})
    with files.db.another(driver=redshift_connector) as other:
        stage = {"con": other.connection, "path": files.url("stage/"), "boto3_session": session}
        table = unique("frame")
        wr.redshift.copy(frame, schema=other.schema, table=table, **stage)
        rows = [(1, "é", at("2024-03-04 10:00")), (2, None, at("2024-03-04 10:00"))]
        assert files.db.rows(f"SELECT * FROM {table} ORDER BY 1") == rows
        unloaded = wr.redshift.unload(f"SELECT * FROM {table} WHERE shop = 'é'", **stage)
        assert list(unloaded.itertuples(index=False, name=None)) == rows[:1]
