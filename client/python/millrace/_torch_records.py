"""Batches for the Hugging Face Trainer, whose collators take a list of records."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from ._errors import InvalidArgumentError
from ._torch_batch import Batch

Collator = Callable[[list[Any]], Any]

_IGNORED_LABEL = -100
_MODEL_INPUTS = {"input_ids", "pixel_values", "input_values", "input_features"}


def is_transformers_own(collator: Any) -> bool:
    inner = getattr(collator, "data_collator", collator)  # within one that removes columns
    return str(getattr(inner, "__module__", "")).startswith("transformers.")


def _columns(batch: Batch) -> dict[str, tuple[Any, list[int] | None]]:
    """Each feature's values, and its offsets if it is ragged."""
    for name in batch:
        if f"{name}_byte_offsets" in batch or f"{name}_step_offsets" in batch:
            raise InvalidArgumentError(
                f"the Trainer's collator takes records, and {name!r} cannot be cut into them: "
                "read it without packed or ragged_steps"
            )
    offsets = {name: batch[f"{name}_offsets"] for name in batch if f"{name}_offsets" in batch}
    return {
        name: (values, offsets[name].tolist() if name in offsets else None)
        for name, values in batch.items()
        if not (name.endswith("_offsets") and name.removesuffix("_offsets") in offsets)
    }


def _blank(values: Any, is_ragged: bool) -> Any:
    if isinstance(values, list):
        return [b""] if is_ragged else b""
    shape = [1, *values.shape[1:]] if is_ragged else values.shape[1:]
    return values.new_zeros([max(size, 1) for size in shape])


def _without_records(blank: Any) -> Any:
    """Transformers' models fail on an empty batch, so they get a row that has no label."""
    if not isinstance(blank, Mapping):
        return blank[:0] if isinstance(blank, torch.Tensor) else blank
    labels = blank.get("labels")
    if _MODEL_INPUTS & set(blank) and labels is not None and not labels.is_floating_point():
        return {**blank, "labels": torch.full_like(labels, _IGNORED_LABEL)}
    return {
        name: value[:0] if isinstance(value, list) or getattr(value, "shape", None) else value
        for name, value in blank.items()
    }


class CollateRecords:
    def __init__(self, collator: Collator) -> None:
        self._collator = collator

    def __call__(self, batch: Batch) -> Any:
        columns = _columns(batch).items()
        if batch.count == 0:
            blank = {name: _blank(values, ends is not None) for name, (values, ends) in columns}
            return _without_records(self._collator([blank]))
        records = [
            {
                name: values[ends[row] : ends[row + 1]] if ends else values[row]
                for name, (values, ends) in columns
            }
            for row in range(batch.count)
        ]
        return self._collator(records)
