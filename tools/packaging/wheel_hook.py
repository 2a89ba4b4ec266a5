"""Hatchling's build hook: compiles the library and the programs, and puts them in the wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = ["lib/libmillrace.so.0", "bin/millrace", "bin/millrace-dispatcher", "bin/millrace-worker"]
PARTS += ["bin/millrace-hdf5"]
ADVICE = (
    "millrace: compiling failed. It needs Linux, make, C and C++ compilers, and the libraries "
    "of tools/scripts/install-packages.sh, which `make setup` installs on Debian. A wheel from "
    "`make wheel` needs none of them."
)


def compile_parts(root: Path, build: str) -> None:
    # Names what is missing. pip is no place to be asked for a password.
    lister = [str(root / "tools/scripts/install-packages.sh"), "build"]
    make = ["make", f"-j{os.cpu_count() or 1}", f"BUILD={build}"]
    try:
        subprocess.run(lister, env=os.environ | {"INSTALL_PACKAGES": "no"}, check=True)
        subprocess.run([*make, *(f"{build}/{part}" for part in PARTS)], cwd=root, check=True)
    except (OSError, subprocess.CalledProcessError) as cause:
        sys.exit(f"{ADVICE}\n{cause}")


class NativeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, build = Path(self.root), os.environ.get("MILLRACE_BUILD", "build")
        compile_parts(root, build)
        self._stripped = Path(tempfile.mkdtemp())
        if version == "editable":  # the package then finds the build folder by itself
            return
        for part in PARTS:
            copy = self._stripped / Path(part).name
            subprocess.run(["strip", "--strip-debug", root / build / part, "-o", copy], check=True)
            build_data["force_include"][str(copy)] = f"millrace/_native/{part}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._stripped)
