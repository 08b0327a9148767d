"""Parameters through AWS's driver, which sends text and NULL without a type."""

import datetime
from decimal import Decimal

import pytest
import redshift_connector

DAY = datetime.date(2024, 3, 9)


@pytest.fixture
def driver(db):
    db.run("CREATE TABLE t (id INT IDENTITY(1, 1), name VARCHAR(8), day DATE, fee DECIMAL(6, 2))")
    with db.another(driver=redshift_connector) as connection:
        yield connection


def test_each_cell_of_a_multi_row_insert_takes_its_columns_type(driver):
    insert = "INSERT INTO t (name, day, fee) VALUES (%s, %s, %s), (%s, %s, %s)"
    assert driver.run(insert, ["it's", "03/09/2024", "1.005", None, DAY, None]) == 2
    expected = [(1, "it's", DAY, Decimal("1.01")), (2, None, DAY, None)]
    assert driver.rows("SELECT * FROM t ORDER BY id") == expected


def test_parameters_stand_in_every_clause(driver):
    driver.run("INSERT INTO t (name, day, fee) VALUES ('a', '2024-03-09', 1.23), ('b', NULL, 2)")
    query = """
        SELECT name || %s, dateadd(day, %s, day)::date FROM t
        WHERE day >= %s AND name IN (%s, %s) AND name LIKE %s AND (%s IS NULL OR id = 0)
        ORDER BY 1 LIMIT %s"""
    rows = driver.rows(query, ["!", 1, "2024-01-01", "a", None, "_", None, 5])
    assert rows == [("a!", datetime.date(2024, 3, 10))]
    assert driver.run("UPDATE t SET day = %s WHERE name = %s", ["2024-03-09", "b  "]) == 1


def test_text_is_not_rounded_to_the_column_it_is_compared_with(driver):
    driver.run("INSERT INTO t (fee) VALUES (1.23)")
    assert driver.rows("SELECT id FROM t WHERE fee = %s", ["1.234"]) == []
    assert driver.rows("SELECT id FROM t WHERE fee = %s", ["1.230"]) == [(1,)]
