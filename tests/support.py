"""Starts the real binary on loopback, and points clients at it and nowhere else."""

import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

ROOT = Path(__file__).parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BINARY = Path(os.environ.get("LAKEYARD", TARGET / "debug" / "lakeyard")).resolve()
ACCOUNT = "000000000000"
REGION = "us-east-1"
ROOT_KEYS = Credentials("AKIAROOTKEYFORTESTS1", "root-secret-for-tests")

# The developer's own settings must not send a client, or the binary, anywhere else.
for variable in list(os.environ):
    if variable.startswith(("AWS_", "LAKEYARD_")):
        del os.environ[variable]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    NO_PROXY="*",
    no_proxy="*",
)


def unique(stem):
    """A name that is valid for a bucket, a database, a table and a role."""
    return stem + uuid.uuid4().hex[:10]


def wait_until(check, seconds=60):
    """The first true result of check()."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


@contextmanager
def fails_with(code, words=""):
    """Expects an AWS error with this code, and these words in its message."""
    with pytest.raises(ClientError) as caught:
        yield caught
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    assert words in error.get("Message", ""), error


def allow(action, resource="*", **more):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def deny(action, resource="*", **more):
    return allow(action, resource, **more) | {"Effect": "Deny"}


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


class Server:
    """A lakeyard process with its data in `folder`. It keeps its ports when restarted."""

    def __init__(self, folder, *flags, launcher=()):
        self.data, self.log = Path(folder) / "data", Path(folder) / "server.log"
        self.flags, self.port, self.endpoint, self.process = flags, 0, None, None
        self.launcher, self.session = launcher, boto3.Session()
        self.pg_port, self.db_password = 0, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        keys = {
            "LAKEYARD_ACCESS_KEY_ID": ROOT_KEYS.access_key,
            "LAKEYARD_SECRET_ACCESS_KEY": ROOT_KEYS.secret_key,
        }
        command = [BINARY, "serve", "--data", self.data, "--port", str(self.port), *self.flags]
        command += [] if "--pg-port" in self.flags else ["--pg-port", str(self.pg_port)]
        announcement = self.data / "server.json"
        announcement.unlink(missing_ok=True)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.launcher, *command], env=os.environ | keys, stderr=log
            )
        wait_until(lambda: announcement.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        announced = json.loads(announcement.read_text())
        self.endpoint, self.pg_port = announced["endpoint"], announced["pg_port"]
        self.db_password = announced["db_password"]
        self.port = int(self.endpoint.rpartition(":")[2])

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        return self.process.wait(timeout=30)

    def kill_and_restart(self):
        self.stop(signal.SIGKILL)
        self.start()

    def client(self, service, keys=ROOT_KEYS, region=REGION, **config):
        """A boto3 client that never retries. `config` goes to botocore's Config."""
        return self.session.client(
            service,
            endpoint_url=self.endpoint,
            region_name=region,
            aws_access_key_id=keys.access_key,
            aws_secret_access_key=keys.secret_key,
            aws_session_token=keys.token,
            config=Config(retries={"total_max_attempts": 1}, **config),
        )

    def call(self, method, path, document=None, service="lakeyard", keys=ROOT_KEYS, headers=None):
        """A signed JSON request, made without an SDK's model. Returns the status and the reply."""
        body = None if document is None else json.dumps(document).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        request = AWSRequest(method, self.endpoint + path, headers, body)
        SigV4Auth(keys, service, REGION).add_auth(request)
        signed = urllib.request.Request(request.url, body, dict(request.headers), method=method)
        try:
            reply = urllib.request.urlopen(signed, timeout=120)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, json.load(reply)

    def advance_clock(self, seconds):
        status, reply = self.call("POST", "/_lakeyard/clock", {"advance_seconds": seconds})
        assert status == 200, reply

    def findings(self, subject):
        """The findings of a query, load or crawl by its id, or of a crawler by its name."""
        status, reply = self.call("GET", f"/_lakeyard/findings/{subject}")
        assert status == 200, reply
        return reply["findings"]

    def cli(self, *arguments, stdin=""):
        """Runs a client command against this server."""
        return subprocess.run(
            [BINARY, *arguments],
            env=os.environ | {"LAKEYARD_DATA": str(self.data)},
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    def user(self, *statements):
        """The keys of a new IAM user with these policy statements."""
        iam, name = self.client("iam"), unique("user")
        iam.create_user(UserName=name)
        if statements:
            iam.put_user_policy(UserName=name, PolicyName="p", PolicyDocument=policy(*statements))
        key = iam.create_access_key(UserName=name)["AccessKey"]
        return Credentials(key["AccessKeyId"], key["SecretAccessKey"])

    def role(self, *statements, trusts=None):
        """The ARN of a new role with these statements. By default it trusts Glue."""
        iam, name = self.client("iam"), unique("role")
        principal = trusts or {"Service": "glue.amazonaws.com"}
        trust = policy({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal})
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        if statements:
            iam.put_role_policy(RoleName=name, PolicyName="p", PolicyDocument=policy(*statements))
        return arn
