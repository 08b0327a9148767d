"""Stored procedures. The expected behaviour is that of the PL/pgSQL pages in Redshift's guide."""

import threading
from decimal import Decimal

import psycopg2
import pytest
import redshift_connector
from redshift_support import Sql


def define(db, signature, body, options=""):
    db.run(f"CREATE OR REPLACE PROCEDURE {signature} {options} AS $$\n{body}$$ LANGUAGE plpgsql")


def output(db, body, options=""):
    """The text that a body leaves in the variable `said`."""
    define(db, "p(said INOUT varchar(1000))", body, options)
    return db.value("CALL p('')")


@pytest.fixture
def log(db):
    db.run("CREATE TABLE log (n int, note varchar(200))")
    return lambda: db.column("SELECT n FROM log ORDER BY n")


def test_loops_labels_and_branches(db):
    body = """
        DECLARE i int := 100;
        BEGIN
          <<outer_loop>> FOR i IN REVERSE 4..1 LOOP
            CONTINUE WHEN i = 3;
            FOR j IN 1..9 LOOP
              CONTINUE outer_loop WHEN j > i;
              EXIT outer_loop WHEN outer_loop.i = 1;
              said := said || j;
            END LOOP;
          END LOOP outer_loop;
          WHILE i > 97 LOOP
            i = i - 1;
            CASE i WHEN 99, 1 THEN said := said || 'a';
            ELSE
              IF i = 98 THEN said := said || 'b';
              ELSIF NULL THEN RETURN; ELSE said := said || 'c'; END IF;
            END CASE;
          END LOOP;
          <<block>> BEGIN EXIT block; said := 'never'; END;
          FOR k IN 2..1 LOOP said := 'never'; END LOOP;
          IF NOT FOUND THEN RETURN; END IF;
          said := 'never';
        END"""
    assert output(db, body) == "123412abc"


def test_variables_shadow_convert_and_keep_their_rules(db):
    db.run("CREATE TABLE t (price decimal(5, 1), name varchar(3))")
    body = """
        DECLARE a t.price%TYPE := 1.26; r t%ROWTYPE; text_in ALIAS FOR $1;
        BEGIN
          DECLARE a int := a + 1; BEGIN said := a; END;
          r.price := '7.77';
          text_in := said || ' ' || a || ' ' || r.price || ' ' || nvl(r.name, '-');
        END"""
    assert output(db, body) == "2 1.3 7.8 -"
    for body, state in [
        ("DECLARE s varchar(2); BEGIN s := 'abc'; END", "22001"),
        ("DECLARE n int NOT NULL := 1; BEGIN n := NULL; END", "22004"),
        ("DECLARE r record; BEGIN said := r.x; END", "55000"),
        ("BEGIN CASE WHEN false THEN NULL; END CASE; END", "20000"),
        ("BEGIN SELECT 1; END", "42601"),
        ("BEGIN EXECUTE NULL; END", "22004"),
    ]:
        define(db, "p(said INOUT varchar(1000))", body)
        db.fails("CALL p('')", state, 'PL/pgSQL function "p" line 1')


@pytest.mark.parametrize(
    ("body", "state", "words"),
    [
        ("BEGIN x := 1; END", "42601", '"x" is not a known variable'),
        ("BEGIN given := 1; END", "22005", "CONSTANT"),
        ("BEGIN EXIT; END", "42601", "outside a loop"),
        ("BEGIN RAISE INFO '% %', 1; END", "42601", "too few parameters"),
        ("BEGIN INSERT t; END", "42601", "syntax error"),
        ("BEGIN NULL;", "42601", "syntax error"),
        ("BEGIN NULL; EXCEPTION WHEN division_by_zero THEN NULL; END", "0A000", "OTHERS"),
        ("BEGIN " * 5000, "54001", "nested"),
    ],
    ids=range(8),
)
def test_a_bad_body_is_refused_at_creation(db, body, state, words):
    db.fails(f"CREATE PROCEDURE p(given int) AS $$ {body} $$ LANGUAGE plpgsql", state, words)


