"""Who a process is to S3, and that it never becomes someone else in silence."""

from contextlib import closing

import pytest

from tests.harness.aws_identities import (
    BASE,
    FROM_BASE,
    OWN,
    SECRET,
    SETUPS,
    TOKEN,
    UNSUPPORTED,
    Identities,
    Setup,
    signer,
)
from tests.harness.store_calls import StoreCalls

ALL = SETUPS | UNSUPPORTED


@pytest.mark.parametrize("setup", ALL.values(), ids=list(ALL))
def test_each_setup_has_one_identity_or_an_error(processes, tmp_path, setup):
    with closing(Identities(setup)) as aws:
        calls = StoreCalls(processes, **aws.environment(tmp_path))
        if setup.expected.startswith("!"):
            message = calls.error("examine", "s3://bucket/key")
            assert setup.expected[1:] in message
            assert SECRET not in message and TOKEN not in message
        else:
            calls.ok("examine", "s3://bucket/key")
    signers = {signer(each) for each in aws.requests if each.path.startswith("/bucket")}
    if setup.expected.startswith("!"):
        assert signers <= ({"anonymous"} if setup.token_code != 200 else set())
    else:
        assert signers == {setup.expected}


@pytest.mark.parametrize("code", [400, 403, 404])
def test_another_clouds_metadata_service_leaves_public_buckets_open(processes, tmp_path, code):
    with closing(Identities(Setup("anonymous", token_code=code, v1_code=code))) as aws:
        StoreCalls(processes, **aws.environment(tmp_path)).ok("examine", "s3://public/key")
    assert signer(aws.requests[-1]) == "anonymous"


def test_a_token_in_one_file_does_not_join_keys_from_the_other(processes, tmp_path):
    with closing(Identities(Setup("own", "[default]\naws_session_token = stale\n", OWN))) as aws:
        StoreCalls(processes, **aws.environment(tmp_path)).ok("examine", "s3://bucket/key")
    assert "x-amz-security-token" not in aws.requests[-1].headers


def test_a_role_is_assumed_once_for_many_requests(processes, tmp_path):
    config = FROM_BASE + "region = ap-east-1\nrole_session_name = mine\n"
    with closing(Identities(Setup("default.by.base", config, BASE))) as aws:
        calls = StoreCalls(processes, **aws.environment(tmp_path))
        for _ in range(3):
            calls.ok("examine", "s3://bucket/key")
    sts, *reads = aws.requests
    assert "/ap-east-1/sts/" in sts.headers["Authorization"]
    assert b"RoleSessionName=mine" in sts.body
    assert [each.headers["x-amz-security-token"] for each in reads] == [TOKEN] * 3
