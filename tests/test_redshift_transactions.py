"""Isolation, locks and durability. Expected outcomes are those of Redshift's guide, "Managing
concurrent write operations"."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from redshift_support import Sql
from support import unique, wait_until


@pytest.fixture(autouse=True)
def two_rows(db):
    db.run("CREATE TABLE t (k INT, v INT); INSERT INTO t VALUES (1, 10), (2, 20)")


@pytest.fixture
def other(db):
    with db.another() as connection:
        yield connection


@pytest.fixture
def waiting(db):
    """Starts a statement, and returns its future once it waits for a lock."""
    waits = "SELECT count(*) FROM svv_transactions WHERE pid = %s AND NOT granted"

    def start(connection, statement):
        process = connection.connection.get_backend_pid()
        future = pool.submit(connection.run, statement)
        wait_until(lambda: future.done() or watcher.value(waits, [process]))
        assert not future.done(), future.result()
        return future

    with ThreadPoolExecutor() as pool, db.another() as watcher:
        yield start
        db.close()


def contents(db, table="t"):
    return db.rows(f"SELECT * FROM {table} ORDER BY 1, 2")


def test_the_snapshot_begins_with_the_first_statement_on_a_table(db, other):
    db.run("BEGIN; SELECT 1; SELECT count(*) FROM pg_tables")
    other.run("INSERT INTO t VALUES (3, 30)")
    assert db.value("SELECT sum(v) FROM t") == 60
    other.run("UPDATE t SET v = 0; CREATE TABLE later (k INT)")
    db.run("INSERT INTO t VALUES (4, 40)")
    assert (db.value("SELECT sum(v) FROM t"), other.value("SELECT sum(v) FROM t")) == (100, 0)
    assert db.value("SELECT count(*) FROM pg_tables WHERE tablename = 'later'") == 1
    db.fails("SELECT * FROM later", "XX000", "1018")


def test_snapshot_isolation_refuses_only_a_second_change_of_the_same_row(db, other):
    db.run("BEGIN; SELECT * FROM t")
    other.run("UPDATE t SET v = 11 WHERE k = 1")
    db.run("UPDATE t SET v = 21 WHERE k = 2; COMMIT")
    db.run("BEGIN; SELECT * FROM t")
    other.run("DELETE FROM t WHERE k = 1")
    db.fails("UPDATE t SET v = 12 WHERE k = 1", "XX000", "1023")
    db.run("ROLLBACK")
    assert contents(db) == [(2, 21)]


@pytest.mark.parametrize("level", ["SNAPSHOT", "SERIALIZABLE"])
def test_write_skew_passes_only_under_snapshot_isolation(db, level):
    database = unique("d")
    db.run(f"CREATE DATABASE {database} ISOLATION LEVEL {level}")
    with Sql(db.server, database=database) as one, one.another() as two:
        one.run("CREATE TABLE a (k INT); CREATE TABLE b (k INT)")
        one.run("BEGIN; SELECT * FROM a; INSERT INTO b VALUES (1)")
        two.run("BEGIN; INSERT INTO a VALUES (1)")
        if level == "SERIALIZABLE":
            two.fails("SELECT * FROM b", "XX000", "Serializable isolation violation")
        else:
            assert two.rows("SELECT * FROM b") == []
        one.run("COMMIT")
        two.run("COMMIT")
        assert one.value("SELECT count(*) FROM a") == (level == "SNAPSHOT")


def test_a_vacuum_fails_no_older_transaction(db, other):
    db.run("BEGIN; SELECT * FROM t")
    other.run("DELETE FROM t WHERE k = 1")
    other.run("VACUUM t TO 100 PERCENT")
    assert db.run("UPDATE t SET v = v + 1 WHERE k = 2") == 1
    assert contents(db) == [(1, 10), (2, 21)]
    db.run("COMMIT")
    assert contents(db) == [(2, 21)]


@pytest.mark.parametrize(
    ("held", "wanted"),
    [
        ("INSERT INTO t VALUES (3, 30)", "INSERT INTO t VALUES (4, 40)"),
        ("DELETE FROM t WHERE k = 1", "UPDATE t SET v = 0"),
        ("UPDATE t SET v = 0", "VACUUM t"),
        ("LOCK t", "SELECT * FROM t"),
        ("ALTER TABLE t ADD COLUMN w INT", "SELECT * FROM t"),
        ("SELECT * FROM t", "DROP TABLE t"),
        ("SELECT * FROM t", "TRUNCATE t"),
    ],
)
def test_who_waits_for_whom(db, other, waiting, held, wanted):
    db.run(f"BEGIN; {held}")
    future = waiting(other, wanted)
    db.run("COMMIT")
    future.result()


def test_a_statement_that_waited_finds_the_table_that_has_its_name_now(db, other, waiting):
    db.run("BEGIN; DROP TABLE t; CREATE TABLE t (k INT, v INT, w INT DEFAULT 7)")
    future = waiting(other, "INSERT INTO t (k, v) VALUES (5, 50)")
    db.run("COMMIT")
    assert (future.result(), contents(db)) == (1, [(5, 50, 7)])


def test_a_deadlock_ends_one_transaction_and_a_cancel_ends_a_wait(db, other, waiting):
    db.run("CREATE TABLE u (k INT)")
    db.run("BEGIN; DELETE FROM t")
    other.run("BEGIN; INSERT INTO u VALUES (1)")
    future = waiting(other, "DELETE FROM t WHERE k = 1")
    db.fails("DELETE FROM u", "40P01")
    assert future.result() == 1
    db.run("ROLLBACK")
    future = waiting(db, "LOCK u")
    db.connection.cancel()
    assert future.exception().pgcode == "57014"
    other.run("COMMIT")
    assert contents(db) == [(2, 20)]


def test_a_lost_connection_rolls_back_and_frees_its_locks(db, other, waiting):
    other.run("CREATE TEMP TABLE scratch (k INT)")
    other.run("BEGIN; DELETE FROM t; CREATE TABLE half (k INT)")
    with db.another() as third:
        future = waiting(third, "UPDATE t SET v = v + 1")
        other.close()
        assert future.result() == 2
    left = "SELECT count(*) FROM pg_class WHERE relname IN ('half', 'scratch')"
    wait_until(lambda: db.value(left) == 0)


@pytest.mark.parametrize("level", ["SNAPSHOT", "SERIALIZABLE"])
def test_writers_that_commit_by_themselves_wait_and_never_fail(db, level):
    database = unique("d")
    db.run(f"CREATE DATABASE {database} ISOLATION LEVEL {level}")

    def work(_):
        with Sql(db.server, database=database) as writer:
            for _ in range(10):
                writer.run("UPDATE counter SET n = n + 1 WHERE id = 0")
                writer.run("INSERT INTO counter VALUES (1, 0)")
                writer.run("INSERT INTO ids SELECT coalesce(max(id), 0) + 1 FROM ids")

    with Sql(db.server, database=database) as first, ThreadPoolExecutor(4) as pool:
        first.run("CREATE TABLE ids (id INT); CREATE TABLE counter AS SELECT 0 AS id, 0 AS n")
        list(pool.map(work, range(4)))
        assert first.rows("SELECT count(*), sum(n) FROM counter") == [(41, 40)]
        assert first.column("SELECT id FROM ids ORDER BY 1") == list(range(1, 41))


def test_transfers_keep_their_total_across_kills(server, db):
    accounts = ", ".join(f"({number}, 100)" for number in range(8))
    db.run("CREATE TABLE accounts (id INT, balance INT) SORTKEY (id)")
    db.run(f"INSERT INTO accounts VALUES {accounts}")
    db.run("CREATE TABLE transfers (id VARCHAR, source INT, target INT, amount INT)")
    acknowledged = []

    def transfer(teller, chance):
        label, (source, target) = unique("t"), chance.sample(range(8), 2)
        amount = chance.randrange(1, 50)
        teller.run("BEGIN")
        assert teller.value("SELECT sum(balance) FROM accounts") == 800
        for account, change in [(source, -amount), (target, amount)]:
            teller.run(f"UPDATE accounts SET balance = balance + {change} WHERE id = {account}")
        teller.run(f"INSERT INTO transfers VALUES ('{label}', {source}, {target}, {amount})")
        teller.run("COMMIT")
        acknowledged.append(label)

    def work(connection, seed):
        chance = random.Random(seed)
        with connection, contextlib.suppress(psycopg2.OperationalError, psycopg2.InterfaceError):
            while True:
                try:
                    if chance.random() < 0.1:
                        connection.run("VACUUM accounts TO 100 PERCENT")
                    transfer(connection, chance)
                except psycopg2.InternalError as error:
                    assert "1023" in str(error)
                    connection.run("ROLLBACK")

    for turn in range(3):
        with ThreadPoolExecutor(3) as pool:
            tellers = [pool.submit(work, db.another(), 3 * turn + at) for at in range(3)]
            goal = len(acknowledged) + 15
            try:
                wait_until(lambda goal=goal: len(acknowledged) >= goal)
            finally:
                server.kill_and_restart()
            assert [teller.result() for teller in tellers] == [None] * 3
        with db.another() as after:
            made, balances = after.rows("SELECT * FROM transfers"), [100] * 8
            for _, source, target, amount in made:
                balances[source] -= amount
                balances[target] += amount
            assert set(acknowledged) <= {label for label, *_ in made}
            assert contents(after, "accounts") == list(enumerate(balances))


def test_a_kill_reuses_no_identity_value_and_leaves_no_temporary_table(server, db):
    db.run("CREATE TABLE numbered (id INT IDENTITY(100, -3), k INT)")
    db.run("CREATE TEMP TABLE fleeting AS SELECT * FROM t")
    db.run("BEGIN; INSERT INTO numbered (k) VALUES (1), (2)")
    assert contents(db, "numbered") == [(97, 2), (100, 1)]
    server.kill_and_restart()
    with db.another() as after:
        after.run("INSERT INTO numbered (k) VALUES (3)")
        number = after.value("SELECT id FROM numbered")
        assert number < 97 and (100 - number) % 3 == 0
        assert after.value("SELECT count(*) FROM pg_class WHERE relname = 'fleeting'") == 0