def test_rows_come_into_variables_records_and_cursors(db, log):
    db.run("INSERT INTO log VALUES (1, 'it''s'), (2, 'two'), (3, NULL)")
    body = """
        DECLARE r record; total bigint; changed int; least_n int;
          above CURSOR (bar int) FOR SELECT n FROM log WHERE n > bar ORDER BY n;
        BEGIN
          FOR r IN SELECT * FROM log WHERE n < 3 ORDER BY n LOOP
            EXECUTE 'INSERT INTO log VALUES (' || r.n + 10 || ', ' || quote_literal(r.note) || ')';
          END LOOP;
          SELECT INTO total, least_n sum(n), min(n) FROM log;
          UPDATE log SET note = 'x' WHERE n > least_n + 1;
          GET DIAGNOSTICS changed := ROW_COUNT;
          said := total || ' ' || changed;
          SELECT * INTO r FROM log WHERE n = 99;
          IF NOT FOUND AND r.note IS NULL THEN said := said || ' none'; END IF;
          EXECUTE 'SELECT note FROM log WHERE n = 1' INTO r;
          said := said || ' ' || r.note || (SELECT count(*) FROM log);
          OPEN above(3);
          LOOP
            FETCH above INTO changed;
            EXIT WHEN NOT FOUND;
            said := said || ' ' || changed;
          END LOOP;
          CLOSE above;
        END"""
    assert output(db, body) == "29 3 none it's5 11 12"
    assert log() == [1, 2, 3, 11, 12]


def test_a_cursor_is_returned_to_the_caller(db, log):
    db.run("INSERT INTO log VALUES (1), (2), (3)")
    body = "BEGIN OPEN found_rows FOR SELECT n FROM log WHERE n >= least_n ORDER BY n; END"
    define(db, "p(least_n int, found_rows INOUT refcursor)", body)
    db.run("BEGIN")
    assert db.value("CALL p(2, 'mine')") == "mine"
    assert db.column("FETCH ALL FROM mine") == [2, 3]


def test_overloads_nested_calls_and_outputs(db):
    define(db, "kind(a int, said INOUT varchar)", "BEGIN said := 'int'; END")
    define(db, "kind(a varchar, said INOUT varchar)", "BEGIN said := 'text'; END")
    assert [db.value(f"CALL kind({given}, '')") for given in ("1", "'1'")] == ["int", "text"]
    db.fails("CALL kind()", "42883", "procedure kind() does not exist")
    down = "BEGIN IF n > 1 THEN product := product * n; CALL down(n - 1, product); END IF; END"
    define(db, "down(n int, product INOUT bigint)", down)
    assert db.value("CALL down(16, 1)") == 20922789888000
    db.fails("CALL down(17, 1)", "54001")
    define(
        db,
        "split(x decimal(6, 2), OUT whole int, half OUT decimal(6, 2))",
        "BEGIN whole := x; half := x / 2; END",
    )
    with db.another(driver=redshift_connector) as driver:
        assert driver.rows("CALL split(%s)", ["4.60"]) == [(5, Decimal("2.30"))]
    assert db.names("CALL split(1)") == ["whole", "half"]


def test_raise_formats_notices_and_errors(db):
    define(
        db,
        "p(n int)",
        "BEGIN RAISE INFO '% is 100%% of %', n, NULL;\nRAISE EXCEPTION 'no %', n; END",
    )
    db.fails("CALL p(7)", "P0001", "line 2 at raise")
    assert db.connection.notices[-1] == "INFO:  7 is 100% of <NULL>\n"


def test_a_call_is_one_transaction_unless_it_commits(db, log):
    body = """BEGIN
        INSERT INTO log VALUES (1); COMMIT;
        INSERT INTO log VALUES (2); ROLLBACK;
        INSERT INTO log VALUES (3); PERFORM 1 / divisor;
        END"""
    define(db, "p(divisor int)", body)
    db.fails("CALL p(0)", "22012")
    assert log() == [1]
    db.run("CALL p(1)")
    assert log() == [1, 1, 3]
    define(db, "empty()", "BEGIN EXECUTE 'TRUNCATE log'; END")
    for call in ("CALL p(1)", "CALL empty()"):
        db.run("BEGIN")
        db.fails(call, "2D000", "atomic context")
        db.run("ROLLBACK")
    assert log() == [1, 1, 3]
    db.run("CALL empty()")
    assert log() == []


FAILING = """BEGIN
    INSERT INTO log VALUES (1); EXECUTE 'SELECT absent'; INSERT INTO log VALUES (2);
    EXCEPTION {} WHEN OTHERS THEN INSERT INTO log VALUES (9, SQLSTATE || ' ' || SQLERRM);
    END"""


def test_a_handler_commits_its_work_and_the_error_goes_on(db, log):
    define(db, "p()", FAILING.format(""))
    db.fails("CALL p()", "42703", 'SQL statement "SELECT absent"')
    assert db.rows("SELECT * FROM log") == [(9, '42703 column "absent" does not exist')]


