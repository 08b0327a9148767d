"""The system relations and functions, and SHOW. The expected answers follow Redshift's guide."""

import re

import pytest
import redshift_connector
from redshift_support import PASSWORD, Sql
from support import ROOT, unique

ORDERS = """CREATE TABLE orders (
    id BIGINT IDENTITY(5, 2), day DATE NOT NULL, region CHAR(2) ENCODE RAW,
    note VARCHAR(30) DEFAULT 'none' COLLATE CASE_INSENSITIVE, amount DECIMAL(10, 2) ENCODE ZSTD,
    PRIMARY KEY (id)
) DISTKEY (id) INTERLEAVED SORTKEY (day, amount)"""
SYSTEM = """SELECT nspname || '.' || relname FROM pg_class c JOIN pg_namespace n
    ON n.oid = relnamespace WHERE nspname IN ('pg_catalog', 'information_schema')"""


def fill(db):
    """One object of each kind."""
    db.run(ORDERS)
    db.run("INSERT INTO orders (day, amount) VALUES ('2024-01-01', 1), ('2024-01-02', 2)")
    db.run("CREATE TABLE lines (of_order BIGINT REFERENCES orders, n INT UNIQUE)")
    db.run("CREATE VIEW bound AS SELECT id, amount FROM orders")
    db.run(f"CREATE VIEW late AS SELECT note FROM {db.schema}.orders WITH NO SCHEMA BINDING")
    db.run("CREATE MATERIALIZED VIEW total SORTKEY (n) AS SELECT SUM(amount) AS n FROM orders")
    db.run("CREATE MATERIALIZED VIEW again AS SELECT n FROM total")
    db.run("CREATE FUNCTION twice (INT) RETURNS INT STABLE AS $$ SELECT $1 * 2 $$ LANGUAGE sql")
    db.run(
        """CREATE PROCEDURE note (a INT, INOUT b VARCHAR(9)) AS $x$ BEGIN b := '$_$'; END $x$
        LANGUAGE plpgsql SECURITY DEFINER"""
    )
    db.run("COMMENT ON COLUMN orders.day IS 'When'; ANALYZE orders")


def test_every_system_relation_can_be_read_and_none_shows_a_hash(db):
    fill(db)
    user = db.new_user()
    db.run(f"GRANT SELECT ON orders TO {user.user}")
    db.run(f"BEGIN; LOCK lines; ALTER USER {user.user} SET query_group TO x")
    documented = "".join(page.read_text() for page in (ROOT / "docs").glob("redshift*.md"))
    for group in re.finditer(r"`(\w*)\{([\w,]+)\}(\w*)`", documented):
        documented += "".join(f"`{group[1]}{part}{group[3]}`" for part in group[2].split(","))
    for relation in db.column(SYSTEM):
        text = str(db.rows(f"SELECT * FROM {relation}"))
        assert not re.search("[0-9a-f]{32}", text) and PASSWORD not in text, relation
        assert f"`{relation.partition('.')[2]}`" in documented, relation
    db.run("ROLLBACK")

    with db.another(driver=redshift_connector) as binary:
        for relation in ["pg_class", "pg_type", "pg_proc", "pg_index", "pg_constraint", "pg_user"]:
            assert binary.rows(f"SELECT * FROM {relation}")


def test_a_relation_that_we_lack_is_refused_by_name(db):
    db.fails("SELECT * FROM stl_scan", "0A000", "stl_scan")
    db.fails("SELECT * FROM information_schema.triggers", "0A000", "triggers")
    db.fails("SELECT role_is_member_of('a', 'b')", "0A000", "role_is_member_of")
    db.fails("SELECT * FROM sys_of_mine", "42P01")
    db.run("CREATE TABLE sys_of_mine (n INT); CREATE TABLE tables (n INT)")
    assert db.rows("SELECT * FROM sys_of_mine, tables") == []


