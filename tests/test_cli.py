"""Finding the server, and the commands env, why, clock and demo."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from cli_support import fails, rows, started, succeeds
from support import BINARY, ROOT_KEYS, Server, allow, unique

COMMANDS = [["env"], ["sql", "SELECT 1"], ["why", "x"], ["load", __file__, "a.b"]]


@pytest.mark.parametrize("command", [*COMMANDS, ["clock", "advance", "1d"]])
def test_a_folder_without_a_server_says_how_to_start_one(server, tmp_path, command):
    message = fails(server, *command, "--data", tmp_path / "none")
    assert f"lakeyard serve --data '{tmp_path}/none'" in message
    assert list(tmp_path.iterdir()) == []


def test_a_server_that_was_killed_says_how_to_start_one(tmp_path):
    with Server(tmp_path) as gone:
        gone.stop(signal.SIGKILL)
    for command in COMMANDS:
        message = fails(gone, *command)
        assert f"no server answers at {gone.endpoint}" in message
        assert "lakeyard serve" in message


def test_aws_variables_are_ignored(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not an endpoint")
    for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION"]:
        monkeypatch.setenv(f"AWS_{name}", "wrong")
    assert rows(server, "SELECT 1 AS n") == [{"n": 1}]


def test_an_endpoint_and_keys_need_no_data_folder(server, tmp_path, monkeypatch):
    role = server.role(allow(["athena:*", "s3:*"]), trusts={"AWS": "*"})
    sts = server.client("sts", server.user(allow("sts:AssumeRole")))
    keys = sts.assume_role(RoleArn=role, RoleSessionName="cli")["Credentials"]
    monkeypatch.setenv("LAKEYARD_ENDPOINT", server.endpoint + "/")
    monkeypatch.setenv("LAKEYARD_ACCESS_KEY_ID", keys["AccessKeyId"])
    assert "set both" in fails(server, "env")
    monkeypatch.setenv("LAKEYARD_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("LAKEYARD_SESSION_TOKEN", keys["SessionToken"])
    done = succeeds(server, "sql", "--data", tmp_path, "--format", "csv", "SELECT 7 AS n")
    assert done.stdout == "n\n7\n"
    assert "Only root" in fails(server, "clock", "advance", "1s")
    assert keys["SecretAccessKey"] not in succeeds(server, "sql", "--help").stdout


def test_bad_settings_are_refused_by_name(server):
    https = server.endpoint.replace("http", "https")
    assert "https endpoints are not supported" in fails(server, "env", "--endpoint", https)
    assert "http://HOST:PORT" in fails(server, "env", "--endpoint", server.endpoint + "/path")
    wrong = ["--access-key-id", ROOT_KEYS.access_key, "--secret-access-key", "wrong"]
    assert "InvalidSignatureException" in fails(server, "sql", "SELECT 1", *wrong)


def after_env(server, code, **variables):
    """What Python code prints in a shell that has evaluated `lakeyard env`."""
    script = 'settings=$("$0" env) && eval "$settings" && "$1" -c "$2"'
    environment = os.environ | {"LAKEYARD_DATA": str(server.data)} | variables
    command = ["sh", "-c", script, BINARY, sys.executable, code]
    return subprocess.check_output(command, env=environment, text=True)


def test_env_points_boto3_at_the_server_whatever_was_set(server, bucket):
    stale = {"AWS_PROFILE": "work", "AWS_SESSION_TOKEN": "old", "AWS_ENDPOINT_URL_S3": "invalid"}
    code = f"""import boto3
s3 = boto3.client("s3")
assert s3.meta.endpoint_url == "{server.endpoint}"
print(s3.meta.region_name, s3.list_buckets()["Buckets"])"""
    printed = after_env(server, code, LAKEYARD_REGION="eu-west-1", **stale)
    assert printed.startswith("eu-west-1") and bucket in printed


def test_env_quotes_its_values(server):
    secret = 'it\'s $(echo no) `echo no` \\ "x"'
    code = "import os; print(os.environ['AWS_SECRET_ACCESS_KEY'])"
    keys = {"LAKEYARD_ACCESS_KEY_ID": "AKIA", "LAKEYARD_SECRET_ACCESS_KEY": secret}
    assert after_env(server, code, **keys) == secret + "\n"


def test_sql_and_why_show_the_same_findings(server, s3, bucket):
    table = unique("t")
    s3.put_object(Bucket=bucket, Key="t/a.csv", Body=b"1\n\x1b[2Jx\ny\n")
    create = f"CREATE EXTERNAL TABLE {table} (n int) LOCATION 's3://{bucket}/t/'"
    noted = succeeds(server, "sql", f"{create}; SELECT n FROM {table}").stderr
    query_id = noted.rpartition("(query ")[2].partition(")")[0]
    why = succeeds(server, "why", query_id).stdout
    assert why.startswith("null value: ") and "(2 times)" in why
    assert f"s3://{bucket}/t/a.csv, line 2, column n" in why
    assert why in noted and "\x1b" not in noted
    assert "'a/b c?' is no finished query" in fails(server, "why", "a/b c?")


def test_clock_advances_by_the_span(tmp_path):
    with Server(tmp_path, "--test-clock") as server:
        before, after = (
            datetime.fromisoformat(succeeds(server, "clock", "advance", span).stdout.strip())
            for span in ["0s", "31d12h"]
        )
        assert timedelta(days=31.5) <= after - before < timedelta(days=31.5, minutes=5)
        assert "such as 90s" in fails(server, "clock", "advance", "31", status=2)


def run_demo(server):
    """The demo's narration, once it has gone on to serve."""
    with started(server, "demo", "--port", "0", text=True) as demo:
        narration = ""
        while "aws s3 ls" not in narration:
            line = demo.stdout.readline()
            assert line, demo.stderr.read()
            narration += line
        assert rows(server, "SELECT count(*) n FROM lakeyard_demo.orders_parquet") == [{"n": 600}]
        succeeds(server, "why", "lakeyard-demo")
        demo.terminate()
        assert demo.wait(30) == 0
    return narration


def revenue_in_the_samples(s3):
    def read(key):
        return s3.get_object(Bucket="lakeyard-demo", Key=f"raw/{key}")["Body"].read().decode()

    customers = map(json.loads, read("customers/customers.json").splitlines())
    country = {str(customer["id"]): customer["address"]["country"] for customer in customers}
    revenue = Counter()
    for month in ["01", "02", "03"]:
        for order in csv.DictReader(io.StringIO(read(f"orders/month=2025-{month}/orders.csv"))):
            amount = int(order["quantity"]) * Decimal(order["price"])
            revenue[country[order["customer_id"]]] += amount
    return revenue.most_common()


def answer_in(narration):
    table = [line.split("|") for line in narration.splitlines() if " | " in line]
    return [(country.strip(), Decimal(revenue)) for country, _, revenue in table[1:]]


def test_the_demo_answers_right_and_a_second_run_keeps_the_users_changes(tmp_path):
    server = Server(tmp_path)
    first = run_demo(server)
    with server:
        s3 = server.client("s3")
        assert answer_in(first) == revenue_in_the_samples(s3)
        customers = {"Bucket": "lakeyard-demo", "Key": "raw/customers/customers.json"}
        edited = s3.get_object(**customers)["Body"].read().replace(b"Japan", b"Nippon")
        s3.put_object(**customers, Body=edited)
        expected = revenue_in_the_samples(s3)
    assert answer_in(run_demo(server)) == expected != answer_in(first)
    with server:
        succeeds(server, "sql", "DROP TABLE lakeyard_demo.orders_parquet")
    assert answer_in(run_demo(server)) == expected
