"""lakeyard sql --warehouse, and psql's settings from lakeyard env."""

import json
import os
import signal
import subprocess

from cli_support import fails, on_terminal, started, succeeds
from redshift_support import PASSWORD
from support import BINARY, allow, wait_until


def warehouse(server, sql, *flags):
    return succeeds(server, "sql", "--warehouse", *flags, stdin=sql)


def test_a_script_shares_one_session(server, db):
    script = rf"""SET search_path TO {db.schema};
        CREATE TEMP TABLE t (n int, s varchar(9), j super);
        CREATE PROCEDURE fill() AS $$ BEGIN
            INSERT INTO t VALUES (1, 'a\';', json_parse('[1]'));
            RAISE INFO 'filled'; END $$ LANGUAGE plpgsql;
        CALL fill(); BEGIN; DELETE FROM t; ROLLBACK;
        SELECT *, n = 1 AS one FROM t"""
    done = warehouse(server, script, "--format", "json")
    assert json.loads(done.stdout) == [{"n": 1, "s": "a';", "j": [1], "one": True}]
    assert "INFO: filled" in done.stderr and "DELETE 1" in done.stderr


def test_a_failure_names_its_statement_and_stops_the_script(server, db):
    script = f"SELECT 1;\nSELECT absent; CREATE TABLE {db.schema}.never (n int)"
    message = fails(server, "sql", "--warehouse", script)
    assert 'statement 2, line 2: column "absent" does not exist' in message
    db.fails("SELECT * FROM never", "42P01")


def test_other_keys_get_a_temporary_login(server):
    keys = server.user(allow("redshift-serverless:Get*"))
    flags = ["--access-key-id", keys.access_key, "--secret-access-key", keys.secret_key]
    shown = warehouse(server, "SELECT current_user AS me", "--format", "csv", *flags).stdout
    assert shown.startswith("me\nIAM:user")


def test_a_signal_stops_the_statement(server, db):
    db.run("CREATE TABLE t (n int)")
    db.run("BEGIN; LOCK t")
    with started(server, "sql", "--warehouse", f"INSERT INTO {db.schema}.t VALUES (1)") as process:
        wait_until(lambda: db.value("SELECT count(*) FROM svv_transactions WHERE NOT granted"))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and b"Stopped the statement" in process.stderr.read()
    db.run("COMMIT")
    assert db.rows("SELECT * FROM t") == []


def test_the_prompt_remembers_no_password(server):
    with on_terminal(server, "sql", "--warehouse") as terminal:
        terminal.enter("dev> ", f"CREATE USER typed PASSWORD '{PASSWORD}';")
        terminal.enter("dev> ", "SELECT 6 * 7;")
        terminal.expect("42")
        terminal.enter("dev> ", "quit")
        assert terminal.process.wait(30) == 0
    history = (server.data / "sql-history").read_text()
    assert "6 * 7" in history and PASSWORD not in history


def test_env_points_psql_at_the_warehouse(server):
    script = 'eval "$("$0" env)" && PGSSLMODE=verify-full psql -XAtc "SELECT current_user"'
    environment = os.environ | {"LAKEYARD_DATA": str(server.data), "PGSERVICE": "absent"}
    shown = subprocess.check_output(["sh", "-c", script, BINARY], env=environment, text=True)
    assert shown == "admin\n"
