"""The Data API, the Serverless calls and temporary logins, through boto3."""

import json

import psycopg2
import pytest
from redshift_support import PASSWORD, Sql
from support import allow, fails_with, unique, wait_until

WORKGROUP = "default-workgroup"
PLACE = {"WorkgroupName": WORKGROUP, "Database": "dev"}


@pytest.fixture(scope="module")
def data(server):
    return server.client("redshift-data")


def secret(server, username, password):
    text = json.dumps({"username": username, "password": password})
    return server.client("secretsmanager").create_secret(Name=unique("s"), SecretString=text)["ARN"]


@pytest.fixture(scope="module")
def admin(server):
    return PLACE | {"SecretArn": secret(server, "admin", server.db_password)}


def ended(data, started):
    return data.describe_statement(Id=started["Id"], WaitTimeSeconds=30)


def run(data, sql, **request):
    return ended(data, data.execute_statement(Sql=sql, **request))


def records(data, sql, **request):
    described = run(data, sql, **request)
    assert described["Status"] == "FINISHED", described
    return data.get_statement_result(Id=described["Id"])["Records"]


def test_fields_are_typed_and_parameters_stay_values(data, admin):
    sql = """SELECT :n + 1, 0.1::float8 + 0.2, 1.50, true, NULL::int, 'ab'::varbyte, 'NaN'::float8,
        '2024-02-29'::date, :text, ':n' -- :absent"""
    given = [{"name": "n", "value": "6"}, {"name": "text", "value": "'; DROP TABLE t; --"}]
    assert records(data, sql, Parameters=given, **admin) == [
        [
            {"longValue": 7},
            {"doubleValue": 0.1 + 0.2},
            {"stringValue": "1.50"},
            {"booleanValue": True},
            {"isNull": True},
            {"blobValue": b"ab"},
            {"stringValue": "NaN"},
            {"stringValue": "2024-02-29"},
            {"stringValue": "'; DROP TABLE t; --"},
            {"stringValue": ":n"},
        ]
    ]
    with fails_with("ValidationException", "text is not used"):
        data.execute_statement(Sql="SELECT :n", Parameters=given, **admin)


def test_a_long_result_comes_in_pages_and_goes_after_a_day(server, data, admin):
    sql = "SELECT n, repeat('x', 1000) FROM generate_series(1, 5000) s(n) ORDER BY n"
    described = run(data, sql, **admin)
    server.kill_and_restart()
    pages = list(data.get_paginator("get_statement_result").paginate(Id=described["Id"]))
    numbers = [record[0]["longValue"] for page in pages for record in page["Records"]]
    assert len(pages) > 1 and numbers == list(range(1, 5001))
    assert described["ResultRows"] == pages[0]["TotalNumRows"] == 5000
    server.advance_clock(24 * 3600)
    with fails_with("ResourceNotFoundException"):
        data.get_statement_result(Id=described["Id"])


def test_csv_results_tell_null_from_empty_text(data, admin):
    sql = """SELECT 'a,"b"' AS "x,y", '' AS e, NULL AS n, false AS f"""
    statement = run(data, sql, ResultFormat="CSV", **admin)["Id"]
    (page,) = data.get_statement_result_v2(Id=statement)["Records"]
    assert page["CSVRecords"] == '"x,y",e,n,f\r\n"a,""b""","",,false\r\n'
    with fails_with("ValidationException", "GetStatementResultV2"):
        data.get_statement_result(Id=statement)


@pytest.mark.parametrize(
    ("mode", "last", "kept"), [("TRANSACTION", "ABORTED", []), ("AUTO_COMMIT", "FINISHED", [1, 2])]
)
def test_a_batch_fails_whole_unless_each_part_commits(db, data, admin, mode, last, kept):
    db.run("CREATE TABLE t (n int)")
    insert = f"INSERT INTO {db.schema}.t VALUES"
    parts = [f"{insert} (1)", "SELECT absent", f"{insert} (2)"]
    batch = ended(data, data.batch_execute_statement(Sqls=parts, ExecutionMode=mode, **admin))
    assert batch["Status"] == "FAILED" and batch["Error"].startswith("Query #2 failed with ERROR")
    assert [part["Status"] for part in batch["SubStatements"]] == ["FINISHED", "FAILED", last]
    assert db.column("SELECT n FROM t ORDER BY n") == kept


