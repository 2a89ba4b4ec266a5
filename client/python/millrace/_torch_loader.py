"""The DataLoader over our IterableDataset.

Trainers treat a stock one as rows that are still to be shared among the ranks, and find no state
in it. They build their own, too, so `DataLoader(...)` is made to give ours for our datasets.
"""

import functools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import islice, repeat
from typing import Any

import torch
import torch.utils.data
from torch.utils.data import DataLoader

from . import _callers, _place, _torch_accelerate, _torch_records
from ._dataset import Dataset
from ._errors import InvalidArgumentError
from ._loader_share import helper
from ._torch_batch import Batch, to_device
from ._torch_dataset import IterableDataset
from ._torch_steps import Collate, Step, Workers, read_here, unchanged


def _collate_alone(collate_fn: Any, batch: Batch) -> Any:
    return collate_fn([batch])


def _unwrap(loader: "_StatelessLoader") -> IterableDataset:
    if loader.batch_size is not None or loader.collate_fn is not torch.utils.data.default_convert:
        raise InvalidArgumentError(
            "a DataLoader with a batch_size or a collate_fn cannot be another's dataset"
        )
    return loader.dataset


class _CountedInRecords(IterableDataset):
    """The Trainer reports a dataset's length as its number of examples."""

    def __len__(self) -> int:
        return self._dataset.records


