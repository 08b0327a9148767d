"""Views of all three kinds. The expected behaviour is that of Redshift's developer guide."""

import pytest
from support import wait_until


@pytest.fixture
def db(db):
    db.run("CREATE TABLE t (a INT, b VARCHAR(5), c INT); INSERT INTO t VALUES (1, 'x', 9)")
    return db


def test_a_view_follows_its_table_and_columns(db):
    db.run("CREATE VIEW whole AS SELECT * FROM t; CREATE VIEW top1 (n) AS SELECT a FROM whole")
    db.run("ALTER TABLE t RENAME a TO was_a; ALTER TABLE t RENAME c TO a; ALTER TABLE t ADD d INT")
    db.run("ALTER TABLE t RENAME TO u; CREATE TABLE t (a INT); ALTER TABLE whole RENAME TO v")
    db.run("ALTER TABLE v RENAME COLUMN a TO z; SET search_path TO public")
    assert db.names(f"SELECT * FROM {db.schema}.v") == ["z", "b", "c"]
    assert db.rows(f"SELECT * FROM {db.schema}.v") == [(1, "x", 9)]
    assert db.rows(f"SELECT n FROM {db.schema}.top1") == [(1,)]


def test_a_view_keeps_only_what_it_uses_from_being_dropped(db):
    db.run("CREATE VIEW v AS SELECT a FROM t WHERE b = 'x'; CREATE VIEW w AS SELECT * FROM v")
    db.fails("DROP TABLE t", "2BP01")
    db.fails("DROP VIEW v", "2BP01")
    db.fails("ALTER TABLE t DROP COLUMN b", "2BP01")
    db.fails("ALTER TABLE t ALTER COLUMN b TYPE VARCHAR(9)", "0A000", "view")
    db.run("ALTER TABLE t DROP COLUMN c")
    assert db.rows("SELECT * FROM w") == [(1,)]
    db.run("ALTER TABLE t DROP COLUMN b CASCADE")
    db.fails("SELECT * FROM w", "42P01")


def test_a_replacement_has_the_same_columns_and_no_cycle(db):
    db.run("CREATE VIEW v AS SELECT a FROM t; CREATE VIEW w AS SELECT a FROM v")
    db.run("CREATE OR REPLACE VIEW v AS SELECT c AS a FROM t")
    assert db.value("SELECT a FROM w") == 9
    db.fails("CREATE VIEW v AS SELECT 1 AS a", "42P07")
    db.fails("CREATE OR REPLACE VIEW v AS SELECT a, b FROM t", "42P16")
    db.fails("CREATE OR REPLACE VIEW v AS SELECT b AS a FROM t", "42P16")
    db.fails("CREATE OR REPLACE VIEW v AS SELECT a FROM w", "42P17")
    db.fails("CREATE OR REPLACE VIEW t AS SELECT 1 AS a", "42809")
    db.fails("INSERT INTO v VALUES (1)", "0A000")


def test_a_late_binding_view_follows_names(db):
    def late(name, query):
        return f"CREATE OR REPLACE VIEW {name} AS {query} WITH NO SCHEMA BINDING"

    db.run(late("v (n)", f"SELECT * FROM {db.schema}.later"))
    db.fails("SELECT * FROM v", "42P01")
    db.run("ALTER TABLE t RENAME TO later")
    assert db.rows("SELECT n, b FROM v") == [(1, "x")]
    db.run("DROP TABLE later")
    db.fails(late("w", "SELECT * FROM public.absent, later"), "0A000", "qualified")
    db.fails(late("w", "SELECT * FROM nowhere.t"), "3F000")
    db.run(late("later", f"SELECT * FROM {db.schema}.v"))
    db.fails("SELECT * FROM v", "54001", "cycle")


def test_a_view_of_a_temporary_table_is_temporary(db):
    with db.another() as other:
        other.run("CREATE TEMP TABLE brief AS SELECT 1 AS a; CREATE VIEW v AS SELECT * FROM brief")
        assert other.value("SELECT a FROM v") == 1
        db.fails("SELECT * FROM v", "42P01")


