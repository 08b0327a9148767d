"""Unmodified clients connect, and find the catalog as it is."""

import datetime as dt
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pandas
import pytest
import redshift_connector
import sqlalchemy
from redshift_connector.interval import IntervalDayToSecond, IntervalYearToMonth
from support import unique

JDBC_DRIVER = os.environ.get("POSTGRESQL_JDBC", "/usr/share/java/postgresql.jar")
SHOP = """
CREATE SCHEMA shop;
CREATE TABLE shop.customers (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE) DISTSTYLE ALL;
CREATE TABLE shop.orders (
    id BIGINT IDENTITY(1, 1), line SMALLINT, customer INT REFERENCES shop.customers (id),
    amount DECIMAL(10, 2) DEFAULT 0, note VARCHAR(20) ENCODE ZSTD, extra SUPER,
    PRIMARY KEY (line, id)
) DISTKEY (customer) SORTKEY (id);
COMMENT ON TABLE shop.orders IS 'What was sold';
COMMENT ON COLUMN shop.orders.note IS 'Free text';
CREATE VIEW shop.big AS SELECT id, amount FROM shop.orders WHERE amount > 100;
CREATE VIEW shop.late AS SELECT id, note FROM shop.orders WITH NO SCHEMA BINDING;
CREATE FUNCTION shop.net (FLOAT) RETURNS FLOAT IMMUTABLE AS $$ SELECT $1 * 0.8 $$ LANGUAGE sql;
CREATE PROCEDURE shop.tally (day DATE, OUT total INT) AS $$ BEGIN total := 1; END $$
    LANGUAGE plpgsql;
CREATE USER clerk PASSWORD 'Clerk1234';
GRANT SELECT ON shop.orders TO clerk;
"""
COLUMNS = ["id", "line", "customer", "amount", "note", "extra"]


@pytest.fixture(scope="module", autouse=True)
def shop(server):
    psql(server, SHOP)


def psql(server, command):
    """Its output, as rows of cells. The server's certificate is verified, name and all."""
    place = f"host=127.0.0.1 port={server.pg_port} user=admin dbname=dev sslmode=verify-full"
    done = subprocess.run(
        ["psql", "-XA", "-c", command, place],
        env={
            "PATH": os.environ["PATH"],
            "PGPASSWORD": server.db_password,
            "PGSSLROOTCERT": str(server.data / "ca.pem"),
        },
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [line.strip().split("|") for line in done.stdout.splitlines()]


def connect(server, **options):
    login = {"user": "admin", "password": server.db_password, "database": "dev"}
    return redshift_connector.connect(host="localhost", port=server.pg_port, **login, **options)


@pytest.fixture
def trusted(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.data / "ca.pem"))


@pytest.fixture
def cursor(server, trusted):
    with connect(server, sslmode="verify-full") as connection:
        yield connection.cursor()


@pytest.mark.parametrize(
    ("command", "start"),
    [
        (r"\dt shop.*", ["shop", "orders", "table", "admin"]),
        (r"\dt+ shop.o*", ["shop", "orders", "table", "admin", "permanent", "0 bytes"]),
        (r"\dv shop.*", ["shop", "late", "view", "admin"]),
        (r"\di shop.*", ["shop", "orders_pkey", "index", "admin", "orders"]),
        (r"\dn+", ["shop", "admin"]),
        (r"\l+", ["dev", "admin", "UNICODE"]),
        (r"\du+", ["admin", "Superuser, Create role, Create DB"]),
        (r"\df+ shop.*", ["shop", "net", "double precision", "double precision", "func"]),
        (r"\dp shop.orders", ["clerk=r/admin"]),
        (r"\d shop.orders", ["amount", "numeric(10,2)", "", "", "0"]),
        (r"\d shop.orders", ['"orders_pkey" PRIMARY KEY, btree (line, id)']),
        (
            r"\d+ shop.orders",
            ["note", "character varying(20)", "", "", "", "extended", "", "Free text"],
        ),
        (r"\d+ shop.big", ["SELECT id, amount FROM shop.orders WHERE amount > 100;"]),
        (r"\d shop.customers", ["Referenced by:"]),
        (r"\sf shop.net", ["RETURNS double precision"]),
    ],
)
def test_psql_describes(server, command, start):
    assert start in [row[: len(start)] for row in psql(server, command)]


