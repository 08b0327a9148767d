"""Databases, schemas and tables. The expected behaviour is that of Redshift's developer guide."""

import pytest
from redshift_support import Sql
from support import unique, wait_until

LAYOUT = """SELECT "column", type, encoding, distkey, sortkey, "notnull"
    FROM pg_table_def WHERE tablename = %s"""


def layout(db, table):
    return {name: tuple(rest) for name, *rest in db.rows(LAYOUT, [table])}


def test_columns_get_their_design_and_default_encodings(db):
    db.run(
        """CREATE TABLE t (id INT PRIMARY KEY DISTKEY, at TIMESTAMP, note TEXT ENCODE ZSTD,
            share FLOAT, code CHAR(2) NOT NULL) COMPOUND SORTKEY (at, code)"""
    )
    assert layout(db, "t") == {
        "id": ("integer", "az64", True, 0, True),
        "at": ("timestamp without time zone", "none", False, 1, False),
        "note": ("character varying(256)", "zstd", False, 0, False),
        "share": ("double precision", "none", False, 0, False),
        "code": ("character(2)", "none", False, 2, True),
    }
    db.run("CREATE TABLE twin (LIKE t)")
    assert layout(db, "twin") == layout(db, "t")
    assert "already exists" in db.notices("CREATE TABLE IF NOT EXISTS t (other INT)")


@pytest.mark.parametrize(
    ("definition", "sqlstate"),
    [
        ("(a INT, a INT)", "42701"),
        ("(oid INT)", "42701"),
        ("(a INT DISTKEY, b INT DISTKEY)", "42P16"),
        ("(a INT SORTKEY) SORTKEY (a)", "42P16"),
        ("(a INT) DISTSTYLE KEY", "42P16"),
        ("(a INT DISTKEY) DISTSTYLE ALL", "42P16"),
        ("(a SUPER SORTKEY)", "42P16"),
        ("(a INT) SORTKEY (b)", "42703"),
        ("(a VARCHAR ENCODE AZ64)", "42611"),
        ("(a VARCHAR IDENTITY(1, 1))", "42611"),
        ("(a INT PRIMARY KEY, b INT PRIMARY KEY)", "42P16"),
        ("(a INT REFERENCES absent)", "42P01"),
        ("(a INT, b INT REFERENCES t (a))", "42830"),
        ("(a INT CHECK (a > 0))", "0A000"),
        ("(a INT) INHERITS (b)", "0A000"),
        ("(a GEOMETRY)", "0A000"),
        ("(a INT NULL NOT NULL)", "42601"),
        ("(" + ", ".join(f"c{n} INT" for n in range(1601)) + ")", "54011"),
    ],
    ids=lambda text: text[:40],
)
def test_a_wrong_definition_makes_no_table(db, definition, sqlstate):
    db.fails(f"CREATE TABLE t {definition}", sqlstate)
    db.fails("SELECT * FROM t", "42P01")


def test_like_copies_defaults_only_when_asked(db):
    db.run("CREATE TABLE t (a INT, b INT DEFAULT 7)")
    db.run("CREATE TABLE bare (LIKE t); CREATE TABLE whole (z INT, LIKE t INCLUDING DEFAULTS)")
    db.run("INSERT INTO bare (a) VALUES (1); INSERT INTO whole (a) VALUES (1)")
    assert db.rows("SELECT * FROM bare") == [(1, None)]
    assert db.rows("SELECT * FROM whole") == [(None, 1, 7)]


def test_create_table_as_takes_types_names_and_a_plain_scans_design(db):
    db.run("CREATE TABLE t (a INT DISTKEY, b DATE SORTKEY); INSERT INTO t VALUES (1, '2024-01-02')")
    db.run("CREATE TABLE plain AS SELECT b, a FROM t")
    assert [layout(db, "plain")[name][2:4] for name in "ab"] == [(True, 0), (False, 1)]
    db.run("CREATE TABLE named (x, y) DISTKEY (2) AS SELECT a, 'abc', NULL AS z FROM t")
    assert layout(db, "named")["y"][::2] == ("character varying(3)", True, False)
    assert db.rows("SELECT x, y, z FROM named") == [(1, "abc", None)]
    db.run("SELECT a + 1 AS a INTO TEMP TABLE later FROM t")
    assert db.rows("SELECT * FROM later") == [(2,)]
    db.fails("CREATE TABLE broken AS SELECT 1 / (a - 1) AS q FROM t", "22012")
    db.fails("SELECT * FROM broken", "42P01")


