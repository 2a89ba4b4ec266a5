"""Identities, endpoints and signatures, against those of AWS's own library."""

import hashlib
import itertools
import json
import os
from contextlib import closing

import pytest

from tests.harness.aws_identities import SECRET, SETUPS, Identities
from tests.harness.paths import ROOT
from tests.harness.scripted_http import Reply, ScriptedServer
from tests.harness.store_calls import AWKWARD_NAMES, DRIVER, StoreCalls, build_driver

VENV = ROOT / os.environ.get("MILLRACE_VENV_BOTOCORE", ".venv-botocore")


@pytest.fixture(scope="module", autouse=True)
def installed(module_processes):
    build_driver(module_processes)
    requirements = ROOT / "tests/interop/requirements-botocore.txt"
    module_processes.run(ROOT / "tools/scripts/make-venv.sh", VENV, requirements, timeout=600)


@pytest.fixture
def botocore(run, tmp_path):
    def ask(question, details=None, **env):
        (tmp_path / "question").write_text(json.dumps(details))
        script = [VENV / "bin/python", "-I", ROOT / "tests/interop/ask_botocore.py"]
        # botocore reads this address even when it is told not to use it.
        env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:0", **env}
        return json.loads(run(*script, question, "question", env=env, timeout=300).stdout)

    return ask


@pytest.mark.parametrize("setup", SETUPS.values(), ids=list(SETUPS))
def test_botocore_takes_the_identity_that_millrace_is_held_to(botocore, tmp_path, setup):
    with closing(Identities(setup)) as aws:
        found = botocore("identity", AWS_DEFAULT_REGION="us-east-1", **aws.environment(tmp_path))
    assert found.startswith("!") if setup.expected[0] == "!" else found == setup.expected, found


def test_endpoints_are_botocores_in_every_region(botocore, run):
    """Neither side opens a socket."""
    regions, buckets = botocore("regions"), ["abc", "a.b.c"]
    assert {"cn-north-1", "eusc-de-east-1", "us-gov-west-1", "us-iso-east-1"} <= set(regions)
    names = [
        "AWS_REGION",
        "AWS_USE_FIPS_ENDPOINT",
        "AWS_USE_DUALSTACK_ENDPOINT",
        "AWS_ENDPOINT_URL",
    ]
    switch = ["false", "true"]
    values = [
        *itertools.product(regions, switch, ["false"], [""]),
        # For the isolated regions botocore's rules give a dual stack, and its older table has none.
        *itertools.product(
            [name for name in regions if "-iso" not in name], switch, ["true"], [""]
        ),
        *itertools.product(["eu-west-1"], switch, switch, ["http://127.0.0.1:1"]),
    ]
    environments = [dict(zip(names, each, strict=True)) for each in values]
    question = {"environments": environments, "buckets": buckets}
    expected = botocore("endpoints", question, AWS_S3_US_EAST_1_REGIONAL_ENDPOINT="regional")
    driver = [DRIVER, "endpoints", *buckets]
    found = [run(*driver, env=environment).stdout.split() for environment in environments]
    assert dict(zip(values, found, strict=True)) == dict(zip(values, expected, strict=True))


def test_every_kind_of_request_is_signed_as_botocore_signs_it(botocore, processes, tmp_path):
    def answer(request):
        if request.path.endswith("?uploads="):
            root = "InitiateMultipartUploadResult"
            return Reply(body=f"<{root}><UploadId>a+b/c= d</UploadId></{root}>")
        if request.method == "POST":
            return Reply(body="<CompleteMultipartUploadResult/>")
        if "list-type" in request.path:
            return Reply(body="<ListBucketResult/>")
        first = request.headers.get("Range", "=0").partition("=")[2][0]
        return Reply(206, "x", {"Content-Range": f"bytes {first}-{first}/2", "ETag": '"a   b"'})

    (tmp_path / "small").write_text("content")
    (tmp_path / "large").write_bytes(bytes((16 << 20) + 1))
    with (
        closing(Identities(SETUPS["a chain of roles"])) as sts,
        closing(ScriptedServer(answer)) as s3,
    ):
        settings = {"AWS_REQUEST_PAYER": "requester", "AWS_SSE_KMS_KEY_ID": "alias/a"}
        settings["AWS_ENDPOINT_URL_S3"] = f"{s3.url}/gateway"
        calls = StoreCalls(processes, **sts.environment(tmp_path), **settings)
        for url in (f"s3://bucket/{name}/{name}" for name in AWKWARD_NAMES):
            calls.ok("upload", url, "small")
            for verb in ("examine", "half", "list", "remove"):
                calls.ok(verb, url)
        calls.ok("upload", "s3://bucket/large", "large")

    requests = sts.requests + s3.requests
    assert len(requests) == 2 + 5 * len(AWKWARD_NAMES) + 4
    seen = [
        {
            "method": each.method,
            "url": f"http://{each.headers['Host']}{each.path}",
            "headers": dict(each.headers),
            "secret": SECRET,
        }
        for each in requests
    ]
    ours = [each.headers["Authorization"].rpartition("Signature=")[2] for each in requests]
    assert ours == botocore("signatures", seen)
    for each in requests:
        assert each.headers["x-amz-content-sha256"] == hashlib.sha256(each.body).hexdigest()
