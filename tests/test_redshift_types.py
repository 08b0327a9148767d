"""Types where they meet stored tables and drivers. The rules are in the `.slt` files of `sql`.

The expected behaviour is that of Redshift's developer guide.
"""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import redshift_connector

DIGITS = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
NUMBERS = f"""WITH d AS ({DIGITS})
    SELECT a.n + 10 * b.n + 100 * c.n + 1000 * e.n + 10000 * f.n AS n
    FROM d a, d b, d c, d e, d f WHERE f.n < 2"""


def test_pruning_keeps_rows_that_only_blanks_or_nan_set_apart(db):
    db.run("CREATE TABLE t (name VARCHAR(12) SORTKEY, ratio FLOAT8, day DATE)")
    db.run(f"""INSERT INTO t SELECT 'k' || lpad(n / 4, 5, '0') || repeat(' ', n % 4),
        CASE n WHEN 15000 THEN 'NaN' ELSE 1::float8 END, date '2000-01-01' + n / 100
        FROM ({NUMBERS})""")
    db.run("VACUUM t")
    counts = {
        "name = 'k02345 '": 4,
        "name <= 'k00001'": 8,
        "name > 'k04998'": 4,
        "name IN ('k00000', 'k04999  ', 'none')": 8,
        "name BETWEEN 'k00010' AND 'k00011'": 8,
        "ratio > 2": 1,
        "ratio <> 1": 1,
        "ratio < 2": 19_999,
        "day < timestamp '2000-01-02 00:00:01'": 200,
    }
    assert {it: db.value(f"SELECT count(*) FROM t WHERE {it}") for it in counts} == counts
    assert db.value("SELECT count(*) FROM (SELECT DISTINCT name FROM t)") == 5000


def test_untyped_parameters_are_read_as_literals_in_their_places(db):
    db.run("CREATE TABLE t (price DECIMAL(6, 2), day DATE, at TIMESTAMPTZ, doc SUPER)")
    document = {"tags": ["é", None], "n": 2}
    with db.another(driver=redshift_connector) as other:
        other.run("SET timezone TO 'Asia/Tokyo'")
        values = ["1.005", "Feb 3, 2001", "2001-02-03 09:00", json.dumps(document)]
        other.run("INSERT INTO t VALUES (%s, %s, %s, json_parse(%s))", values)
        query = "SELECT * FROM t WHERE price > %s AND day = %s AND t.doc.tags[0] = %s"
        ((price, day, at, doc),) = other.rows(query, ["1.009", "20010203", "é"])
    assert (price, day) == (Decimal("1.01"), date(2001, 2, 3))
    assert (at, json.loads(doc)) == (datetime(2001, 2, 3, tzinfo=UTC), document)


@pytest.mark.parametrize("driver", [None, redshift_connector])
def test_a_record_comes_as_text(db, driver):
    with db.another(**({"driver": driver} if driver else {})) as other:
        assert "(PDT,-07:00:00,t)" in other.column("SELECT pg_timezone_abbrevs()")


def test_a_case_insensitive_database_compares_all_its_text_without_case(db):
    database = f"caseless_{db.schema}"
    db.run(f"CREATE DATABASE {database} COLLATE case_insensitive")
    with db.another(database=database, schema=None) as other:
        other.run("CREATE TABLE t (name VARCHAR(8)); INSERT INTO t VALUES ('Bo'), ('BO '), ('al')")
        assert other.column("SELECT count(*) FROM t GROUP BY name ORDER BY name") == [1, 2]
        joined = "SELECT count(*) FROM t JOIN (SELECT 'bo' AS name) AS wanted USING (name)"
        assert other.value(joined) == 2
