"""External schemas and tables. The expected behaviour is that of Redshift's guide."""

import datetime as dt
import io
import json
import re

import pyarrow as pa
import pytest
from loading_support import Files, associated_role, parquet
from pyarrow import orc
from support import allow, unique, wait_until

MOMENT = dt.datetime.fromisoformat("2024-03-04 10:00:00.123456")


@pytest.fixture
def files(db, s3, bucket):
    return Files(db, s3, bucket)


@pytest.fixture
def lake(files):
    """An external schema, whose Glue database has its name."""
    name = unique("lake")
    files.db.run(
        f"""CREATE EXTERNAL SCHEMA {name} FROM DATA CATALOG DATABASE '{name}' IAM_ROLE default
            CREATE EXTERNAL DATABASE IF NOT EXISTS"""
    )
    return name


def test_text_is_read_with_redshifts_types(db, files, lake, server):
    files.put("t/one.csv", f"heading\n1,éé,{MOMENT},t,03-04-2024\nx,a,,,")
    db.run(
        f"""CREATE EXTERNAL TABLE {lake}.t
            (n TINYINT, v VARCHAR(3), at_ TIMESTAMP, ok BOOL, day DATE)
            ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' STORED AS TEXTFILE
            LOCATION '{files.url("t")}' TABLE PROPERTIES ('skip.header.line.count' = '1')"""
    )
    rows = [(1, "é", MOMENT, True, MOMENT.date()), (None, "a", None, None, None)]
    assert db.rows(f"SELECT * FROM {lake}.t ORDER BY n") == rows
    query = db.value("SELECT pg_last_query_id()")
    wait_until(lambda: server.call("GET", f"/_lakeyard/findings/{query}")[0] == 200)
    assert [(f["column"], f["line"]) for f in server.findings(query)] == [("n", 3)]
    sizes = db.rows(f'SELECT DISTINCT "$path", "$size" FROM {lake}.t')
    assert sizes == [(files.url("t/one.csv"), len(files.objects()["t/one.csv"]))]

    db.fails(f"CREATE VIEW bound AS SELECT * FROM {lake}.t", "0A000")
    db.run(f"CREATE VIEW late AS SELECT n + 1 AS m FROM {lake}.t WITH NO SCHEMA BINDING")
    assert db.value("SELECT sum(m) FROM late") == 2
    shown = db.value(f"SHOW EXTERNAL TABLE {lake}.t")
    db.run(f"DROP TABLE {lake}.t")
    db.fails("SELECT * FROM late", "42P01")
    db.run(shown)
    assert db.rows(f"SELECT * FROM {lake}.t ORDER BY n") == rows


def test_partitions_are_registered_pruned_and_joined(db, files, lake):
    db.run(
        f"""CREATE EXTERNAL TABLE {lake}.t (id INT, seen TIMESTAMP) PARTITIONED BY (shop VARCHAR(9))
            STORED AS PARQUET LOCATION '{files.url("t/")}'"""
    )
    files.put("a/f", parquet(pa.table({"seen": [MOMENT], "ID": pa.array([1], pa.int32())})))
    files.put("b/f", "no Parquet")
    alter, a, b = f"ALTER TABLE {lake}.t", files.url("a"), files.url("b")
    db.run(f"{alter} ADD PARTITION (shop='a') LOCATION '{a}' PARTITION (shop='b') LOCATION '{b}'")
    db.fails(f"{alter} ADD PARTITION (shop='a') LOCATION '{b}'", "42710")
    db.run(f"{alter} ADD IF NOT EXISTS PARTITION (shop='a') LOCATION '{b}'")
    db.run("CREATE TABLE names AS SELECT 1 AS id, 'Ada' AS name")
    joined = f"SELECT name, seen FROM {lake}.t JOIN names USING (id)"
    assert db.rows(f"{joined} WHERE shop = 'a'") == [("Ada", MOMENT)]
    db.fails(joined, "XX000", "Parquet")
    listed = f"SELECT \"values\", location FROM svv_external_partitions WHERE schemaname = '{lake}'"
    assert db.rows(f"{listed} ORDER BY 1") == [('["a"]', a), ('["b"]', b)]
    db.run(f"{alter} PARTITION (shop='b') SET LOCATION '{a}'")
    assert len(db.rows(joined)) == 2
    db.run(f"{alter} DROP PARTITION (shop='a')")
    assert db.column(f"SELECT shop FROM {lake}.t") == ["b"]


