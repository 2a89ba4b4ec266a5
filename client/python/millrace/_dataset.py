"""The dataset: a job's settings, and one rank's place in it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from ._batch import ArraySpec, Batch
from .transforms import Transform

Path = str | os.PathLike[str]


class Dataset:
    """One rank's batches. Each `for` loop runs to the end of an epoch; the next starts the next.

    Over all ranks, every record comes exactly once an epoch, and every rank takes the same number
    of steps. Like a file, a dataset keeps its place: after `break`, the next loop goes on from
    there. Making one starts nothing. It pickles as its settings and its place.

    A process forked while nothing was open may read. One forked while any dataset of its parent's
    was reading gets ForkError, so `close()` first, or use the "spawn" start method. `len()` and
    `spec` leave nothing open.

    Args:
        files: A file, folder, glob, URL or `@list`, or several.
        features: The names to read, or a dict from each name to how it is read (None to take
            that from the data). By default all of them, as the data has them.
        transforms: For each name, the steps that workers run on it, such as
            `[T.decode_image(channels=3), T.random_resized_crop(224, 224), T.random_flip()]`,
            or the same as text.
        batch_size: Records in a step for each rank.
        last_step: What to do with an epoch's last step if it is short. "short" spreads it over
            the ranks, so a batch may be empty. "pad" fills it with zeros, and gives every batch a
            bool array "mask". "drop" leaves it out.
        service: The dispatcher, as HOST:PORT. By default a private tier is started.
        rank, world_size: By default from torch.distributed, JAX or mpi4py if in use, or else from
            the launcher's variables.
        timeout: Seconds without progress before TierTimeoutError, or None to wait for ever.
    """

    def __init__(
        self,
        files: Path | Sequence[Path],
        features: Sequence[str] | Mapping[str, Any] | None = None,
        *,
        transforms: Mapping[str, Transform | str | Sequence[Transform | str]] | None = None,
        batch_size: int = 64,
        last_step: Literal["short", "pad", "drop"] = "short",
        shuffle: bool = True,
        seed: int = 0,
        buffer_size: int = 10_000,
        cycle_length: int = 16,
        service: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        skip_corrupt: int = 0,
        timeout: float | None = 300,
    ) -> None:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Batch]:
        """Yields the rest of the current epoch."""
        raise NotImplementedError

    def __len__(self) -> int:
        """The exact number of steps in a whole epoch."""
        raise NotImplementedError

    @property
    def records(self) -> int:
        """The exact number of records in an epoch, over all ranks."""
        raise NotImplementedError

    @property
    def spec(self) -> dict[str, ArraySpec]:
        """Each array's shape and dtype. The first size is None if last_step is "short"."""
        raise NotImplementedError

    @property
    def epoch(self) -> int:
        """The epoch that the next loop is in: `for epoch in range(dataset.epoch, 10)` resumes."""
        raise NotImplementedError

    @property
    def consumed(self) -> int:
        """Records of that epoch that all ranks together have been given."""
        raise NotImplementedError

    @property
    def rank(self) -> int:
        raise NotImplementedError

    @property
    def world_size(self) -> int:
        raise NotImplementedError

    @property
    def batch_size(self) -> int:
        raise NotImplementedError

    @property
    def last_step(self) -> Literal["short", "pad", "drop"]:
        raise NotImplementedError

    def peek(self) -> Batch:
        """The next batch, without consuming it."""
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`, unless it is in that epoch already. Never needed."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch yielded: small, JSON-safe, the same on every rank."""
        raise NotImplementedError

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state of any rank, saved with any world size and batch size."""
        raise NotImplementedError

    def replace(self, **changes: Any) -> Self:
        """A new dataset at the same place, with some of the constructor's arguments changed."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees connections and prefetched data. The place is kept, and reading opens it again."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
