"""The ways to declare a feature."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _abi
from ._checks import whole
from ._column import Column
from ._errors import InvalidArgumentError

Shape = int | Sequence[int]
_ELEMENTS_MAX = 2**32 - 1  # what the struct can say; the library has a lower limit


def _dtype_name(dtype: Any) -> str:
    try:
        name = np.dtype(dtype).name if dtype is not None else None
    except TypeError:
        name = None
    if name not in (*_abi.DTYPES, "bytes", "str"):
        raise InvalidArgumentError(
            f"a dtype is one of {', '.join(_abi.DTYPES)}, bytes and str, not {dtype!r}"
        )
    return str(name)


def _sizes(shape: Shape) -> tuple[int, ...]:
    sizes = tuple(
        whole("each size in a shape (Ragged and Padded read a length that varies)", n, 1, 2**31)
        for n in (shape if isinstance(shape, Sequence) else [shape])
    )
    whole("the number of values in a shape", math.prod(sizes), 1, _ELEMENTS_MAX)
    return sizes


@dataclass(frozen=True, kw_only=True)
class Feature:
    """The base of the classes below.

    Args:
        key: The feature's name in the records, if that is not its name in the batch.
    """

    key: str | None = None

    def _column(self, name: str) -> Column:
        raise InvalidArgumentError("declare it as Fixed, Ragged, Padded, Encoded or Record")


@dataclass(frozen=True)
class _Values(Feature):
    dtype: DTypeLike
    shape: Shape = ()
    _: KW_ONLY
    raw: bool = False
    cast: DTypeLike | None = None
    divisor: float = 1

    def _column(self, name: str) -> Column:
        dtype = _dtype_name(self.dtype)
        cast = dtype if self.cast is None else _dtype_name(self.cast)
        if dtype in _abi.DTYPES and cast in _abi.DTYPES:
            source = _abi.FLOAT_LIST if dtype.startswith("float") else _abi.INT64_LIST
        elif self.raw or self.cast is not None or self.divisor != 1:
            raise InvalidArgumentError("raw, cast and divisor are for numbers, not strings")
        else:
            source = _abi.STRINGS
        if self.divisor == 0:
            raise InvalidArgumentError("divisor must not be 0")
        return Column(
            name if self.key is None else self.key,
            _abi.RAW_BYTES if self.raw else source,
            cast,
            _sizes(self.shape),
            raw_dtype=dtype if self.raw else None,
            divisor=float(self.divisor),
            keeps_dtype=self.cast is not None,
        )


def _packed(column: Column, packed: bool) -> Column:
    if packed and column.dtype != "bytes":
        raise InvalidArgumentError("packed is for the dtype bytes")
    return replace(column, packed=packed)


def _stored_default(default: Any, column: Column) -> bytes:
    if column.source == _abi.STRINGS:
        if not isinstance(default, str | bytes):
            raise InvalidArgumentError(f"the default must be one string, not {default!r}")
        return default.encode() if isinstance(default, str) else default
    stored = np.dtype(column.raw_dtype or ("i8" if column.source == _abi.INT64_LIST else "f4"))
    given = np.asarray(default)
    if given.dtype.kind in "biuf" and given.size in (1, math.prod(column.shape)):
        with np.errstate(invalid="ignore"):
            values = given.astype(stored)
        if stored.kind == "f" or np.array_equal(values, given):
            return values.tobytes()
    raise InvalidArgumentError(
        f"the default must be one {stored} value, or have the shape {column.shape}, not {default!r}"
    )


@dataclass(frozen=True)
class Fixed(_Values):
    """The same number of values in every record. The array is [records, *shape].

    Args:
        dtype: An integer type reads an int64 list, a float type a float list, and `bytes` or `str`
            a bytes list. A value that the type cannot hold is an error.
        shape: Of one record's values.
        default: For a record that lacks the feature: one value, or all of them.
        raw: The numbers are stored as one bytes value, as `array.tobytes()` writes them.
        cast: The array's dtype, if it is to differ from `dtype`.
        divisor: Divides the values of a float array, as 255 does pixels.
        packed: Gives strings with no copy: one uint8 array, and NAME_byte_offsets.
    """

    _: KW_ONLY
    default: ArrayLike | None = None
    packed: bool = False

    def _column(self, name: str) -> Column:
        column = _packed(super()._column(name), self.packed)
        if self.default is None:
            return column
        return replace(column, default=_stored_default(self.default, column))


@dataclass(frozen=True)
class Ragged(_Values):
    """Any number of items in a record. The array is [items, *shape], for all records together.

    Record i has those from NAME_offsets[i] up to NAME_offsets[i + 1]. `Fixed` describes the
    arguments not listed here.

    Args:
        shape: Of one item.
        optional: A record that lacks the feature is empty, and not an error.
        feature_list: Reads a SequenceExample's feature list, in which each step is one item.
        ragged_steps: Each step has any number of items. NAME_offsets then counts steps, and
            NAME_step_offsets has where each step starts.
    """

    _: KW_ONLY
    optional: bool = True
    feature_list: bool = False
    ragged_steps: bool = False
    packed: bool = False

    def _column(self, name: str) -> Column:
        if self.ragged_steps and not self.feature_list:
            raise InvalidArgumentError("ragged_steps needs feature_list")
        return replace(
            _packed(super()._column(name), self.packed),
            varying=self.ragged_steps or not self.feature_list,
            feature_list=self.feature_list,
            optional=self.optional,
        )


@dataclass(frozen=True)
class Padded(_Values):
    """Any number of items in a record, filled up. The array is [records, length, *shape].

    NAME_lengths has how many of each row's items are the record's own. `Fixed` and `Ragged`
    describe the arguments not listed here.

    Args:
        length: By default, that of the batch's longest row.
        fill: What to pad with. Strings are padded with empty ones.
        truncate: Cuts a row that is longer than `length`, which is otherwise an error.
    """

    _: KW_ONLY
    length: int | None = None
    fill: float = 0
    truncate: bool = False
    optional: bool = True
    feature_list: bool = False

    def _column(self, name: str) -> Column:
        return replace(
            super()._column(name),
            varying=not self.feature_list,
            feature_list=self.feature_list,
            optional=self.optional,
            padded=True,
            truncate=self.truncate,
            pad_to=0 if self.length is None else whole("length", self.length, 1, _ELEMENTS_MAX),
            pad_value=float(self.fill),
        )


@dataclass(frozen=True, kw_only=True)
class Encoded(Feature):
    """A feature of any kind and length, as a serialized tf.train.Feature for each record."""

    optional: bool = False

    def _column(self, name: str) -> Column:
        feature = name if self.key is None else self.key
        return Column(feature, _abi.ENCODED, "bytes", optional=self.optional)


@dataclass(frozen=True, kw_only=True)
class Record(Feature):
    """Each record's own bytes, unparsed. They need not be a tf.Example."""

    packed: bool = False

    def _column(self, name: str) -> Column:
        return Column(name, _abi.RECORD, "bytes", packed=self.packed)