def test_alter_table_changes_columns_format_location_and_properties(db, files, lake):
    file = io.BytesIO()
    orc.write_table(pa.table({"b": ["two"], "a": ["one"]}), file)
    entry = {"url": files.put("orc/f", file.getvalue()), "meta": {"content_length": file.tell()}}
    manifest = files.put("list", json.dumps({"entries": [entry, entry]}))
    db.run(
        f"""CREATE EXTERNAL TABLE {lake}.t (x TEXT, y INT) STORED AS TEXTFILE
            LOCATION '{files.url("t")}'"""
    )
    for change in [
        "RENAME COLUMN x TO a",
        "DROP COLUMN y",
        "ADD COLUMN b CHARACTER VARYING(9)",
        "SET FILE FORMAT ORC",
        f"SET LOCATION '{manifest}'",
    ]:
        db.run(f"ALTER TABLE {lake}.t {change}")
    assert db.rows(f"SELECT * FROM {lake}.t") == [("one", "two")] * 2
    db.run(f"ALTER TABLE {lake}.t SET TABLE PROPERTIES ('orc.schema.resolution' = 'position')")
    assert db.rows(f"SELECT DISTINCT * FROM {lake}.t") == [("two", "one")]
    columns = (
        f"SELECT columnname, external_type FROM svv_external_columns WHERE schemaname = '{lake}'"
    )
    assert db.rows(f"{columns} ORDER BY columnnum") == [("a", "varchar(256)"), ("b", "varchar(9)")]
    db.fails(f"ALTER TABLE {lake}.t RENAME COLUMN a TO b", "42701")
    db.fails(
        f"ALTER TABLE {lake}.t SET TABLE PROPERTIES ('surplus_char_handling' = 'FAIL')", "0A000"
    )


def test_nested_columns_are_navigated_and_unnested(db, files, lake):
    record = {
        "id": 1,
        "name": {"given": "Ada"},
        "orders": [{"n": 2}, {"n": 3}],
        "phones": {"home": "5"},
    }
    files.put("t/f", json.dumps([record]))
    db.run(
        f"""CREATE EXTERNAL TABLE {lake}.t (id INT, name STRUCT<given:VARCHAR(9)>,
                orders ARRAY<STRUCT<n:INT8>>, phones MAP<VARCHAR(9), VARCHAR(9)>)
            ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'
            WITH SERDEPROPERTIES ('strip.outer.array' = 'true') LOCATION '{files.url("t/")}'"""
    )
    orders = f"SELECT c.name.given, o.n FROM {lake}.t c, c.orders o ORDER BY 2"
    assert db.rows(orders) == [("Ada", 2), ("Ada", 3)]
    assert db.rows(f"SELECT p.key, p.value FROM {lake}.t c, c.phones p") == [("home", "5")]


@pytest.mark.parametrize(("stored", "ending"), [("PARQUET", ".parquet"), ("TEXTFILE", "")])
def test_rows_are_written_with_their_partitions(db, files, lake, server, stored, ending):
    db.run(f"CREATE TABLE t AS SELECT 'a'::VARCHAR(3) shop, 1 id, '{MOMENT}'::TIMESTAMP seen")
    create = f"""CREATE EXTERNAL TABLE {lake}.%s PARTITIONED BY (shop) STORED AS {stored}
        LOCATION '{files.url("t/")}' AS SELECT * FROM t"""
    db.run(create % "t")
    db.fails(create % "other", "XX000", "already exists")
    assert db.run(f"INSERT INTO {lake}.t SELECT id + 1, seen, 'b' FROM t") == 1
    db.fails(f"INSERT INTO {lake}.t SELECT id, seen, 'long' FROM t", "22001")
    db.fails(f"INSERT INTO {lake}.t SELECT id, seen, shop FROM t LIMIT 1", "0A000", "Limit")
    assert db.rows(f"SELECT * FROM {lake}.t ORDER BY 1") == [(1, MOMENT, "a"), (2, MOMENT, "b")]
    name = r"t/shop=(.)/\d{8}_\d{6}_\d{6}_\d+_0000_part_00" + ending
    assert [re.fullmatch(name, key)[1] for key in files.objects()] == ["a", "b"]
    table = server.client("glue").get_table(DatabaseName=lake, Name="t")["Table"]
    assert table["Parameters"]["numRows"] == "2"


