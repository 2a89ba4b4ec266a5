"""A batch of tensors."""

import copy
from typing import Any, Self, cast

import torch

from . import _batch


class Batch(dict[str, Any]):
    """A `millrace.Batch` of tensors, which share its memory. Strings are lists of bytes."""

    __module__ = "millrace.torch"

    epoch: int
    step: int
    first: int
    count: int
    global_count: int
    _bookmark: _batch.Bookmark | None = None

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """A batch with the same numbers, whose tensors are on `device`."""
        moved = copy.copy(self)
        moved.update({name: to_device(value, device, non_blocking) for name, value in self.items()})
        return moved


def to_device(value: Any, device: torch.device | str | int, non_blocking: bool = False) -> Any:
    """Takes whatever a collate_fn may return."""
    if isinstance(value, torch.Tensor | Batch):
        return value.to(device, non_blocking=non_blocking)
    if isinstance(value, _batch.TupleBatch):
        return _batch.with_numbers(to_device(tuple(value), device, non_blocking), value)
    if hasattr(value, "to"):
        return value.to(device)
    leaves, structure = torch.utils._pytree.tree_flatten(value)
    if structure.is_leaf():
        return value
    moved = [to_device(leaf, device, non_blocking) for leaf in leaves]
    return torch.utils._pytree.tree_unflatten(moved, structure)


def _as_tensor(array: _batch.Array) -> Any:
    return array.tolist() if array.dtype.hasobject else torch.from_numpy(array)


def as_tensors(arrays: _batch.Batch) -> Batch:
    values = _batch.arrange(arrays, _as_tensor)
    if not isinstance(values, list):  # one array of strings, which has no room for attributes
        values = _batch.with_numbers(Batch(values) if isinstance(values, dict) else values, arrays)
    return cast(Batch, values)
