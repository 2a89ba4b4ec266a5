"""The tier at its edges: few descriptors or connections, and nothing to read."""

import os
import resource
import socket
from contextlib import ExitStack

import pytest

from tests.harness import records
from tests.harness.waiting import PATIENCE_S, wait_until


def test_the_daemons_take_all_the_descriptors_that_they_may(new_tier):
    tier = new_tier()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard // 2, hard))
    try:
        tier.start(workers=1)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    for daemon in tier.daemons:
        assert resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_reading_nothing_ends_and_says_why(tier, tmp_path):
    records.write_shards(tmp_path / "none", [0, 0])
    assert "holds no records" in tier.read("none", f"--epochs={10**15}", expect=1).stderr
    records.write_shards(tmp_path / "data", [3, 0])
    reader = tier.read("data", "--json", "--start_step=1")
    assert reader.json()["records"] == 0
    assert "nothing was read" in reader.stderr and "--start_step" in reader.stderr


def fill(stack, port, count):
    """Opens silent connections, and returns the last."""
    for _ in range(count):
        peer = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_S))
    return peer


@pytest.mark.parametrize("bound", ["flag", "descriptors"])
def test_a_full_dispatcher_says_so_and_recovers(start, run, bound):
    limit = {"prefix": ["prlimit", "--nofile=100"]} if bound == "descriptors" else {}
    flags = ["--bind=127.0.0.1", "--port=0", "--shutdown_port=0"]
    flags += ["--max_connections=50"] if bound == "flag" else []
    dispatcher = start("millrace-dispatcher", *flags, **limit)
    port = dispatcher.wait_listening()
    status = ["millrace", "status", f"--service=127.0.0.1:{port}"]
    with ExitStack() as stack:
        assert fill(stack, port, 150).recv(100) == b"millrace-full 1 50\n"
        assert "at its limit of 50 connections" in run(*status, expect=1).stderr
    wait_until(lambda: run(*status, expect=None).returncode == 0, "room again")
    assert dispatcher.stderr.count("refusing connections") == 1


@pytest.mark.parametrize("lack", ["connections", "descriptors"])
def test_a_reader_turns_from_a_full_worker_to_another(new_tier, tmp_path, lack):
    records.write_shards(tmp_path / "data", [20] * 4)
    tier = new_tier().start(workers=1)
    full = tier.start_worker("--max_connections=1")
    tier.wait_for_workers(2)
    with ExitStack() as stack:
        if lack == "connections":
            fill(stack, full.wait_listening(), 1)
        else:  # room for the reader's connection, and none for a file
            used = {int(name) for name in os.listdir(f"/proc/{full.pid}/fd")}
            room = min(set(range(len(used) + 1)) - used) + 1
            resource.prlimit(full.pid, resource.RLIMIT_NOFILE, (room, room))
        assert tier.read("data", "--json").json()["records"] == 80
    full.wait_for("refusing connections" if lack == "connections" else "Too many open files")
    full.kill()  # a leak check would need descriptors
