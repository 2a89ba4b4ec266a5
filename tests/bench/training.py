"""Compares training fed by a tier with Keras and PyTorch fed from memory, on the same cores."""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import harmonic_mean, median

from tests.bench import report
from tests.bench.data import Data, convert, idx_file
from tests.bench.millrace_side import started_tier
from tests.bench.training_peer import BATCH_SIZE
from tests.harness.paths import BUILD, ROOT
from tests.harness.processes import Processes

MODELS = {
    "reference CNN": "conv:32:3,pool:2,flatten,dense:64",
    "two-convolution CNN": "conv:16:5,pool:2,conv:32:3,pool:2,flatten,dense:128",
}
PYTHONS = {"Keras": Path(sys.executable), "PyTorch": ROOT / ".venv-torch/bin/python"}
PEER_ENVIRONMENT = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "torch-cache"),
}
AVX2_ONLY = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
OLDER_XLA = {"XLA_FLAGS": "--xla_cpu_use_thunk_runtime=false"}
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
EPOCHS = 3
PEER_TIMEOUT_S = 900
# A configuration below this share of its framework's best is not run after the first round.
CONTENDER_SHARE = 0.5


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    # Its configurations again, with settings that it reads only once in a process.
    variants: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)


PEERS = (
    Peer(
        "Keras",
        "tests.bench.training_keras",
        {
            "oneDNN held to AVX2": ("oneDNN", AVX2_ONLY),
            "XLA, older runtime": ("XLA", OLDER_XLA),
        },
    ),
    Peer("PyTorch", "tests.bench.training_torch"),
)


