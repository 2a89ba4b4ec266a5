"""What a dataset yields."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# The form of what a mapped function returns, with each array's name in its place.
Layout: TypeAlias = str | tuple["Layout", ...] | dict[str, "Layout"]


class ArraySpec(NamedTuple):
    """One array of every batch. A size that varies is None. Strings have the dtype `object`."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Bookmark(NamedTuple):
    """The place that is `steps` steps after `state`."""

    state: dict[str, Any]
    steps: int


class Batch(dict[str, Array]):
    """One rank's share of a step: a dict of arrays, with the step's numbers as attributes.

    The arrays are the caller's to keep and to write to. JAX takes `dict(batch)`.
    """

    __slots__ = ("_bookmark", "count", "epoch", "first", "global_count", "step")

    epoch: int
    """From 0."""
    step: int
    """Within the epoch, from 0."""
    first: int
    """The place in the epoch of this batch's first record."""
    count: int
    """Records here, without padding. On an epoch's last step there may be none."""
    global_count: int
    """Records in this step over all ranks: divide a summed loss by it."""
    _bookmark: Bookmark  # only from a DataLoader's worker


class TupleBatch(tuple[Any, ...]):
    """The batch of a function that returns a tuple. It has the attributes of a `Batch`."""


class ArrayBatch(np.ndarray[Any, Any]):
    """The batch of a function that returns one tensor. It has the attributes of a `Batch`."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(np.ndarray)  # no longer a batch


def arrange(layout: Any, value_of: Callable[[Any], Any]) -> Any:
    """The same tuples and dicts, with the value of each other thing in its place."""
    if isinstance(layout, dict):
        return {key: arrange(part, value_of) for key, part in layout.items()}
    if isinstance(layout, tuple):
        return tuple(arrange(part, value_of) for part in layout)
    return value_of(layout)


def with_numbers(values: Any, batch: Any) -> Any:
    """Gives a tuple, array or tensor the attributes of `batch`."""
    if isinstance(values, tuple | np.ndarray):
        values = TupleBatch(values) if isinstance(values, tuple) else values.view(ArrayBatch)
    for name in Batch.__slots__:
        setattr(values, name, getattr(batch, name, None))
    return values
