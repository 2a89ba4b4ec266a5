"""One worker's trouble is not the job's."""

import errno
import shutil

import pytest

from tests.harness import records
from tests.harness.failing_disk import FailingDisk
from tests.harness.own_view import own_view
from tests.harness.paced_reader import PacedReader
from tests.harness.waiting import wait_until
from tests.harness.web import metrics

LENGTHS = [900, 1100, 1000, 700]


@pytest.fixture
def data(tmp_path):
    records.write_shards(tmp_path / "data", LENGTHS, pixels=1)
    return tmp_path / "data"


@pytest.fixture
def disk(tmp_path):
    return FailingDisk(tmp_path / "order")


def assert_reads_everything(tier):
    assert sorted(map(int, tier.read("data", "--print=id").stdout.split())) == [*range(3700)]


def test_a_worker_without_the_mount_is_set_aside_until_it_has_it(
    new_tier, data, tmp_path, run, free_port
):
    (tmp_path / "empty").mkdir()
    http = free_port()
    tier = new_tier().start(dispatcher_flags=[f"--http_port={http}"])
    with PacedReader(tier, data, LENGTHS) as reader:
        port = tier.start_worker(prefix=own_view(data, tmp_path / "empty")).wait_listening()
        tier.wait_for_workers(2)
        reader.assert_undisturbed()
    wait_until(tier.set_aside, "it to be set aside")
    assert "No such file" in tier.set_aside()[0]
    text = run("millrace", "status", "--service", tier.address).stdout
    assert f"Worker 127.0.0.1:{port} is set aside: " in text
    assert metrics(http)["millrace_tier_set_aside_workers"] == 1

    shutil.copytree(data, tmp_path / "empty", dirs_exist_ok=True)
    wait_until(lambda: not tier.set_aside(), "it to be taken back")
    assert_reads_everything(tier)
    wait_until(lambda: all(each["records_served"] for each in tier.status()["workers"]))


def test_so_is_one_with_other_roots(new_tier, data, start, tmp_path):
    (tmp_path / "other").mkdir()
    tier = new_tier().start()
    joining = [f"--dispatcher={tier.address}", "--bind=127.0.0.1", "--port=0"]
    for _ in range(3):
        start("millrace-worker", *joining, "--data_root=other")
    tier.wait_for_workers(4)
    assert_reads_everything(tier)
    wait_until(lambda: len(tier.set_aside()) == 3, "them to be set aside")
    assert "--data_root" in tier.set_aside()[0]


@pytest.mark.parametrize(
    ("call", "number", "said"),
    [
        ("read", errno.EIO, "Input/output error"),
        ("open", errno.ESTALE, "Stale file handle"),
        ("open", errno.EMFILE, "Too many open files"),
        ("read", errno.ENOMEM, "Cannot allocate memory"),
    ],
)
def test_so_is_one_whose_calls_fail(new_tier, data, disk, call, number, said):
    disk.fail(call, number)
    tier = new_tier().start()
    tier.start_worker(env=disk.environment)
    tier.wait_for_workers(2)
    assert_reads_everything(tier)
    wait_until(tier.set_aside, "it to be set aside")
    assert said in tier.set_aside()[0]


@pytest.mark.parametrize("call", ["read", "open"])
def test_a_lone_worker_is_asked_again(new_tier, data, disk, call):
    tier = new_tier()
    tier.start_dispatcher()
    tier.start_worker("--cache_mb=0", env=disk.environment)
    with PacedReader(tier, data, LENGTHS) as reader:
        disk.fail(call, errno.ESTALE, once=True)
        reader.assert_undisturbed()
    assert not disk.is_failing


@pytest.mark.parametrize("call", ["list", "open", "read"])
def test_the_dispatcher_tries_again(new_tier, data, disk, call):
    disk.fail(call, errno.EIO, once=True)
    tier = new_tier()
    tier.start_dispatcher(env=disk.environment)
    tier.start_worker()
    assert_reads_everything(tier)
    assert not disk.is_failing


def test_a_job_fails_when_the_workers_agree_and_none_is_blamed(new_tier, data):
    tier = new_tier()
    dispatcher = tier.start_dispatcher()
    reader = tier.start_read("data", "--print=id")
    dispatcher.wait_for("opened: ")
    for path in data.iterdir():
        path.unlink()
    tier.start_worker()
    tier.start_worker()
    assert reader.wait() == 1
    assert f"{data}/part-r-" in reader.stderr and "No such file" in reader.stderr
    assert tier.set_aside() == []
