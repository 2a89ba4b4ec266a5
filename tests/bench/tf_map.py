"""millrace.tensorflow.map beside tf.data's own map of the same function, in this process."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

import millrace
import millrace.tensorflow
from tests.bench import data, millrace_side, tf_side
from tests.bench.report import Row
from tests.bench.sample import BATCH_SIZE, BUFFER_SIZE, CYCLE_LENGTH, Sample, cpu_seconds
from tests.bench.tier import Rounds
from tests.harness.processes import Processes

Function = Callable[[Any], Any]


def parse_and_augment(record: Any) -> tuple[Any, Any]:
    image, label = tf_side.parse_one(record)
    image = tf.image.random_crop(tf.image.random_flip_left_right(image), [24, 24, 1])
    return tf.image.random_brightness(image, 0.2), label


def time_epoch(batches: Iterable[Any], pids: Sequence[int]) -> Sample:
    began, servers, own = time.perf_counter(), cpu_seconds(pids), time.process_time()
    records = sum(len(labels) for _, labels in batches)
    seconds = time.perf_counter() - began
    return Sample(records, seconds, cpu_seconds(pids) - servers, time.process_time() - own, 0, 0)


def in_millrace(processes: Processes, files: data.Data, function: Function) -> Sample:
    with millrace_side.started_tier(processes, files.folder, cached=False) as (tier, _):
        records = millrace.Dataset(
            files.folder, {"record": millrace.Record()}, service=tier.address
        )
        with millrace.tensorflow.map(records, function) as batches:
            return time_epoch(batches, [daemon.pid for daemon in tier.daemons])


def in_tensorflow(files: data.Data, function: Function, threads: int | None) -> Sample:
    names = tf.data.Dataset.from_tensor_slices([str(path) for path in files.files])
    records = names.interleave(lambda name: tf.data.TFRecordDataset(name, "GZIP"), CYCLE_LENGTH)
    return time_epoch(records.shuffle(BUFFER_SIZE).map(function, threads).batch(BATCH_SIZE), [])


def compare(processes: Processes, source: Path, count: int) -> list[Row]:
    files = data.convert(processes, source, processes.cwd / "data", parts=10)
    tunings = {"serial map": None, "parallel map": tf.data.AUTOTUNE}
    rows = []
    for case, function in {"parse": tf_side.parse_one, "augment": parse_and_augment}.items():
        peers = {name: partial(in_tensorflow, files, function, n) for name, n in tunings.items()}
        ours = {"Millrace": partial(in_millrace, processes, files, function)}
        rounds = Rounds(ours | peers, count, whose="total")
        rows.append(
            rounds.row(f"Records per CPU-second, {case}", "per_cpu_s", "Millrace", [*peers])
        )
    return rows