def test_columns_are_described_alike_everywhere(db):
    fill(db)
    table = db.value("SELECT 'orders'::regclass::oid")
    assert db.rows(
        """SELECT "column", type, TRIM(encoding), distkey, sortkey, "notnull"
        FROM pg_table_def WHERE tablename = 'orders'"""
    ) == [
        ("id", "bigint", "az64", True, 0, True),
        ("day", "date", "none", False, -1, True),
        ("region", "character(2)", "none", False, 0, False),
        ("note", "character varying(30)", "lzo", False, 0, False),
        ("amount", "numeric(10,2)", "zstd", False, 2, False),
    ]
    expected = [
        ("id", f"\"identity\"({table}, 0, '5,2'::text)", "NO", "bigint", None, 64, 0),
        ("day", None, "NO", "date", None, None, None),
        ("region", None, "YES", "character", 2, None, None),
        ("note", "'none'", "YES", "character varying", 30, None, None),
        ("amount", None, "YES", "numeric", None, 10, 2),
    ]
    for source, schema in [
        ("information_schema.columns", "table_schema"),
        ("svv_columns", "table_schema"),
        ("svv_all_columns", "schema_name"),
    ]:
        assert expected == db.rows(
            f"""SELECT column_name, column_default, is_nullable, data_type,
                character_maximum_length, numeric_precision, numeric_scale FROM {source}
            WHERE {schema} = '{db.schema}' AND table_name = 'orders' ORDER BY ordinal_position"""
        )
    shown = db.rows(f"SHOW COLUMNS FROM TABLE dev.{db.schema}.orders")
    assert [row[3:4] + row[5:11] for row in shown] == expected
    assert db.value("SELECT col_description('orders'::regclass, 2)") == "When"


def test_a_late_binding_view_shows_its_columns_of_the_moment(db):
    db.run("CREATE TABLE t (a INT)")
    db.run(f"CREATE VIEW late AS SELECT * FROM {db.schema}.t WITH NO SCHEMA BINDING")
    late = f"""SELECT c, kind FROM pg_get_late_binding_view_cols()
        cols(s name, v name, c name, kind varchar, n int) WHERE s = '{db.schema}' ORDER BY n"""
    db.run("ALTER TABLE t ADD b DECIMAL(4, 1)")
    assert db.rows(late) == [("a", "integer"), ("b", "numeric(4,1)")]
    one = "SELECT c FROM pg_get_cols('late') cols(s name, v name, c name, t varchar, n int)"
    assert db.column(one) == ["a", "b"]
    assert db.rows("SELECT 1 FROM pg_attribute WHERE attrelid = 'late'::regclass") == []
    db.run("DROP TABLE t")
    assert db.rows(late) == []


def test_dependencies_and_definitions_follow_a_rename(db):
    db.run("CREATE TABLE t (a INT, b INT)")
    db.run("CREATE VIEW v AS SELECT t.a FROM t JOIN t o ON o.a = t.a")
    db.run("ALTER TABLE t RENAME TO newer")
    assert db.rows(
        """SELECT DISTINCT refobjid::regclass::text, refobjsubid FROM pg_depend
        JOIN pg_rewrite r ON r.oid = objid WHERE ev_class = 'v'::regclass AND deptype = 'n'"""
    ) == [("newer", 1)]
    new = f"{db.schema}.newer"
    text = f"SELECT t.a FROM {new} t JOIN {new} o ON o.a = t.a;"
    assert db.value("SELECT pg_get_viewdef('v')") == db.value("SHOW VIEW v") == text


def test_keys_show_as_constraints_and_indexes(db):
    fill(db)
    assert db.rows(
        """SELECT conname, contype, conkey, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid = 'lines'::regclass ORDER BY 2"""
    ) == [
        ("lines_of_order_fkey", "f", [1], "FOREIGN KEY (of_order) REFERENCES orders(id)"),
        ("lines_n_key", "u", [2], "UNIQUE (n)"),
    ]
    index = (
        f"SELECT indexdef FROM pg_indexes WHERE schemaname = '{db.schema}' AND tablename = 'orders'"
    )
    assert db.value(index).endswith(f"ON {db.schema}.orders USING btree (id)")
    assert db.rows(
        f"""SELECT k.table_name, k.column_name, u.table_name, u.column_name
        FROM information_schema.referential_constraints r
        JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name)
        JOIN information_schema.constraint_column_usage u USING (constraint_schema, constraint_name)
        WHERE constraint_schema = '{db.schema}'"""
    ) == [("lines", "of_order", "orders", "id")]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("TABLE", "lines"),
        ("TABLE", "orders"),
        ("VIEW", "late"),
        ("MATERIALIZED VIEW", "total"),
        ("PROCEDURE", "note(int, varchar)"),
    ],
)
def test_what_show_gives_makes_the_same_object_again(db, kind, name):
    fill(db)
    show = f"SHOW {kind.split()[-1]} {name}"
    columns = f"""SELECT * FROM pg_table_def WHERE tablename = '{name}'"""
    definition, layout = db.value(show), db.rows(columns)
    db.run(f"DROP {kind} {name}" + ("" if kind == "PROCEDURE" else " CASCADE"))
    db.run(definition)
    assert (db.value(show), db.rows(columns)) == (definition, layout)