@pytest.mark.parametrize(("handler", "kept"), [("", [1, 9]), ("CONTINUE_HANDLER", [1, 2, 9])])
def test_a_nonatomic_procedure_goes_on_after_its_handler(db, log, handler, kept):
    define(db, "p()", FAILING.format(handler), "NONATOMIC")
    db.run("CALL p()")
    assert log() == kept
    db.run("BEGIN; INSERT INTO log VALUES (0)")
    db.fails("CALL p()", "42703")


def test_a_swallowed_error_keeps_the_earlier_statements_of_a_text(db, log):
    define(db, "p()", "BEGIN PERFORM 1 / 0; EXCEPTION WHEN OTHERS THEN NULL; END", "NONATOMIC")
    db.run("INSERT INTO log VALUES (1); CALL p()")
    assert log() == [1]


def test_a_commit_closes_a_loop_over_a_table_but_not_one_over_the_catalog(db, log):
    db.run("INSERT INTO log VALUES (1), (2)")
    loop = "FOR r IN SELECT 1 FROM {} LOOP INSERT INTO log VALUES (5); END LOOP;"
    for body, state in [
        (loop.format("log"), "34000"),
        (f"START TRANSACTION; {loop.format('log')} COMMIT;", None),
        (loop.format("pg_namespace LIMIT 2"), None),
    ]:
        define(db, "p()", f"DECLARE r record; BEGIN {body} END", "NONATOMIC")
        db.fails("CALL p()", state) if state else db.run("CALL p()")
    assert log() == [1, 2] + [5] * 6


def test_a_definer_lends_its_rights_and_settings_for_the_call_alone(db, log):
    body = """BEGIN
        INSERT INTO log VALUES (1 / n, current_user);
        EXCEPTION WHEN OTHERS THEN INSERT INTO log VALUES (9, current_user);
        END"""
    define(db, "lent(n int)", body, f"SECURITY DEFINER SET search_path TO {db.schema}")
    define(db, "plain()", "BEGIN INSERT INTO log VALUES (2); END")
    with db.new_user() as user:
        user.fails("CALL lent(1)", "42501")
        db.run(f"GRANT EXECUTE ON PROCEDURE lent(int), plain() TO {user.user}")
        user.fails("CALL plain()", "42501", "log")
        user.run("SET search_path TO public")
        user.run(f"CALL {db.schema}.lent(1)")
        user.fails(f"CALL {db.schema}.lent(0)", "22012")
        assert user.value("SHOW search_path") == "public"
        user.fails(f"SELECT * FROM {db.schema}.log", "42501")
    assert db.rows("SELECT * FROM log ORDER BY n") == [(1, "admin"), (9, "admin")]


def test_an_endless_loop_is_cancelled_past_its_handler(server, db):
    define(
        db, "p()", "BEGIN LOOP NULL; END LOOP; EXCEPTION WHEN OTHERS THEN NULL; END", "NONATOMIC"
    )

    def cancel():
        with Sql(server) as other:
            other.wait_for_running(db)
        db.connection.cancel()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.run("CALL p()")
    canceller.join()


@pytest.mark.parametrize(
    "start, options, body",
    [
        ("BEGIN; SET", "", "RAISE EXCEPTION 'x'; EXCEPTION WHEN OTHERS THEN"),
        ("SET", "", "ROLLBACK;"),
        ("SET LOCAL", "", "COMMIT;"),
        ("SET LOCAL", "NONATOMIC", ""),
    ],
)
def test_ending_the_transaction_does_not_give_back_a_superusers_rights(db, start, options, body):
    with db.new_user() as user:
        name = f"public.{user.user}()"
        define(user, name, f"BEGIN {body} ALTER USER {user.user} CREATEUSER; END;", options)
        db.fails(f"{start} SESSION AUTHORIZATION '{user.user}'; CALL {name}", "42501", "superuser")


def test_a_stopped_procedure_leaves_no_block_of_its_own_open(db, log):
    define(db, "p()", "BEGIN START TRANSACTION; DELETE FROM log; COMMIT; END;", "NONATOMIC")
    with db.another() as holder:
        holder.run("BEGIN; LOCK log")
        db.run("SET statement_timeout TO 300")
        db.fails("CALL p()", "57014")
        assert db.connection.get_transaction_status() == psycopg2.extensions.TRANSACTION_STATUS_IDLE
