"""How tables lie on disk: what survives a restart, and what their physical design changes."""

import pytest
from support import wait_until

DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))


def numbers(zeros):
    """A query of the numbers below a power of ten, as n."""
    total = " + ".join(f"d{at}.d * {10**at}" for at in range(zeros))
    tables = ", ".join(f"({DIGITS}) d{at}" for at in range(zeros))
    return f"(SELECT {total} AS n FROM {tables}) numbers"


def info(db, columns, table="t"):
    query = f'SELECT {columns} FROM svv_table_info WHERE "schema" = %s AND "table" = %s'
    (row,) = db.rows(query, [db.schema, table])
    return row


def test_every_type_survives_as_held_rows_and_in_files(server, db):
    samples = {
        "BOOLEAN": ["true", "false"],
        "SMALLINT": ["-32768", "32767"],
        "INTEGER": ["-2147483648", "2147483647"],
        "BIGINT": ["-9223372036854775808", "9223372036854775807"],
        "REAL": ["'NaN'", "'-1.5e-30'"],
        "DOUBLE PRECISION": ["'-Infinity'", "'NaN'"],
        "DECIMAL(1, 1)": ["-0.9", "0.9"],
        "DECIMAL(18, 2)": ["-9999999999999999.99", "9999999999999999.99"],
        "DECIMAL(38, 10)": [f"-{'9' * 28}.5", f"{'9' * 28}.5"],
        "CHAR(3)": ["''", "'ab'"],
        "VARCHAR(MAX)": ["'é '", "repeat('九', 9000)"],
        "VARBYTE": ["from_hex('00ff')", "from_hex('')"],
        "DATE": ["'0001-01-01'", "'9999-12-31'"],
        "TIME": ["'00:00'", "'23:59:59.999999'"],
        "TIMETZ": ["'01:00+02'", "'23:00-02'"],
        "TIMESTAMP": ["'0001-01-01'", "'9999-12-31 23:59:59.999999'"],
        "TIMESTAMPTZ": ["'1900-01-01 00:00+05'", "'2100-01-01'"],
        "INTERVAL YEAR TO MONTH": ["INTERVAL '1-2' YEAR TO MONTH", "INTERVAL '-3' MONTH"],
        "INTERVAL DAY TO SECOND": ["INTERVAL '1 2:3:4.5' DAY TO SECOND", "INTERVAL '-3' DAY"],
        "SUPER": ["json_parse('{\"a\": [1, null]}')", "json_parse('7')"],
    }
    columns = ", ".join(f"c{at} {ty}" for at, ty in enumerate(samples))
    db.run(f"CREATE TABLE t (id INT, {columns}) SORTKEY (id)")
    for at, row in enumerate([*zip(*samples.values(), strict=True), ["NULL"] * len(samples)]):
        db.run(f"INSERT INTO t VALUES ({at}, {', '.join(row)})")
    everything = "SELECT * FROM t ORDER BY id"
    before = repr(db.rows(everything))
    for _ in ("held", "in a file"):
        server.kill_and_restart()
        with db.another() as after:
            assert repr(after.rows(everything)) == before
            assert after.column("SELECT id FROM t WHERE c5 > 1e300") == [1]
            assert after.column("SELECT id FROM t WHERE c10 = repeat('九', 9000)") == [1]
            assert after.column("SELECT id FROM t WHERE c10 = 'é'") == [0]
        server.advance_clock(3600)


def test_changes_of_columns_and_append_leave_old_rows_right(server, db):
    db.run(f"CREATE TABLE t AS SELECT n AS k, n * 2 AS gone, 'x'::VARCHAR(1) s FROM {numbers(4)}")
    db.run("INSERT INTO t VALUES (-1, -2, 'y')")
    db.run("ALTER TABLE t DROP COLUMN gone")
    db.run("ALTER TABLE t ADD COLUMN gone INT DEFAULT 7")
    db.run("ALTER TABLE t RENAME COLUMN s TO label")
    db.run("ALTER TABLE t ALTER COLUMN label TYPE VARCHAR(9)")
    db.run("INSERT INTO t VALUES (-2, 'wider', NULL)")
    db.run("DELETE FROM t WHERE k >= 5000")
    db.run("CREATE TABLE u (extra INT DEFAULT 3, gone INT, label VARCHAR(9), k INT)")
    db.run("ALTER TABLE u APPEND FROM t FILLTARGET")
    server.kill_and_restart()
    with db.another() as after:
        assert after.value("SELECT count(*) FROM t") == 0
        groups = "SELECT extra, gone, label, count(*), max(k) FROM u GROUP BY 1, 2, 3 ORDER BY 3"
        expected = [(3, None, "wider", 1, -2), (3, 7, "x", 5000, 4999), (3, 7, "y", 1, -1)]
        assert after.rows(groups) == expected
        assert after.value("SELECT count(*) FROM u WHERE gone = 7 AND extra < 4") == 5001
        after.run("VACUUM u")
        assert after.rows(groups) == expected


