"""millrace-launch and its host list. Here every "host" is an address of the loopback."""

import re
import signal
import socket

import psutil
import pytest

from tests.harness.certificates import Authority
from tests.harness.ports import is_free, knock
from tests.harness.serve import wait_gone
from tests.harness.training import FOREVER, SMALL, history

pytestmark = pytest.mark.usefixtures("programs_on_path")

DATA, TRAINER = "127.0.0.2", "127.0.0.3"


@pytest.fixture
def launch(start, free_port, small_data, tmp_path):
    (tmp_path / "hosts").write_text(f"{DATA} workers=2\n{TRAINER} ranks=1\n")

    def on(host, *job, flags=()):
        line = ["--hosts=hosts", f"--data_root={small_data}", "--shutdown_linger=0", *flags]
        line += [f"--{name}={port}" for name, port in on.ports.items()]
        line += ["--current-host", host, "--", "--images_labels", small_data, *SMALL, *job]
        return start("millrace-launch", *line)

    on.ports = {"port": free_port(3), "shutdown_port": free_port(), "muster_port": free_port()}
    return on


def test_one_host_runs_the_tier_and_the_ranks(launch, tmp_path, monkeypatch):
    # As when srun starts a launcher on each host.
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    (tmp_path / "hosts").write_text("localhost workers=1 ranks=2\n")
    job = launch("localhost", "--epochs=2", "--model_dir=my model")
    assert job.wait() == 0
    assert "2 ranks" in job.stderr
    assert len(history(tmp_path / "my model")["loss"]) == 2
    assert all(map(is_free, launch.ports.values()))


@pytest.mark.parametrize(
    ("job", "status", "cause"),
    [
        ("--epochs=1", 0, "ended with exit status 0"),
        ("--classes=2", 1, "ended with exit status 1"),
        ("--epocs=1", 2, f"{TRAINER} could not start"),
    ],
)
def test_every_host_returns_the_trainers_status(launch, job, status, cause):
    lead = launch(TRAINER, job)
    lead.wait_for(f"waiting .* the launchers on {DATA}")
    data = launch(DATA, job)
    assert (lead.wait(), data.wait()) == (status, status)
    assert cause in lead.stderr and cause in data.stderr
    assert all(map(is_free, launch.ports.values()))


def test_a_job_with_a_token_and_tls_admits_no_stranger(launch, tmp_path):
    (tmp_path / "token").write_text("secret")
    (tmp_path / "wrong").write_text("guess")
    ca = Authority(tmp_path)
    flags = ["--token-file", "token", ca.trust, *ca.issue("tier", "DNS:millrace")]
    flags += ["--tls_name=millrace", "--tls_mutual"]
    lead = launch(TRAINER, "--epochs=1", flags=flags)
    lead.wait_for(f"waiting .* the launchers on {DATA}")
    for access in ([], ["--token_file=wrong"]):
        stranger = launch(DATA, flags=[*access, "--data_root=/no/such"])
        assert stranger.wait() == 2 and "lacks the lead's token" in stranger.stderr
    unset = launch(DATA, flags=["--token_file="])
    assert unset.wait() == 2 and "--token_file needs a value" in unset.stderr
    data = launch(DATA, flags=flags)
    assert (lead.wait(), data.wait()) == (0, 0)
    assert "shutting down the tier: a connection" in data.stderr


def test_a_data_host_that_cannot_start_ends_the_job(launch):
    data, lead = launch(DATA, flags=["--data_root=/no/such"]), launch(TRAINER)
    assert (lead.wait(), data.wait()) == (1, 1)
    assert "/no/such" in data.stderr and f"{DATA} could not start" in lead.stderr


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "knock"])
def test_a_job_is_stopped_in_good_order(launch, ending):
    data, lead = launch(DATA), launch(TRAINER, FOREVER)
    lead.wait_for("epoch 2/")
    if ending == "knock":
        knock(launch.ports["shutdown_port"])
    else:
        lead.send_signal(getattr(signal, ending))
    assert (lead.wait(), data.wait()) == (1, 1)
    cause = "the tier was shut down" if ending == "knock" else "stopped by SIGTERM"
    assert re.search(f"millrace-trainer: error: .*{cause}", lead.stderr)


