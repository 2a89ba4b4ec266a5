"""The units under a real systemd on each of several hosts, on the real default ports."""

import json
from contextlib import ExitStack, closing

import pytest

from tests.harness import hdf5
from tests.harness.certificates import Authority
from tests.harness.systemd import Systemd, can_boot
from tests.harness.training import FOREVER, SMALL, checkpoints, history
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.skipif(not can_boot(), reason="needs systemd and root")

UNITS = ["dispatcher", "shutdown", "worker@6001", "worker@6002"]
DATA = "/run/millrace/data"
JOB = f"--images_labels {DATA} {' '.join(SMALL)}"


@pytest.fixture
def boot(network, small_data, tmp_path):
    def host(name, overrides=None, **settings):
        manager = Systemd(*network.add_hosts([name]), tmp_path / name, overrides or {})
        stack.enter_context(closing(manager))
        stack.callback(lambda: print(name, manager.log, sep="\n"))
        manager.wait_booted()
        manager.run("sh", "-c", f"cp -r {small_data} {DATA} && chmod -R a+rX {DATA}")
        manager.configure(
            **{"MILLRACE_DATA_ROOT": DATA, "MILLRACE_DISPATCHER": "data-1", **settings}
        )
        return manager

    with ExitStack() as stack:
        yield host


def start_tier(*hosts):
    for host in hosts:
        host.control("start", "millrace.target")
    wait_for_workers(hosts[0], len(hosts))


def wait_for_workers(manager, count):
    def registered():
        status = manager.host.run("millrace", "status", "--service=data-1", "--json").json()
        return len(status["workers"]) == count

    wait_until(registered, f"{count} workers")


def running(manager):
    return [unit for unit in UNITS if manager.show(unit)["ActiveState"] == "active"]


def assert_down_for_good(manager):
    """A unit that awaits its restart is "activating"."""
    for unit in UNITS:
        state = manager.wait_for(unit, ActiveState="inactive")
        assert state["NRestarts"] == "0" and state["Result"] in ("success", "exec-condition")


@pytest.mark.parametrize("entrance", ["data-1", "data-2"])
def test_a_shutdown_stays_down_on_every_host(boot, entrance):
    hosts = [boot(name) for name in ("data-1", "data-2", "data-3")]
    start_tier(*hosts)
    hosts[2].control("start", "millrace-worker@6002")
    wait_for_workers(hosts[0], 4)
    assert [running(host) for host in hosts] == [
        ["dispatcher", "worker@6001"],
        ["shutdown", "worker@6001"],
        ["shutdown", "worker@6001", "worker@6002"],
    ]
    hosts[2].host.knock(entrance, 16000)
    for host in hosts:
        assert_down_for_good(host)
    start_tier(*hosts)


@pytest.mark.parametrize("guard", ["--token_file={}/token", "--tls_mutual"])
def test_the_units_work_through_tls(boot, tmp_path, guard):
    (keys := tmp_path / "keys").mkdir()
    (keys / "token").write_text("secret")
    ca = Authority(keys)
    flags = [guard.format(keys), ca.trust, *ca.issue("tier", "DNS:millrace"), "--tls_name=millrace"]
    there = "/run/millrace/keys"
    settings = {"MILLRACE_ACCESS_FLAGS": " ".join(flags).replace(str(keys), there)}
    settings["MILLRACE_TRAINER_FLAGS"] = f"{JOB} --epochs 1"
    hosts = [boot(name, **settings) for name in ("data-1", "data-2")]
    for host in hosts:
        host.run("sh", "-c", f"cp -r {keys} {there} && chown -R 64999 {there}")
        host.control("start", "millrace.target")
    outside = hosts[1].host
    outside.knock("data-2", 16000)
    outside.knock("data-1", 16000)
    outside.run("millrace", "status", "--service=data-1", expect=1)
    hosts[1].control("start", "millrace-trainer")
    assert hosts[1].wait_for("trainer", ActiveState="inactive")["Result"] == "success"
    status = outside.run("millrace", "status", "--service=data-1", "--json", *flags).json()
    assert len(status["workers"]) == 2 and len(status["jobs"]) == 1
    outside.run("millrace", "shutdown", "data-2", *flags)
    for host in hosts:
        assert_down_for_good(host)