def test_iceberg_tables_are_created_filled_and_read(db, files, lake):
    db.run(
        f"""CREATE TABLE {lake}.t (id INT, note VARCHAR, seen TIMESTAMPTZ) USING ICEBERG
            LOCATION '{files.url("t/")}' PARTITIONED BY (bucket(4, id), day(seen))
            TABLE PROPERTIES ('compression_type' = 'snappy')"""
    )
    db.run(f"INSERT INTO {lake}.t VALUES (1, 'a', '{MOMENT}+00'), (2, NULL, NULL)")
    db.run(f"INSERT INTO {lake}.t (id) SELECT id + 2 FROM {lake}.t")
    assert db.rows(f"SELECT * FROM {lake}.t WHERE note = 'a'") == [
        (1, "a", MOMENT.replace(tzinfo=dt.UTC))
    ]
    create = f"CREATE TABLE {lake}.u (n) USING ICEBERG LOCATION '{files.url('u/')}'"
    db.run(f"{create} AS SELECT sum(id) FROM {lake}.t")
    assert db.value(f"SELECT n FROM {lake}.u") == 10
    db.fails(f"DELETE FROM {lake}.t", "0A000")
    db.run(f"DROP TABLE {lake}.t")
    assert db.column(f"SELECT tablename FROM svv_external_tables WHERE schemaname = '{lake}'") == [
        "u"
    ]
    assert files.objects("t/")


def test_a_schema_has_its_roles_rights_and_its_owner_alone_changes_it(db, files, lake, server):
    files.put("t/f", "1")
    create = (
        f"CREATE EXTERNAL TABLE {lake}.t (n INT) STORED AS TEXTFILE LOCATION '{files.url('t/')}'"
    )
    db.run("BEGIN")
    db.fails(create, "25001")
    db.run("ROLLBACK")
    db.run(create)
    db.fails(create, "42P07")
    with db.new_user() as user:
        user.fails(f"SELECT * FROM {lake}.t", "42501")
        assert user.rows("SELECT * FROM svv_external_tables") == []
        db.run(f"GRANT USAGE ON SCHEMA {lake} TO {user.user}")
        assert user.column(f"SELECT n FROM {lake}.t") == [1]
        user.fails(f"DROP TABLE {lake}.t", "42501")
        user.fails(f"INSERT INTO {lake}.t SELECT 2", "42501")

    role, narrow = associated_role(server, allow("glue:Get*")), unique("narrow")
    db.run(f"CREATE EXTERNAL SCHEMA {narrow} FROM DATA CATALOG DATABASE '{lake}' IAM_ROLE '{role}'")
    db.fails(f"SELECT * FROM {narrow}.t", "42501", "S3")
    db.fails(f"DROP TABLE {narrow}.t", "42501", "glue:DeleteTable")
    db.fails("CREATE EXTERNAL SCHEMA k FROM KINESIS IAM_ROLE default", "0A000", "KINESIS")
    db.fails(f"SELECT * FROM awsdatacatalog.{lake}.t", "0A000", "awsdatacatalog")
    db.fails(f"DROP SCHEMA {lake} DROP EXTERNAL DATABASE", "2BP01")
    db.run(f"DROP SCHEMA {lake} DROP EXTERNAL DATABASE CASCADE")
    assert lake not in [it["Name"] for it in server.client("glue").get_databases()["DatabaseList"]]