def test_show_filters_limits_and_names_what_is_missing(db):
    fill(db)
    tables = f"SHOW TABLES FROM SCHEMA dev.{db.schema}"
    assert [(row[2], row[3], row[-1]) for row in db.rows(f"{tables} LIKE '%t%'")] == [
        ("late", "VIEW", "LATE BINDING VIEW"),
        ("total", "VIEW", "MATERIALIZED VIEW"),
    ]
    assert len(db.rows(f"{tables} LIMIT 3")) == 3
    assert [row[0] for row in db.rows("SHOW DATABASES LIKE 'd_v'")] == ["dev"]
    assert [row[2:6] for row in db.rows(f"SHOW FUNCTIONS FROM SCHEMA {db.schema}")] == [
        ("twice", 1, "integer", "integer")
    ]
    db.fails(f"{tables} LIMIT 10001", "22023")
    db.fails("SHOW SCHEMAS FROM DATABASE absent", "3D000")
    assert db.rows("SHOW CONSTRAINTS PRIMARY KEYS FROM TABLE dev.public.absent") == []
    db.fails("SHOW TABLE absent", "42P01")
    db.fails("SHOW TABLE bound", "42809")
    db.fails("SHOW PROCEDURE note(date)", "42883")


def test_a_transaction_sees_its_own_definitions_and_a_session_its_own_temporary_tables(db):
    name = unique("t")
    listed = f"SELECT table_type FROM information_schema.tables WHERE table_name = '{name}'"
    with db.another() as other:
        db.run(f"BEGIN; CREATE TABLE {name} (n INT)")
        assert (db.column(listed), other.column(listed)) == (["BASE TABLE"], [])
        db.run(f"ROLLBACK; CREATE TEMP TABLE {name} (n INT)")
        assert (db.column(listed), other.column(listed)) == (["LOCAL TEMPORARY"], [])


def test_the_discovery_views_span_databases(db):
    database = unique("d")
    db.run(f"CREATE DATABASE {database}")
    with Sql(db.server, database=database) as there:
        there.run("CREATE TABLE far (n INT)")
    far = "SELECT database_name FROM svv_redshift_columns WHERE table_name = 'far'"
    assert db.column(far) == [database]
    assert [row[2] for row in db.rows(f"SHOW TABLES FROM SCHEMA {database}.public")] == ["far"]
    assert db.rows("SELECT 1 FROM pg_class WHERE relname = 'far'") == []


def test_a_user_sees_what_they_have_a_right_on(db):
    fill(db)
    with db.new_user() as user:
        db.run(f"GRANT SELECT ON bound TO {user.user}")
        for listing in ["information_schema.tables", "svv_tables"]:
            names = f"SELECT table_name FROM {listing} WHERE table_schema = '{db.schema}'"
            assert user.column(names) == ["bound"]
        assert [row[2] for row in user.rows(f"SHOW TABLES FROM SCHEMA {db.schema}")] == ["bound"]
        assert user.value(f"SELECT COUNT(*) FROM pg_tables WHERE schemaname = '{db.schema}'") == 2
        for query in ["SELECT * FROM svv_table_info", "SHOW TABLE orders", "SHOW PROCEDURE note"]:
            user.fails(query, "42501")
        statistics = f"SELECT COUNT(*) FROM pg_stats WHERE schemaname = '{db.schema}'"
        assert db.value(statistics) > 0 and user.value(statistics) == 0
        assert set(user.column("SELECT prosrc FROM pg_proc WHERE proname = 'note'")) == {None}

        users = "SELECT COUNT(DISTINCT user_id) FROM sys_query_history"
        assert user.value(users) == user.value("SELECT COUNT(*) FROM stv_sessions") == 1
        user.fails(f"SELECT pg_terminate_backend({db.value('SELECT pg_backend_pid()')})", "42501")
        db.run(f"ALTER USER {user.user} SYSLOG ACCESS UNRESTRICTED")
        assert user.value(users) > 1


