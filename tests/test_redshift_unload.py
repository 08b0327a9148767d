"""UNLOAD to S3. The expected names, spellings and refusals are those of Redshift's guide."""

import io
import json
import random

import pyarrow.parquet as pq
import pytest
from loading_support import Files, associated_role
from support import allow


@pytest.fixture
def files(db, s3, bucket):
    return Files(db, s3, bucket)


def unload(files, query, options="", prefix="out/", role="default"):
    return f"UNLOAD ($${query}$$) TO '{files.url(prefix)}' IAM_ROLE {role} {options}"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("", '1|a|"b",c|t\n2||\n'),
        ("HEADER ESCAPE NULL AS 'none'", 'id|note|ok\n1|a\\|"b",c|t\n2|none|none\n'),
        ("DELIMITER AS ',' ADDQUOTES ESCAPE", '"1","a|\\"b\\"\\,c","t"\n"2","",""\n'),
        ("FORMAT AS CSV HEADER", 'id,note,ok\n1,"a|""b"",c",t\n2,,\n'),
        ("FIXEDWIDTH 'a:2,b:8,c:1' NULL '--'", '1 a|"b",c t\n2 --       \n'),
        ("JSON", '{"id":1,"note":"a|\\"b\\",c","ok":"t"}\n{"id":2,"note":null,"ok":null}\n'),
    ],
)
def test_options_say_how_rows_are_spelled(files, options, text):
    files.db.run("CREATE TABLE t (id INT, note CHAR(9), ok BOOLEAN)")
    files.db.run("""INSERT INTO t VALUES (2, NULL, NULL), (1, 'a|"b",c', true)""")
    notices = files.db.notices(
        unload(files, "SELECT * FROM t ORDER BY id", f"{options} PARALLEL OFF")
    )
    assert "2 record(s) unloaded" in notices
    assert files.objects() == {"out/000": text.encode()}
    assert files.findings("pg_last_unload_id()") == (set() if options else {("choice", "note", 1)})


@pytest.mark.parametrize(
    ("writes", "reads", "name"),
    [
        ("ESCAPE NULL '\\\\N' GZIP", "ESCAPE GZIP", "0000_part_00.gz"),
        (
            "ADDQUOTES ESCAPE NULL '@' BZIP2",
            "REMOVEQUOTES ESCAPE NULL '@' BZIP2",
            "0000_part_00.bz2",
        ),
        (
            "CSV HEADER NULL '@' ZSTD EXTENSION 'csv.zst'",
            "CSV IGNOREHEADER 1 NULL '@' ZSTD",
            "0000_part_00.csv.zst",
        ),
        ("JSON", "JSON 'auto'", "0000_part_00"),
        ("PARQUET ROWGROUPSIZE 64 MB", "PARQUET SERIALIZETOJSON", "0000_part_00.parquet"),
    ],
)
def test_copy_gives_back_what_was_unloaded(files, writes, reads, name):
    db, chance = files.db, random.Random(5)
    db.run(
        """CREATE TABLE t (id INT, note VARCHAR(40), code CHAR(4), cost DECIMAL(38,9), share FLOAT8,
            ok BOOLEAN, day DATE, seen TIMESTAMP, zoned TIMESTAMPTZ, clock TIME, doc SUPER)"""
    )
    rest = """'ab', -12345678901234567890.000000001, 0.25, true, '0001-02-03',
        '2024-03-04 10:00:00.000001', '2024-03-04 10:00:00+05:30', '23:59:59.5',
        JSON_PARSE('{"a": ["|", 1.5, null]}')"""
    notes = ["".join(chance.choices("ab|,\"'\\\n\r é", k=n % 9)) for n in range(40)]
    rows = ", ".join(f"({n}, %s, {rest})" for n in range(len(notes)))
    db.run(f"INSERT INTO t VALUES {rows}", notes)
    db.run("INSERT INTO t (id, doc) VALUES (-1, 1); CREATE TABLE back (LIKE t)")
    db.run(unload(files, "SELECT * FROM t ORDER BY id", f"{writes} MANIFEST"))
    assert list(files.objects()) == [f"out/{name}", "out/manifest"]
    db.run(f"COPY back FROM '{files.url('out/manifest')}' IAM_ROLE default MANIFEST {reads}")
    assert db.rows("SELECT * FROM back ORDER BY id") == db.rows("SELECT * FROM t ORDER BY id")