def test_a_transaction_left_open_without_a_session_fails(db, data, admin):
    db.run("CREATE TABLE t (n int)")
    assert (
        "left open" in run(data, f"BEGIN; INSERT INTO {db.schema}.t VALUES (1)", **admin)["Error"]
    )
    assert db.rows("SELECT * FROM t") == []


def test_a_token_runs_once_and_a_batch_keeps_each_result(db, data, admin):
    db.run("CREATE TABLE t (n int)")
    parts = [f"INSERT INTO {db.schema}.t VALUES (1)", f"SELECT count(*) FROM {db.schema}.t"]
    request = admin | {"Sqls": parts, "ClientToken": unique("token")}
    first, second = (ended(data, data.batch_execute_statement(**request)) for _ in range(2))
    assert first["Id"] == second["Id"] and db.value("SELECT count(*) FROM t") == 1
    assert data.get_statement_result(Id=first["Id"] + ":2")["Records"] == [[{"longValue": 1}]]
    with fails_with("ValidationException", "ClientToken"):
        data.batch_execute_statement(**request | {"Sqls": parts[:1]})


def test_a_session_keeps_its_state_until_it_has_been_idle(server, data, admin):
    first = run(data, "CREATE TEMP TABLE kept AS SELECT 4 n", SessionKeepAliveSeconds=600, **admin)
    session = {"SessionId": first["SessionId"]}
    for sql in ("BEGIN", "DELETE FROM kept", "ROLLBACK"):
        assert run(data, sql, **session)["Status"] == "FINISHED"
    assert records(data, "SELECT n FROM kept", **session) == [[{"longValue": 4}]]
    with fails_with("ValidationException", "invalid"):
        stranger = server.client("redshift-data", server.user(allow("*")))
        stranger.execute_statement(Sql="SELECT 1", **session)
    server.advance_clock(601)
    assert data.list_sessions(**session)["Sessions"][0]["Status"] == "CLOSED"
    with fails_with("ValidationException", "expired"):
        data.execute_statement(Sql="SELECT 1", **session)


def test_terminating_an_idle_session_frees_its_locks(db, data, admin):
    db.run("CREATE TABLE t (n int)")
    sql = f"BEGIN; INSERT INTO {db.schema}.t VALUES (1)"
    holder = run(data, sql, SessionKeepAliveSeconds=600, **admin)
    db.run("SELECT pg_terminate_backend(%s)", [holder["RedshiftPid"]])
    db.run("SET statement_timeout TO 30000")
    assert db.run("DELETE FROM t") == 0
    assert data.list_sessions(SessionId=holder["SessionId"])["Sessions"][0]["Status"] == "CLOSED"


def test_a_waiting_statement_is_cancelled_or_fails_with_a_kill(server, db, data, admin):
    db.run("CREATE TABLE t (n int)")
    db.run("BEGIN; LOCK t")
    request = admin | {"Sql": f"INSERT INTO {db.schema}.t VALUES (1)"}
    cancelled, killed = (data.execute_statement(**request)["Id"] for _ in range(2))
    wait_until(lambda: data.describe_statement(Id=cancelled)["Status"] == "STARTED")
    assert data.cancel_statement(Id=cancelled)["Status"]
    with fails_with("ValidationException", "ABORTED"):
        data.cancel_statement(Id=cancelled)
    server.kill_and_restart()
    assert "server stopped" in data.describe_statement(Id=killed)["Error"]
    with db.another() as after:
        assert after.rows("SELECT * FROM t") == []