def test_the_driver_refuses_an_authority_that_it_does_not_trust(server):
    with pytest.raises(redshift_connector.Error, match="CERTIFICATE_VERIFY_FAILED"):
        connect(server)


def test_the_driver_binds_and_reads_every_type(cursor):
    moment = dt.datetime(1969, 2, 28, 1, 2, 3, 500000, dt.UTC)
    values = {
        "SMALLINT": -(2**15),
        "BIGINT": 2**63 - 1,
        "DECIMAL(38,30)": Decimal("-12345678.123456789012345678901234567891"),
        "DECIMAL(38,0)": Decimal(10**38 - 1),
        "REAL": 1.5,
        "FLOAT": 0.1,
        "BOOLEAN": False,
        "CHAR(3)": "abc",
        "VARCHAR(MAX)": "九龍 '\\ 🏠",
        "DATE": moment.date(),
        "TIME": moment.time(),
        "TIMETZ": moment.timetz(),
        "TIMESTAMP": moment.replace(tzinfo=None),
        "TIMESTAMPTZ": moment,
        "INTERVAL YEAR TO MONTH": IntervalYearToMonth(14),
        "INTERVAL DAY TO SECOND": IntervalDayToSecond(86_400_000_001),
    }
    table, marks = unique("t"), ", ".join(["%s"] * len(values))
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(values))
    rows = [list(values.values()), [None] * len(values)]
    cursor.execute(f"CREATE TABLE {table} ({columns})")
    cursor.execute(f"INSERT INTO {table} VALUES ({marks}), ({marks})", rows[0] + rows[1])
    assert cursor.rowcount == 2
    assert list(cursor.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()) == rows
    cursor.execute("SELECT JSON_PARSE(%s), 'ab'::VARBYTE, %s", ['{"a": [1]}', dt.timedelta(2, 3)])
    assert cursor.fetchone() == ['{"a":[1]}', "ab", dt.timedelta(2, 3)]


def test_the_driver_binds_arrays_and_finds_temporary_tables(cursor):
    types = "SELECT typname FROM pg_type WHERE oid = ANY(%s) ORDER BY 1"
    assert cursor.execute(types, [[16, None, 23]]).fetchall() == (
        ["bool"],
        ["int4"],
    )
    cursor.execute("CREATE TEMP TABLE frame (n INT)")
    cursor.write_dataframe(pandas.DataFrame({"n": [1, 2]}), "frame")
    assert cursor.execute("SELECT SUM(n) FROM frame").fetchone() == [3]


def test_the_driver_lists_the_catalog(cursor):
    def cells(rows, *places):
        return [tuple(row[place] for place in places) for row in rows]

    assert cells(cursor.get_catalogs(), 0) == [("dev",)]
    assert cells(cursor.get_schemas("dev", "sh%"), 0) == [("shop",)]
    assert cells(cursor.get_tables("dev", "shop", "%r%"), 2, 3, 4) == [
        ("customers", "TABLE", None),
        ("orders", "TABLE", "What was sold"),
    ]
    assert cells(cursor.get_columns("dev", "shop", "orders"), 3, 5, 6, 17, 22)[::3] == [
        ("id", "int8", 19, "NO", "YES"),
        ("amount", "numeric", 10, "YES", "NO"),
    ]
    assert cells(cursor.get_columns("dev", "shop", "late"), 3) == [("id",), ("note",)]
    assert cells(cursor.get_primary_keys("dev", "shop", "orders"), 3, 4) == [("line", 1), ("id", 2)]
    key = [("customers", "id", "orders", "customer")]
    assert cells(cursor.get_imported_keys("dev", "shop", "orders"), 2, 3, 6, 7) == key
    assert cells(cursor.get_exported_keys("dev", "shop", "customers"), 2, 3, 6, 7) == key
    assert cells(cursor.get_functions("dev", "shop"), 5) == [("net(double precision)",)]
    assert cells(cursor.get_procedure_columns("dev", "shop", "tally"), 3) == [("day",), ("total",)]
    assert ("clerk", "SELECT") in cells(cursor.get_table_privileges("dev", "shop", "orders"), 4, 5)


