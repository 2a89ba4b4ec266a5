"""The host's libcurl is loaded, whichever it is. Old and new ones, against a real S3 server."""

import random
from pathlib import Path

import pytest

from tests.harness import conda
from tests.harness.aws_identities import role
from tests.harness.s3 import KEY_ID, SECRET
from tests.harness.store_calls import AWKWARD_NAMES, StoreCalls, build_driver

# Those of Ubuntu 20.04, Ubuntu 22.04 and Debian 13, and the newest.
RELEASES = ["7.68", "7.81", "8.14", "newest"]


@pytest.fixture(scope="module", params=RELEASES)
def library(request, module_processes):
    build_driver(module_processes)
    package = "libcurl" if request.param == "newest" else f"libcurl={request.param}"
    return conda.install(conda.CACHE / f"libcurl-{request.param}", package) / "lib"


def loaded(library, process):
    return f"{library}/libcurl.so" in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.fixture
def connect(s3, library, processes):
    yield lambda **env: StoreCalls(processes, LD_LIBRARY_PATH=str(library), **env)
    assert all(loaded(library, process) for process in processes.started)


def test_any_key_is_written_listed_read_and_removed(s3, connect, tmp_path):
    (tmp_path / "file").write_text("0123456789")
    bucket, calls = s3.make_bucket(), connect()
    for name in AWKWARD_NAMES:
        url = f"{bucket}/{name}/{name}"
        calls.ok("upload", url, "file")
        assert s3.get(url) == b"0123456789"
        [described] = calls.ok("examine", url)
        assert calls.ok("list", f"{bucket}/{name}", name) == [name + described]
        assert calls.ok("half", url) == ["56789"]
        calls.ok("remove", url)
    assert s3.keys(bucket) == []


@pytest.mark.parametrize("size", [0, (16 << 20) + 1])
def test_an_assumed_role_writes_and_reads_encrypted_files(s3, connect, tmp_path, size):
    content, url = random.Random(size).randbytes(size), f"{s3.make_bucket()}/a b+c"
    (tmp_path / "file").write_bytes(content)
    keys = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}"
    (tmp_path / "config").write_text(role("default", "source_profile = default", keys))
    calls = connect(
        AWS_ACCESS_KEY_ID="",
        AWS_SECRET_ACCESS_KEY="",
        AWS_CONFIG_FILE="config",
        AWS_REQUEST_PAYER="requester",
        AWS_SERVER_SIDE_ENCRYPTION="AES256",
    )
    calls.ok("upload", url, "file")
    calls.ok("download", url, "back")
    assert (tmp_path / "back").read_bytes() == content


def test_a_tier_serves_a_bucket(s3, library, new_tier, small_data, monkeypatch):
    url = s3.put_folder(f"{s3.make_bucket()}/a b+c", small_data)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library))
    tier = new_tier([url, small_data]).start(workers=1)
    labels = tier.read(url, "--print=label").stdout
    assert len(labels.split()) == 501
    assert labels == tier.read(small_data, "--print=label").stdout
    assert loaded(library, tier.workers[0])
