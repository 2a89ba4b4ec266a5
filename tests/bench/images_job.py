"""The work that every side of the images benchmark does, and how a loader is timed.

Both environments import this, so it needs nothing but the standard library.
"""

import contextlib
import dataclasses
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.bench.sample import BATCH_SIZE, Sample, cpu_seconds

SIDE = 224
AREA = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
SHUFFLE_RECORDS = 1024
CORES = len(os.sched_getaffinity(0))
WARM_UP_BATCHES = 16
TIMED_BATCHES = 64

Loader = Callable[[Path], Iterator[tuple[Any, Any]]]


def labelled_files(folder: Path) -> list[tuple[str, int]]:
    """The JPEG files that photos.py writes beside the records."""
    return [(str(path), int(path.parent.name)) for path in sorted(folder.glob("jpeg/*/*.jpg"))]


def check_batch(images: Any, labels: Any) -> None:
    """The channels may come first or last, whichever is cheaper for the loader."""
    shapes = [(BATCH_SIZE, SIDE, SIDE, 3), (BATCH_SIZE, 3, SIDE, SIDE)]
    if tuple(images.shape) not in shapes or "uint8" not in str(images.dtype):
        raise RuntimeError(f"the images are {images.dtype} {tuple(images.shape)}")
    if len(labels) != BATCH_SIZE:
        raise RuntimeError(f"a batch has {len(labels)} labels")


def descendants(pid: int) -> list[int]:
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def children_cpu_seconds() -> dict[int, float]:
    used = {}
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            used[pid] = cpu_seconds([pid])
    return used


def time_batches(batches: Iterator[tuple[Any, Any]]) -> Sample:
    """This process counts as the client, and those that it started as the servers."""
    for _ in range(WARM_UP_BATCHES):
        check_batch(*next(batches))
    before, client_before, began = children_cpu_seconds(), time.process_time(), time.perf_counter()
    records = sum(len(next(batches)[1]) for _ in range(TIMED_BATCHES))
    seconds, client_cpu_s = time.perf_counter() - began, time.process_time() - client_before
    server_cpu_s = sum(used - before.get(pid, 0) for pid, used in children_cpu_seconds().items())
    return Sample(records, seconds, server_cpu_s, client_cpu_s, server_peak_mb=0, start_s=0)


def main(tunings: dict[str, Loader]) -> None:
    """A loader's program takes the data's folder and a tuning, and prints a Sample as JSON."""
    folder, tuning = sys.argv[1:]
    batches = tunings[tuning](Path(folder))
    print(json.dumps(dataclasses.asdict(time_batches(batches))), flush=True)
