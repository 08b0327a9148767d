"""Connections to the server's warehouse."""

import contextlib

import psycopg2
import pytest
import redshift_connector
from support import unique, wait_until

HOST = "127.0.0.1"
PASSWORD = "Test-pass-1"


class Sql:
    """A connection in autocommit mode, by default the admin's through psycopg2."""

    def __init__(
        self, server, user="admin", password=None, database="dev", schema=None, driver=psycopg2
    ):
        self.server, self.user, self.database, self.schema = server, user, database, schema
        self.password = password or (server.db_password if user == "admin" else PASSWORD)
        login = {"user": user, "password": self.password, "database": database}
        plain = {"ssl": False} if driver is redshift_connector else {"sslmode": "disable"}
        self.connection = driver.connect(host=HOST, port=server.pg_port, **login, **plain)
        self.connection.autocommit = True
        if schema:
            self.run(f"SET search_path TO {schema}, public")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with contextlib.suppress(redshift_connector.Error):
            self.connection.close()

    def another(self, **changes):
        """A second connection with the same search path."""
        same = {"user": self.user, "database": self.database, "schema": self.schema}
        return Sql(self.server, **(same | changes))

    def new_user(self, options=""):
        """The connection of a new user, who may use this connection's schema."""
        user = unique("user")
        self.run(f"CREATE USER {user} PASSWORD '{PASSWORD}' {options}")
        if self.schema:
            self.run(f"GRANT USAGE ON SCHEMA {self.schema} TO {user}")
        return self.another(user=user)

    def execute(self, statement, parameters=None):
        """The cursor that ran the statement."""
        cursor = self.connection.cursor()
        cursor.execute(statement, parameters)
        return cursor

    def run(self, statement, parameters=None):
        """The number of rows affected."""
        return self.execute(statement, parameters).rowcount

    def rows(self, query, parameters=None):
        return [tuple(row) for row in self.execute(query, parameters).fetchall()]

    def column(self, query, parameters=None):
        return [value for (value,) in self.rows(query, parameters)]

    def value(self, query, parameters=None):
        (only,) = self.column(query, parameters)
        return only

    def names(self, query):
        """The names of a query's columns."""
        return [column[0] for column in self.execute(query).description]

    def notices(self, statement):
        """The notices that the statement raises, as one text."""
        self.connection.notices.clear()
        self.run(statement)
        return "".join(self.connection.notices)

    def fails(self, statement, sqlstate, words=""):
        """Expects an error with this SQLSTATE and these words in its text, and returns it."""
        with pytest.raises(psycopg2.Error) as caught:
            self.run(statement)
        assert caught.value.pgcode == sqlstate, f"{statement}: {caught.value}"
        assert words in str(caught.value), statement
        return caught.value

    def wait_for_running(self, other):
        """Waits until another connection's statement is under way."""
        running = "SELECT count(*) FROM stv_recents WHERE status = 'Running' AND pid = %s"
        wait_until(lambda: self.value(running, [other.connection.get_backend_pid()]))


def in_new_schema(server):
    """The admin's connection, whose search path starts with a new schema."""
    admin, schema = Sql(server), unique("s")
    admin.run(f"CREATE SCHEMA {schema}; SET search_path TO {schema}, public")
    admin.schema = schema
    return admin
