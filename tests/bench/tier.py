"""The tier's rows: Millrace beside tf.data service, and beside its own limits."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench import data, millrace_side
from tests.bench.report import Row
from tests.bench.sample import Sample
from tests.harness.paths import BUILD
from tests.harness.processes import Processes

INFLATERS = ("zlib", "isal", "libdeflate")
LONGER = 10


class Rounds:
    """Takes every measurement once a round, so that a slow spell of the machine hits both sides."""

    def __init__(
        self, measurements: Mapping[str, Callable[[], Sample]], count: int, whose: str = "server"
    ) -> None:
        """Progress is given per CPU-second of the `server`, or else of every process."""
        self._samples: dict[str, list[Sample]] = {name: [] for name in measurements}
        for number in range(count):
            for name in list(measurements)[:: -1 if number % 2 else 1]:
                self._samples[name].append(sample := measurements[name]())
                figure = sample.per_server_cpu_s if whose == "server" else sample.per_cpu_s
                rate = f"{figure:,.0f} records per {whose} CPU-second"
                print(f"round {number + 1} of {count}: {name}: {rate}", file=sys.stderr)

    def values(self, name: str, figure: str) -> list[float]:
        return [getattr(sample, figure) for sample in self._samples[name]]

    def row(self, measure: str, figure: str, ours: str, peers: Sequence[str]) -> Row:
        """Against whichever of the peers does best on this figure."""
        best = max if figure.startswith("per_") else min
        peer = best(peers, key=lambda name: median(self.values(name, figure)))
        return Row(measure, peer, self.values(ours, figure), self.values(peer, figure))


def check_same_records(processes: Processes, files: data.Data) -> None:
    from tests.bench import tf_side

    ours = millrace_side.digest(processes, files)
    theirs = tf_side.digest(processes, files, tf_side.Tuning())
    if ours != theirs or ours[0] != files.records:
        raise RuntimeError(
            f"of {files.records} records, (count, digest) is {ours} from Millrace "
            f"and {theirs} from TensorFlow"
        )
    print(f"both sides deliver the same {files.records:,} records", file=sys.stderr)


def against_tensorflow(processes: Processes, source: Path, count: int) -> list[Row]:
    from tests.bench import tf_side  # here, so that the other parts need not load TensorFlow

    ten = data.convert(processes, source, processes.cwd / "10-parts", parts=10)
    hundred = data.convert(processes, source, processes.cwd / "100-parts", parts=100)
    check_same_records(processes, ten)

    def tensorflow(files: data.Data, **tuning: bool) -> Callable[[], Sample]:
        return partial(tf_side.measure, processes, files, tf_side.Tuning(**tuning))

    tuned = ["tf.data, serial interleave", "tf.data, parallel interleave"]
    tuned_100 = [f"{name}, 100 parts" for name in tuned]
    cached, bulk = "tf.data with .cache()", "tf.data sending uint8 in bulk"
    off, off_100, warm = "Millrace, cache off", "Millrace, 100 parts", "Millrace, cache warm"
    steady = "Millrace, cache off, ten epochs"
    measure_steady = partial(millrace_side.measure, epochs=millrace_side.STEADY_EPOCHS)
    rounds = Rounds(
        {
            tuned[0]: tensorflow(ten),
            off: partial(millrace_side.measure, processes, ten),
            steady: partial(measure_steady, processes, ten),
            tuned[1]: tensorflow(ten, parallel=True),
            bulk: tensorflow(ten, bulk=True),
            warm: partial(measure_steady, processes, ten, cached=True),
            cached: tensorflow(ten, cached=True),
            tuned_100[0]: tensorflow(hundred),
            off_100: partial(millrace_side.measure, processes, hundred),
            tuned_100[1]: tensorflow(hundred, parallel=True),
        },
        count,
    )
    server = "Records per server CPU-second"
    consumer = "Records per second at the consumer, cache off"
    return [
        rounds.row(f"{server}, cache off", "per_server_cpu_s", off, tuned),
        rounds.row(f"{server}, cache off, ten epochs", "per_server_cpu_s", steady, tuned),
        rounds.row(f"{server}, cache off", "per_server_cpu_s", off_100, tuned_100),
        rounds.row(f"{server}, cache off", "per_server_cpu_s", off, [bulk]),
        rounds.row(f"{server}, cache warm", "per_server_cpu_s", warm, tuned),
        rounds.row(f"{server}, cache warm", "per_server_cpu_s", warm, [cached]),
        rounds.row(f"{consumer}, first epoch", "per_second", off, tuned),
        rounds.row(f"{consumer}, ten epochs", "per_second", steady, tuned),
        rounds.row(f"{consumer}, ten epochs", "per_second", steady, [bulk]),
        rounds.row("Records per client CPU-second", "per_client_cpu_s", off, tuned),
        rounds.row("Servers' peak resident MB, cache off", "server_peak_mb", off, tuned),
        rounds.row("Seconds to start", "start_s", off, tuned),
    ]


def against_limits(processes: Processes, source: Path, count: int) -> list[Row]:
    short = data.convert(processes, source, processes.cwd / "short", parts=10)
    long = data.lengthen(short, processes.cwd / "long", LONGER)
    inflate_rates = []

    def measure_short() -> Sample:
        program = BUILD / "tests/bench/bench_inflate"
        report = processes.run(program, short.folder, "--rounds=2").json()
        inflate_rates.append(report["records_per_cpu_second"])
        return millrace_side.measure(processes, short)

    usual, longer = "Millrace on the usual data", f"Millrace on {LONGER} times the data"
    measure_long = partial(millrace_side.measure, processes, long)
    rounds = Rounds({usual: measure_short, longer: measure_long}, count)

    server = "Records per server CPU-second, cache off"
    ours = rounds.values(usual, "per_server_cpu_s")
    return [
        *(
            Row(server, f"inflating alone, {name}", ours, [rates[name] for rates in inflate_rates])
            for name in INFLATERS
        ),
        rounds.row(f"{server}, {LONGER} times the data", "per_server_cpu_s", longer, [usual]),
        rounds.row(f"Records per second, {LONGER} times the data", "per_second", longer, [usual]),
        rounds.row(f"Peak resident MB, {LONGER} times the data", "server_peak_mb", longer, [usual]),
    ]
