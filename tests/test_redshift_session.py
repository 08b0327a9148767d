"""Transactions, settings, cursors and stopping. The expected behaviour is that of Redshift's
developer guide, and PostgreSQL's where the guide is silent."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg2 import Error, extensions
from support import unique

ENDLESS = """SELECT count(*) FROM generate_series(1, 100000) a (x), generate_series(1, 100000) b (y)
    WHERE (x + y) % 7 = 3"""


@pytest.fixture
def db(db):
    db.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2), (3), (4), (5)")
    return db


def count(db):
    return db.value("SELECT count(*) FROM t")


def test_a_failed_block_takes_nothing_but_its_end_and_holds_no_lock(db):
    db.run("BEGIN; DELETE FROM t; LOCK t")
    db.fails("SELECT 1 / 0", "22012")
    assert db.connection.get_transaction_status() == extensions.TRANSACTION_STATUS_INERROR
    db.fails("SELECT 1", "25P02")
    with db.another() as other:
        assert count(other) == 5
    assert db.execute("COMMIT").statusmessage == "ROLLBACK"
    assert count(db) == 5
    assert "no transaction in progress" in db.notices("END")


def test_a_commit_inside_one_text_ends_what_came_before_it(db):
    db.fails("DELETE t WHERE n = 1; COMMIT; DELETE t WHERE n = 2; SELECT 1 / 0", "22012")
    assert db.column("SELECT n FROM t ORDER BY n") == [2, 3, 4, 5]
    db.fails("DELETE FROM t; SELEC", "42601")
    assert count(db) == 4


@pytest.mark.parametrize(
    "start",
    [
        "BEGIN READ ONLY",
        "START TRANSACTION ISOLATION LEVEL READ COMMITTED; SET TRANSACTION READ ONLY",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    ],
)
def test_a_read_only_transaction_refuses_writes(db, start):
    db.run(f"PREPARE wipe AS DELETE FROM t; {start}")
    assert count(db) == 5
    db.fails("EXECUTE wipe", "25006")
    db.run("ROLLBACK; BEGIN READ WRITE; EXECUTE wipe; COMMIT")
    assert count(db) == 0


def test_a_dropped_connection_rolls_back_and_frees_its_locks(db):
    with ThreadPoolExecutor(1) as pool, db.another() as holder, db.another() as waiter:
        holder.run("BEGIN; LOCK t; DELETE FROM t")
        waiting = pool.submit(count, waiter)
        db.wait_for_running(waiter)
        holder.close()
        assert waiting.result(60) == 5


def test_settings_follow_transactions(db):
    db.run("SET query_group TO 'kept'")
    db.run("BEGIN; SET query_group TO undone; ROLLBACK")
    db.run("BEGIN; SET LOCAL query_group = 'brief'")
    assert db.value("SHOW query_group") == "brief"
    db.run("COMMIT")
    assert db.value("SHOW query_group") == "kept"
    db.run("SET app.tenant TO 7; SELECT set_config('app.other', 'x', false)")
    assert db.rows("SELECT current_setting('app.tenant'), current_setting('app.other')") == [
        ("7", "x")
    ]
    db.run("RESET ALL")
    assert dict(db.rows("SHOW ALL"))["search_path"] == "$user, public"
    db.fails("SHOW app.tenant", "42704")


@pytest.mark.parametrize(
    ("setting", "query", "expected"),
    [
        (
            "timezone TO 'Asia/Tokyo'",
            "'2024-01-01 00:00+00'::TIMESTAMPTZ",
            "2024-01-01 09:00:00+09",
        ),
        (
            "TIME ZONE INTERVAL '-8 hours'",
            "'2024-01-01 09:00+00'::TIMESTAMPTZ",
            "2024-01-01 01:00:00-08",
        ),
        ("datestyle TO 'ISO, DMY'", "'02/01/2024'::DATE", "2024-01-02"),
        ("extra_float_digits TO -12", "2::FLOAT / 3", "0.667"),
    ],
)
def test_settings_take_effect(db, setting, query, expected):
    db.run(f"SET {setting}")
    assert db.value(f"SELECT ({query})::VARCHAR") == expected


def test_quoted_names_keep_their_case_only_when_asked(db):
    assert db.names('SELECT 1 AS "Mixed"') == ["mixed"]
    db.run("SET enable_case_sensitive_identifier TO true")
    db.run(
        'CREATE TABLE "Up" AS SELECT 1 AS "A", 2 AS a; CREATE VIEW v AS SELECT "A" AS n FROM "Up"'
    )
    db.run("RESET enable_case_sensitive_identifier")
    assert db.value("SELECT n FROM v") == 1


@pytest.mark.parametrize(
    ("setting", "sqlstate"),
    [
        ("work_mem TO 1", "42704"),
        ("server_version TO '9'", "55P02"),
        ("statement_timeout TO soon", "22023"),
        ("wlm_query_slot_count TO 51", "22023"),
        ("timezone TO 'Mars/Olympus'", "22023"),
        ("search_path TO nowhere", "3F000"),
        ("client_encoding TO 'LATIN1'", "0A000"),
        ("json_serialization_enable TO true", "0A000"),
    ],
)
def test_a_wrong_setting_changes_nothing(db, setting, sqlstate):
    before = db.rows("SHOW ALL")
    db.fails(f"SET {setting}", sqlstate)
    assert db.rows("SHOW ALL") == before


def test_a_cursor_gives_the_rows_of_its_declaration(db):
    declare = "DECLARE c CURSOR FOR SELECT n FROM t ORDER BY n"
    db.fails(declare, "25P01")
    db.run(f"BEGIN; {declare}; DELETE FROM t")
    steps = ["NEXT", "FORWARD 2", "FORWARD 0", "ALL", "5"]
    assert [db.column(f"FETCH {it} FROM c") for it in steps] == [[1], [2, 3], [3], [4, 5], []]
    db.run("COMMIT")
    db.fails("FETCH c", "34000")


def test_open_cursors_keep_no_query_waiting(db):
    holders = [db.another() for _ in range(10)]
    for holder in holders:
        holder.run("BEGIN; DECLARE c CURSOR FOR SELECT * FROM generate_series(1, 100000000)")
    db.run("SET statement_timeout TO 60000")
    assert db.value("SELECT sum(a.n) FROM t a JOIN t b USING (n)") == 15
    assert len(set(holders[0].column("FETCH 70000 FROM c"))) == 70000


def test_prepared_statements_convert_their_arguments(db):
    db.run("PREPARE add_one (INT) AS INSERT INTO t VALUES ($1 + 1)")
    db.run("PREPARE above AS SELECT n FROM t WHERE n > $1")
    db.run("EXECUTE add_one ('9')")
    assert db.column("EXECUTE above (2 + 3)") == [10]
    db.fails("EXECUTE above", "42601", "wrong number")
    db.fails("PREPARE above AS SELECT 1", "42P05")
    db.run("PREPARE unsized (NUMERIC, CHAR) AS SELECT $1::VARCHAR, $2")
    assert db.rows("EXECUTE unsized (1.25, 'abc')") == [("1.25", "abc")]
    assert db.rows("EXECUTE unsized ('15e-3', '')") == [("0.015", "")]
    assert db.rows("EXECUTE unsized (1.55::FLOAT8, '')") == [("1.55", "")]
    db.run("DEALLOCATE above")
    db.fails("EXECUTE above (1)", "26000")


def test_a_timeout_stops_a_query_and_a_wait_for_a_lock(db):
    with db.another() as holder:
        holder.run("BEGIN; LOCK t")
        db.run("SET statement_timeout TO 200")
        db.fails(ENDLESS, "57014", "timeout")
        db.fails("DELETE FROM t", "57014", "timeout")
    db.run("RESET statement_timeout")
    assert count(db) == 5


def test_a_timeout_stops_the_planning_of_a_short_text_that_stands_for_much(db):
    create = "CREATE OR REPLACE FUNCTION f{} (INT) RETURNS INT STABLE AS $$ {} $$ LANGUAGE sql"
    for level in range(31):
        db.run(create.format(level, "SELECT $1"))
    for level in range(30):
        db.run(create.format(level, f"SELECT f{level + 1}($1) + f{level + 1}($1)"))
    db.run("SET statement_timeout TO 100")
    db.fails("SELECT f0(n) FROM t", "57014")


def test_a_long_script_of_quick_statements_can_be_cancelled(db):
    with ThreadPoolExecutor(1) as pool, db.another() as busy:
        pid = busy.value("SELECT pg_backend_pid()")
        stopped = pool.submit(busy.fails, "INSERT INTO t VALUES (1);" * 20000, "57014")
        while not stopped.done():
            db.run(f"CANCEL {pid}")
        stopped.result()
    assert count(db) == 5


def test_a_query_is_cancelled_and_a_session_terminated_by_process_id(db):
    with ThreadPoolExecutor(1) as pool, db.another() as busy, db.new_user() as stranger:
        pid = busy.value("SELECT pg_backend_pid()")
        stopped = pool.submit(busy.fails, ENDLESS, "57014", "enough")
        db.wait_for_running(busy)
        stranger.fails(f"CANCEL {pid}", "42501")
        db.run(f"CANCEL {pid} 'enough'")
        stopped.result(60)
        db.run(f"CANCEL {pid}")
        busy.run("BEGIN; LOCK t; DELETE FROM t")
        db.run(f"SELECT pg_terminate_backend({pid})")
        assert count(db) == 5
        with pytest.raises(Error):
            busy.run("COMMIT")


def test_the_history_has_each_query_and_no_password(db):
    count(db)
    text = "SELECT query_text, status FROM sys_query_history WHERE query_id = %s"
    assert db.rows(text, [db.value("SELECT pg_last_query_id()")]) == [
        ("SELECT count(*) FROM t", "success")
    ]
    user = unique("user")
    db.run(f"CREATE USER {user} PASSWORD 'Hidden-123'")
    assert (
        "Hidden" not in db.fails("ALTER USER PASSWORD 'Hidden-123'", "42601").diag.message_primary
    )
    texts = "".join(db.column("SELECT query_text FROM sys_query_history"))
    assert f"{user} PASSWORD '***'" in texts and "Hidden" not in texts