def test_a_killed_lead_leaves_nothing_running(launch):
    data, lead = launch(DATA), launch(TRAINER, FOREVER)
    lead.wait_for("epoch 2/")
    programs = [p for job in (data, lead) for p in psutil.Process(job.pid).children(recursive=True)]
    lead.kill()
    assert data.wait() == 1
    assert f"lost the launcher on {TRAINER}" in data.stderr
    wait_gone(programs)


@pytest.mark.parametrize(("host", "absent"), [(DATA, TRAINER), (TRAINER, DATA)])
def test_a_host_that_never_comes_is_named(launch, host, absent):
    job = launch(host, flags=["--start_timeout=1"])
    assert job.wait() == 1
    assert re.search(f"error: no launcher .*{absent}", job.stderr)
    assert all(map(is_free, launch.ports.values()))


def test_strangers_and_other_lists_do_not_disturb_the_lead(launch, tmp_path):
    lead = launch(TRAINER, "--epochs=1")
    lead.wait_for("waiting for the launchers")
    address = ("127.0.0.1", launch.ports["muster_port"])
    silent = [socket.create_connection(address) for _ in range(80)]
    for noise in (b"", b"GET / HTTP/1.0\r\n\r\n", b"x" * 5000, b"millrace-muster 1 0 99 0\n"):
        with socket.create_connection(address) as stranger:
            stranger.sendall(noise)

    (tmp_path / "other").write_text(f"{DATA} workers=1\n{TRAINER} ranks=1\n")
    mistaken = launch(DATA, flags=["--hosts=other"])
    assert mistaken.wait() == 2
    assert "host list or its ports differ" in mistaken.stderr
    assert (launch(DATA).wait(), lead.wait()) == (0, 0)
    for connection in silent:
        connection.close()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-- --epochs=1", "--hosts is required"),
        ("--hosts hosts", "the trainer's flags are required"),
        ("--hosts absent -- x", "open host list absent"),
        ("--hosts hosts --port 6e3 -- x", "--port takes a whole number"),
        ("--hosts hosts --current_host c -- x", "hosts does not list this host, c"),
        ("--hosts hosts --num-of-data-workers 2 -- x", "leave out --num_of_data_workers"),
        ("--hosts hosts -- --token_file t", "give --token_file before the --"),
        ("--hosts hosts -- --service=a", "leave out --service"),
    ],
)
def test_wrong_usage_is_refused(run, line, message, tmp_path):
    (tmp_path / "hosts").write_text("a workers=1\nb ranks=1\n")
    assert message in run("millrace-launch", *line.split(), expect=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_host_list_gives_the_roles(run, encoding, tmp_path):
    text = "# ours\r\na ranks=0 workers=0\r\n\r\n B\tWorkers = 2,ranks=1 # both \r\nc\xa0ranks=4"
    (tmp_path / "hosts").write_bytes(text.encode(encoding))
    assert run("millrace", "hosts", "hosts", "--current_host=b").stdout.splitlines() == [
        "a workers=0 ranks=0 dispatcher",
        "B workers=2 ranks=1 lead here",
        "c workers=0 ranks=4",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "hosts: no host has workers=1"),
        ("a workers=1", "hosts: no host has ranks=1"),
        ("a workers=1\nb", "hosts:2: b has nothing to do"),
        ("a slots=2", "hosts:1: unknown setting 'slots'"),
        ("a workers=two", "hosts:1: workers takes a whole number from 0 to 1024, not 'two'"),
        ("a ranks=1025", "hosts:1: ranks takes a whole number"),
        ("a ranks", "hosts:1: ranks takes a whole number"),
        ("a ranks=1 ranks=2", "hosts:1: ranks is given twice"),
        ("a workers=1\n\nA. ranks=1", "hosts:3: A. is already on line 1"),
        ("a:2 ranks=1", "hosts:1: 'a:2' is not a host's name"),
        ("-oProxyCommand ranks=1", "hosts:1: '-oProxyCommand' is not a host's name"),
        ("localhost workers=1\nb ranks=1", "hosts:1: every host would take localhost for itself"),
        (f"{DATA} workers=1\n{TRAINER} ranks=1", "on line 1, are both this host"),
        pytest.param(
            "".join(f"h{i} ranks=1\n" for i in range(1025)), "more than 1024 hosts", id="long"
        ),
    ],
)
def test_a_wrong_host_list_is_refused(run, text, message, tmp_path):
    (tmp_path / "hosts").write_text(text)
    assert message in run("millrace-launch", "--hosts=hosts", "--", "x", expect=2).stderr
