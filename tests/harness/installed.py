"""Installing Millrace, and using an installed copy as a newcomer would."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.harness import training
from tests.harness.paths import ROOT
from tests.harness.processes import Process, Processes
from tests.harness.serve import wait_serving

VERSION = re.findall(r'"(.*)"', (ROOT / "common/base/version.h").read_text())[0]
# What the make that runs the tests was told must not reach another: a DESTDIR least of all.
INHERITED = ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD", "SANITIZE", "WERROR", "TESTS"]
INHERITED += ["PREFIX", "DESTDIR", "PLAIN_LIBRARY"]


def make(processes: Processes, *words: object, tree: Path = ROOT, expect: int = 0) -> Process:
    forget = [f"--unset={name}" for name in INHERITED]
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    command = ["env", *forget, "make", "--no-print-directory", jobs, *words]
    return processes.run(*command, cwd=tree, expect=expect, timeout=1200)


def files_under(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def write_library_example(path: Path) -> None:
    """The manual's program, which adds up the labels."""
    path.write_text(re.findall(r"(?s)```c\n(.*?)```", (ROOT / "docs/library.md").read_text())[0])


def check_trains(
    processes: Processes, under: Sequence[str], work: Path, free_port: Callable[..., int]
) -> None:
    """Trains alone, and then as two ranks on a tier. `under` is a command that runs programs by
    their names, in `work`."""
    training.write_set(work / "train", training.UNEVEN)
    trainer = [*under, "millrace-trainer", "--images_labels=train", *training.SMALL]
    trainer += ["--optimizer=adam", "--learning_rate=0.01"]
    processes.run(*trainer, "--model_dir=alone")

    port, shutdown_port = free_port(3), free_port()
    flags = [f"--port={port}", f"--shutdown_port={shutdown_port}", "--bind=127.0.0.1"]
    flags.append("--data_root=train")
    serve = wait_serving(
        processes.start(*under, "millrace", "serve", "--num_of_data_workers=2", *flags)
    )
    ranks = processes.run(
        *trainer, f"--service=127.0.0.1:{port}", "--cluster_size=2", "--model_dir=ranks"
    )
    assert "2 ranks" in ranks.stderr
    processes.run(*under, "millrace", "shutdown", f"127.0.0.1:{shutdown_port}")
    assert serve.wait() == 0
    for model in ("alone", "ranks"):
        assert training.history(work / model)["accuracy"][-1] > 0.9


def on_path(folder: Path) -> list[str]:
    """For check_trains."""
    return ["env", f"PATH={folder}:{os.environ['PATH']}"]
