"""Secrets Manager through boto3."""

import string

import pytest
from support import Server, allow, fails_with, unique

DAY = 24 * 3600


@pytest.fixture(scope="module")
def secrets(server):
    return server.client("secretsmanager")


def stages(secrets, name):
    return secrets.describe_secret(SecretId=name)["VersionIdsToStages"]


def test_a_secret_is_found_by_name_arn_and_partial_arn(secrets):
    name = unique("app/db")
    arn = secrets.create_secret(Name=name, SecretString="pässword")["ARN"]
    for known_as in (name, arn, arn[:-7]):
        value = secrets.get_secret_value(SecretId=known_as)
        assert (value["ARN"], value["SecretString"]) == (arn, "pässword")
    secrets.put_secret_value(SecretId=name, SecretBinary=b"\xff\x00")
    assert secrets.get_secret_value(SecretId=name)["SecretBinary"] == b"\xff\x00"
    with fails_with("ResourceNotFoundException"):
        secrets.get_secret_value(SecretId=arn[:-6] + "AAAAAA")


def test_labels_move_with_new_versions_and_by_hand(secrets):
    name = unique("secret")
    one = secrets.create_secret(Name=name, SecretString="1")["VersionId"]
    two = secrets.update_secret(SecretId=name, SecretString="2")["VersionId"]
    pending = {"SecretId": name, "SecretString": "3", "VersionStages": ["AWSPENDING"]}
    three = secrets.put_secret_value(**pending)["VersionId"]
    assert stages(secrets, name) == {
        one: ["AWSPREVIOUS"],
        two: ["AWSCURRENT"],
        three: ["AWSPENDING"],
    }
    move = {"SecretId": name, "VersionStage": "AWSCURRENT", "MoveToVersionId": three}
    with fails_with("InvalidParameterException", two):
        secrets.update_secret_version_stage(**move)
    secrets.update_secret_version_stage(**move, RemoveFromVersionId=two)
    assert stages(secrets, name) == {two: ["AWSPREVIOUS"], three: ["AWSPENDING", "AWSCURRENT"]}
    assert secrets.get_secret_value(SecretId=name, VersionId=one)["SecretString"] == "1"
    listed = secrets.list_secret_version_ids(SecretId=name, IncludeDeprecated=True)["Versions"]
    assert [version["VersionId"] for version in listed] == [three, two, one]


def test_a_token_repeats_only_with_the_same_value(secrets):
    request = {"Name": unique("secret"), "ClientRequestToken": "t" * 32, "SecretString": "a"}
    assert secrets.create_secret(**request)["ARN"] == secrets.create_secret(**request)["ARN"]
    with fails_with("ResourceExistsException"):
        secrets.create_secret(**request | {"SecretString": "b"})
    with fails_with("ResourceExistsException"):
        secrets.put_secret_value(
            SecretId=request["Name"], ClientRequestToken="t" * 32, SecretString="b"
        )
    with fails_with("ValidationException", "KmsKeyId"):
        secrets.create_secret(Name=unique("secret"), KmsKeyId="alias/mine")


def test_a_deleted_secret_can_be_restored_until_its_window_ends(server, secrets):
    name = unique("secret")
    secrets.create_secret(Name=name, SecretString="kept")
    secrets.delete_secret(SecretId=name, RecoveryWindowInDays=7)
    with fails_with("InvalidRequestException", "marked for deletion"):
        secrets.get_secret_value(SecretId=name)
    secrets.restore_secret(SecretId=name)
    server.advance_clock(8 * DAY)
    assert secrets.get_secret_value(SecretId=name)["SecretString"] == "kept"
    secrets.delete_secret(SecretId=name, RecoveryWindowInDays=7)
    server.advance_clock(8 * DAY)
    with fails_with("ResourceNotFoundException"):
        secrets.restore_secret(SecretId=name)


def test_lists_filter_and_page(secrets):
    stem = unique("team")
    for number in range(5):
        tags = [{"Key": "tier", "Value": "gold" if number % 2 else "plain"}]
        secrets.create_secret(Name=f"{stem}/{number}", SecretString=str(number), Tags=tags)
    filters = [{"Key": "name", "Values": [stem]}, {"Key": "tag-value", "Values": ["!gold"]}]
    pages = secrets.get_paginator("list_secrets").paginate(
        Filters=filters, SortOrder="desc", SortBy="name", PaginationConfig={"PageSize": 2}
    )
    assert list(pages.search("SecretList[].Name")) == [f"{stem}/{number}" for number in (4, 2, 0)]
    batch = secrets.batch_get_secret_value(SecretIdList=[f"{stem}/3", "absent"])
    assert [value["SecretString"] for value in batch["SecretValues"]] == ["3"]
    assert [error["ErrorCode"] for error in batch["Errors"]] == ["ResourceNotFoundException"]


def test_policies_decide_by_arn_and_tag(server, secrets):
    mine, other = unique("mine"), unique("other")
    secrets.create_secret(Name=mine, SecretString="1", Tags=[{"Key": "team", "Value": "a"}])
    secrets.create_secret(Name=other, SecretString="2")
    condition = {"StringEquals": {"secretsmanager:ResourceTag/team": "a"}}
    keys = server.user(
        allow("secretsmanager:GetSecretValue", Condition=condition),
        allow("secretsmanager:BatchGetSecretValue"),
    )
    theirs = server.client("secretsmanager", keys)
    assert theirs.get_secret_value(SecretId=mine)["SecretString"] == "1"
    for name in (other, "absent"):
        with fails_with("AccessDeniedException"):
            theirs.get_secret_value(SecretId=name)
    batch = theirs.batch_get_secret_value(SecretIdList=[other])
    assert (batch["SecretValues"], batch["Errors"][0]["ErrorCode"]) == ([], "AccessDeniedException")


def test_random_passwords_follow_their_rules(secrets):
    rules = {"PasswordLength": 3, "ExcludePunctuation": True, "ExcludeCharacters": "012345678"}
    password = secrets.get_random_password(**rules)["RandomPassword"]
    nine, capital, small = sorted(password)
    assert nine == "9" and capital in string.ascii_uppercase and small in string.ascii_lowercase


def test_values_are_encrypted_on_disk_and_need_their_key(tmp_path):
    plain = "never-on-disk-" + "x7Qp" * 3
    with Server(tmp_path) as server:
        secrets = server.client("secretsmanager")
        secrets.create_secret(Name="visible-name", SecretString=plain)
        server.kill_and_restart()
        assert secrets.get_secret_value(SecretId="visible-name")["SecretString"] == plain
        stored = b"".join(path.read_bytes() for path in server.data.rglob("*") if path.is_file())
        assert b"visible-name" in stored and plain.encode() not in stored
        (server.data / "secrets.key").write_text("another key" * 4)
        server.kill_and_restart()
        with fails_with("DecryptionFailure"):
            secrets.get_secret_value(SecretId="visible-name")
