"""Users, owners and grants. The expected behaviour is that of Redshift's developer guide."""

import hashlib

import psycopg2
import pytest
from redshift_support import PASSWORD
from support import unique

DENIED = "42501"


@pytest.fixture
def db(db):
    db.run("CREATE TABLE t (a INT PRIMARY KEY, secret VARCHAR); INSERT INTO t VALUES (1, 'x')")
    return db


@pytest.fixture
def user(db):
    with db.new_user() as connection:
        yield connection


def test_no_route_reaches_a_table_without_a_grant(db, user):
    user.run("CREATE TEMP TABLE mine (a INT, secret VARCHAR)")
    for statement in [
        "SELECT count(*) FROM t",
        "SELECT (SELECT max(a) FROM t)",
        "EXPLAIN SELECT * FROM t",
        "PREPARE p AS SELECT * FROM t",
        "SELECT 1; DECLARE c CURSOR FOR SELECT * FROM t",
        "CREATE TEMP TABLE c AS SELECT * FROM t",
        "CREATE TEMP TABLE c (LIKE t)",
        "CREATE VIEW public.v AS SELECT * FROM t",
        "CREATE MATERIALIZED VIEW public.v AS SELECT * FROM t",
        "CREATE TABLE public.c (a INT REFERENCES t)",
        "INSERT INTO mine SELECT * FROM t",
        "UPDATE mine SET secret = t.secret FROM t",
        "INSERT INTO t VALUES (2, 'y')",
        "UPDATE t SET a = 2",
        "DELETE FROM t",
        "MERGE INTO t USING mine ON t.a = mine.a REMOVE DUPLICATES",
        "TRUNCATE t",
        "LOCK t",
        "DROP TABLE t",
        "ALTER TABLE t RENAME TO u",
        f"ALTER TABLE t OWNER TO {user.user}",
        "COMMENT ON TABLE t IS 'x'",
        f"GRANT SELECT ON t TO {user.user}",
        "CREATE TABLE c (a INT)",
        f"DROP SCHEMA {db.schema} CASCADE",
        "CREATE SCHEMA s",
        "CREATE DATABASE d",
        f"CREATE USER u PASSWORD '{PASSWORD}'",
        f"ALTER USER admin PASSWORD '{PASSWORD}'",
        f"ALTER USER {user.user} CREATEUSER",
        "DROP USER admin",
        "SET SESSION AUTHORIZATION admin",
    ]:
        user.fails(statement, DENIED)
    assert "skipping" in user.notices("VACUUM t")
    assert user.rows("ANALYZE COMPRESSION t") == []


def test_each_privilege_allows_its_own_statement_until_revoked(db, user):
    db.run(f"GRANT INSERT, UPDATE ON TABLE t TO {user.user}")
    assert user.run("INSERT INTO t VALUES (2, 'y')") == 1
    user.fails("UPDATE t SET a = 3 WHERE secret = 'x'", DENIED)
    db.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA {db.schema} TO PUBLIC")
    assert user.run("UPDATE t SET a = 3 WHERE secret = 'x'") == 1
    user.fails("DELETE FROM t", DENIED)
    db.run(f"REVOKE USAGE ON SCHEMA {db.schema} FROM {user.user}")
    user.fails(f"SELECT * FROM {db.schema}.t", DENIED, "schema")
    user.fails("SELECT * FROM t", "42P01")


def test_a_view_reads_with_its_owners_rights(db, user):
    late = f"AS SELECT a FROM {db.schema}.t WITH NO SCHEMA BINDING"
    db.run(f"CREATE VIEW bound AS SELECT a, current_user AS who FROM t; CREATE VIEW late {late}")
    user.fails("SELECT * FROM bound", DENIED)
    db.run(f"GRANT SELECT ON bound, late TO {user.user}")
    assert user.rows("SELECT * FROM bound, late") == [(1, user.user, 1)]
    own = unique("public.v")
    user.run(f"CREATE VIEW {own} {late}")
    user.fails(f"SELECT * FROM {own}", DENIED)
    db.fails(f"SELECT * FROM {own}", DENIED)


