"""Measures a tf.data service, with new servers each time and this process as the client.

It is measured in the middle of an endless stream, so that it is charged for neither building its
graph, nor filling its shuffle buffer, nor the stall with which it ends a finite epoch.
"""

import struct
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tests.bench.data import Data
from tests.bench.sample import (
    BATCH_SIZE,
    BUFFER_SIZE,
    CYCLE_LENGTH,
    Sample,
    cpu_seconds,
    peak_resident_mb,
)
from tests.harness.paths import ROOT
from tests.harness.processes import Processes

AUTOTUNE = tf.data.AUTOTUNE
FEATURES = {
    "image": tf.io.FixedLenFeature([784], tf.int64),
    "label": tf.io.FixedLenFeature([1], tf.int64),
}
WARM_UP_BATCHES = 300
CACHED_EPOCHS = 3
# A call for each record is so slow that a tenth of the batches take long enough.
UNBATCHED_DIVISOR = 10
BULK_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Tuning:
    parallel: bool = False  # which interleave is faster depends on the machine
    cached: bool = False  # float32 records, kept ahead of the shuffle
    bulk: bool = False  # large uint8 batches, which the client scales and splits
    per_record: bool = False  # each record is parsed and scaled by itself, and then batched
    client_batches: bool = False  # with `per_record`: after `distribute`


@dataclass(frozen=True)
class Servers:
    pids: Sequence[int]
    port: int
    start_s: float  # until the worker had registered


Service = Callable[[Processes, Data], AbstractContextManager[Servers]]


def parse(records: Any) -> tuple[Any, Any]:
    example = tf.io.parse_example(records, FEATURES)
    return example["image"], tf.cast(example["label"], tf.int32)


def scale(images: Any, labels: Any) -> tuple[Any, Any]:
    return tf.reshape(tf.cast(images, tf.float32) / 255, [-1, 28, 28, 1]), labels


def parse_and_scale(records: Any) -> tuple[Any, Any]:
    return scale(*parse(records))


def parse_to_uint8(records: Any) -> tuple[Any, Any]:
    images, labels = parse(records)
    return tf.cast(images, tf.uint8), labels


def parse_one(record: Any) -> tuple[Any, Any]:
    example = tf.io.parse_single_example(record, FEATURES)
    image = tf.reshape(tf.cast(example["image"], tf.float32) / 255, [28, 28, 1])
    return image, tf.cast(example["label"], tf.int32)


def server_pipeline(data: Data, tuning: Tuning, epochs: int | None) -> Any:
    files = [str(path) for path in data.files]
    dataset = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files))
    dataset = dataset.interleave(
        lambda path: tf.data.TFRecordDataset(path, "GZIP"),
        cycle_length=min(CYCLE_LENGTH, len(files)),
        block_length=BATCH_SIZE,
        num_parallel_calls=AUTOTUNE if tuning.parallel else None,
        deterministic=False if tuning.parallel else None,
    )
    if tuning.cached:
        dataset = dataset.batch(BATCH_SIZE).map(parse_and_scale).unbatch().cache()
    dataset = dataset.shuffle(BUFFER_SIZE).repeat(epochs)
    if tuning.per_record:
        dataset = dataset.map(parse_one, num_parallel_calls=AUTOTUNE if tuning.parallel else None)
    if not tuning.client_batches:
        dataset = dataset.batch(BULK_BATCH_SIZE if tuning.bulk else BATCH_SIZE)
    if not tuning.cached and not tuning.per_record:
        work = parse_to_uint8 if tuning.bulk else parse_and_scale
        dataset = dataset.map(work, num_parallel_calls=AUTOTUNE)
    return dataset.prefetch(AUTOTUNE)


def batches(data: Data, tuning: Tuning, port: int, epochs: int | None) -> Any:
    distribute = tf.data.experimental.service.distribute(
        "parallel_epochs", f"grpc://localhost:{port}", compression=None
    )
    dataset = server_pipeline(data, tuning, epochs).apply(distribute)
    if tuning.client_batches:
        return dataset.batch(BATCH_SIZE)
    return dataset.map(scale).rebatch(BATCH_SIZE) if tuning.bulk else dataset


@tf.function
def pull(iterator: Any, steps: Any) -> Any:
    """The loop runs in the graph, so that Python costs TensorFlow nothing."""
    records = 0
    for _ in tf.range(steps):
        images, _labels = next(iterator)
        records += tf.shape(images)[0]
    return records


@contextmanager
def started_servers(processes: Processes, _data: Data) -> Iterator[Servers]:
    began = time.perf_counter()
    with closing(processes.start(sys.executable, "-m", "tests.bench.tf_servers", cwd=ROOT)) as them:
        port = them.wait_listening()
        yield Servers([them.pid], port, time.perf_counter() - began)


def timed_pull(servers: Servers, iterator: Iterator[object], steps: tf.Tensor) -> Sample:
    server_before, client_before = cpu_seconds(servers.pids), time.process_time()
    began = time.perf_counter()
    return Sample(
        records=int(pull(iterator, steps)),
        seconds=time.perf_counter() - began,
        server_cpu_s=cpu_seconds(servers.pids) - server_before,
        client_cpu_s=time.process_time() - client_before,
        server_peak_mb=peak_resident_mb(servers.pids),
        start_s=servers.start_s,
    )


def measure(
    processes: Processes,
    data: Data,
    tuning: Tuning,
    service: Service = started_servers,
    epochs: int = 1,
) -> Sample:
    divisor = UNBATCHED_DIVISOR if tuning.client_batches else 1
    epoch = -(-data.records // (BATCH_SIZE * divisor))
    with service(processes, data) as servers:
        iterator = iter(batches(data, tuning, servers.port, epochs=None))
        pull(iterator, tf.constant(WARM_UP_BATCHES // divisor + (epoch if tuning.cached else 0)))
        steps = tf.constant(epoch * (CACHED_EPOCHS if tuning.cached else epochs))
        sample = timed_pull(servers, iterator, steps)
        del iterator  # while its servers are there to take its leave
    return sample


def digest(
    processes: Processes, data: Data, tuning: Tuning, service: Service = started_servers
) -> tuple[int, int]:
    """The records in an epoch, and the sum that batch_digest.c describes."""
    records = total = 0
    with service(processes, data) as servers:
        for images, labels in batches(data, tuning, servers.port, epochs=1).as_numpy_iterator():
            if images.dtype != np.float32 or len(images) > BATCH_SIZE:
                raise RuntimeError(f"TensorFlow gave a batch of {images.dtype} {images.shape}")
            levels = np.rint(images * np.float32(0xFFFF)).astype("<u2")
            for image, label in zip(levels, labels, strict=True):
                total += zlib.crc32(image.tobytes() + struct.pack("<i", label[0]))
            records += len(images)
    return records, total
