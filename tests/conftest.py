"""Each test file has a server of its own, and each test its own bucket."""

import pytest
from redshift_support import in_new_schema
from support import Server, unique


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--test-clock") as running:
        yield running
    assert "panicked" not in running.log.read_text()


@pytest.fixture(scope="module")
def s3(server):
    return server.client("s3")


@pytest.fixture
def bucket(s3):
    name = unique("bucket")
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture
def db(server):
    with in_new_schema(server) as connection:
        yield connection
