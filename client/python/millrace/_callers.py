"""Which training library is asking for batches. None of them tells a dataset, so its stack must."""

import sys
from collections.abc import Iterator
from types import FrameType

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_SHARDING_CLASSES = ("DataLoaderDispatcher.", "IterableDatasetShard.")


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def frames_of(*modules: str) -> list[FrameType]:
    if not any(module in sys.modules for module in modules):
        return []
    return [frame for frame in frames() if frame.f_globals.get("__name__") in modules]


def _is_in_lightning(*loops: str) -> bool:
    return bool(frames_of(*(f"{top}.loops.{loop}" for top in _LIGHTNING for loop in loops)))


def is_evaluating() -> bool:
    """Whether Lightning is validating, testing or predicting."""
    return _is_in_lightning("evaluation_loop", "prediction_loop")


def is_fetching() -> bool:
    """Whether Lightning or Accelerate is itself the one that iterates."""
    return _is_in_lightning("fetchers") or bool(frames_of("accelerate.data_loader"))


def _is_in_accelerate(kind: str) -> bool:
    names = (frame.f_code.co_qualname for frame in frames_of("accelerate.data_loader"))
    return any(name.startswith(f"{kind}.") for name in names)


def is_skipping() -> bool:
    """Whether the result of Accelerate's skip_first_batches is calling."""
    return _is_in_accelerate("SkipDataLoader")


def fetch_frame() -> FrameType | None:
    """The call in which a DataLoader begins a pass over its dataset, or takes items from it."""
    return next(iter(frames_of("torch.utils.data._utils.fetch")), None)


def is_starting_worker() -> bool:
    """Whether a DataLoader's worker_init_fn is calling."""
    return bool(frames_of("torch.utils.data._utils.worker")) and not fetch_frame()


def source_of_new_workers() -> object:
    """The IterableDataset for which a DataLoader is starting workers, if one is."""
    for frame in frames_of("torch.utils.data.dataloader"):
        if frame.f_code.co_qualname == "_MultiProcessingDataLoaderIter.__init__":
            source = frame.f_locals["loader"].dataset
            if isinstance(source, sys.modules["torch.utils.data"].IterableDataset):
                return source
    return None


def is_sharding_on_each_rank() -> bool:
    """Whether Accelerate has every rank read everything, and keep a part."""
    return _is_in_accelerate("IterableDatasetShard")


def sharding_processes() -> int | None:
    """Among how many processes Accelerate is sharing out what it reads, if it is."""
    for frame in frames_of("accelerate.data_loader"):
        if frame.f_code.co_qualname.startswith(_SHARDING_CLASSES):
            sharder = frame.f_locals.get("self")
            if processes := getattr(getattr(sharder, "state", sharder), "num_processes", None):
                return int(processes)
    return None
