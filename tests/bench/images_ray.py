"""The images benchmark on Ray Data, from memory and with the DataLoader's best code.

Ray listens on every address and asks clouds' metadata services where it is, so this runs only in a
network namespace that has nothing but loopback.
"""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import ray
import torch
from torchvision import io

from tests.bench import images_job as job
from tests.bench.images_torch import AUGMENT
from tests.bench.sample import BATCH_SIZE

STORE_BYTES = 1 << 30


def load_blocks(folder: Path, batches: int, rows: int) -> list[Any]:
    """That many batches' worth of encoded images, in tables of `rows`."""
    files = itertools.cycle(job.labelled_files(folder))
    tables = []
    for _ in range(batches * BATCH_SIZE // rows):
        names, labels = zip(*itertools.islice(files, rows), strict=True)
        images = [Path(name).read_bytes() for name in names]
        tables.append(pyarrow.table({"image": images, "label": labels}))
    return tables


def prepare(batch: dict[str, Any]) -> dict[str, Any]:
    images = np.empty((len(batch["image"]), job.SIDE, job.SIDE, 3), np.uint8)
    for row, encoded in zip(images, batch["image"], strict=True):
        tensor = torch.frombuffer(bytearray(encoded), dtype=torch.uint8)
        row[:] = AUGMENT(io.decode_jpeg(tensor, io.ImageReadMode.RGB)).permute(1, 2, 0).numpy()
    return {"image": images, "label": batch["label"]}


def batches(folder: Path, rows: int) -> Iterator[tuple[Any, Any]]:
    """Ray works far ahead of its consumer, so the timed batches are a whole pass of their own.
    It is spared all reading and shuffling: from Parquet files it kept only one core busy."""
    passes = [load_blocks(folder, n, rows) for n in (job.WARM_UP_BATCHES, job.TIMED_BATCHES)]
    ray.init(
        address="local",
        num_cpus=job.CORES,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=STORE_BYTES,
    )
    ray.data.DataContext.get_current().enable_progress_bars = False
    datasets = [ray.data.from_arrow(tables) for tables in passes]
    for dataset in datasets:
        prepared = dataset.map_batches(prepare, batch_size=BATCH_SIZE)
        for batch in prepared.iter_batches(batch_size=BATCH_SIZE):
            yield batch["image"], batch["label"]


if __name__ == "__main__":
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:  # a heading, then the routes
        sys.exit("run this in a network namespace that has only loopback")
    job.main({"blocks of 256": partial(batches, rows=256)})
