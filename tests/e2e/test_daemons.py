"""The daemons as they start, die and return around a job."""

import os
import signal
import socket
import subprocess

import pytest

from tests.harness import records
from tests.harness.order import epoch_order, steps
from tests.harness.paths import program
from tests.harness.waiting import wait_until

LENGTHS = [900, 1100, 0, 1000, 700, 1300]
EPOCHS = 12


@pytest.fixture
def data(tmp_path):
    return records.write_shards(tmp_path / "data", LENGTHS, pixels=1)


class PacedReader:
    """`millrace read` into a pipe, so that it cannot finish before the test lets it."""

    def __init__(self, tier, folder):
        command = [program("millrace"), "read", f"--service={tier.address}", "--print=id"]
        command += [f"--images_labels={folder}", f"--epochs={EPOCHS}", "--timeout=30"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)
        self.lines = [self.process.stdout.readline()]

    def finish(self):
        with self.process:
            self.lines += self.process.stdout
            return self.process.stderr.read()

    def assert_undisturbed(self):
        errors = self.finish()
        assert self.process.returncode == 0, errors
        expected = [s for epoch in range(EPOCHS) for s in steps(epoch_order(LENGTHS, epoch), 64)]
        assert [[int(word) for word in line.split()] for line in self.lines] == expected


@pytest.fixture
def paced(tmp_path, data):
    readers = []
    yield lambda tier: readers.append(PacedReader(tier, tmp_path / "data")) or readers[-1]
    for reader in readers:
        reader.process.kill()
        reader.process.wait()


def test_they_start_in_any_order(new_tier, data):
    tier = new_tier()
    reader = tier.start_read("data", "--print=id", "--json")
    worker = tier.start_worker()
    reader.wait_for(f"waiting for the dispatcher at {tier.address}: connection refused")
    worker.wait_for(f"waiting for the dispatcher at {tier.address}: connection refused")
    tier.start_dispatcher()
    assert reader.wait() == 0 and reader.json()["records"] == sum(LENGTHS)


def test_a_reader_says_whom_it_waits_for_and_gives_up(new_tier, data, free_port):
    tier = new_tier()

    def complaint():
        return tier.read("data", "--timeout=0.7", expect=1).stderr

    assert f"gave up after 0.7 s of waiting for the dispatcher at {tier.address}" in complaint()
    tier.start_dispatcher()
    assert f"waiting for a worker: none has joined the dispatcher at {tier.address}" in complaint()
    nowhere = f"127.0.0.1:{free_port()}"
    tier.start_worker(f"--advertise={nowhere}")
    tier.wait_for_workers(1)
    assert f"waiting for the worker at {nowhere}: connection refused" in complaint()


def test_the_advertised_address_is_apart_from_the_bound_one(new_tier, data):
    tier = new_tier()
    tier.start_dispatcher()
    named = tier.start_worker("--advertise=localhost").wait_listening()
    bound = tier.start_worker("--bind=127.0.0.2").wait_listening()
    tier.wait_for_workers(2)
    tier.read("data", "--print=id")
    wait_until(lambda: all(worker["records_served"] for worker in tier.status()["workers"]))
    addresses = {worker["address"] for worker in tier.status()["workers"]}
    assert addresses == {f"localhost:{named}", f"127.0.0.2:{bound}"}


@pytest.mark.parametrize("daemon", ["millrace-dispatcher", "millrace-worker"])
def test_a_taken_port_is_named(run, free_port, daemon):
    port = free_port()
    own = f"--dispatcher=127.0.0.1:{free_port()}" if "worker" in daemon else "--shutdown_port=0"
    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        failed = run(daemon, own, f"--port={port}", expect=1)
    assert f"port {port} is already in use" in failed.stderr