def test_each_kind_of_vacuum_does_its_own_part(db):
    db.run("CREATE TABLE t (k INT, v INT) SORTKEY (k)")
    db.run(f"INSERT INTO t SELECT n * 2, n FROM {numbers(4)}")
    assert info(db, "tbl_rows, unsorted") == (10_000, 0)
    db.run(f"INSERT INTO t SELECT n * 2 + 1, n FROM {numbers(4)} WHERE n < 2500")
    db.run("DELETE FROM t WHERE v % 10 = 0")
    for statement, figures in [
        ("VACUUM t TO 75 PERCENT", (12_500, 20)),
        ("VACUUM DELETE ONLY t", (11_250, 20)),
        ("DELETE FROM t WHERE v % 10 = 1", (11_250, 20)),
        ("VACUUM SORT ONLY t", (11_250, 0)),
        ("VACUUM t", (10_000, 0)),
    ]:
        db.run(statement)
        assert info(db, "tbl_rows, unsorted") == figures, statement
    kept = [n for n in range(10_000) if n % 10 > 1]
    expected = [(n * 2, n) for n in kept] + [(n * 2 + 1, n) for n in kept if n < 2500]
    assert db.rows("SELECT * FROM t") == sorted(expected)
    db.run("ALTER TABLE t ALTER SORTKEY (v, k)")
    assert db.rows("SELECT v, k FROM t") == sorted((v, k) for k, v in expected)


def test_reindex_puts_all_loads_of_an_interleaved_table_on_one_curve(db):
    db.run("CREATE TABLE t (a INT, b VARCHAR(4)) INTERLEAVED SORTKEY (a, b)")
    for _ in range(2):
        db.run(f"INSERT INTO t SELECT n / 100, (n % 100)::VARCHAR FROM {numbers(4)}")
    assert info(db, "unsorted") == (50,)
    db.run("VACUUM REINDEX t")
    assert info(db, "unsorted") == (0,)
    assert db.value("SELECT count(*) FROM t WHERE b = '42'") == 200


def test_upkeep_vacuums_and_analyzes_and_a_drop_frees_the_files(server, db):
    def files():
        return {path for path in (server.data / "blobs").rglob("*") if path.is_file()}

    server.advance_clock(3600)
    others = files()
    db.run("CREATE TABLE t (k INT, noise CHAR(32)) SORTKEY (k)")
    for _ in range(2):
        db.run(f"INSERT INTO t SELECT n, md5(n::VARCHAR) FROM {numbers(4)}")
    db.run("DELETE FROM t WHERE k % 2 = 0")
    assert info(db, "tbl_rows, unsorted, stats_off") == (20_000, 50, 100)
    server.advance_clock(3600)
    assert info(db, "tbl_rows, unsorted, stats_off") == (10_000, 0, 0)
    wait_until(lambda: len(files() - others) == 1)
    db.run("DROP TABLE t")
    wait_until(lambda: files() <= others)


def test_skew_follows_the_distribution_key(db):
    heavy = "CASE WHEN n < 9000 THEN 0 ELSE n END AS heavy"
    db.run(f"CREATE TABLE t DISTKEY (n) AS SELECT n, {heavy} FROM {numbers(4)}")
    assert info(db, "skew_rows")[0] < 1.2
    db.run("ALTER TABLE t ALTER DISTKEY heavy")
    assert info(db, "skew_rows")[0] > 25
    slices = "SELECT rows FROM stv_tbl_perm WHERE id = 't'::regclass::oid ORDER BY slice"
    counted = 'SELECT count(*) FROM t GROUP BY "$slice" ORDER BY "$slice"'
    assert db.column(slices) == db.column(counted)
    assert db.value('SELECT count(DISTINCT "$slice") FROM t WHERE heavy = 0') == 1
    db.run("ALTER TABLE t ALTER DISTSTYLE EVEN")
    db.run("INSERT INTO t VALUES (1, 1), (2, 2)")
    assert db.column(slices) == db.column(counted) == [2501, 2501, 2500, 2500]


@pytest.mark.parametrize("key", ["n", "word", "day", "amount", "ratio"])
def test_pruning_by_any_kind_of_sort_key_loses_no_row(db, key):
    columns = {
        "n": "{}",
        "word": "lpad(({})::VARCHAR, 66, '0')",
        "day": "DATE '2000-01-01' + {}",
        "amount": "(({}) / 4.0)::DECIMAL(12, 2)",
        "ratio": "({})::FLOAT8 - 4096",
    }
    value = columns[key].format
    rows = f"SELECT {value('nullif(n / 2, 5)')} AS k FROM {numbers(4)}"
    db.run(f"CREATE TABLE t SORTKEY (k) AS {rows} UNION ALL {rows}")
    for condition, count in [
        *((f"k = {value(n)}", 4) for n in (0, 2048, 2049, 4096, 4097, 4999)),
        (f"k IN ({value(3)}, {value(5)}, {value(4000)})", 8),
        (f"k > {value(2048)} AND k <= {value(4097)}", 4 * 2049),
        (f"k < {value(2)} OR k > {value(4997)}", 16),
        (f"k > {value(4999)}", 0),
        (f"k = {value(7)} OR k IS NULL", 8),
    ]:
        assert db.value(f"SELECT count(*) FROM t WHERE {condition}") == count, condition
