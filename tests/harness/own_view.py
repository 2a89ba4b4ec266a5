"""Runs a program as if on a host that has another folder at the data's path."""

import subprocess
from pathlib import Path

import pytest


def own_view(folder: Path, instead: Path) -> list[str]:
    """A prefix for the program. Skips the test where there is no right to mount."""
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", str(instead), str(folder)]
