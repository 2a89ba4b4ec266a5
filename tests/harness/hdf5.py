"""What the tests of HDF5 files share."""

import ctypes as c
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np

from tests.harness.library import Field, Reader, ReadError, _library
from tests.harness.processes import Process
from tests.harness.tier import Tier


def write(path: Path, datasets: Mapping[str, Any], **storage: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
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


class _Checker(Reader):
    """Reader's options, handed to millrace_check_file."""

    def __init__(self, tier: Tier, path: Path, fields: Sequence[Field], thorough: bool) -> None:
        self.records = c.c_uint64()
        self._arguments = (bytes(path), thorough, c.byref(self.records))
        super().__init__(tier.address, "/unused", fields)

    def _start(self, options: c.Structure) -> int:
        return int(_library().millrace_check_file(c.byref(options), *self._arguments, self._error))


def check_file(tier: Tier, path: Path, fields: Sequence[Field], thorough: bool = False) -> int:
    return _Checker(tier, path, fields, thorough).records.value


def find(schema: Any, name: str) -> list[str]:
    """The names of the features that millrace_schema_find gives."""
    first, count, error = c.c_size_t(), c.c_size_t(), c.create_string_buffer(2048)
    places = (c.byref(first), c.byref(count))
    if status := _library().millrace_schema_find(c.byref(schema), name.encode(), *places, error):
        raise ReadError(status, error.value.decode())
    found = schema.features[first.value : first.value + count.value]
    return [feature[0].name.decode() for feature in found]


def flip(path: Path, at: int, bits: int = 4) -> None:
    content = bytearray(path.read_bytes())
    content[at] ^= bits
    path.write_bytes(content)
