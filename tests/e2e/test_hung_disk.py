"""Daemons whose disk hangs: a FUSE mount, in a daemon's own view, that nothing ever answers."""

from pathlib import Path

import pytest

from tests.harness import records
from tests.harness.waiting import wait_until
from tests.harness.web import metrics

OWN_VIEW = ["unshare", "--mount"]
HANG = "exec 3<>/dev/fuse && mount -ci -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 x data"


@pytest.fixture
def start_hung(run, start, tmp_path):
    records.write_shards(tmp_path / "data", [50] * 4, pixels=1)
    if run(*OWN_VIEW, "sh", "-c", HANG, expect=None).returncode != 0:
        pytest.skip("cannot mount with FUSE")
    prefix = [*OWN_VIEW, "sh", "-c", f'{HANG} && exec "$@"', "sh"]
    return lambda *argv: start(*argv, "--bind=127.0.0.1", "--data_root=.", prefix=prefix)


def test_readers_go_round_such_a_worker_and_it_still_stops(new_tier, start_hung, free_port):
    tier, http = new_tier().start(), free_port()
    joining = [f"--dispatcher={tier.address}", "--port=0", f"--http_port={http}"]
    hung = start_hung("millrace-worker", *joining)
    tier.wait_for_workers(2)
    reader = tier.read("data", "--print=id")
    assert sorted(map(int, reader.stdout.split())) == [*range(200)]
    wait_until(lambda: metrics(http)["millrace_worker_busy_seconds_total"] > 1, "it to look busy")
    tier.knock()
    assert hung.wait() == 0
    assert "is a disk hanging?" in hung.stderr


def test_such_a_dispatcher_still_stops(new_tier, start_hung, tmp_path):
    tier = new_tier()
    hung = start_hung("millrace-dispatcher", f"--port={tier.port}", "--shutdown_port=0")
    hung.wait_listening()
    tier.start_read(tmp_path / "data")
    threads = Path(f"/proc/{hung.pid}/task")
    wait_until(
        lambda: any("fuse" in each.read_text() for each in threads.glob("*/wchan")), "a hang"
    )
    assert hung.stop() == 0
    assert "is a disk hanging?" in hung.stderr
