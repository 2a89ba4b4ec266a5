"""The parts of the Spark launcher that need no Spark. tests/interop has the real one."""

import contextlib
import json
import os
import socket
import sys
from functools import partial

import pytest
from millrace_spark import FOLDER, JobError, agent, channel, node, plan
from millrace_spark.relay import Relay

from tests.harness.mpi import programs_working_in
from tests.harness.training import FOREVER, SMALL, checkpoints
from tests.harness.waiting import wait_until

IMPORTABLE = {"PYTHONPATH": FOLDER}


@pytest.mark.parametrize(
    ("master", "settings", "count"),
    [
        ("local[4]", {}, 1),
        ("local-cluster[3, 4, 1024]", {}, 3),
        ("local-cluster[3,4,1024]", {"spark.executor.cores": "2"}, 6),
        ("spark://master", {"spark.executor.cores": "2", "spark.cores.max": "9"}, 4),
        ("spark://master", {}, None),
        ("yarn", {"spark.executor.instances": "7"}, 7),
    ],
)
def test_the_executors_to_wait_for(master, settings, count):
    assert plan.expected_executors({"spark.master": master, **settings}) == count


def test_more_ranks_than_slots_are_refused():
    settings = {"spark.master": "yarn", "spark.executor.cores": "5", "spark.task.cpus": "2"}
    plan.check_settings(settings, 4)
    with pytest.raises(JobError, match="only 4 task slots"):
        plan.check_settings(settings, 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--cluster-size 0 -- x", "from 1 to 1024, not 0"),
        ("--data_root /data", "required, after --"),
        ("--muster-port=1 -- x", "leave out --muster_port"),
        ("-- --service a:1", "leave out --service"),
        ("-- --cluster_size=2", "before the --"),
    ],
)
def test_wrong_flags_are_refused(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        plan.parse(line.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "roots"),
    [
        ("-- --images_labels s3://b/a/x*/y --validation=hdfs:///v", ["s3://b/a", "hdfs:///v"]),
        ("-- --images-labels=s3://b/*.gz --validation test", ["s3://b"]),
        ("--data_root=/d -- --images_labels=s3://b/t --validation=/d", ["/d", "s3://b/t"]),
        ("-- --images_labels=file:///d --model_dir=s3://b/m", []),
    ],
)
def test_data_at_urls_gets_its_roots(line, roots):
    job = plan.describe(plan.parse(line.split()), "secret", ("127.0.0.1", 1), threads=1)
    assert job["launch_flags"][1:] == [f"--data_root={root}" for root in roots]


def test_nodes_on_one_host_never_choose_the_same_port(monkeypatch, free_port):
    first = free_port(3)
    monkeypatch.setattr(node, "PORTS", range(first, first + 3))
    monkeypatch.setattr(node.random, "sample", lambda ports, _: ports)
    with contextlib.ExitStack() as claims:
        assert node.claim_ports(2, claims) == first
        with pytest.raises(OSError, match="no 2 free ports"):
            node.claim_ports(2, claims)


def test_the_agent_runs_commands_only_for_the_jobs_secret(run, tmp_path):
    port = channel.serve("127.0.0.1", "right", partial(agent.run_for_peer, os.environ))

    def ask(secret, expect):
        peers = {"secret": secret, "agents": {"far": ["127.0.0.1", port]}}
        (tmp_path / "peers").write_text(json.dumps(peers))
        words = ["peers", "far", "touch", f"{tmp_path}/ran;", "echo done; exit 3"]
        return run(sys.executable, "-m", agent.__name__, *words, env=IMPORTABLE, expect=expect)

    assert "lacks this job's secret" in ask("wrong", 255).stderr
    with socket.create_connection(("127.0.0.1", port), timeout=10) as unsigned:
        request = json.dumps({"command": f"touch {tmp_path}/ran"}).encode()
        unsigned.sendall(bytes(channel.NONCE_BYTES) + b"0 " + request + b"\n")
        assert b"status" not in unsigned.makefile("rb").read()
    assert not (tmp_path / "ran").exists()
    assert ask("right", 3).stderr == "done\n" and (tmp_path / "ran").exists()


@pytest.mark.usefixtures("programs_on_path")
def test_a_task_that_ends_stops_the_whole_job(small_data, tmp_path, monkeypatch, start):
    monkeypatch.setenv("PATH", f"{FOLDER}/../launch", prepend=":")
    monkeypatch.chdir(tmp_path)
    relay = Relay("127.0.0.1", "secret")
    line = [f"--data_root={small_data}", "--", f"--images_labels={small_data}", *SMALL, FOREVER]
    job = plan.describe(plan.parse(line), "secret", ("127.0.0.1", relay.port), threads=1)
    command = [sys.executable, "-m", node.__name__]
    nodes = [start(*command, i, env=IMPORTABLE) for i in range(2)]

    def tell_all(message):
        for process in nodes:
            os.write(process.popen.stdin.fileno(), json.dumps(message).encode() + b"\n")

    tell_all(job)
    tell_all([json.loads(process.wait_for(r"\{.*\}")[0]) for process in nodes])
    wait_until(lambda: checkpoints(tmp_path / "mnist_model"), "a checkpoint")
    nodes[1].popen.stdin.close()
    assert nodes[0].wait() == 1 and nodes[1].wait() != 0
    relay.close()
    assert relay.reason() == "the task of rank 1 was ended"
    assert programs_working_in(tmp_path) == [] and not os.path.exists(f"/tmp/{job['name']}")
