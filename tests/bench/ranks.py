"""Compares two ranks with one, and with TensorFlow's MultiWorkerMirroredStrategy, on two cores."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from tests.bench import report, training
from tests.bench.data import Data, convert
from tests.bench.training import Run
from tests.harness.network import Network, NoNamespaces
from tests.harness.paths import ROOT
from tests.harness.ports import Ports
from tests.harness.processes import Process, Processes

LAYERS = training.MODELS["reference CNN"]
RANKS = 2
CHECKPOINT_STEPS = 10
ONE_RANK = ["--threads", 1]
TWO_RANKS = [*ONE_RANK, "--cluster_size", RANKS]
OUR_RUNS = {
    "one": ONE_RANK,
    "two": TWO_RANKS,
    "apart": ONE_RANK,  # two such at once
    "saving": [*TWO_RANKS, "--checkpoint_steps", CHECKPOINT_STEPS],
}

Start = Callable[..., Process]


@dataclass(frozen=True)
class Setup:
    """What is fixed for the life of TensorFlow's workers."""

    pinned: bool  # each to a core, for which it then sizes its thread pools
    env: dict[str, str] = field(default_factory=dict)


SETUPS = {
    "pinned": Setup(True),
    "pinned, oneDNN held to AVX2": Setup(True, training.AVX2_ONLY),
    "pinned, malloc keeping its memory": Setup(True, training.KEEP_MEMORY),
    "pinned, two ops at once": Setup(True, {"TF_NUM_INTEROP_THREADS": "2"}),
    "not pinned": Setup(False),
}


@dataclass
class Rounds:
    """Each list has a value for each round."""

    ours: dict[str, list[Run]] = field(default_factory=lambda: {name: [] for name in OUR_RUNS})
    peer: list[dict[str, float]] = field(default_factory=list)


@contextmanager
def two_cores() -> Iterator[None]:
    """Holds this process, and all that it starts, to two CPUs that do not share a core."""
    allowed = os.sched_getaffinity(0)
    cores: dict[str, int] = {}
    for cpu in sorted(allowed):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    cpus = list(cores.values()) if len(cores) >= RANKS else sorted(allowed)
    if len(cpus) < RANKS:
        sys.exit(f"the ranks benchmark needs {RANKS} cores")
    os.sched_setaffinity(0, cpus[:RANKS])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def peer_starter(processes: Processes) -> Start:
    """TensorFlow's workers listen on every interface, so they get a network of their own."""
    try:
        return Network(processes, processes.cwd).add_host("peer", "10.9.0.1").start
    except NoNamespaces as cause:
        print(f"TensorFlow's workers will listen on every interface: {cause}", file=sys.stderr)
        return processes.start


def train_mirrored(start: Start, setup: Setup, flags: Sequence[object]) -> dict[str, float]:
    """The examples per second of each way of writing the step."""
    command = [sys.executable, "-m", "tests.bench.ranks_mirrored", *flags]
    env = {**training.PEER_ENVIRONMENT, **training.OLDER_XLA, **setup.env, "PYTHONPATH": str(ROOT)}
    cpus = sorted(os.sched_getaffinity(0))
    with closing(Ports()) as ports:
        cluster = {"worker": [f"127.0.0.1:{ports.take()}" for _ in range(RANKS)]}
        workers = []
        for index in range(RANKS):
            place = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            pin = ["taskset", "--cpu-list", cpus[index]] if setup.pinned else []
            workers.append(start(*pin, *command, env={**env, "TF_CONFIG": place}))
        for worker in workers:
            if worker.wait(training.PEER_TIMEOUT_S) != 0:
                raise RuntimeError(f"TensorFlow's worker failed: {worker!r}")

    first, second = (worker.json() for worker in workers)
    if any(first[step]["weights"] != second[step]["weights"] for step in first):
        raise RuntimeError("TensorFlow's workers ended with different weights")
    return {step: result["rate"] for step, result in first.items()}


def train_peer(start: Start, source: Path, only: Sequence[str]) -> dict[str, float]:
    """Each configuration is named "SETUP: STEP". Naming none runs them all."""
    rates: dict[str, float] = {}
    for name, setup in SETUPS.items():
        steps = [each.removeprefix(f"{name}: ") for each in only if each.startswith(f"{name}: ")]
        if steps or not only:
            found = train_mirrored(start, setup, training.peer_flags(source, LAYERS, steps))
            rates |= {f"{name}: {step}": rate for step, rate in found.items()}
    return rates


def checkpoints(run: Run) -> tuple[int, float]:
    """How many there were, and for how many milliseconds they held training up."""
    found = re.search(r"(\d+) checkpoints? held training up for ([\d.]+) ms", run.log)
    if not found:
        raise RuntimeError(f"the trainer did not say what its checkpoints cost:\n{run.log}")
    return int(found[1]), float(found[2])


def rows(rounds: Rounds, data: Data) -> list[report.Row]:
    one, two, apart = ([run.rate for run in rounds.ours[name]] for name in ("one", "two", "apart"))
    best = [max(rates.values()) for rates in rounds.peer]
    held_ms = [ms / count for count, ms in map(checkpoints, rounds.ours["two"])]
    epoch_ms = [1000 * data.records / rate for rate in two]
    usual_s, saving_s = ([run.seconds for run in rounds.ours[name]] for name in ("two", "saving"))
    saving = f"Seconds, saving every {CHECKPOINT_STEPS} steps"
    return [
        report.Row("Examples/s, two ranks", "one rank", two, one),
        report.Row("Examples/s, two ranks", "two trainers that exchange nothing", two, apart),
        report.Row("Examples/s, two ranks", "MultiWorkerMirroredStrategy", two, best),
        report.Row("Milliseconds held up by a checkpoint", "an epoch", held_ms, epoch_ms),
        report.Row(saving, "saving once an epoch", saving_s, usual_s),
    ]


def added_share(usual: Run, saving: Run, data: Data) -> float:
    """What each further checkpoint added to the wall clock, as a share of an epoch."""
    further = checkpoints(saving)[0] - checkpoints(usual)[0]
    return (saving.seconds - usual.seconds) / max(further, 1) / (data.records / usual.rate)


def details(rounds: Rounds, data: Data) -> str:
    pairs = zip(rounds.ours["two"], rounds.ours["saving"], strict=True)
    shares = [added_share(*pair, data) for pair in pairs]
    lines = [
        f"By the wall clock, a checkpoint costs {median(shares):.2%} of an epoch "
        f"({min(shares):.2%} to {max(shares):.2%}).\n",
        "MultiWorkerMirroredStrategy, in examples/s:",
    ]
    for name in rounds.peer[0]:
        rate = median(rates[name] for rates in rounds.peer if name in rates)
        lines.append(f"- {name}: {report.figure_text(rate)}")
    return "\n".join(lines)


def compare(processes: Processes, source: Path, rounds: int) -> str:
    """`source` is a folder of MNIST's IDX files. Returns Markdown."""
    data = convert(processes, source, processes.cwd / "training-data", parts=10)
    start, results = peer_starter(processes), Rounds()
    with two_cores():
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}", file=sys.stderr, flush=True)
            for name in list(OUR_RUNS)[:: -1 if number % 2 else 1]:
                copies = RANKS if name == "apart" else 1
                run = training.train_on_tier(
                    processes, data, LAYERS, *OUR_RUNS[name], copies=copies
                )
                results.ours[name].append(run)
            results.peer.append(train_peer(start, source, training.contenders(results.peer)))
    return f"{report.table(rows(results, data))}\n\n{details(results, data)}"
