"""What a dataset yields."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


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
