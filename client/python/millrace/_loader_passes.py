"""Where each pass over a DataLoader starts.

A DataLoader copies its dataset into workers, and tells the original nothing. Left alone, every
pass would repeat the first epoch. So the copies share a few notes in an anonymous file.
"""

import fcntl
import json
import multiprocessing
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from multiprocessing import reduction
from typing import Any

from ._dataset import Dataset


@dataclass
class _Notes:
    next_start: dict[str, Any] | None = None
    left_by_workers: bool = False  # next_start, that is; or else by the training process

    # The latest pass.
    start: dict[str, Any] = field(default_factory=dict)
    loader: int | None = None
    number: int = 0  # among those of its workers, which may be persistent
    joined: list[int] = field(default_factory=list)


class Passes:
    """Shared with the processes that are forked or spawned."""

    def __init__(self, inherited: Any = None) -> None:
        self._file = inherited.detach() if inherited else os.memfd_create("millrace-passes")
        self._joined = 0
        weakref.finalize(self, os.close, self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        return Passes, (reduction.DupFd(self._file),)

    def join(self, dataset: Dataset, worker: int, loader: int) -> dict[str, Any]:
        """In a worker: gives the state that its pass starts from, and may move `dataset`.

        `loader` is a number that the workers of one DataLoader share. Two loaders may share it too.
        """
        self._joined += 1
        with self._notes(_training_process()) as notes:
            begun = notes.loader == loader and notes.number >= self._joined
            if not begun or worker in notes.joined:
                notes.start = notes.next_start or dataset.state_dict()
                notes.loader, notes.number, notes.joined = loader, self._joined, []
                dataset.load_state_dict(notes.start)
                dataset.set_epoch(dataset.epoch + 1)
                notes.next_start, notes.left_by_workers = dataset.state_dict(), True
            if notes.number == self._joined:  # or else it is late for a pass that was given up
                notes.joined.append(worker)
            return notes.start

    def any_begun(self) -> bool:
        with self._notes(os.getpid()) as notes:
            return notes.loader is not None

    def left_by_workers(self) -> dict[str, Any] | None:
        """Where the next pass starts, if workers have begun one since `restart`."""
        with self._notes(os.getpid()) as notes:
            return notes.next_start if notes.left_by_workers else None

    def restart(self, state: dict[str, Any] | None) -> None:
        """Has the next pass start at `state`, or wherever the dataset is when workers copy it."""
        with self._notes(os.getpid()) as notes:
            notes.next_start, notes.left_by_workers = state, False

    @contextmanager
    def _notes(self, process: int) -> Iterator[_Notes]:
        """Each training process has its own, since ranks may inherit the file from one parent."""
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            text = os.pread(self._file, os.fstat(self._file).st_size, 0)
            everyones = json.loads(text or "{}")
            notes = _Notes(**everyones.get(str(process), {}))
            yield notes
            everyones[str(process)] = asdict(notes)
            os.pwrite(self._file, json.dumps(everyones).encode().ljust(len(text)), 0)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)


def _training_process() -> int:
    """Not getppid(), which may be a fork server."""
    parent = multiprocessing.parent_process()
    assert parent is not None and parent.pid is not None
    return parent.pid
