"""A column: how one feature is read, in the library's terms."""

import ctypes as c
import math
from dataclasses import dataclass

from . import _abi
from ._checks import c_text
from ._library import call, library

# The library moves these as integers of their size.
CARRIERS = {"bool": "uint8", "float16": "uint16", "uint32": "int32", "uint64": "int64"}


def _number(dtype: str) -> int:
    return _abi.DTYPES.get(CARRIERS.get(dtype, dtype), 0)


@dataclass(frozen=True)
class Column:
    """Most members are those of millrace_field."""

    feature: str
    source: int
    dtype: str  # NumPy's name for the array's, or "bytes" or "str"
    shape: tuple[int, ...] = ()  # of an item
    raw_dtype: str | None = None
    divisor: float = 1
    default: bytes | None = None
    transform: str | None = None
    keeps_dtype: bool = False  # after a transform; or else the array has the result's
    varying: bool = False
    feature_list: bool = False
    optional: bool = False
    padded: bool = False
    truncate: bool = False
    guessed: bool = False
    pad_to: int = 0
    pad_value: float = 0
    packed: bool = False
    bounds: tuple[int, int] | None = None
    unreadable: str | None = None  # why, for an HDF5 dataset

    @property
    def has_strings(self) -> bool:
        return self.dtype in ("bytes", "str") and not self.transform

    @property
    def is_ragged(self) -> bool:
        return (self.varying or self.feature_list) and not self.padded

    @property
    def has_ragged_steps(self) -> bool:
        return self.varying and self.feature_list

    def field(self) -> _abi.Field:
        follows_transform = self.transform and not self.keeps_dtype
        shape = self.shape if len(self.shape) <= _abi.RANK_MAX else ()
        least, most = self.bounds or (0, 0)
        return _abi.Field(
            feature=c_text("a feature's name", self.feature),
            source=self.source,
            raw_dtype=_number(self.raw_dtype or ""),
            elements=math.prod(self.shape),
            dtype=0 if follows_transform else _number(self.dtype) or _number("uint8"),
            bounded=bool(self.bounds),
            min=least,
            max=most,
            divisor=self.divisor,
            transform=self.transform and c_text("a transform", self.transform),
            default_value=self.default,
            default_bytes=len(self.default or b""),
            varying=self.varying,
            feature_list=self.feature_list,
            optional=self.optional,
            padded=self.padded,
            truncate=self.truncate,
            guessed=self.guessed,
            pad_to=self.pad_to,
            pad_value=self.pad_value,
            rank=len(shape),
            shape=shape,
        )

    def item(self) -> tuple[tuple[int, ...], str]:
        """The shape and dtype of an item as it is delivered. This checks the column."""
        dtype, rank, shape = c.c_int(), c.c_uint32(), _abi.Shape()
        field = (c.byref(self.field()), c.c_size_t(c.sizeof(_abi.Field)))
        call(library().millrace_check_field, *field, c.byref(dtype), c.byref(rank), shape)
        if not self.transform:
            return self.shape, self.dtype
        return tuple(shape[: rank.value]), _abi.DTYPE_NAMES[dtype.value]
