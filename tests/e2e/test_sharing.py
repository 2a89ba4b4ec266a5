"""Jobs and ranks share the tier's work, and its state folder can fail without harm."""

import signal
import subprocess

import pytest

from tests.harness import records
from tests.harness.order import epoch_order
from tests.harness.waiting import wait_until


def ids(reader):
    assert reader.wait() == 0
    return [int(word) for word in reader.stdout.split()]


def total(tier, counter):
    return sum(worker[counter] for worker in tier.status()["workers"])


def test_four_jobs_inflate_their_files_once(tier, tmp_path):
    lengths = [900, 1100, 700, 1300]
    files = records.write_shards(tmp_path / "data", lengths, 1, "NONE")
    jobs = [tier.start_read("data", "--print=id", f"--seed={seed}") for seed in range(4)]
    assert [ids(job) for job in jobs] == [epoch_order(lengths, seed=seed) for seed in range(4)]
    wait_until(lambda: total(tier, "records_served") >= 4 * sum(lengths), "the counters")
    assert total(tier, "inflated_bytes") == sum(file.stat().st_size for file in files)


def test_jobs_that_ask_at_once_each_get_their_own_answer(tier, tmp_path):
    lengths = [2] * 1500
    records.write_shards(tmp_path / "data", lengths, 1, "NONE")
    tier.dispatcher.send_signal(signal.SIGSTOP)
    jobs = [tier.start_read("data", "--print=id", f"--seed={n % 3}") for n in range(9)]
    lost = [tier.start_read("data/*.absent") for _ in range(3)]
    lost[-1].wait_for("waiting for the dispatcher")
    tier.dispatcher.send_signal(signal.SIGCONT)
    assert [ids(job) for job in jobs] == [epoch_order(lengths, seed=n) for n in range(3)] * 3
    assert len(tier.status()["jobs"]) == 3
    assert all(reader.wait() == 1 and "*.absent" in reader.stderr for reader in lost)


def test_a_bad_file_among_small_ones_is_the_one_named(tier, tmp_path):
    files = records.write_shards(tmp_path / "data", [3] * 40, 1, "NONE")
    files[21].write_bytes(files[21].read_bytes()[:-1])
    reader = tier.read("data", "--print=id", "--shuffle=none", "--batch_size=3", expect=1)
    assert reader.stdout.split() == [str(n) for n in range(63)]
    assert f"{files[21]}: record 2 " in reader.stderr


@pytest.mark.parametrize("trouble", ["damaged", "a file", "full"])
def test_a_bad_state_folder_costs_only_counting(new_tier, processes, tmp_path, trouble):
    records.write_shards(tmp_path / "data", [300, 200], pixels=1)
    state, prefix = tmp_path / "state", []
    if trouble == "a file":
        state.write_text("")
    else:
        state.mkdir()
        (state / "lengths").write_bytes(b"MRLN\1" + bytes(40))
    if trouble == "full":
        if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
            pytest.skip("cannot make a mount namespace")
        fill = 'mount -t tmpfs -o size=4k none state && echo >state/other && exec "$@"'
        prefix = ["unshare", "--mount", "sh", "-c", fill, "sh"]
    tier = new_tier()
    flags = [f"--port={tier.port}", "--bind=127.0.0.1", "--shutdown_port=0", "--state_dir=state"]
    dispatcher = processes.start("millrace-dispatcher", *flags, "--data_root=.", prefix=prefix)
    tier.start_worker()
    assert ids(tier.read("data", "--print=id", "--start_step=1")) == epoch_order([300, 200])[64:]
    wait_until(lambda: tier.status()["jobs"][0]["shards_counted"] == 2, "the lengths")
    assert dispatcher.stop() == 0
    said = {"damaged": "is damaged", "a file": "serving goes on", "full": "No space left"}
    assert said[trouble] in dispatcher.stderr
