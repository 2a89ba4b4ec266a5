"""The Python client beside `millrace read`, on the same tier and the same work."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from tests.bench import data, millrace_side
from tests.bench.report import Row
from tests.bench.tier import Rounds
from tests.harness.paths import ROOT
from tests.harness.processes import Processes
from tests.harness.tier import Tier

CASES: dict[str, dict[str, Any]] = {
    "cache off, first epoch": {},
    "cache off, ten epochs": {"epochs": millrace_side.STEADY_EPOCHS},
    "cache warm, ten epochs": {"epochs": millrace_side.STEADY_EPOCHS, "cached": True},
}


def read_in_python(tier: Tier, folder: Path | str, *flags: str) -> Any:
    command = [sys.executable, "-m", "tests.bench.python_reader", tier.address, folder, *flags]
    # OpenBLAS's threads spin for a while after NumPy is imported, and would take a core.
    environment = {"PYTHONPATH": str(ROOT / "client/python"), "OPENBLAS_NUM_THREADS": "1"}
    return tier.processes.run(*command, cwd=ROOT, env=environment).json()


def check_same_records(processes: Processes, files: data.Data) -> None:
    with millrace_side.started_tier(processes, files.folder, cached=False) as (tier, _):
        result = read_in_python(tier, files.folder, "--digest")
    python, c = (result["records"], result["digest"]), millrace_side.digest(processes, files)
    if python != c:
        raise RuntimeError(f"(count, digest) is {python} in Python and {c} in C")


def compare(processes: Processes, source: Path, count: int) -> list[Row]:
    files = data.convert(processes, source, processes.cwd / "data", parts=10)
    check_same_records(processes, files)
    measurements = {}
    for case, options in CASES.items():
        measure = partial(millrace_side.measure, processes, files, **options)
        measurements[f"Python, {case}"] = partial(measure, read=read_in_python)
        measurements[f"C, {case}"] = measure
    rounds = Rounds(measurements, count)
    return [
        Row(
            f"Records a second in Python, {case}",
            "millrace read",
            rounds.values(f"Python, {case}", "per_second"),
            rounds.values(f"C, {case}", "per_second"),
        )
        for case in CASES
    ]
