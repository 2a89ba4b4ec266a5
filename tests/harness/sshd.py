"""A real sshd for the hosts of a Network."""

import subprocess
from pathlib import Path

from tests.harness.network import Host


def find_sshd(folder: Path) -> Path:
    """Unpacked and not installed, which would open this machine's own port 22."""
    installed = Path("/usr/sbin/sshd")
    if installed.exists():
        return installed
    unpack = "apt-get -qq download openssh-server && dpkg-deb -x openssh-server_*.deb ."
    subprocess.run(unpack, shell=True, check=True, cwd=folder)
    return folder / "usr/sbin/sshd"


def prepare_logins(host: Host, home: Path) -> None:
    """Gives the host an empty /run, and the accounts that sshd needs."""
    (home / "passwd").write_text(
        f"root:x:0:0::{home}:/bin/sh\nsshd:x:64998:64998::/run/sshd:/bin/false\n"
    )
    (home / "shadow").write_text("root:*:::::::\n")
    host.run("mount", "-t", "tmpfs", "-o", "mode=755", "run", "/run")
    for name in ("passwd", "shadow"):
        host.run("mount", "--bind", home / name, f"/etc/{name}")
