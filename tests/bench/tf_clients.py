"""The same TensorFlow client against tf.data service, and against Millrace with its cache off."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.bench import data, millrace_side, tf_side
from tests.bench.report import Row
from tests.bench.sample import Sample
from tests.bench.tf_side import Servers, Tuning
from tests.bench.tier import Rounds
from tests.harness.processes import Processes

PIPELINES = {
    "per record": {
        "serial": Tuning(per_record=True),
        "parallel": Tuning(per_record=True, parallel=True),
    },
    "hand-tuned": {"serial": Tuning(), "parallel": Tuning(parallel=True)},
    "batched by the client": {
        "serial": Tuning(per_record=True, client_batches=True),
        "parallel": Tuning(per_record=True, client_batches=True, parallel=True),
    },
}
FIGURES = {
    "per_server_cpu_s": "Records per server CPU-second",
    "per_second": "Records per second at the client",
}


@contextmanager
def started_millrace(processes: Processes, files: data.Data) -> Iterator[Servers]:
    with millrace_side.started_tier(processes, files.folder, cached=False) as (tier, start_s):
        yield Servers([daemon.pid for daemon in tier.daemons], tier.port, start_s)
        if hits := tier.status()["cache_hits"]:
            raise RuntimeError(f"with its cache off, Millrace served {hits} records from memory")


def check_same_records(processes: Processes, files: data.Data, pipeline: str) -> None:
    tuning = PIPELINES[pipeline]["serial"]
    ours = tf_side.digest(processes, files, tuning, started_millrace)
    theirs = tf_side.digest(processes, files, tuning)
    if ours != theirs or ours[0] != files.records:
        raise RuntimeError(
            f"{pipeline}: of {files.records} records, (count, digest) is {ours} from Millrace "
            f"and {theirs} from TensorFlow"
        )
    print(f"{pipeline}: both sides deliver the same {files.records:,} records", file=sys.stderr)


def measurements(processes: Processes, files: data.Data) -> dict[str, Callable[[], Sample]]:
    """Millrace runs both forms of a pipeline alike, so it is given only the first."""
    measure = partial(tf_side.measure, processes, files)
    named: dict[str, Callable[[], Sample]] = {}
    for pipeline, forms in PIPELINES.items():
        epochs = 1 if forms["serial"].client_batches else millrace_side.STEADY_EPOCHS
        named[f"Millrace, {pipeline}"] = partial(measure, forms["serial"], started_millrace, epochs)
        for form, tuning in forms.items():
            named[f"tf.data, {pipeline}, {form}"] = partial(measure, tuning)
    return named


def compare(processes: Processes, source: Path, count: int) -> list[Row]:
    files = data.convert(processes, source, processes.cwd / "10-parts", parts=10)
    for pipeline in PIPELINES:
        check_same_records(processes, files, pipeline)
    rounds = Rounds(measurements(processes, files), count)
    return [
        rounds.row(
            measure,
            figure,
            f"Millrace, {pipeline}",
            [f"tf.data, {pipeline}, {form}" for form in forms],
        )
        for figure, measure in FIGURES.items()
        for pipeline, forms in PIPELINES.items()
    ]