@dataclass
class Rounds:
    """One model's figures, with a value for each round."""

    fed: list[float] = field(default_factory=list)
    from_memory: list[float] = field(default_factory=list)
    peak: list[float] = field(default_factory=list)  # in examples per second
    peers: dict[str, list[dict[str, float]]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class Run:
    rate: float  # over all epochs, the first included
    seconds: float  # of the whole command
    log: str


def train_on_tier(
    processes: Processes, data: Data, layers: str, *flags: object, copies: int = 1
) -> Run:
    """With every record inflated anew in each epoch. Several copies of the job run at once, each in
    an order of its own, and count as one that keeps the pace of the slowest."""
    with (
        tempfile.TemporaryDirectory(dir=processes.cwd) as parent,
        started_tier(processes, data.folder, cached=False) as (tier, _),
    ):
        job = ["--service", tier.address, "--images_labels", data.folder, "--layers", layers]
        job += ["--epochs", EPOCHS, "--batch_size", BATCH_SIZE, "--device", "cpu", *flags]
        folders = [Path(parent, str(copy)) for copy in range(copies)]
        began = time.perf_counter()
        trainers = [
            processes.start(
                "millrace-trainer",
                *job,
                f"--seed={seed}",
                "--model_dir",
                own,
                "--export_dir",
                own / "export",
            )
            for seed, own in enumerate(folders)
        ]
        for trainer in trainers:
            if trainer.wait(PEER_TIMEOUT_S) != 0:
                raise RuntimeError(repr(trainer))
        seconds = time.perf_counter() - began
        histories = [json.loads((own / "history.json").read_text()) for own in folders]
    slowest = min(harmonic_mean(history["examples_per_second"]) for history in histories)
    return Run(copies * slowest, seconds, trainers[0].stderr)


def contenders(earlier: Sequence[dict[str, float]]) -> list[str]:
    """None are named at first, which runs them all."""
    first = earlier[0] if earlier else {}
    return [name for name, rate in first.items() if rate >= CONTENDER_SHARE * max(first.values())]


def peer_flags(source: Path, layers: str, only: Sequence[str] = ()) -> list[object]:
    images, labels = idx_file(source, "train-images"), idx_file(source, "train-labels")
    flags = ["--layers", layers, "--images", images, "--labels", labels]
    return [*flags, *(f"--only={name}" for name in only)]


def train_peer(
    processes: Processes, peer: Peer, flags: Sequence[object], only: Sequence[str]
) -> dict[str, float]:
    def train(names: Sequence[str], env: dict[str, str]) -> dict[str, float]:
        command = [PYTHONS[peer.name], "-m", peer.module, *flags]
        command += [f"--only={name}" for name in names]
        env = {**PEER_ENVIRONMENT, **env}
        return processes.run(*command, cwd=ROOT, env=env, timeout=PEER_TIMEOUT_S).json()

    plain = [name for name in only if name not in peer.variants]
    rates = train(plain, {}) if plain or not only else {}
    for name, (configuration, env) in peer.variants.items():
        if name in only or (not only and configuration in rates):
            rates[name] = train([configuration], env)[configuration]
    return rates


def time_from_memory(processes: Processes, flags: Sequence[object], into: Rounds) -> None:
    alone = processes.run(BUILD / "tests/bench/bench_train", *flags).json()
    into.from_memory.append(alone["examples_per_second"])
    into.peak.append(alone["peak_flops"] / alone["flops_per_example"])


def time_peers(
    processes: Processes, peers: Sequence[Peer], flags: Sequence[object], into: Rounds
) -> None:
    for peer in peers:
        earlier = into.peers[peer.name]
        earlier.append(train_peer(processes, peer, flags, contenders(earlier)))


def run_round(processes: Processes, source: Path, data: Data, layers: str, into: Rounds) -> None:
    into.fed.append(train_on_tier(processes, data, layers).rate)
    time_from_memory(processes, ["--layers", layers], into)
    time_peers(processes, PEERS, peer_flags(source, layers), into)


def rows(model: str, rounds: Rounds) -> list[report.Row]:
    best = {peer: [max(rates.values()) for rates in runs] for peer, runs in rounds.peers.items()}
    faster = [max(rates) for rates in zip(*best.values(), strict=True)]
    measure = f"Examples/s, {model}"
    return [
        report.Row(measure, "the faster peer", rounds.fed, faster),
        *(report.Row(measure, peer, rounds.fed, rates) for peer, rates in best.items()),
    ]


def details(model: str, rounds: Rounds) -> str:
    lines = [f"The {model}, in examples/s:"]
    for peer, runs in rounds.peers.items():
        for name in runs[0]:
            rate = median(rates[name] for rates in runs if name in rates)
            lines.append(f"- {peer}, {name}: {report.figure_text(rate)}")
    peak = max(rounds.peak)
    for how, rates in (("fed by the tier", rounds.fed), ("from memory", rounds.from_memory)):
        share = f", {median(rates) / peak:.0%} of the FMA peak" if peak else ""
        lines.append(f"- Millrace, {how}: {report.figure_text(median(rates))}{share}")
    return "\n".join(lines)


def require_peers() -> None:
    for python in PYTHONS.values():
        if not python.exists():
            sys.exit(f"{python} is missing: run `make setup-torch`")


def compare(processes: Processes, source: Path, rounds: int) -> str:
    """`source` is a folder of MNIST's IDX files. Returns Markdown."""
    require_peers()
    data = convert(processes, source, processes.cwd / "training-data", parts=10)
    results = {model: Rounds() for model in MODELS}
    for number in range(rounds):
        for model, layers in MODELS.items():
            print(f"round {number + 1} of {rounds}: the {model}", file=sys.stderr, flush=True)
            run_round(processes, source, data, layers, results[model])
    table = report.table([row for item in results.items() for row in rows(*item)])
    return "\n\n".join([table, *(details(*item) for item in results.items())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder of MNIST's IDX files")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as work,
        closing(Processes(logs=Path(work), cwd=Path(work))) as processes,
    ):
        print(compare(processes, arguments.mnist.resolve(), arguments.rounds))


if __name__ == "__main__":
    main()