def test_privilege_functions_and_grants_agree(db):
    fill(db)
    with db.new_user() as user:
        name = user.user
        db.run(f"GRANT SELECT, INSERT ON orders TO {name} WITH GRANT OPTION")
        answers = {
            "has_table_privilege('orders', 'update, select')": True,
            f"has_table_privilege('{name}', '{db.schema}.orders', 'UPDATE')": False,
            "has_table_privilege(current_user_id, 'orders', 'insert with grant option')": True,
            "has_table_privilege('svv_table_info', 'select')": False,
            "has_table_privilege('admin', 'svv_table_info', 'select')": True,
            "has_table_privilege(999999999, 'select')": None,
            f"has_schema_privilege('{db.schema}', 'usage')": True,
            f"has_schema_privilege('{db.schema}', 'create')": False,
            "has_database_privilege('dev', 'temp')": True,
            "has_function_privilege('twice(int)', 'execute')": True,
        }
        assert {call: user.value(f"SELECT {call}") for call in answers} == answers
        user.fails("SELECT has_table_privilege('orders', 'usage')", "22023")
        user.fails("SELECT has_table_privilege('absent', 'select')", "42P01")
        user.fails("SELECT has_table_privilege('nobody', 'orders', 'select')", "42704")

    acl = "SELECT array_to_string(relacl, ' ') FROM pg_class WHERE oid = 'orders'::regclass"
    assert db.value(acl) == f"admin=arwdxDPA/admin {name}=a*r*/admin"
    granted = f"SELECT privilege_type FROM svv_relation_privileges WHERE identity_name = '{name}'"
    shown = [row[4] for row in db.rows(f"SHOW GRANTS ON TABLE orders FOR {name}")]
    assert sorted(db.column(granted)) == sorted(shown) == ["INSERT", "SELECT"]


def test_table_info_and_materialized_views_tell_the_truth(db):
    fill(db)
    db.run("DELETE FROM orders WHERE amount = 1")
    assert db.rows(
        f"""SELECT "table", diststyle, sortkey1, max_varchar, size, estimated_visible_rows
        FROM svv_table_info WHERE "schema" = '{db.schema}' ORDER BY 1"""
    ) == [
        ("again", "EVEN", "AUTO(SORTKEY)", 0, 1, 1),
        ("orders", "KEY(id)", "INTERLEAVED", 30, 1, 1),
        ("total", "EVEN", "n", 0, 1, 1),
    ]
    stale = f"SELECT is_stale FROM svv_mv_info WHERE schema_name = '{db.schema}' AND name = 'total'"
    assert db.value(stale) == "t"
    db.run("REFRESH MATERIALIZED VIEW total")
    assert db.value(stale) == "f"
    sources = f"SELECT TRIM(name), TRIM(ref_name) FROM stv_mv_deps WHERE \"schema\" = '{db.schema}'"
    assert db.rows(sources) == [("again", "total")]


def test_the_logs_have_each_statement(db):
    db.run("SET query_group TO logged; CREATE TABLE t (n INT)")
    text = "INSERT INTO t SELECT 1 WHERE 'x' <> '" + "é" * 150 + "'"
    db.run(text)
    query = db.value("SELECT pg_last_query_id()")
    pieces = db.column(
        f"SELECT RTRIM(text) FROM stl_querytext WHERE query = {query} ORDER BY sequence"
    )
    assert (len(pieces), "".join(pieces)) == (2, text)
    written = f"SELECT table_id FROM sys_query_detail WHERE query_id = {query}"
    assert db.value(written) == db.value("SELECT 't'::regclass::oid")
    db.fails("SELECT n / 0 FROM t", "22012")
    assert db.rows(
        """SELECT TRIM(query_type), TRIM(status) FROM sys_query_history
        WHERE query_label = 'logged' ORDER BY query_id DESC LIMIT 2"""
    ) == [("SELECT", "running"), ("SELECT", "failed")]


def test_the_session_functions(db):
    assert db.value("SELECT version()").startswith("PostgreSQL 8.0.2")
    session = "SELECT current_user, current_database(), current_schema(), current_schemas(true)"
    assert db.rows(session) == [("admin", "dev", db.schema, ["pg_catalog", db.schema, "public"])]
    assert db.value("SELECT pg_backend_pid()") == db.connection.get_backend_pid()
    assert db.value("SELECT set_config('app.tenant', 'a', false)") == "a"
    settings = "SELECT current_setting('app.tenant'), current_setting('app.other', false)"
    assert db.rows(settings) == [("a", None)]
    db.fails("SELECT current_setting('app.other')", "42704")
