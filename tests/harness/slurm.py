"""Debian's Slurm, as a cluster of one node that listens on the loopback of a Network's host."""

import subprocess
from pathlib import Path
from typing import Any

from tests.harness.network import Network
from tests.harness.processes import Process
from tests.harness.waiting import wait_until

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libmunge2"]
PROGRAMS_RENAMED = ["slurmctld", "slurmd", "slurmstepd"]

# The node claims more CPUs than this machine may have. There is no cgroup of its own to use.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64
PartitionName=all Nodes=ALL Default=YES
"""


def unpack(folder: Path) -> Path:
    """Unpacked and not installed, which would enable the daemons on this machine."""
    subprocess.run(["apt-get", "-qq", "download", *PACKAGES], check=True, cwd=folder)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    for name in PROGRAMS_RENAMED:
        (folder / "usr/sbin" / name).symlink_to(f"{name}-wlm")
    return folder


class Slurm:
    def __init__(self, network: Network, unpacked: Path, folder: Path) -> None:
        # The daemons listen at the address of their host's name.
        self.host = host = network.add_host("localhost", "10.9.0.1", resolvable=False)
        host.run("mount", "-t", "overlay", "-o", f"lowerdir={unpacked}/usr:/usr", "slurm", "/usr")
        host.run("mount", "-t", "tmpfs", "-o", "mode=755", "run", "/run")
        host.run("mkdir", "-p", "/run/munge", "/run/slurm/state", "/run/slurm/spool")
        host.run("/usr/sbin/mungekey", "--keyfile=/run/munge/key")
        files = ["--key-file=/run/munge/key", "--seed-file=/run/munge/seed"]
        host.start("/usr/sbin/munged", "--foreground", *files).wait_for("Created .* work thread")

        (folder / "slurm.conf").write_text(CONFIGURATION)
        self._variables = {"SLURM_CONF": str(folder / "slurm.conf"), "SHELL": "/bin/bash"}
        for daemon in ("slurmctld", "slurmd"):
            self.start(f"/usr/sbin/{daemon}", "-D")
        ask = ["sinfo", "--noheader", "--format=%T"]
        wait_until(lambda: self.run(*ask, expect=None).stdout == "idle\n", "an idle node")

    def start(self, *argv: object) -> Process:
        return self.host.start(*argv, env=self._variables)

    def run(self, *argv: object, **options: Any) -> Process:
        return self.host.run(*argv, env=self._variables, **options)

    def in_terminal(self, command: str, typed: str = "") -> str:
        """Runs a command on a terminal, types a line and `exit`, and returns what it showed."""
        terminal = self.start("script", "--quiet", "--return", "--command", command, "/dev/null")
        assert terminal.popen.stdin
        terminal.popen.stdin.write(f"{typed}\nexit\n".encode())
        terminal.popen.stdin.flush()
        assert terminal.wait(120) == 0, terminal.stdout
        return terminal.stdout

    def close(self) -> None:
        """A job would outlive the daemons."""
        self.run("scancel", "--me")
        wait_until(lambda: not self.run("squeue", "--noheader").stdout, "the end of the jobs", 90)
