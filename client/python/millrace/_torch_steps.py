"""The steps of one pass of a loader, each with its bookmark, read here or by worker processes."""

import ctypes as c
import json
import multiprocessing
from collections.abc import Callable, Iterator
from typing import Any

import torch.utils.data

from . import _loader_worker
from ._batch import Bookmark
from ._dataset import Dataset
from ._loader_share import helper, read_share
from ._torch_batch import Batch, as_tensors

Collate = Callable[[Batch], Any]
Step = tuple[Any, Bookmark]

_STATE_BYTES_MAX = 1 << 16
_WORKER_OPTIONS = (
    *("num_workers", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context"),
    *("generator", "prefetch_factor", "persistent_workers"),
)


def unchanged(value: Any) -> Any:
    return value


def read_here(dataset: Dataset, collate: Collate) -> Iterator[Step]:
    passes = dataset._stream.passes
    batches, begun = iter(dataset), passes.begun
    while (arrays := next(batches, None)) is not None:
        bookmark = Bookmark(dataset._state(), 0)
        yield collate(as_tensors(arrays)), bookmark
        if passes.begun != begun:  # another loop has had the dataset meanwhile
            dataset.load_state_dict(bookmark.state)
            batches, begun = iter(dataset), passes.begun


class _Shares(torch.utils.data.IterableDataset[Step]):
    """What each worker reads. Persistent ones copy it only once, so the start is shared memory."""

    def __init__(self, dataset: Dataset, collate: Collate) -> None:
        self.dataset, self.collate = helper(dataset), collate
        self.start = multiprocessing.RawArray(c.c_char, _STATE_BYTES_MAX)

    def __iter__(self) -> Iterator[Step]:
        worker = _loader_worker.current()
        assert worker
        self.dataset.load_state_dict(json.loads(self.start.value))  # type: ignore[attr-defined]
        for arrays in read_share(self.dataset, worker.id, worker.workers):
            yield self.collate(as_tensors(arrays)), arrays._bookmark


class Workers:
    """The worker processes that `loader` asks for. They give their steps in order."""

    def __init__(self, loader: Any, dataset: Dataset, collate: Collate) -> None:
        options = {name: getattr(loader, name) for name in _WORKER_OPTIONS}
        self._shares = _Shares(dataset, collate)
        self._loader = torch.utils.data.DataLoader(
            self._shares, batch_size=None, collate_fn=unchanged, **options
        )

    def read(self, dataset: Dataset) -> Iterator[Step]:
        start, stream = dataset.state_dict(), dataset._stream
        place = stream.place()
        stream.join_run(None)
        self._shares.start.value = json.dumps(start).encode()  # type: ignore[attr-defined]
        for item, bookmark in self._loader:
            stream.passes.bookmark = bookmark
            yield item, bookmark
            stream.join_run(place)
        dataset.set_epoch(start["epoch"] + 1)
