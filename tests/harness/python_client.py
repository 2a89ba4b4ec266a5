"""What the tests of the Python package share."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import millrace
from tests.harness.paths import BUILD, ROOT
from tests.harness.processes import Process


def ids(batches: Iterable[millrace.Batch]) -> list[list[int]]:
    """Each batch's values of `id`. Unlike list(), it does not ask for a length."""
    return [batch["id"].tolist() for batch in batches]


def python(launch: Callable[..., Process], script: str, *words: object, **options: Any) -> Process:
    """Runs a script that can import the package. `launch` is the fixture `run` or `start`."""
    lead = f"import sys; sys.path.insert(0, {str(ROOT / 'client/python')!r})\n"
    # Before NumPy brings in the system's libstdc++, for a build against a gRPC with a newer one.
    lead += f"import ctypes; ctypes.CDLL({str(BUILD / 'lib/libmillrace.so')!r})\n"
    return launch(sys.executable, "-u", "-c", lead + script, *words, **options)