def test_a_materialized_view_changes_only_when_refreshed(db):
    db.run("CREATE MATERIALIZED VIEW m SORTKEY (b) AS SELECT b, sum(a) AS a FROM t GROUP BY b")
    db.run("CREATE MATERIALIZED VIEW above AS SELECT a * 2 AS a FROM m")
    assert "already up to date" in db.notices("REFRESH MATERIALIZED VIEW m")
    db.run("INSERT INTO t VALUES (4, 'x', 0); ALTER TABLE t RENAME TO u")
    assert db.value("SELECT a FROM m") == 1
    db.run("BEGIN; REFRESH MATERIALIZED VIEW m; ROLLBACK")
    assert db.value("SELECT a FROM m") == 1
    db.run("REFRESH MATERIALIZED VIEW above CASCADE")
    assert db.rows("SELECT m.a, above.a FROM m, above") == [(5, 10)]
    db.run("TRUNCATE above; REFRESH MATERIALIZED VIEW above")
    assert db.value("SELECT a FROM above") == 10
    db.fails("DELETE FROM m", "42809")
    db.fails("DROP VIEW m", "42809")
    db.fails("DROP TABLE u", "2BP01")
    db.run("DROP MATERIALIZED VIEW m CASCADE; DROP TABLE u")


@pytest.mark.parametrize(
    "rest",
    [
        "AS SELECT a FROM t ORDER BY a",
        "AS SELECT relname FROM pg_class",
        "AS SELECT * FROM v",
        "AUTO REFRESH YES AS SELECT * FROM other",
        "AUTO REFRESH YES AS SELECT a, getdate() AS at FROM t",
    ],
)
def test_what_a_materialized_view_cannot_be_made_of(db, rest):
    db.run("CREATE VIEW v AS SELECT * FROM t; CREATE MATERIALIZED VIEW other AS SELECT * FROM t")
    db.fails(f"CREATE MATERIALIZED VIEW m {rest}", "0A000")


def test_a_refresh_from_before_another_is_refused(db):
    db.run("CREATE MATERIALIZED VIEW m AS SELECT a FROM t WHERE a > 1")
    with db.another() as late:
        late.run("BEGIN; SELECT * FROM t")
        db.run("INSERT INTO t VALUES (2, 'y', 0); REFRESH MATERIALIZED VIEW m")
        late.fails("REFRESH MATERIALIZED VIEW m", "XX000", "1023")
    assert db.column("SELECT a FROM m") == [2]
    assert "already up to date" in db.notices("REFRESH MATERIALIZED VIEW m")


def test_a_refresh_from_before_a_truncate_spoils_no_later_one(db):
    db.run("CREATE MATERIALIZED VIEW m AS SELECT a FROM t")
    with db.another() as late:
        late.run("BEGIN; SELECT * FROM t")
        db.run("TRUNCATE m")
        late.fails("REFRESH MATERIALIZED VIEW m", "XX000", "1023")
    db.run("REFRESH MATERIALIZED VIEW m")
    assert db.column("SELECT a FROM m") == [1]


def test_a_refresh_runs_the_functions_of_the_day_as_the_owner(db, server):
    create = "CREATE OR REPLACE FUNCTION f (INT) RETURNS VARCHAR IMMUTABLE AS $$ {} $$ LANGUAGE sql"
    with db.new_user() as owner:
        db.run(f"GRANT ALL ON SCHEMA {db.schema} TO PUBLIC; GRANT SELECT ON t TO PUBLIC")
        owner.run(create.format("SELECT 'first'"))
        owner.run("CREATE MATERIALIZED VIEW m AUTO REFRESH YES AS SELECT f(a)::TEXT who FROM t")
        owner.run(create.format("SELECT current_user::VARCHAR"))
        db.run("REFRESH MATERIALIZED VIEW m")
        assert db.column("SELECT who FROM m") == [owner.user]
        db.run("INSERT INTO t SELECT * FROM t")
        server.advance_clock(120)
        assert db.column("SELECT who FROM m") == [owner.user] * 2


def test_an_automatic_refresh_outlasts_a_kill(db, server):
    db.run("CREATE MATERIALIZED VIEW m AUTO REFRESH YES AS SELECT count(*) AS n FROM t")
    db.run("CREATE MATERIALIZED VIEW manual AS SELECT count(*) AS n FROM t")
    db.run("INSERT INTO t SELECT * FROM t")
    server.kill_and_restart()
    server.advance_clock(120)
    with db.another() as after:
        assert after.rows("SELECT m.n, manual.n FROM m, manual") == [(2, 1)]
        after.run("ALTER MATERIALIZED VIEW manual AUTO REFRESH YES")
        wait_until(lambda: after.value("SELECT n FROM manual") == 2)
