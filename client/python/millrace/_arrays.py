"""Makes NumPy arrays of the library's, and says beforehand what they will be."""

import ctypes as c
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from . import _abi
from ._batch import Array, ArraySpec, Batch
from ._column import Column
from ._errors import DataError, InvalidArgumentError
from ._library import memory_owner, quick_library

MASK = "mask"
_INDEX = np.dtype(np.int64)


def _specs_of(name: str, column: Column, rows: int | None) -> Iterator[tuple[str, ArraySpec]]:
    item, dtype = column.item()
    lead = (rows, column.pad_to or None) if column.padded else (None if column.is_ragged else rows,)
    if column.packed and column.has_strings:
        bounds = None if lead[0] is None else lead[0] * math.prod(item) + 1
        yield name, ArraySpec((None,), np.dtype(np.uint8))
        yield f"{name}_byte_offsets", ArraySpec((bounds,), _INDEX)
    else:
        yield name, ArraySpec((*lead, *item), np.dtype(object if column.has_strings else dtype))
    if column.padded:
        yield f"{name}_lengths", ArraySpec((rows,), _INDEX)
    if column.is_ragged:
        yield f"{name}_offsets", ArraySpec((rows and rows + 1,), _INDEX)
    if column.has_ragged_steps:
        yield f"{name}_step_offsets", ArraySpec((None,), _INDEX)


def specs(columns: Mapping[str, Column], rows: int | None, masked: bool) -> dict[str, ArraySpec]:
    pairs = [pair for name, column in columns.items() for pair in _specs_of(name, column, rows)]
    if masked:
        pairs.append((MASK, ArraySpec((rows,), np.dtype(bool))))
    found: dict[str, ArraySpec] = {}
    for name, spec in pairs:
        if name in found:
            raise InvalidArgumentError(
                f"two arrays would be named {name!r}: read that feature under another name, as in "
                f"{{'other': Fixed(..., key={name!r})}}"
            )
        found[name] = spec
    return found


def _indexes(address: int, count: int) -> Array:
    return np.frombuffer(bytearray(c.string_at(address, count * _INDEX.itemsize)), _INDEX)


def _extended(array: Array, extra: int, fill: Any) -> Array:
    if extra == 0:
        return array
    return np.concatenate([array, np.full((extra, *array.shape[1:]), fill, array.dtype)])


def _offsets(address: int, count: int, extra: int = 0) -> Array:
    offsets = _indexes(address, count + 1)
    return _extended(offsets, extra, offsets[-1])


class Builder:
    """Builds one reader's batches. Values are taken over; offsets, which are small, are copied."""

    def __init__(self, handle: c.c_void_p, columns: Mapping[str, Column], pad_to: int | None):
        self._handle = handle
        self._take = quick_library().millrace_take
        self._mask = None if pad_to is None else np.ones(pad_to, bool)
        self._columns = []
        for index, (name, column) in enumerate(columns.items()):
            item, dtype = column.item()
            is_plain = not (column.has_strings or column.varying or column.feature_list)
            numbers = np.dtype(np.uint8 if column.has_strings else dtype)
            row_bytes = math.prod(item) * numbers.itemsize if is_plain else None
            self._columns.append((index, name, row_bytes, item, numbers, column))

    def build(self, source: _abi.Batch) -> Batch:
        batch = Batch()
        batch.count = count = source.count
        batch.epoch = source.epoch
        batch.step = source.step
        batch.first = source.first
        batch.global_count = source.global_count
        extra = 0 if self._mask is None else len(self._mask) - count
        for index, name, row_bytes, item, dtype, column in self._columns:
            if row_bytes is not None:
                memory = memory_owner(count * row_bytes)(self._take(self._handle, index))
                values: Array = np.ndarray((count, *item), dtype, memory)
                batch[name] = _extended(values, extra, 0) if extra else values
            else:
                array = source.arrays[index][0]
                size = array.data_bytes
                memory = memory_owner(size)(self._take(self._handle, index))
                values = np.ndarray(size // dtype.itemsize, dtype, memory)
                _add(batch, name, column, array, values, extra)
        if self._mask is not None:
            batch[MASK] = self._mask.copy()
            batch[MASK][count:] = False
        return batch


def _add(
    batch: Batch, name: str, column: Column, array: _abi.Array, flat: Array, extra: int
) -> None:
    """Adds the arrays of a column that has strings or varies, with `extra` empty records."""
    extra_rows = 0 if column.is_ragged else extra
    if column.packed:
        batch[name] = flat
        extra_strings = extra_rows * math.prod(column.shape)
        batch[f"{name}_byte_offsets"] = _offsets(array.offsets, array.value_count, extra_strings)
    else:
        lead = (batch.count, array.shape[0]) if column.padded else (-1,)
        values = _strings(column, array, flat) if column.has_strings else flat
        fill = {"bytes": b"", "str": ""}.get(column.dtype, column.pad_value)
        batch[name] = _extended(values.reshape(*lead, *column.shape), extra_rows, fill)
    if column.padded:
        batch[f"{name}_lengths"] = _extended(_indexes(array.lengths, batch.count), extra, 0)
    if column.is_ragged:
        batch[f"{name}_offsets"] = offsets = _offsets(array.row_offsets, batch.count, extra)
        if column.has_ragged_steps:
            batch[f"{name}_step_offsets"] = _offsets(array.step_offsets, int(offsets[-1]))


def _strings(column: Column, array: _abi.Array, flat: Array) -> Array:
    data = flat.data
    bounds = pairwise(_offsets(array.offsets, array.value_count).tolist())
    pieces = (data[start:end] for start, end in bounds)
    try:
        values = (
            str(piece, "utf-8") if column.dtype == "str" else bytes(piece) for piece in pieces
        )
        return np.fromiter(values, object, array.value_count)
    except UnicodeDecodeError as cause:
        raise DataError(
            f"feature {column.feature!r} is not UTF-8, so read it as bytes: {cause}"
        ) from None
