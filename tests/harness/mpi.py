"""Open MPI's mpirun, on this host or across those of a Network."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import psutil

from tests.harness.network import Host
from tests.harness.paths import program

# Naming the transports saves probing for every kind of network.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--stdin", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader,tcp"]


def trainer_under_mpirun(*options: object) -> list[object]:
    return [*MPIRUN, *options, program("millrace-trainer")]


def launch_options(hosts: Sequence[Host], folder: Path) -> list[object]:
    """Has mpirun reach the hosts through a stand-in for ssh, which it writes in `folder`."""
    cases = "".join(f'{host.name}) exec {shlex.join(host.prefix)} sh -c "$*";;\n' for host in hosts)
    agent = folder / "enter-host"
    agent.write_text(f'#!/bin/sh\nhost=$1\nshift\ncase "$host" in\n{cases}esac\nexit 255\n')
    agent.chmod(0o755)
    options = ["--mca", "plm_rsh_agent", agent, "--mca", "plm_rsh_no_tree_spawn", "1"]
    # Binding under --oversubscribe, Open MPI 5 puts every rank on the first host.
    return [*options, "--bind-to", "none"]


def ranks_working_in(folder: Path) -> dict[int, psutil.Process]:
    """The ranks that a test started in its own folder, whoever is their parent by now."""
    ranks = {}
    for process in psutil.process_iter(["name", "cwd", "environ"]):
        info = process.info
        rank = (info["environ"] or {}).get("OMPI_COMM_WORLD_RANK")
        if rank and info["cwd"] == str(folder) and info["name"] == "millrace-trainer":
            ranks[int(rank)] = process
    return ranks


def programs_working_in(folder: Path) -> list[str]:
    """The names of the job's live processes there."""
    found = (process.info for process in psutil.process_iter(["name", "cwd"]))
    ours = ("millrace", "mpirun", "orte", "prte")
    return [i["name"] for i in found if i["cwd"] == str(folder) and i["name"].startswith(ours)]
