"""A dataset as PyTorch's `IterableDataset`.

    data = millrace.torch.IterableDataset(millrace.Dataset("data/train-*", batch_size=64))
    for batch in data:  # or in DataLoader(data, batch_size=None, pin_memory=True)
        loss = criterion(model(batch["image"]), batch["label"])

The tier does the work that a DataLoader's worker processes would, so none are needed.
"""

import multiprocessing.context
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.utils.data

from . import _batch
from ._dataset import Dataset
from ._errors import Error
from ._loader_passes import Passes
from ._loader_share import Bookmark, read_share, state_after

__all__ = ["Batch", "IterableDataset"]


class Batch(dict[str, Any]):
    """A `millrace.Batch` of tensors, which share its memory. Strings are lists of bytes."""

    epoch: int
    step: int
    first: int
    count: int
    global_count: int
    _bookmark: Bookmark | None = None


def _as_tensors(arrays: _batch.Batch) -> Batch:
    batch = Batch(
        (name, array.tolist() if array.dtype.hasobject else torch.from_numpy(array))
        for name, array in arrays.items()
    )
    batch.epoch, batch.step, batch.first = arrays.epoch, arrays.step, arrays.first
    batch.count, batch.global_count = arrays.count, arrays.global_count
    return batch


class IterableDataset(torch.utils.data.IterableDataset[Batch]):
    """This rank's batches of `dataset`. A DataLoader needs `batch_size=None`, and no sampler.

    A DataLoader's workers share the steps out, so the batches and their order are the same for
    any `num_workers`. They read ahead where the training process cannot see, so with them:

    - `state_dict` must be told the last batch that was used;
    - a loop that stops early gives up the rest of its epoch;
    - `dataset` itself falls behind, so use the methods here in place of its own.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._passes = Passes()
        # Or else each worker would start a private tier of its own, for each epoch.
        self._access = dataset._stream.share_tier()

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is not None:
            return object.__new__, (type(self),), vars(self)
        self._catch_up()
        return type(self), (self._dataset,)

    def __iter__(self) -> Iterator[Batch]:
        worker = torch.utils.data.get_worker_info()
        if worker is not None:
            start = self._passes.join(self._dataset, worker.id, loader=worker.seed - worker.id)
            return self._read_in_worker(start, worker.id, worker.num_workers)
        if self._passes.any_begun():
            return self._read_beside_workers()
        self._passes.restart(None)
        return map(_as_tensors, self._dataset)

    def _read_beside_workers(self) -> Iterator[Batch]:
        """Persistent ones will not copy the dataset again, so they must be told of each step."""
        self._catch_up()
        for arrays in self._dataset:
            self._passes.restart(self._dataset.state_dict())
            yield _as_tensors(arrays)
        self._passes.restart(self._dataset.state_dict())

    def _read_in_worker(
        self, start: Mapping[str, Any], worker: int, workers: int
    ) -> Iterator[Batch]:
        dataset = self._dataset.replace(**self._access)
        dataset.load_state_dict(start)
        for arrays, bookmark in read_share(dataset, worker, workers):
            batch = _as_tensors(arrays)
            batch._bookmark = bookmark
            yield batch

    def _catch_up(self) -> None:
        if (state := self._passes.left_by_workers()) is not None:
            self._dataset.load_state_dict(state)

    def __len__(self) -> int:
        """The exact number of steps in a whole epoch."""
        return len(self._dataset)

    @property
    def epoch(self) -> int:
        """The epoch that the next loop is in."""
        self._catch_up()
        return self._dataset.epoch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`, unless the next loop is in it already. Never needed."""
        self._catch_up()
        self._dataset.set_epoch(epoch)
        self._passes.restart(self._dataset.state_dict())

    def state_dict(self, after: Batch | None = None) -> dict[str, Any]:
        """The place after the last batch used, which `after` must be if workers read it."""
        if torch.utils.data.get_worker_info() is not None:
            raise Error(
                "a DataLoader's worker has no state that could resume the job: use num_workers=0, "
                "or call state_dict(after=batch) in the training process"
            )
        if after is not None and after._bookmark is not None:
            return state_after(self._dataset.replace(**self._access), after._bookmark)
        if self._passes.left_by_workers() is not None:
            raise Error(
                "a DataLoader's workers have read ahead: call state_dict(after=batch) with the "
                "last batch that was used"
            )
        return self._dataset.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state saved with any world size, batch size and `num_workers`."""
        self._dataset.load_state_dict(state)
        self._passes.restart(self._dataset.state_dict())
