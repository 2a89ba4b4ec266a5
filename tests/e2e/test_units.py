"""The systemd units as files, and `millrace unit`, which runs them from the environment file."""

import re
import shutil

import psutil
import pytest

from tests.harness.paths import ROOT
from tests.harness.systemd import copy_units
from tests.harness.training import SMALL, history
from tests.harness.web import fetch

UNIT = ["millrace", "unit", "--env_file=env"]
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


@needs_systemd
def test_systemd_finds_no_fault(run, build, tmp_path):
    units = copy_units(tmp_path / "units", build / "bin", tmp_path)
    verdict = run("systemd-analyze", "verify", "--recursive-errors=no", *units)
    assert (len(units), verdict.stdout, verdict.stderr) == (6, "", "")


@needs_systemd
@pytest.mark.parametrize("name", ["dispatcher", "worker@", "shutdown", "check"])
def test_exposure_is_under_three(run, name):
    unit = ROOT / f"systemd/millrace-{name}.service"
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) < 3


def test_the_shipped_file_lacks_only_the_data_root(run, tmp_path):
    shipped = (ROOT / "systemd/millrace.env").read_text()
    (tmp_path / "env").write_text(shipped)
    assert re.search(r"env:\d+: MILLRACE_DATA_ROOT: not set", run(*UNIT, expect=2).stderr)
    examples = re.sub(r"(?m)^#(?=[A-Z])", "", shipped).replace("ROOT=", "ROOT=/usr")
    examples = examples.replace("/etc/millrace/token", "token")
    (tmp_path / "token").write_text("secret")
    (tmp_path / "env").write_text(examples)
    assert run(*UNIT).stdout.startswith("data under /usr; the dispatcher, localhost:6000, is on")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("MILLRACE_DATA_ROOT=data", "env:1: MILLRACE_DATA_ROOT: 'data' is not an absolute path"),
        ("MILLRACE_DATA_ROOT=$HOME", "env:1: MILLRACE_DATA_ROOT: '$HOME' is not an absolute"),
        ("MILLRACE_DATA_ROOT=/no/such", "env:1: MILLRACE_DATA_ROOT: /no/such: "),
        ("\nMILLRACE_DATA_ROOT /usr", "env:2: expected NAME=VALUE"),
        ("+MILLRACE_DATA_ROOT=/tmp", "env:2: MILLRACE_DATA_ROOT: already set on line 1"),
        ("+MILRACE_DISPATCHER=a", "env:2: MILRACE_DISPATCHER: no such setting"),
        ("+MLLRACE_ACCESS_FLAGS=a", "env:2: MLLRACE_ACCESS_FLAGS: no such setting"),
        ("+ACCES_FLAGS=a", "env:2: ACCES_FLAGS: no such setting"),
        ("+TOKEN_FILE=a", "env:2: TOKEN_FILE: no such setting"),
        ("+SSL_CERT_FILE=a\nTLS_CRT=a", "env:3: TLS_CRT: no such setting"),
        ("+MILLRACE_DAEMON_FLAGS=--tokenfile t", "unknown flag --tokenfile"),
        ("+DISPATCHER=a", "env:2: DISPATCHER: no such setting"),
        ("+MILLRACE_DISPATCHER=a:0", "env:2: MILLRACE_DISPATCHER: address 'a:0'"),
        ("+MILLRACE_DISPATCHER=0.0.0.0", "env:2: MILLRACE_DISPATCHER: 0.0.0.0 is no host"),
        ("+MILLRACE_CURRENT_HOST=a", "env: MILLRACE_DISPATCHER: is required with"),
        ('+MILLRACE_WORKER_FLAGS="--threads 2', "env:2: MILLRACE_WORKER_FLAGS: a quote is not"),
        ("+MILLRACE_WORKER_FLAGS=--bind 'a", "env:2: MILLRACE_WORKER_FLAGS: a quote is not"),
        ("+MILLRACE_WORKER_FLAGS=--port 7", "env:2: MILLRACE_WORKER_FLAGS: leave out --port"),
        ("+MILLRACE_WORKER_FLAGS=--threads 0", "env:2: MILLRACE_WORKER_FLAGS: millrace-worker"),
        ("+MILLRACE_ACCESS_FLAGS=--token_file t", "env:2: MILLRACE_ACCESS_FLAGS: open --token"),
        ("+MILLRACE_ACCESS_FLAGS=--bind a", "env:2: MILLRACE_ACCESS_FLAGS: takes only"),
        ("+MILLRACE_DAEMON_FLAGS=--threads 1", "unknown flag --threads"),
        ("+MILLRACE_DAEMON_FLAGS=--state_dir d", "env:2: MILLRACE_DAEMON_FLAGS: millrace-worker"),
        ("+MILLRACE_SHUTDOWN_FLAGS=--shutdown_prot 1", "env:2: MILLRACE_SHUTDOWN_FLAGS: "),
    ],
)
def test_a_wrong_setting_is_named(run, lines, message, tmp_path):
    (tmp_path / "env").write_text(lines.replace("+", "MILLRACE_DATA_ROOT=/usr\n"))
    assert message in run(*UNIT, expect=2).stderr
    run(*UNIT, "--role=dispatcher", "--condition")  # or systemd would skip it and report nothing


