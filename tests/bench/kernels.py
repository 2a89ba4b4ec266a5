"""Whole jobs with each hand-written kernel, beside the same jobs with its library."""

import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
import tensorflow as tf

from tests.bench import data, images, millrace_side, photos
from tests.bench.images_job import descendants
from tests.bench.report import Row
from tests.bench.sample import Sample, cpu_seconds
from tests.bench.tier import INFLATERS, Rounds
from tests.harness.paths import BUILD
from tests.harness.processes import Processes
from tests.harness.tier import Tier

MEASURE = "Records per CPU-second"
LIBJPEG_WORKER = str(BUILD / "tests/bench/worker_with_libjpeg")
ROWS = 4096
PARTS = 8
EPOCHS = 20
JPEG_QUALITIES = (photos.QUALITY, 90, 75)
HDF5_FILTERS: dict[str, dict[str, Any]] = {
    "gzip": {"compression": "gzip"},
    "shuffle, gzip, fletcher32": {"compression": "gzip", "shuffle": True, "fletcher32": True},
}
CHUNK_ROWS = 64


@dataclass(frozen=True)
class Table:
    name: str
    rows: Any
    kind: str  # of list in a tf.Example

    def flags(self, kind: str) -> list[str]:
        return [f"--image_shape={self.rows.shape[1]}x1x1", f"--image_type={kind}", "--keep_uint8"]


def tables() -> Iterator[Table]:
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = np.frombuffer(b"".join(path.read_bytes() for path in sources), np.uint8)
    yield Table("text", np.resize(text, (ROWS, 2048)), "bytes")
    yield Table("floats", np.random.default_rng(0).standard_normal((ROWS, 512), "f4"), "float")
    views = [tf.io.decode_jpeg(encoded, ratio=2).numpy() for encoded, _ in photos.snapshots(256)]
    corners = range(0, 128, 32)
    tiles = [view[y : y + 32, x : x + 32] for view in views for y in corners for x in corners]
    pixels = np.reshape(tiles, (len(tiles), -1))
    yield Table("photographs as bytes", pixels, "bytes")
    yield Table("photographs as integers", pixels, "int64")


def write_records(folder: Path, table: Table) -> None:
    folder.mkdir()
    for part, rows in enumerate(np.array_split(table.rows, PARTS)):
        with tf.io.TFRecordWriter(str(folder / f"part-{part}"), "GZIP") as writer:
            for row in rows:
                example = tf.train.Example()
                values = [row.tobytes()] if table.kind == "bytes" else row.tolist()
                features = example.features.feature
                getattr(features["image"], f"{table.kind}_list").value.extend(values)
                features["label"].int64_list.value.append(0)
                writer.write(example.SerializeToString())


def write_hdf5(folder: Path, table: Table, filters: dict[str, Any], for_library: bool) -> None:
    """N-bit leaves full-width values as they are, and makes a worker use libhdf5 for them."""
    folder.mkdir()
    for part, rows in enumerate(np.array_split(table.rows, PARTS)):
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        if for_library:
            creation.set_filter(h5py.h5z.FILTER_NBIT)
        with h5py.File(folder / f"part-{part}.h5", "w") as file:
            chunks = (CHUNK_ROWS, rows.shape[1])
            file.create_dataset("image", data=rows, chunks=chunks, dcpl=creation, **filters)
            file["label"] = np.zeros(len(rows), np.uint8)


def cpu_seconds_in_all(tier: Tier) -> float:
    pids = [pid for daemon in tier.daemons for pid in (daemon.pid, *descendants(daemon.pid))]
    return millrace_side.reaped_cpu_seconds() + cpu_seconds(pids)


def measure_job(
    processes: Processes,
    folder: Path,
    flags: Sequence[str],
    epochs: int = EPOCHS,
    worker: str = "millrace-worker",
) -> Sample:
    """All of its CPU counts as the servers': the client's, the daemons' and their helpers'."""
    with millrace_side.started_tier(processes, folder, cached=False, worker=worker) as (tier, _):
        before = cpu_seconds_in_all(tier)
        result = millrace_side.read_in_c(tier, folder, *flags, f"--epochs={epochs}")
        cpu_s = cpu_seconds_in_all(tier) - before
    return Sample(result["records"], result["seconds"], cpu_s, 0, server_peak_mb=0, start_s=0)


def inflater_rows(
    processes: Processes, name: str, folder: Path, flags: Sequence[str], count: int
) -> Iterator[Row]:
    """A library's job is ours, with its time for inflating alone in the place of our inflater's."""
    jobs, alone = [], []
    for _ in range(count):
        jobs.append(measure_job(processes, folder, flags).per_cpu_s)
        report = processes.run(BUILD / "tests/bench/bench_inflate", folder, "--rounds=3").json()
        alone.append(report["records_per_cpu_second"])
    for library in INFLATERS:
        theirs = [
            1 / (1 / job - 1 / rates["millrace_inflate"] + 1 / rates[library])
            for job, rates in zip(jobs, alone, strict=True)
        ]
        yield Row(f"{MEASURE}, GZIP TFRecords of {name}", library, jobs, theirs)


def side_by_side(
    what: str, library: str, ours: Callable[[], Sample], theirs: Callable[[], Sample], count: int
) -> Row:
    rounds = Rounds({what: ours, library: theirs}, count, whose="total")
    return rounds.row(f"{MEASURE}, {what}", "per_cpu_s", what, [library])


def hdf5_rows(processes: Processes, table: Table, count: int) -> Iterator[Row]:
    flags = table.flags("float" if table.kind == "float" else "int64")
    for number, (name, filters) in enumerate(HDF5_FILTERS.items()):
        jobs = []
        for for_library in (False, True):
            folder = processes.cwd / f"{table.name}-{number}-{for_library}"
            write_hdf5(folder, table, filters, for_library)
            jobs.append(partial(measure_job, processes, folder, flags))
        yield side_by_side(f"HDF5 of {table.name} ({name})", "libhdf5", jobs[0], jobs[1], count)


def huffman_row(processes: Processes, quality: int, count: int) -> Row:
    snapshots = photos.snapshots(photos.DISTINCT, quality)
    files = photos.write(processes.cwd / f"jpeg-{quality}", snapshots, photos.RECORDS)
    flags = ["--transform", images.TRANSFORM, "--keep_uint8", "--classes=1000"]
    job = partial(measure_job, processes, files.folder, flags, epochs=2)
    theirs = partial(job, worker=LIBJPEG_WORKER)
    return side_by_side(f"JPEG of quality {quality}", "libjpeg-turbo", job, theirs, count)


def compare(processes: Processes, source: Path, count: int) -> list[Row]:
    digits = data.convert(processes, source, processes.cwd / "digits", parts=10)
    gzip, hdf5 = list(inflater_rows(processes, "MNIST", digits.folder, [], count)), list[Row]()
    for table in tables():
        folder = processes.cwd / table.name
        write_records(folder, table)
        gzip += inflater_rows(processes, table.name, folder, table.flags(table.kind), count)
        if table.kind != "int64":
            hdf5 += hdf5_rows(processes, table, count)
    return [*gzip, *hdf5, *(huffman_row(processes, each, count) for each in JPEG_QUALITIES)]
