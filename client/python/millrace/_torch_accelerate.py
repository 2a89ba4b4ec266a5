"""What Accelerate does for the loaders that it wraps, for ours, which it must leave as they are.

It would read an IterableDataset on one rank alone, and repeat records to fill the last step.
Nothing here is called until Accelerate has been imported.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from ._dataset import Dataset


def _accelerate() -> Any:
    return sys.modules["accelerate"]


def device() -> torch.device:
    return torch.device(_accelerate().PartialState().device)


def data_parallel_ranks() -> tuple[int, int]:
    """The ranks of a tensor-parallel or context-parallel group all need the same batch."""
    state = _accelerate().state.AcceleratorState()
    config = getattr(state, "parallelism_config", None)
    group = config.tp_size * config.cp_size if config else 1
    return state.process_index // group, state.num_processes // group


def batches_to_skip() -> int:
    """How many items the result of `skip_first_batches` that is now beginning will drop."""
    return int(getattr(_accelerate().state.GradientState().active_dataloader, "skip_batches", 0))


def is_last_step(dataset: Dataset, consumed: int) -> bool:
    least = dataset.batch_size * dataset.world_size if dataset.last_step == "drop" else 1
    return consumed > 0 and dataset.records - consumed < least


class Pass:
    """Stands as Accelerate's active loader, which gradient accumulation and gathering consult."""

    def __init__(self, dataset: Dataset, steps_per_item: int, drop_last: bool) -> None:
        self.end_of_dataloader = False
        self.remainder = 0  # the rows that gather_for_metrics keeps, or 0 for all
        self.batch_size = dataset.batch_size
        world_size, step_size = dataset.world_size, dataset.batch_size * dataset.world_size
        steps, rest = divmod(dataset.records - dataset.consumed, step_size)
        rest *= dataset.last_step != "drop"
        items, odd_steps = divmod(steps + (rest > 0), steps_per_item)
        self._items = items + (odd_steps > 0 and not drop_last)
        self._last_counts = [
            rest // world_size + (rank < rest % world_size)
            for rank in range(world_size if rest and steps_per_item == 1 else 0)
        ]

    def follow(self, items: Iterator[Any]) -> Iterator[Any]:
        state = _accelerate().state.GradientState()
        state._add_dataloader(self)
        try:
            for given, item in enumerate(items, 1):
                self.end_of_dataloader = given >= self._items
                yield item
        finally:
            if state.initialized:
                state._remove_dataloader(self)

    def gather(self, accelerator: Any, gather: Any, tensor: torch.Tensor) -> Any:
        """The ranks' last batches differ in size. Where they are padded, the padding goes last."""
        if tensor.ndim == 0:
            return gather(accelerator, tensor)
        sizes = gather(accelerator, torch.tensor([len(tensor)], device=tensor.device)).tolist()
        if not any(sizes):
            return tensor
        filler = tensor.new_zeros(max(sizes) - len(tensor), *tensor.shape[1:])
        parts = gather(accelerator, torch.cat([tensor, filler])).split(max(sizes))
        padded = [self.batch_size] * len(self._last_counts)
        with_blank_rows = [max(count, 1) for count in self._last_counts]
        if sizes not in (padded, with_blank_rows):
            return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])
        self.remainder = sum(self._last_counts)
        pairs = list(zip(parts, self._last_counts, strict=True))
        return torch.cat([part[:n] for part, n in pairs] + [part[n:] for part, n in pairs])


def _ending_pass(accelerator: Any) -> Pass | None:
    active = accelerator.gradient_state.active_dataloader
    if not (isinstance(active, Pass) and active.end_of_dataloader):
        return None
    active.remainder = 0
    return active


@functools.cache
def allow_uneven_gathers() -> None:
    """Changes Accelerator's gathers on the last step of our loaders, and at no other time."""
    kind = _accelerate().Accelerator
    gather, gather_for_metrics = kind.gather, kind.gather_for_metrics

    @functools.wraps(gather)
    def tensors(accelerator: Any, tensor: Any) -> Any:
        if not (ending := _ending_pass(accelerator)):
            return gather(accelerator, tensor)
        each = functools.partial(ending.gather, accelerator, gather)
        return _accelerate().utils.recursively_apply(each, tensor, error_on_other_type=True)

    @functools.wraps(gather_for_metrics)
    def metrics(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
        # An empty list would pass for tensors, while the other ranks gather objects.
        if _ending_pass(accelerator) and isinstance(input_data, list) and not input_data:
            use_gather_object = True
        return gather_for_metrics(accelerator, input_data, use_gather_object)

    kind.gather, kind.gather_for_metrics = tensors, metrics
