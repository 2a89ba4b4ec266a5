"""Makes ImageNet-style data from the nature photographs of Debian's mate-backgrounds.

They are by Charles Barbin, Lennart Poettering, Marco Cogoni, Jens Ansorg, Timothy Schellhase,
Sergey Nazarov, Jean-François Fortin Tam and others, under the GPL: see the package's copyright.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from tests.bench.data import Data
from tests.harness.records import example

PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")
SIZES = [(375, 500), (375, 500), (333, 500), (500, 375)]
# These photographs are smooth, and need this quality to weigh about 100 KB as ImageNet's do.
QUALITY = 98
SUBSAMPLED_SHARE = 0.25
PARTS = 16
RECORDS = 2048
# No side keeps decoded images, so repeats help none of them.
DISTINCT = 256


def snapshot(photograph: Any, rng: random.Random, quality: int) -> bytes:
    """A large part of the photograph, made small and encoded."""
    height, width = rng.choice(SIZES)
    rows, columns, _ = photograph.shape
    scale = min(rows / height, columns / width) * rng.uniform(0.8, 1)
    tall, wide = int(height * scale), int(width * scale)
    top, left = rng.randint(0, rows - tall), rng.randint(0, columns - wide)
    small = tf.image.resize(photograph[top : top + tall, left : left + wide], [height, width])
    subsampled = rng.random() < SUBSAMPLED_SHARE
    pixels = tf.saturate_cast(tf.round(small), tf.uint8)
    return bytes(tf.io.encode_jpeg(pixels, quality=quality, chroma_downsampling=subsampled).numpy())


def snapshots(count: int, quality: int = QUALITY) -> list[tuple[bytes, int]]:
    """Each is labelled with the number of its photograph."""
    paths = sorted(PHOTOGRAPHS.glob("*.jpg"))
    if not paths:
        raise FileNotFoundError(f"{PHOTOGRAPHS} has no photographs: install mate-backgrounds")
    photographs = [tf.io.decode_jpeg(path.read_bytes(), channels=3, ratio=2) for path in paths]
    rng = random.Random(0)
    labels = [number % len(paths) for number in range(count)]
    return [(snapshot(photographs[label], rng, quality), label) for label in labels]


def write(folder: Path, images: Sequence[tuple[bytes, int]], records: int) -> Data:
    """As uncompressed TFRecord files in records/, and as a JPEG file each in jpeg/LABEL/."""
    (folder / "records").mkdir(parents=True)
    for part in range(PARTS):
        with tf.io.TFRecordWriter(str(folder / f"records/part-{part:05}")) as writer:
            for number in range(part, records, PARTS):
                encoded, label = images[number % len(images)]
                writer.write(example({"image": [encoded], "label": [label]}))
                loose = folder / f"jpeg/{label}/{number}.jpg"
                loose.parent.mkdir(parents=True, exist_ok=True)
                loose.write_bytes(encoded)
    return Data(folder / "records", records)
