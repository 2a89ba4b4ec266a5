"""Every kind of field through ctypes, with batches as Python lists."""

import ctypes as c
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from millrace import _abi
from millrace._abi import Feature, Field
from tests.harness import library
from tests.harness.library import _library

ENCODED, RECORD, STRINGS = 4, 5, 6
OTHER, JPEG, PNG, IMAGES = range(4)
NAMES = {number: name for name, number in library.DTYPES.items()}
SOURCES = {"int64": library.INT64_LIST, "float32": library.FLOAT_LIST}


class Schema(_abi.Schema):
    def by_name(self) -> dict[str, Feature]:
        found = [feature.contents for feature in self.features[: self.feature_count]]
        return {feature.name.decode(): feature for feature in found}

    def fields(self) -> list[Field]:
        return [feature.field.contents for feature in self.by_name().values()]


def field(name: str, kind: str = "int64", elements: int = 1, **more: Any) -> Field:
    """`kind` is int64, float32 or string. A `default` is a string, or one or more numbers."""
    values = {"source": SOURCES.get(kind, STRINGS), "dtype": library.DTYPES.get(kind, 0)}
    if (default := more.pop("default", None)) is not None:
        content = default if isinstance(default, bytes) else np.array(default, kind).tobytes()
        values |= {"default_bytes": len(content)}
        more["default_value"] = content
    return Field(feature=name.encode(), elements=elements, **(values | more))


def _numbers(address: int, count: int, dtype: str = "uint64") -> list[Any]:
    content = c.string_at(address, count * np.dtype(dtype).itemsize)
    return list(np.frombuffer(content, dtype).tolist())


def _split(items: Sequence[Any], offsets: Sequence[int]) -> list[Any]:
    assert offsets[0] == 0 and offsets[-1] == len(items)
    return [items[start:end] for start, end in pairwise(offsets)]


def _group(items: list[Any], size: int, count: int) -> list[Any]:
    return _split(items, [size * i for i in range(count + 1)])


def _rows(array: _abi.Array, count: int) -> list[Any]:
    """A list for each record, with items of one value as that value. Padded: (list, length)."""
    assert array.data % 64 == 0
    if array.offsets:
        content = c.string_at(array.data, array.data_bytes)
        items = _split(content, _numbers(array.offsets, array.value_count + 1))
    else:
        items = _numbers(array.data, array.value_count, NAMES[array.dtype])
        assert array.data_bytes == array.value_count * np.dtype(NAMES[array.dtype]).itemsize
    if (elements := array.shape[array.rank - 1]) != 1:
        items = _group(items, elements, len(items) // elements)
    if array.lengths:
        lengths = _numbers(array.lengths, count)
        return list(zip(_group(items, array.shape[0], count), lengths, strict=True))
    if not array.row_offsets:
        assert len(items) == count
        return items
    rows = _numbers(array.row_offsets, count + 1)
    if array.step_offsets:
        items = _split(items, _numbers(array.step_offsets, rows[-1] + 1))
    return _split(items, rows)


class Reader(library.Reader):
    def _copy(self, batch: _abi.Batch, index: int) -> Any:
        return _rows(batch.arrays[index].contents, batch.count)


class _Sampler(library.Reader):
    _open = "millrace_open_sample"

    def describe(self) -> Schema:
        schema = c.POINTER(Schema)()
        self._check(_library().millrace_describe(self._handle, c.byref(schema), self._error))
        return schema.contents


def describe(service: str, data: object, **more: Any) -> Schema:
    """The schema is never freed."""
    sampler = _Sampler(service, data, [], **more)
    with sampler:
        return sampler.describe()


def read(service: str, data: object, fields: Sequence[Field], **more: Any) -> list[list[Any]]:
    """Each field's rows, in the files' order."""
    columns: list[list[Any]] = [[] for _ in fields]
    with Reader(service, data, fields, **({"shuffle": False} | more)) as reader:
        for batch in reader:
            for column, rows in zip(columns, batch.arrays, strict=True):
                column.extend(rows)
    return columns