def test_partitions_get_folders_and_one_manifest(files):
    files.db.run("CREATE TABLE t (id INT, shop VARCHAR(9), cost DECIMAL(5,2))")
    files.db.run("INSERT INTO t VALUES (1, 'a/b', 1), (2, 'a/b', 2), (3, NULL, 3)")
    files.db.run(
        unload(files, "SELECT * FROM t", "PARQUET PARTITION BY (shop) MANIFEST VERBOSE", "out")
    )
    objects = files.objects()
    manifest = json.loads(objects.pop("out/manifest"))
    tables = {key: pq.read_table(io.BytesIO(body)) for key, body in objects.items()}
    assert {key: (t.column_names, sorted(t["id"].to_pylist())) for key, t in tables.items()} == {
        "out/shop=__HIVE_DEFAULT_PARTITION__/0000_part_00.parquet": (["id", "cost"], [3]),
        "out/shop=a%2Fb/0000_part_00.parquet": (["id", "cost"], [1, 2]),
    }
    assert manifest["meta"] == {
        "content_length": sum(map(len, objects.values())),
        "record_count": 3,
    }
    assert manifest["schema"]["elements"][1]["type"] == {
        "base": "numeric",
        "precision": 5,
        "scale": 2,
    }
    logged = "SELECT TRIM(path), line_count FROM stl_unload_log WHERE query = pg_last_unload_id()"
    assert dict(files.db.rows(logged)) == {files.url(k): t.num_rows for k, t in tables.items()}

    files.db.run(
        unload(
            files, "SELECT id, shop FROM t WHERE id = 1", "PARTITION BY (shop) INCLUDE CLEANPATH"
        )
    )
    assert files.objects("out/shop=a") == {"out/shop=a%2Fb/0000_part_00": b"1|a/b\n"}
    assert len(files.objects("out/shop=_")) == 1


def test_files_stay_within_maxfilesize_and_in_order(files):
    files.db.run(files.copy("n INT", "\n".join(map(str, range(6000)))))
    query = "SELECT n, repeat('x', 1000) FROM t ORDER BY n"
    files.db.run(unload(files, query, "MAXFILESIZE 5 MB PARALLEL OFF"))
    objects = files.objects("out/")
    assert list(objects) == ["out/000", "out/001"] and 4 << 20 < len(objects["out/000"]) <= 5 << 20
    assert [int(line[:-1001]) for line in b"".join(objects.values()).split()] == list(range(6000))


def test_existing_files_are_refused_overwritten_or_removed(files, server):
    db = files.db
    files.put("out_old", "old")
    db.fails(unload(files, "SELECT 1", prefix="out"), "XX000", "not empty")
    db.run(unload(files, "SELECT 1", "ALLOWOVERWRITE ENCRYPTED", "out"))
    both = {"out0000_part_00": b"1\n", "out_old": b"old"}
    assert files.objects() == both
    keeper = associated_role(server, allow(["s3:ListBucket", "s3:PutObject"]))
    db.fails(unload(files, "SELECT 2", "CLEANPATH", "out", f"'{keeper}'"), "XX000", "Access Denied")
    db.run("CREATE TABLE t AS SELECT 1 AS n UNION ALL SELECT 0")
    db.fails(unload(files, "SELECT 1 / n FROM t", "CLEANPATH", "out"), "22012")
    with db.new_user() as user:
        user.fails(unload(files, "SELECT * FROM t"), "42501")
    assert files.objects() == both
    db.run(unload(files, "SELECT n FROM t WHERE n > 1", "CLEANPATH HEADER", "out"))
    assert files.objects() == {"out0000_part_00": b"n\n"}


def test_what_redshift_refuses_and_what_we_lack_is_refused_by_name(files):
    for query, options, state, words in [
        ("SELECT 1 LIMIT 1", "", "0A000", "Limit clause"),
        ("SELECT 1", "PARQUET GZIP", "0A000", "GZIP"),
        ("SELECT 1", "CSV ADDQUOTES", "0A000", "ADDQUOTES"),
        ("SELECT 1", "JSON HEADER", "0A000", "HEADER"),
        ("SELECT 1", "CLEANPATH ALLOWOVERWRITE", "0A000", "ALLOWOVERWRITE"),
        ("SELECT 1", "MAXFILESIZE 4", "22023", "5 MB"),
        ("SELECT 1", "KMS_KEY_ID 'k' ENCRYPTED", "0A000", "KMS_KEY_ID"),
        ("SELECT 100", "FIXEDWIDTH 'a:2'", "XX000", "wider"),
        ("SELECT 1 a, 2 a", "JSON", "42701", "duplicated"),
        ("SELECT 1 a", "PARTITION BY (a)", "22023", "PARTITION BY"),
        ("SELECT 1 a", "PARTITION BY (b)", "42703", '"b"'),
        ("SELECT 'a'::VARBYTE", "PARQUET", "0A000", "PARQUET"),
    ]:
        files.db.fails(unload(files, query, options), state, words)
    assert files.objects() == {}
    files.db.run(unload(files, "SELECT * FROM (SELECT 1 LIMIT 1)"))
    assert files.db.value("SELECT pg_last_unload_count()") == 1