def test_a_temporary_table_hides_a_permanent_one_and_ends_with_its_session(db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")
    with db.another() as other:
        other.run("CREATE TEMP TABLE t AS SELECT 2 AS a; CREATE TABLE #hash (a INT)")
        other.run("INSERT INTO #hash VALUES (3)")
        union = f"SELECT a FROM t UNION SELECT a FROM {db.schema}.t UNION SELECT a FROM #hash"
        assert sorted(other.column(union)) == [1, 2, 3]
        assert db.value("SELECT a FROM t") == 1
        db.fails(f"SELECT * FROM pg_temp_{other.connection.get_backend_pid()}.t", "3F000")
        other.fails(f"CREATE TEMP TABLE {db.schema}.u (a INT)", "42P16")
    wait_until(lambda: not db.value("SELECT count(*) FROM pg_class WHERE relname = '#hash'"))


def test_columns_are_added_renamed_and_dropped_without_touching_rows(db):
    db.run("CREATE TABLE t (a INT SORTKEY, b INT); INSERT INTO t VALUES (1, 2)")
    db.run("ALTER TABLE t ADD COLUMN c VARCHAR(5) DEFAULT 'new' NOT NULL")
    db.run("ALTER TABLE t DROP COLUMN b; ALTER TABLE t ADD b DATE")
    db.run("ALTER TABLE t RENAME COLUMN c TO d; ALTER TABLE t RENAME TO u")
    db.run("INSERT INTO u (a) VALUES (5)")
    assert db.rows("SELECT a, d, b FROM u ORDER BY a") == [(1, "new", None), (5, "new", None)]
    db.fails("ALTER TABLE u DROP COLUMN a", "0A000", "sortkey")
    db.fails("ALTER TABLE u ADD e INT NOT NULL", "42601", "non-null default")
    db.fails("ALTER TABLE u ADD e INT IDENTITY(1, 1)", "0A000")
    db.fails("ALTER TABLE u ADD d INT", "42701")
    db.fails("ALTER TABLE u ALTER COLUMN a SET NOT NULL", "0A000")


def test_only_a_varchar_changes_size_and_never_below_its_values(db):
    db.run("CREATE TABLE t (n INT, s VARCHAR(10)); INSERT INTO t VALUES (1, 'ééé')")
    db.fails("ALTER TABLE t ALTER COLUMN n TYPE BIGINT", "0A000")
    db.fails("ALTER TABLE t ALTER COLUMN s TYPE VARCHAR(5)", "0A000", "maximum column size")
    db.run("ALTER TABLE t ALTER COLUMN s TYPE VARCHAR(6)")
    db.fails("INSERT INTO t VALUES (2, 'seven77')", "22001")
    db.run("BEGIN")
    db.fails("ALTER TABLE t ALTER COLUMN s TYPE VARCHAR(60)", "25001")


def test_the_design_can_be_altered(db):
    db.run("CREATE TABLE t (a INT SORTKEY, b INT); INSERT INTO t VALUES (1, 9), (2, 8)")
    db.run("ALTER TABLE t ALTER SORTKEY (b), ALTER DISTSTYLE KEY DISTKEY a")
    assert [it[1:4] for it in layout(db, "t").values()] == [("az64", True, 0), ("none", False, 1)]
    db.run("ALTER TABLE t ALTER COLUMN a ENCODE ZSTD")
    assert layout(db, "t")["a"][1] == "zstd"
    db.fails("ALTER TABLE t ALTER COLUMN a ENCODE ZSTD", "0A000")
    db.fails("ALTER TABLE t ALTER INTERLEAVED SORTKEY (a, b)", "0A000")
    assert db.rows("SELECT * FROM t ORDER BY a") == [(1, 9), (2, 8)]


def test_a_foreign_key_keeps_what_it_refers_to(db):
    db.run("CREATE TABLE parent (id INT PRIMARY KEY, other INT); CREATE TABLE child (id INT)")
    db.run("ALTER TABLE child ADD CONSTRAINT up FOREIGN KEY (id) REFERENCES parent")
    db.fails("ALTER TABLE child ADD PRIMARY KEY (id)", "42P16", "nullable")
    db.fails("DROP TABLE parent", "2BP01")
    db.fails("ALTER TABLE parent DROP COLUMN id", "2BP01")
    db.fails("ALTER TABLE parent DROP CONSTRAINT parent_pkey", "2BP01")
    db.run("ALTER TABLE parent DROP CONSTRAINT parent_pkey CASCADE")
    db.fails("ALTER TABLE child DROP CONSTRAINT up", "42704")
    db.run("DROP TABLE parent")


def test_append_moves_rows_between_like_tables(db):
    db.run("CREATE TABLE target (a INT, b INT DEFAULT 5); CREATE TABLE source (a INT)")
    db.run("CREATE TABLE wide (c INT, b INT, a INT); CREATE TABLE odd (a BIGINT, b INT)")
    db.run("INSERT INTO source VALUES (1); INSERT INTO wide VALUES (0, 3, 2)")
    db.fails("ALTER TABLE target APPEND FROM source", "42804", "FILLTARGET")
    db.fails("ALTER TABLE target APPEND FROM wide", "42804", "IGNOREEXTRA")
    db.fails("ALTER TABLE target APPEND FROM odd", "42804", "different attributes")
    db.run("ALTER TABLE target APPEND FROM source FILLTARGET")
    db.run("ALTER TABLE target APPEND FROM wide IGNOREEXTRA")
    assert db.rows("SELECT * FROM target ORDER BY a") == [(1, 5), (2, 3)]
    assert db.rows("SELECT a FROM source UNION ALL SELECT a FROM wide") == []
    db.run("CREATE TABLE numbered (id INT IDENTITY(7, 1), a INT, b INT)")
    db.run("ALTER TABLE numbered APPEND FROM target FILLTARGET")
    assert db.rows("SELECT min(id), max(id), sum(b) FROM numbered") == [(7, 8, 8)]
    assert db.rows("SELECT * FROM target") == []


def test_drop_is_all_or_nothing(db):
    db.run("CREATE TABLE a (n INT); CREATE VIEW v AS SELECT 1 AS n")
    db.fails("DROP TABLE a, absent", "42P01", 'Table "absent" does not exist')
    db.fails("DROP TABLE a, v", "42809", "DROP VIEW")
    db.fails("DROP TABLE pg_class", "42501")
    assert "skipped" in db.notices("DROP TABLE IF EXISTS a, a, absent, nowhere.absent")
    db.fails("SELECT * FROM a", "42P01")


def test_schemas_are_renamed_and_dropped_with_their_contents(db):
    old, new = unique("old"), unique("new")
    db.run(f"CREATE SCHEMA {old}; CREATE TABLE {old}.t AS SELECT 1 AS a")
    db.fails(f"CREATE SCHEMA {old}", "42P06")
    db.fails("CREATE SCHEMA pg_mine", "42939")
    db.run(f"ALTER SCHEMA {old} RENAME TO {new}")
    assert db.value(f"SELECT a FROM {new}.t") == 1
    db.fails(f"SELECT a FROM {old}.t", "3F000")
    db.fails(f"DROP SCHEMA {new}", "2BP01")
    assert "cascades to table t" in db.notices(f"DROP SCHEMA {new} CASCADE")


def test_a_schema_is_made_with_its_tables_and_views(db):
    schema = unique("s")
    db.run(f"CREATE SCHEMA {schema} CREATE TABLE t (a INT) CREATE VIEW v AS SELECT a FROM t")
    db.run(f"INSERT INTO {schema}.t VALUES (4)")
    assert db.value(f"SELECT a FROM {schema}.v") == 4
    assert db.value("SELECT current_schema()") == db.schema


def test_a_quota_aborts_the_transaction_that_passes_it(db):
    db.run(f"CREATE TABLE t (s VARCHAR(64)); ALTER SCHEMA {db.schema} QUOTA 1 MB")
    db.run("INSERT INTO t VALUES ('small')")
    noise = "SELECT sha2(n::VARCHAR, 256) FROM generate_series(1, 40000) g (n)"
    db.fails(f"INSERT INTO t {noise}", "53100", "quota")
    assert db.value("SELECT count(*) FROM t") == 1


def test_databases_are_apart_and_joined_by_three_part_names(db, server):
    other = unique("db")
    db.run(f"CREATE DATABASE {other} COLLATE CASE_INSENSITIVE")
    with Sql(server, database=other) as there:
        there.run("CREATE TABLE far (s VARCHAR); INSERT INTO far VALUES ('Abc')")
        assert there.value("SELECT count(*) FROM far WHERE s = 'aBC'") == 1
        there.fails(f"DROP DATABASE {other}", "55006")
    db.fails("SELECT * FROM far", "42P01")
    assert db.value(f"SELECT s FROM {other}.public.far") == "Abc"
    db.run(f"USE {other}")
    assert db.rows("SELECT s, current_database() FROM far") == [("Abc", other)]
    db.run("RESET USE")
    db.fails(f"SELECT 1; DROP DATABASE {other}", "25001")
    db.run(f"ALTER DATABASE {other} RENAME TO {other}2")
    db.run(f"DROP DATABASE {other}2")
    db.fails(f"SELECT s FROM {other}2.public.far", "3D000")


def test_comments_are_kept(db):
    db.run("CREATE TABLE t (a INT); COMMENT ON TABLE t IS 'it''s'; COMMENT ON COLUMN t.a IS 'x'")
    comments = "SELECT obj_description('t'::regclass), col_description('t'::regclass, 1)"
    assert db.rows(comments) == [("it's", "x")]
    db.run("COMMENT ON TABLE t IS NULL")
    assert db.rows(comments) == [(None, "x")]
    db.fails("COMMENT ON VIEW t IS 'x'", "42809")


def test_sql_functions_overload_nest_and_hold_their_views(db):
    def create(signature, body, verb="CREATE"):
        return f"{verb} FUNCTION {signature} STABLE AS $$ SELECT {body} $$ LANGUAGE sql"

    db.run(create("f (INT) RETURNS INT", "$1 + 1"))
    db.run(create("f (VARCHAR) RETURNS VARCHAR", "$1 || '!'"))
    db.run(create("g (INT) RETURNS INT", "f(f($1))"))
    db.run("CREATE VIEW v AS SELECT g(1) AS n, f('a'::VARCHAR) AS s")
    db.run(create("f (INT) RETURNS INT", "$1 * 5", "CREATE OR REPLACE"))
    assert db.rows("SELECT * FROM v") == [(25, "a!")]
    db.fails(create("f (INT) RETURNS INT", "1"), "42723")
    db.fails(create("f (INT) RETURNS DATE", "NULL::DATE", "CREATE OR REPLACE"), "42P13")
    db.fails(create("h (INT) RETURNS INT", "absent($1)"), "42883")
    db.fails("CREATE FUNCTION p (a INT) RETURNS INT STABLE AS $$ $$ LANGUAGE plpythonu", "0A000")
    db.fails("DROP FUNCTION g (INT)", "2BP01")
    db.run("DROP FUNCTION f (VARCHAR) CASCADE")
    db.fails("SELECT * FROM v", "42P01")


@pytest.mark.parametrize(
    "words", ["CREATE GROUP", "CREATE RLS POLICY", "CREATE INDEX", "CREATE DATASHARE", "SAVEPOINT"]
)
def test_what_is_missing_is_refused_by_name(db, words):
    db.fails(f"{words} x", "0A000", words)