class _StatelessLoader(DataLoader[Any]):
    """Accelerate builds this one inside its own, and would ask one for its state at every step."""

    dataset: IterableDataset

    def __init__(self, dataset: Any, batch_size: int | None = 1, *args: Any, **options: Any):
        is_loader = isinstance(dataset, _StatelessLoader)
        if is_loader:
            dataset, options["sampler"] = _unwrap(dataset), None
        collator = options.get("collate_fn")
        if batch_size and collator and _callers.frames_of("transformers.trainer"):
            # A batch size of 1 is the usual way to give the Trainer batches that are made already.
            sizes = (batch_size, dataset._dataset.batch_size)
            if _torch_records.is_transformers_own(collator) or 1 not in sizes:
                changes: dict[str, Any] = {"last_step": "drop"} if options.get("drop_last") else {}
                if not is_loader and sizes[0] != sizes[1]:
                    changes["batch_size"] = batch_size
                dataset = _CountedInRecords(dataset._dataset)
                if changes:
                    dataset._change(**changes)
                options |= {"collate_fn": _torch_records.CollateRecords(collator)}
                batch_size, options["drop_last"] = None, False
        super().__init__(dataset, batch_size, *args, **options)
        object.__setattr__(self, "sampler", dataset.sampler)  # which a DataLoader forbids
        self._workers: Workers | None = None
        self._is_accelerated = _callers.is_skipping()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    def __len__(self) -> int:
        items, odd_steps = divmod(len(self.dataset._dataset), self.batch_size or 1)
        return items + (odd_steps > 0 and not self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """A generator, since Lightning sets the first epoch after it has asked for this."""
        dataset = self.dataset._dataset
        with ExitStack() as stack:
            if _callers.is_evaluating():
                dataset = stack.enter_context(helper(dataset))
                dataset._stream.seek(_place.Place())
                dataset._stream.joins_run = True
            passes = dataset._stream.passes
            # A second look in a row is taken for training, which needs other records each time.
            may_be_look = dataset.world_size > 1 and not (
                passes.is_left_unfinished and passes.gave_one
            )
            passes.leave_unfinished_loop(dataset)
            passes.catch_up(dataset)
            items = self._items(dataset, dataset._stream.place() if may_be_look else None)
            if self._is_accelerated:
                if dataset.consumed and _callers.is_skipping():
                    # A loaded state has passed those that Accelerate is about to drop.
                    yield from repeat(None, _torch_accelerate.batches_to_skip())
                active = _torch_accelerate.Pass(dataset, self.batch_size or 1, self.drop_last)
                items = active.follow(items)
            yield from items

    def _items(self, dataset: Dataset, look: _place.Place | None) -> Iterator[Any]:
        data, passes = self.dataset, dataset._stream.passes
        is_grouped = (self.batch_size or 1) > 1
        steps = self._steps(dataset, unchanged if is_grouped else self._collate())
        pins = (
            self.pin_memory and (is_grouped or not self.num_workers) and torch.cuda.is_available()
        )
        is_first = True
        try:
            for item, bookmark in self._grouped(steps) if is_grouped else steps:
                if pins:
                    item = torch.utils.data._utils.pin_memory.pin_memory(item)  # type: ignore[no-untyped-call]
                if data._device:
                    item = to_device(item, data._device, non_blocking=self.pin_memory)
                if isinstance(item, Batch):
                    item._bookmark = bookmark
                else:
                    data._recent.add(item, bookmark)
                passes.is_left_unfinished, passes.look, passes.gave_one = True, look, is_first
                yield item
                look, is_first = None, False
        except (Exception, KeyboardInterrupt):
            passes.is_left_unfinished = False  # so the loop can be tried again
            raise
        passes.is_left_unfinished = False

    def _collate(self) -> Collate:
        if self.batch_size:
            return functools.partial(_collate_alone, self.collate_fn)
        is_default = self.collate_fn is torch.utils.data.default_convert
        return unchanged if is_default else self.collate_fn  # type: ignore[return-value]

    def _steps(self, dataset: Dataset, collate: Collate) -> Iterator[Step]:
        if not self.num_workers:
            return read_here(dataset, collate)
        workers = self._workers or Workers(self, dataset, collate)
        self._workers = workers if self.persistent_workers else None
        return workers.read(dataset)

    def _grouped(self, steps: Iterator[Step]) -> Iterator[Step]:
        while group := list(islice(steps, self.batch_size)):
            if len(group) == self.batch_size or not self.drop_last:
                yield self.collate_fn([batch for batch, _ in group]), group[-1][1]


class Loader(_StatelessLoader):
    """A DataLoader whose every loop is a whole epoch, and which resumes exactly.

    Its batches are this rank's already, so Accelerate takes it as prepared.
    """

    __module__ = "millrace.torch"

    use_stateful_dataloader = True  # has Accelerate's save_state and load_state include it

    @property
    def epoch(self) -> int:
        """Goes up as each loop ends."""
        return self.dataset.epoch

    @property
    def total_batch_size(self) -> int:
        dataset = self.dataset._dataset
        return dataset.batch_size * dataset.world_size * (self.batch_size or 1)

    def refresh(self) -> int:
        """As `Dataset.refresh`."""
        return self.dataset.refresh()

    def state_dict(self, after: Any = None) -> dict[str, Any]:
        """The place after the last batch given, or after `after`, which it gave lately."""
        state, dataset = self.dataset.state_dict(after), self.dataset._dataset
        if self._is_accelerated and _torch_accelerate.is_last_step(dataset, state["consumed"]):
            # Accelerate's programs go on from the last step with a whole epoch.
            with helper(dataset) as following:
                following.set_epoch(state["epoch"] + 1)
                return following.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next loop go on from a state saved with any world size and batch size."""
        self.dataset.load_state_dict(state)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks this first, so it is all that tells us of `prepare`."""
        if not self._is_accelerated and _callers.frames_of("accelerate.accelerator"):
            self._is_accelerated = True
            _torch_accelerate.allow_uneven_gathers()
            data, (rank, world_size) = self.dataset, _torch_accelerate.data_parallel_ranks()
            is_told = data._dataset._stream.job.rank is not None and data._dataset.world_size > 1
            if not is_told and data._dataset.world_size != world_size:
                data._change(rank=rank, world_size=world_size)
            data._device = data._device or _torch_accelerate.device()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass


def _new_loader(kind: type, /, *args: Any, **options: Any) -> Any:
    dataset = args[0] if args else options.get("dataset")
    if kind is DataLoader and isinstance(dataset, IterableDataset | _StatelessLoader):
        kind = _StatelessLoader if _callers.frames_of("accelerate.data_loader") else Loader
    return object.__new__(kind)


# Or else inspect.signature(DataLoader) would describe that function.
_new_loader.__wrapped__ = DataLoader.__init__  # type: ignore[attr-defined]
DataLoader.__new__ = staticmethod(_new_loader)  # type: ignore[assignment, method-assign]