def test_older_drivers_list_the_catalog_with_fixed_queries(cursor):
    for schema in [None, "shop"]:
        tables = cursor.get_tables_legacy_hardcoded_query("dev", schema, "orders")
        assert [row[2:4] for row in tables] == [["orders", "TABLE"]]
        columns = cursor.get_columns_legacy_hardcoded_query("dev", schema, "orders")
        assert sorted(row[3] for row in columns) == sorted(COLUMNS)
    keys = cursor.get_primary_keys_legacy_hardcoded_query("dev", "shop", "orders")
    assert [row[3] for row in keys] == ["line", "id"]
    procedures = cursor.get_procedures_legacy_hardcoded_query("dev", "shop")
    assert [row[2] for row in procedures] == ["net", "tally"]


@pytest.mark.parametrize("driver", ["psycopg2", "redshift_connector"])
def test_sqlalchemy_reflects(server, trusted, driver):
    place = {"host": "localhost", "port": server.pg_port, "database": "dev"}
    url = sqlalchemy.URL.create(f"redshift+{driver}", "admin", server.db_password, **place)
    trust = {"sslrootcert": server.data / "ca.pem"} if driver == "psycopg2" else {}
    engine = sqlalchemy.create_engine(url, connect_args=trust)
    inspector = sqlalchemy.inspect(engine)
    assert "shop" in inspector.get_schema_names()
    assert sorted(inspector.get_table_names("shop")) == ["customers", "orders"]
    assert sorted(inspector.get_view_names("shop")) == ["big", "late"]

    orders = sqlalchemy.Table("orders", sqlalchemy.MetaData(schema="shop"), autoload_with=engine)
    assert [column.name for column in orders.c] == COLUMNS
    assert (str(orders.c.amount.type), orders.c.note.comment) == ("NUMERIC(10, 2)", "Free text")
    assert [column.name for column in orders.primary_key] == ["line", "id"]
    assert [key.target_fullname for key in orders.foreign_keys] == ["shop.customers.id"]
    options = inspector.get_table_options("orders", "shop")
    assert (options["redshift_diststyle"], options["redshift_distkey"]) == ("KEY", "customer")
    engine.dispose()


def test_postgresqls_jdbc_driver_reflects_and_binds(server):
    url = f"jdbc:postgresql://127.0.0.1:{server.pg_port}/dev?sslmode=verify-full"
    done = subprocess.run(
        ["java", "-cp", JDBC_DRIVER, Path(__file__).with_name("Reflect.java")]
        + [f"{url}&sslrootcert={server.data / 'ca.pem'}"],
        env=os.environ | {"PGPASSWORD": server.db_password},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    found = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert found.pop("columns").split()[3:5] == ["amount:numeric:10:YES", "note:varchar:20:YES"]
    moment = "2024-02-29 01:02:03.5"
    assert found == {
        "schemas": "shop",
        "tables": "customers:TABLE orders:TABLE big:VIEW late:VIEW",
        "primary": "line:1 id:2",
        "foreign": "customer:customers:id",
        "indexes": "line id",
        "functions": "net",
        "arguments": "float8 float8",
        "types": "true",
        "inserted": "20",
    } | {f"run{run}": f"0:-0.10:{moment}:null 1:-0.09:{moment}:odd" for run in range(8)}
