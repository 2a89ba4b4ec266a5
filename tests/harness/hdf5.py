"""What the tests of HDF5 files share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np

from tests.harness.library import Field, Reader
from tests.harness.processes import Process
from tests.harness.tier import Tier


def write(path: Path, datasets: Mapping[str, Any], **storage: Any) -> Path:
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **storage)
    return path


def printed(process: Process) -> list[list[int]]:
    return [[int(word) for word in line.split()] for line in process.stdout.splitlines()]


def read(tier: Tier, data: Path, fields: Sequence[Field]) -> list[np.ndarray[Any, Any]]:
    """The first batch's arrays, in file order."""
    with Reader(tier.address, data, fields, shuffle=False) as reader:
        return next(iter(reader)).arrays