def test_a_readers_search_path_does_not_reach_into_a_view(db, user):
    hide = "FUNCTION hide (VARCHAR) RETURNS VARCHAR STABLE AS $$ SELECT {} $$ LANGUAGE sql"
    db.run("CREATE " + hide.format("'*'"))
    db.run(f"CREATE VIEW v AS SELECT hide(secret) FROM {db.schema}.t WITH NO SCHEMA BINDING")
    db.run(f"GRANT SELECT ON v TO PUBLIC; CREATE SCHEMA AUTHORIZATION {user.user}")
    user.run("RESET search_path; CREATE " + hide.format("$1"))
    assert user.value(f"SELECT * FROM {db.schema}.v") == "*"


def test_functions_are_public_until_revoked(db, user):
    db.run("CREATE FUNCTION f (INT) RETURNS INT IMMUTABLE AS $$ SELECT $1 $$ LANGUAGE sql")
    assert user.value("SELECT f(4)") == 4
    db.run("REVOKE EXECUTE ON FUNCTION f (INT) FROM PUBLIC")
    user.fails("SELECT f(4)", DENIED)
    user.fails("DROP FUNCTION f (INT)", DENIED)


def test_a_grant_option_is_passed_on_and_taken_back(db, user):
    with db.new_user() as second:
        db.run(f"GRANT SELECT ON t TO {user.user} WITH GRANT OPTION")
        user.run(f"GRANT SELECT ON t TO {second.user}")
        user.fails(f"GRANT DELETE ON t TO {second.user}", DENIED)
        assert second.value("SELECT a FROM t") == 1
        db.fails(f"REVOKE SELECT ON t FROM {user.user}", "2BP01")
        db.run(f"REVOKE GRANT OPTION FOR SELECT ON t FROM {user.user} CASCADE")
        second.fails("SELECT a FROM t", DENIED)
        assert user.value("SELECT a FROM t") == 1


def test_an_owner_has_every_right_but_cannot_give_the_table_away_or_be_dropped(db, user):
    db.run(f"GRANT SELECT, INSERT ON t TO PUBLIC; ALTER TABLE t OWNER TO {user.user}")
    user.run("ALTER TABLE t ADD b INT; DELETE FROM t; REVOKE INSERT ON t FROM PUBLIC")
    user.fails("ALTER TABLE t OWNER TO admin", DENIED)
    db.fails(f"DROP USER {user.user}", "55006")
    db.run(f"DROP TABLE t; REVOKE ALL ON SCHEMA {db.schema} FROM {user.user}")
    db.run(f"DROP USER {user.user}")
    user.fails("SELECT 1", "28000")


def test_a_superuser_can_act_as_another_user(db, user):
    db.run(f"SET SESSION AUTHORIZATION '{user.user}'")
    assert db.rows("SELECT current_user, session_user") == [(user.user, user.user)]
    db.fails("SELECT * FROM t", DENIED)
    db.run("RESET SESSION AUTHORIZATION")
    assert db.value("SELECT a FROM t") == 1


def test_passwords_are_checked_changed_and_run_out(db, user, server):
    def refused(password):
        with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
            user.another(password=password)

    for weak in ["Sh0rt", "no-capital-1", "No-digit-here", "Has space 1"]:
        user.fails(f"ALTER USER {user.user} PASSWORD '{weak}'", "22023")
    digest = hashlib.md5(f"ez{user.user}".encode()).hexdigest()
    user.run(f"ALTER USER {user.user} PASSWORD 'md5{digest}'")
    refused(PASSWORD)
    user.another(password="ez").close()
    db.run(f"ALTER USER {user.user} VALID UNTIL '2001-01-01'")
    refused("ez")
    db.run(f"ALTER USER {user.user} PASSWORD DISABLE VALID UNTIL 'infinity'")
    refused("ez")
    user.fails(f"ALTER USER {user.user} PASSWORD '{PASSWORD}'", DENIED)


def test_a_users_settings_and_limit_hold_for_new_connections(db, user):
    db.run(f"ALTER USER {user.user} SET timezone TO 'Asia/Tokyo'")
    db.run(f"ALTER USER {user.user} CONNECTION LIMIT 2")
    with user.another() as second:
        assert second.value("SHOW timezone") == "Asia/Tokyo"
        with pytest.raises(psycopg2.OperationalError, match="too many connections"):
            user.another()


@pytest.mark.parametrize(
    "rest", ["SELECT (a) ON t TO PUBLIC", "SELECT ON t TO GROUP g", "ROLE r TO admin"]
)
def test_other_grants_are_refused_by_name(db, rest):
    db.fails(f"GRANT {rest}", "0A000", "not supported")