def test_statements_are_their_owners_and_hide_passwords(server, data, admin):
    name = unique("job")
    mine = run(data, f"CREATE USER {name} PASSWORD '{PASSWORD}'", StatementName=name, **admin)
    (listed,) = data.list_statements(StatementName=name[:-2])["Statements"]
    assert listed["Id"] == mine["Id"] and PASSWORD not in json.dumps([mine, listed], default=str)
    theirs = server.client("redshift-data", server.user(allow("redshift-data:*")))
    assert theirs.list_statements(Status="ALL")["Statements"] == []
    with fails_with("ResourceNotFoundException"):
        theirs.describe_statement(Id=mine["Id"])
    for login, needed in [(admin, "GetSecretValue"), (PLACE, "GetCredentials")]:
        with fails_with("AccessDeniedException", needed):
            theirs.execute_statement(Sql="SELECT 1", **login)
    wrong = run(data, "SELECT 1", SecretArn=secret(server, "admin", "wrong"), **PLACE)
    assert wrong["Status"] == "FAILED" and "password authentication failed" in wrong["Error"]


def test_a_temporary_login_is_no_superuser_and_expires(server, db, data):
    db.run("CREATE TABLE t (n int)")
    assert "permission denied" in run(data, f"SELECT * FROM {db.schema}.t", **PLACE)["Error"]
    serverless = server.client("redshift-serverless", server.user(allow("redshift-serverless:*")))
    endpoint = serverless.get_workgroup(workgroupName=WORKGROUP)["workgroup"]["endpoint"]
    assert endpoint == {"address": "127.0.0.1", "port": server.pg_port}
    given = serverless.get_credentials(workgroupName=WORKGROUP, dbName="dev")
    login, other = (given["dbUser"], given["dbPassword"]), unique("other")
    db.run(f"CREATE DATABASE {other}")
    with Sql(server, *login) as temporary:
        assert temporary.value("SELECT current_user").startswith("IAM:user")
        temporary.fails(f"CREATE USER nobody PASSWORD '{PASSWORD}'", "42501")
    with pytest.raises(psycopg2.OperationalError, match="password"):
        Sql(server, *login, database=other)
    server.advance_clock(901)
    with pytest.raises(psycopg2.OperationalError, match="password"):
        Sql(server, *login)


def test_associating_a_role_needs_the_right_to_pass_it(server):
    role = server.role(trusts={"Service": "redshift.amazonaws.com"})
    change = {"namespaceName": "default-namespace", "iamRoles": [role], "defaultIamRoleArn": role}
    theirs = server.client("redshift-serverless", server.user(allow("redshift-serverless:*")))
    with fails_with("AccessDeniedException", "iam:PassRole"):
        theirs.update_namespace(**change)
    serverless = server.client("redshift-serverless")
    with fails_with("ValidationException", "does not exist"):
        serverless.update_namespace(**change | {"iamRoles": [role + "x"]})
    serverless.update_namespace(**change)
    (namespace,) = theirs.list_namespaces()["namespaces"]
    assert (namespace["iamRoles"], namespace["defaultIamRoleArn"]) == ([role], role)


def test_the_catalog_is_listed_and_described(db, data, admin):
    db.run("CREATE TABLE a (id int NOT NULL, price decimal(7, 2), name varchar(9) DEFAULT 'x')")
    db.run("CREATE VIEW b AS SELECT id FROM a")
    assert "dev" in data.list_databases(**admin)["Databases"]
    assert data.list_schemas(SchemaPattern=db.schema[:-1] + "_", **admin)["Schemas"] == [db.schema]
    pages = data.get_paginator("list_tables").paginate(
        SchemaPattern=db.schema, PaginationConfig={"PageSize": 1}, **admin
    )
    assert list(pages.search("Tables[].[name, type]")) == [["a", "TABLE"], ["b", "VIEW"]]
    columns = data.describe_table(Schema=db.schema, Table="a", **admin)["ColumnList"]
    shown = ("name", "typeName", "precision", "scale", "nullable")
    assert [[column[key] for key in shown] for column in columns] == [
        ["id", "int4", 10, 0, 0],
        ["price", "numeric", 7, 2, 1],
        ["name", "varchar", 9, 0, 1],
    ]