def test_a_worker_is_not_a_dispatcher(tier, run):
    worker = f"127.0.0.1:{tier.workers[0].wait_listening()}"
    assert "does not offer" in run("millrace", "status", "--service", worker, expect=1).stderr


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_lost_workers_shards_move_to_the_living(tier, paced, fate):
    reader = paced(tier)
    assert [worker["leases"] for worker in tier.status()["workers"]] == [3, 3]
    tier.workers[0].send_signal(fate)
    if fate == signal.SIGTERM:
        wait_until(lambda: [worker["leases"] for worker in tier.status()["workers"]] == [6])
    reader.assert_undisturbed()
    tier.wait_for_workers(1)


def test_a_worker_that_only_the_dispatcher_hears_from_is_passed_over(new_tier, data, free_port):
    tier, port = new_tier().start(), free_port()
    with socket.create_server(("127.0.0.1", port)):
        tier.start_worker(f"--advertise=127.0.0.1:{port}")
        tier.wait_for_workers(2)
        assert tier.read("data", "--print=id", "--json").json()["records"] == sum(LENGTHS)


def test_a_shutdown_reaches_a_worker_that_has_yet_to_join(new_tier):
    tier = new_tier()
    worker = tier.start_worker()
    worker.wait_for("waiting for the dispatcher")
    worker.send_signal(signal.SIGSTOP)
    tier.start_dispatcher()
    tier.knock()
    worker.send_signal(signal.SIGCONT)
    assert worker.wait() == 0 and "shut down by a connection" in worker.stderr


def test_a_job_outlives_every_daemon(tier, paced):
    reader = paced(tier)
    for daemon in tier.daemons:
        daemon.kill()
    tier.start(workers=3)
    reader.assert_undisturbed()


def test_more_workers_than_shards_all_serve(new_tier, tmp_path):
    records.write_shards(tmp_path / "data", [3072], pixels=1)
    tier = new_tier().start(workers=3)
    reader = tier.read("data", "--print=id")
    assert [int(word) for word in reader.stdout.split()] == epoch_order([3072])
    wait_until(lambda: [w["records_served"] for w in tier.status()["workers"]] == [1024] * 3)


@pytest.mark.parametrize("change", ["grown", "touched", "removed"])
def test_a_file_that_changes_under_a_job_is_an_error(tier, data, paced, change):
    reader = paced(tier)
    if change == "grown":
        data[1].write_bytes(data[1].read_bytes() * 2)
    elif change == "touched":
        os.utime(data[1], (1, 1))
    else:
        data[1].unlink()
    errors = reader.finish()
    assert reader.process.returncode == 1 and str(data[1]) in errors
    assert ("No such file" if change == "removed" else "has changed") in errors


@pytest.mark.parametrize("same", [True, False])
def test_a_host_may_have_its_own_copy_of_the_data(new_tier, processes, tmp_path, same):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    for folder, number, time in (("data", 1, 100), ("copy", 1 if same else 2, 200)):
        path = tmp_path / folder / "part"
        records.write_records(path, [records.example({"id": [number]})], "NONE")
        os.utime(path, (time, time))
    tier = new_tier()
    tier.start_dispatcher()
    own_view = ["unshare", "--mount", "sh", "-c", 'mount --bind copy data && exec "$@"', "sh"]
    joining = [f"--dispatcher={tier.address}", "--bind=127.0.0.1", "--port=0"]
    processes.start("millrace-worker", *joining, "--data_root=.", prefix=own_view)
    reader = tier.read("data", "--print=id", expect=0 if same else 1)
    assert reader.stdout == "1\n" if same else "copy of the file differs" in reader.stderr


def test_status_shows_workers_jobs_and_readers(tier, paced, run, tmp_path):
    reader = paced(tier)
    (job,) = tier.status()["jobs"]
    assert (job["data"], job["shards"], len(job["readers"])) == (str(tmp_path / "data"), 6, 1)
    text = run("millrace", "status", "--service", tier.address).stdout
    assert "2 workers, 1 job" in text and "rank 0 of 1" in text
    reader.assert_undisturbed()
    wait_until(lambda: tier.status()["jobs"][0]["records_counted"] == sum(LENGTHS))
    assert tier.status()["jobs"][0]["readers"] == []