def test_the_daemons_have_no_privileges(boot):
    host = boot("data-1")
    start_tier(host)
    for unit in running(host):
        process = f"/proc/{host.show(unit)['MainPID']}"
        status = host.run("cat", f"{process}/status").stdout
        for fact in ("Uid:\t64999", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
            assert fact in status
        assert "Read-only" in host.run("touch", f"{process}/root/var/lib/x", expect=1).stderr


def test_a_sandboxed_worker_reads_hdf5(boot, tmp_path):
    host = boot("data-1")
    path = hdf5.write(tmp_path / "a.h5", {"id": [7, 8]}, compression="gzip")
    host.run("install", "--mode=644", path, DATA)
    start_tier(host)
    job = ["--service=data-1", f"--images_labels={DATA}/a.h5", "--print=id", "--shuffle=none"]
    assert hdf5.printed(host.host.run("millrace", "read", *job)) == [[7, 8]]


def test_a_worker_host_stops_even_with_no_dispatcher(boot, network):
    network.add_hosts(["data-1"])
    host = boot("data-2")
    host.control("start", "millrace.target")
    host.control("restart", "millrace.target")
    host.control("restart", "millrace-shutdown")
    assert running(host) == ["shutdown", "worker@6001"]
    host.host.run("millrace", "shutdown", "data-2")
    assert_down_for_good(host)


def test_a_start_during_the_linger_is_not_lost(boot):
    hosts = [boot(name) for name in ("data-1", "data-2")]
    start_tier(*hosts)
    hosts[0].host.run("millrace", "shutdown", "data-2")
    for host in hosts:
        host.wait_for("worker@6001", ActiveState="inactive")
    for host in hosts:
        host.control("start", "--no-block", "millrace.target")
    start_tier(*hosts)
    assert running(hosts[1]) == ["shutdown", "worker@6001"]


def test_a_restart_may_follow_a_shutdown_at_once(boot):
    hosts = [boot(name) for name in ("data-1", "data-2")]
    start_tier(*hosts)
    hosts[0].host.run("millrace", "shutdown", "data-1")
    for host in reversed(hosts):
        host.control("restart", "millrace.target")
    wait_for_workers(hosts[0], 2)
    assert running(hosts[1]) == ["shutdown", "worker@6001"]


def test_a_long_linger_is_not_taken_for_a_hang(boot):
    hurry = {"millrace-.service": "[Service]\nTimeoutStopSec=1"}
    linger = {"MILLRACE_SHUTDOWN_FLAGS": "--shutdown_linger 4"}
    hosts = [boot(name, hurry, **linger) for name in ("data-1", "data-2")]
    start_tier(*hosts)
    hosts[0].host.knock("data-1", 16000)
    for host in hosts:
        assert_down_for_good(host)


@pytest.mark.parametrize(("fault", "result"), [("KILL", "signal"), ("STOP", "watchdog")])
def test_a_crashed_or_frozen_daemon_is_restarted_alone(boot, fault, result):
    report = "ExecStopPost=sh -c 'echo %n: $$SERVICE_RESULT'"
    watchful = {"millrace-.service": f"[Service]\nWatchdogSec=2\nLimitCORE=0\n{report}"}
    first, second = boot("data-1", watchful), boot("data-2", watchful)
    start_tier(first, second)
    units = [(first, "dispatcher"), (second, "shutdown"), (second, "worker@6001")]
    for host, unit in units:
        host.signal(unit, fault)
        host.wait_for(unit, NRestarts=1, ActiveState="active")
        assert f"millrace-{unit}.service: {result}" in host.log
    wait_for_workers(first, 2)
    assert [host.show(unit)["NRestarts"] for host, unit in units] == ["1", "1", "1"]
    assert first.show("worker@6001")["NRestarts"] == "0"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MILLRACE_DATA_ROOT", "", "not set"),
        ("MILLRACE_DATA_ROOT", "/run/secret", "the units' user must be able to read it"),
        ("MILLRACE_DISPATCHER", "dta-1", "look up dta-1"),
        ("MILLRACE_WORKER_FLAGS", "--cache_gb 1", "unknown flag --cache_gb"),
    ],
)
def test_a_wrong_setting_fails_once(boot, name, value, cause):
    host = boot("data-1", **{name: value})
    host.run("mkdir", "-m", "700", "/run/secret")
    host.control("start", "millrace.target", expect=1)
    for unit in ("check", "dispatcher", "worker@6001"):
        host.wait_for(unit, ActiveState="failed", NRestarts=0, ExecMainStatus=2)
    assert f": {name}: " in host.log and cause in host.log

    host.configure(MILLRACE_DATA_ROOT=DATA, MILLRACE_DISPATCHER="data-1")
    start_tier(host)


def test_a_taken_or_senseless_port_fails_once(boot):
    host = boot("data-1", MILLRACE_DISPATCHER="data-1:6002")
    host.control("start", "millrace.target")
    for unit, status in (("worker@6002", 1), ("worker@x", 2)):
        host.control("start", f"millrace-{unit}", expect=1)
        host.wait_for(unit, ActiveState="failed", NRestarts=0, ExecMainStatus=status)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_trainer_trains(boot, ranks):
    start_tier(boot("data-1"), boot("data-2"))
    job = f"{JOB} --epochs 2 --cluster_size {ranks}"
    host = boot("train-1", MILLRACE_DATA_ROOT="", MILLRACE_TRAINER_FLAGS=job)
    host.control("start", "millrace-trainer")
    host.wait_for("trainer", ActiveState="inactive", Result="success")
    model = host.folder / "var/millrace/mnist_model"
    assert len(history(model)["loss"]) == 2
    assert json.loads((model / "local-rank-0-rank-0").read_text())["size"] == ranks


def test_the_trainer_resumes_after_a_crash_but_not_after_a_shutdown(boot):
    host = boot("data-1", MILLRACE_TRAINER_FLAGS=f"{JOB} {FOREVER}")
    start_tier(host)
    host.control("start", "millrace-trainer")
    wait_until(lambda: checkpoints(host.folder / "var/millrace/mnist_model"), "a checkpoint")
    host.signal("trainer", "KILL")
    wait_until(lambda: "resuming from" in host.log, "the job to resume")
    host.host.knock("data-1", 16000)
    host.wait_for("trainer", ActiveState="failed", NRestarts=1, ExecMainStatus=1)
