"""The images benchmark on DALI's CPU operators, reading a JPEG file for each image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types

from tests.bench import images_job as job
from tests.bench.sample import BATCH_SIZE


def build(folder: Path, threads: int) -> Any:
    pipeline = Pipeline(BATCH_SIZE, num_threads=threads, device_id=None, seed=0)
    paths, labels = zip(*job.labelled_files(folder), strict=True)
    with pipeline:
        encoded, label = fn.readers.file(
            files=list(paths), labels=list(labels), shuffle_after_epoch=True
        )
        image = fn.decoders.image_random_crop(
            encoded,
            output_type=types.RGB,
            random_area=list(job.AREA),
            random_aspect_ratio=list(job.RATIO),
            use_fast_idct=True,
            jpeg_fancy_upsampling=False,
        )
        # A region that runs from right to left flips the image at no cost.
        flipped = fn.cast(fn.random.coin_flip(), dtype=types.FLOAT)
        image = fn.resize(
            image,
            size=[job.SIDE, job.SIDE],
            antialias=False,
            roi_relative=True,
            roi_start=fn.stack(0 * flipped, flipped),
            roi_end=fn.stack(0 * flipped + 1, 1 - flipped),
        )
        pipeline.set_outputs(image, label)
    pipeline.build()
    return pipeline


def batches(folder: Path, threads: int) -> Iterator[tuple[Any, Any]]:
    pipeline = build(folder, threads)
    while True:
        images, labels = pipeline.run()
        yield np.asarray(images.as_tensor()), labels


if __name__ == "__main__":
    job.main(
        {
            "a thread a core": partial(batches, threads=job.CORES),
            "one thread": partial(batches, threads=1),
        }
    )