@pytest.mark.parametrize(("here", "needed"), [("A.", "dispatcher"), ("b", "shutdown")])
def test_a_host_needs_the_dispatcher_or_the_shutdown_unit(run, here, needed, tmp_path):
    (tmp_path / "env").write_text(f"MILLRACE_DISPATCHER=a\nMILLRACE_CURRENT_HOST={here}\n")
    for role in ("dispatcher", "shutdown"):
        run(*UNIT, f"--role={role}", "--condition", expect=int(role != needed))


def test_each_daemon_has_an_http_port_of_its_own(start, run, free_port, tmp_path):
    port, http = free_port(3), free_port(3)
    (tmp_path / "env").write_text(
        f"MILLRACE_DATA_ROOT=/usr\nMILLRACE_DISPATCHER=localhost:{port}\n"
        f"MILLRACE_DAEMON_FLAGS=--bind 127.0.0.1 --http-port {http}\n"
        "MILLRACE_SHUTDOWN_FLAGS=--shutdown_port=0\n"
    )
    for place, role in enumerate(["dispatcher", "worker", "worker"]):
        start(*UNIT, f"--role={role}", f"--port={port + place}").wait_listening()
        assert ("millrace_worker_info" in fetch(http + place, "/metrics").text) == (place > 0)
    (tmp_path / "env").write_text(
        "MILLRACE_DATA_ROOT=/usr\nMILLRACE_DAEMON_FLAGS=--http_port=65535"
    )
    refusal = run(*UNIT, "--role=worker", expect=2).stderr
    assert "env:2: MILLRACE_DAEMON_FLAGS: --http_port 65535 would give the worker" in refusal


def test_a_file_as_people_save_it_runs_a_job(start, run, free_port, small_data, tmp_path):
    data = shutil.copytree(small_data, tmp_path / "my #1 data")
    lines = [
        f'export MILLRACE_DATA_ROOT = "{data}"  # on every host',
        f"MILLRACE_DISPATCHER=localhost:{free_port()} ",
        "MILLRACE_DAEMON_FLAGS='--bind\xa0127.0.0.1'",
        "MILLRACE_SHUTDOWN_FLAGS=--shutdown_port=0",
        "MILLRACE_ACCESS_FLAGS=--token_file token",
        "; the job",
        f"MILLRACE_TRAINER_FLAGS=--images_labels '{data}' \\",
        "#    --epochs 5 \\",
        f"    --epochs 1 {' '.join(SMALL)}",
        "OTHER=handed on",
        "MILLRACE_CPU=plain",
        "MILLRACE_STORAGE_RETRY_SECONDS=600",
    ]
    (tmp_path / "env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (tmp_path / "token").write_text("secret")
    start(*UNIT, "--role=dispatcher").wait_listening()
    port = free_port()
    worker = start(*UNIT, "--role=worker", f"--port={port}")
    assert worker.wait_listening() == port
    assert psutil.Process(worker.pid).environ()["OTHER"] == "handed on"
    run(*UNIT, "--role=trainer")
    assert len(history(tmp_path / "mnist_model")["loss"]) == 1
