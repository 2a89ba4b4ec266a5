"""Programs and libraries from conda-forge, installed once and kept in the build folder."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.paths import ROOT

CACHE = ROOT / "build/conda"


def install(prefix: Path, *packages: str) -> Path:
    """Returns `prefix`. Skips the test where it cannot be filled."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"needs micromamba on PATH, to install conda-forge's {packages[-1]}")
            where = [f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"]
            subprocess.run(["micromamba", "create", "-qy", *where, *packages], check=True)
            (prefix / "installed").touch()
    return prefix
