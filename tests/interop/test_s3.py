"""The S3 store against a real server, which checks every signature."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.processes import Processes
from tests.harness.proxy import Proxy
from tests.harness.s3 import KMS_KEY, SECRET, S3Server
from tests.harness.store_calls import AWKWARD_NAMES, StoreCalls, build_driver

ANONYMOUS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


@pytest.fixture(scope="module", autouse=True)
def driver(module_processes: Processes):
    build_driver(module_processes)


@pytest.fixture
def bucket(s3):
    return s3.make_bucket()


@pytest.fixture
def calls(s3, processes):
    return StoreCalls(processes)


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_any_key_is_written_listed_read_and_removed(s3, bucket, calls, tmp_path, name):
    (tmp_path / "file").write_text("0123456789")
    url = f"{bucket}/{name}/{name}"
    calls.ok("upload", url, "file")
    assert s3.get(url) == b"0123456789"
    [described] = calls.ok("examine", url)
    assert calls.ok("list", f"{bucket}/{name}", name) == [name + described]
    assert calls.ok("list", bucket) == [f"{name}/"]
    assert calls.ok("half", url) == ["56789"]
    assert calls.ok("examine", f"{bucket}/{name}") == ["/"]
    calls.ok("remove", url)
    calls.ok("remove", url)
    assert s3.keys(bucket) == []


def test_a_listing_goes_on_past_a_thousand_objects(s3, bucket, calls):
    names = [f"a +=&é{i:04}" for i in range(1100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: s3.put(f"{bucket}/d/{name}", b"x"), names))
    s3.put(f"{bucket}/d/", b"")
    s3.put(f"{bucket}/d-beside", b"x")
    assert [entry.split("|")[0] for entry in calls.ok("list", f"{bucket}/d")] == names


@pytest.mark.parametrize("size", [0, 16 << 20, (32 << 20) + 1])
def test_files_of_any_size_arrive_whole_through_cuts(s3, bucket, calls, processes, tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(content)
    calls.ok("upload", f"{bucket}/a b", "file")
    assert s3.get(f"{bucket}/a b") == content
    assert s3.unfinished_uploads(bucket) == []
    assert calls.ok("examine", f"{bucket}/a b")[0].endswith("-3") == (size > 16 << 20)

    with Proxy(s3.port, cut_after=1_000_003) as proxy:
        StoreCalls(processes, **s3.environment(proxy.port)).ok("download", f"{bucket}/a b", "back")
        assert proxy.cuts >= size // 2_000_000
    assert (tmp_path / "back").read_bytes() == content


@pytest.mark.parametrize("size", [10, (16 << 20) + 1])
@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, None),
        ({"AWS_SERVER_SIDE_ENCRYPTION": "AES256"}, "AES256"),
        ({"AWS_SSE_KMS_KEY_ID": KMS_KEY}, "aws:kms"),
    ],
)
def test_an_upload_is_encrypted_as_asked(s3, bucket, processes, tmp_path, settings, kind, size):
    (tmp_path / "file").write_bytes(content := random.Random(size).randbytes(size))
    calls, url = StoreCalls(processes, **settings), f"{bucket}/key"
    calls.ok("upload", url, "file")
    assert s3.headers(url)["x-amz-server-side-encryption"] == kind
    assert calls.ok("list", bucket) == ["key" + calls.ok("examine", url)[0]]
    calls.ok("download", url, "back")
    assert (tmp_path / "back").read_bytes() == content


def test_a_replaced_object_is_noticed(s3, bucket, calls):
    url = s3.put(f"{bucket}/key", b"before")
    calls.ok("examine", url)
    s3.put(url, b"after!")
    assert "replaced" in calls.error("half", url)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": SECRET + "x"}, "the secret key is wrong"),
        ({"AWS_ACCESS_KEY_ID": "stranger"}, "the access key is unknown"),
        ({"AWS_SESSION_TOKEN": SECRET + "t"}, "the session token is wrong"),
        (ANONYMOUS, "anonymous"),
        ({"AWS_NO_SIGN_REQUEST": "true"}, "access denied"),
    ],
)
def test_a_refusal_gives_its_cause_and_no_secret(s3, bucket, processes, settings, cause):
    url = s3.put(f"{bucket}/key", b"x")
    calls = StoreCalls(processes, **settings)
    assert cause in calls.error("examine", url)
    assert cause in calls.error("list", bucket)
    assert SECRET not in calls.process.stdout + calls.process.stderr


def test_what_is_missing_is_named(bucket, calls, tmp_path):
    (tmp_path / "file").write_text("kept")
    assert "no such object" in calls.error("examine", f"{bucket}/key")
    assert "no such bucket" in calls.error("examine", "s3://absent/key")
    assert "no such bucket" in calls.error("upload", "s3://absent/key", "file")
    assert "not a file" in calls.error("remove", bucket)
    assert (tmp_path / "file").read_text() == "kept"


def test_a_public_bucket_needs_no_credentials(s3, processes):
    url = s3.put(s3.make_bucket("public", public=True) + "/key", b"open")
    assert StoreCalls(processes, **ANONYMOUS).ok("examine", url)[0].startswith("|4|")


def test_a_session_token_is_accepted(s3, bucket, processes):
    keys = s3.temporary_credentials()
    calls = StoreCalls(
        processes,
        AWS_ACCESS_KEY_ID=keys["AccessKeyId"],
        AWS_SECRET_ACCESS_KEY=keys["SecretAccessKey"],
        AWS_SESSION_TOKEN=keys["Token"],
    )
    assert calls.ok("examine", s3.put(f"{bucket}/key", b"x"))[0].startswith("|1|")


def test_a_bucket_may_be_a_host(s3, bucket, processes):
    s3.put(f"{bucket}/a b", b"x")
    endpoint = f"http://s3.localhost:{s3.port}"  # libcurl takes *.localhost for loopback
    calls = StoreCalls(
        processes, AWS_ENDPOINT_URL=endpoint, AWS_S3_ADDRESSING_STYLE="virtual", no_proxy="*"
    )
    assert calls.ok("list", bucket) == ["a b" + calls.ok("examine", f"{bucket}/a b")[0]]


def test_the_wrong_region_is_put_right(s3, processes, free_port, tmp_path):
    server = S3Server(processes, tmp_path, free_port(), region="eu-west-3")
    url = server.put(server.make_bucket("far") + "/key", b"x")
    calls = StoreCalls(processes, **{**server.environment(), "AWS_REGION": "us-west-2"})
    assert calls.ok("examine", url)[0].startswith("|1|")


def test_a_tier_serves_a_bucket_as_it_does_the_folder(s3, bucket, new_tier, run, small_data):
    url = s3.put_folder(f"{bucket}/a b+c", small_data)
    tier = new_tier([url, small_data]).start(workers=1)
    reading = ["millrace", "read", "--service", tier.address, "--print=label", "--images_labels"]
    labels = run(*reading, url).stdout
    assert len(labels.split()) == 501
    assert labels == run(*reading, small_data).stdout
