"""make deb, and its packages on a new Debian system."""

import os
import re
import shutil

import pytest

from tests.harness import hdf5, installed, records, training
from tests.harness.debian import System
from tests.harness.installed import VERSION
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("mmdebstrap"), reason="needs root and mmdebstrap"
)

TIER = ["millrace-dispatcher", "millrace-worker@6001", "millrace-worker@6002"]


def debs(system, *names):
    return [f"/debs/{next(system.root.glob(f'debs/{name}_*.deb')).name}" for name in names]


@pytest.fixture(scope="module")
def built(module_processes):
    installed.make(module_processes, "deb", "WERROR=1", f"BUILD={module_processes.cwd}/build")
    return module_processes.cwd / "build/deb"


@pytest.fixture(scope="module")
def data_host(module_processes, built):
    system = System(module_processes, module_processes.cwd / "data-host")
    system.bootstrap()
    shutil.copytree(built, system.root / "debs")
    system.apt_get("install", "--install-recommends", *debs(system, "millrace"))
    return system


@pytest.fixture(scope="module")
def trainer_host(module_processes, data_host):
    system = data_host.copy(module_processes)
    ours = debs(system, "millrace-trainer", "libmillrace0", "libmillrace-dev")
    system.apt_get("install", "--no-install-recommends", *ours, "iproute2", "systemd")
    return system


def test_lintian_finds_no_fault(run, built):
    run("sh", "-c", 'lintian --fail-on error,warning "$0"/*.changes >&2', built, timeout=900)


def test_the_daemons_bring_no_mpi_or_cuda(data_host):
    heavy = r"(lib)?(openmpi|mpich|hdf5|nvidia|cuda|cudnn|nccl)"
    assert [name for name in data_host.packages() if re.match(heavy, name)] == []
    programs = ["millrace", "millrace-dispatcher", "millrace-launch", "millrace-worker"]
    assert sorted(path.name for path in data_host.root.glob("usr/bin/millrace*")) == programs
    for name in programs:
        assert data_host.run(name, "--version").stdout == f"{name} {VERSION}\n"
        assert (data_host.root / f"usr/share/man/man1/{name}.1.gz").exists()
        assert (data_host.root / f"usr/share/bash-completion/completions/{name}").exists()
    assert data_host.run("id", "--user", "millrace").stdout != "0\n"


def test_hdf5_files_need_one_more_package(processes, data_host):
    system = data_host.copy(processes)
    hdf5.write(system.home / "a.h5", {"id": [7]}, compression="gzip")
    assert "start millrace-hdf5" in system.run("millrace", "cat", "a.h5", expect=1).stderr
    system.apt_get("install", "--no-install-recommends", *debs(system, "millrace-hdf5"))
    assert system.run("millrace", "cat", "a.h5").stdout == '{"id":[7]}\n'


def test_it_trains(processes, trainer_host, free_port):
    installed.check_trains(processes, trainer_host.prefix, trainer_host.home, free_port)


def test_the_launcher_trains(trainer_host, free_port):
    training.write_set(trainer_host.home / "launch", training.UNEVEN)
    (trainer_host.home / "hosts").write_text("127.0.0.1 workers=2 ranks=1\n")
    ports = [f"--port={free_port(3)}", f"--shutdown_port={free_port()}"]
    ports += [f"--muster_port={free_port()}", "--bind=127.0.0.1"]
    job = ["--images_labels=launch", "--model_dir=launched", "--epochs=2", *training.SMALL]
    trainer_host.run("millrace-launch", "--hosts=hosts", "--data_root=launch", *ports, "--", *job)
    assert len(training.history(trainer_host.home / "launched")["loss"]) == 2


def test_the_library_example_builds(processes, trainer_host, free_port):
    system = trainer_host.copy(processes)
    system.apt_get("install", "--no-install-recommends", "gcc", "libc6-dev", "pkgconf")
    shutil.rmtree(system.home)
    records.write_shards(system.home / "train", [70, 30], pixels=1)
    installed.write_library_example(system.home / "sum.c")
    system.run("sh", "-c", "cc sum.c $(pkg-config --cflags --libs millrace) -o sum")
    port = free_port(2)
    flags = [f"--port={port}", "--shutdown_port=0", "--bind=127.0.0.1", "--data_root=train"]
    processes.start(*system.prefix, "millrace", "serve", *flags).wait_for("serving: ")
    assert system.run("./sum", f"127.0.0.1:{port}").stdout == "the labels add up to 450\n"


@pytest.fixture
def live(processes, trainer_host):
    """Running systemd, with all that the packages need but without the packages."""
    system = trainer_host.copy(processes)
    system.apt_get("purge", "millrace", "millrace-trainer")
    with system.booted():
        yield system
    print(system.run("cat", "/var/log/units", expect=None).stdout)


def show(system, name, *units):
    return system.run("systemctl", "show", "--value", f"--property={name}", *units).stdout.split()


def test_a_life_under_systemd(live):
    ours = debs(live, "millrace", "millrace-trainer")
    for _ in ("install", "upgrade"):
        live.apt_get("install", "--reinstall", *ours)
        assert list(live.root.glob("etc/systemd/**/millrace*")) == []
        started = show(live, "InactiveExitTimestampMonotonic", "millrace.target", "millrace-check")
        assert started == ["0", "0"] and show(live, "MainPID", *TIER) == ["0", "0", "0"]

    training.write_set(live.root / "srv/train", training.UNEVEN)
    settings = live.root / "etc/millrace/millrace.env"
    edited = settings.read_text().replace("DATA_ROOT=", "DATA_ROOT=/srv")
    edited += f"MILLRACE_TRAINER_FLAGS=--images_labels /srv/train {' '.join(training.SMALL)}\n"
    settings.write_text(edited)
    live.run("systemctl", "start", "millrace.target", *TIER)
    daemons = show(live, "MainPID", *TIER)
    assert "0" not in daemons

    live.apt_get("install", "--reinstall", *ours)
    assert (settings.read_text(), show(live, "MainPID", *TIER)) == (edited, daemons)
    live.run("systemctl", "start", "millrace-trainer")
    wait_until(lambda: show(live, "MainPID", "millrace-trainer") == ["0"], "its end", interval=0.2)
    assert show(live, "Result", "millrace-trainer") == ["success"]
    (history,) = live.root.glob("var/lib/millrace/*/history.json")

    settings.write_text(edited := f"{edited.rstrip()} {training.FOREVER}\n")
    finished = history.read_bytes()
    live.run("systemctl", "start", "millrace-trainer")
    wait_until(lambda: history.read_bytes() != finished, "training to resume")
    running = daemons + show(live, "MainPID", "millrace-trainer")
    live.apt_get("remove", "millrace", "millrace-trainer")
    for pid in running:
        live.run("test", "-e", f"/proc/{pid}", expect=1)
    assert settings.read_text() == edited

    live.apt_get("purge", "millrace", "millrace-trainer")
    assert not settings.parent.exists() and history.exists()
    live.run("id", "millrace")
