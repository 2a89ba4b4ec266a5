"""Compares a Keras model, trained from HDF5 files through a tier, with Keras and PyTorch fed from
memory, on the same cores."""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import harmonic_mean

import h5py
import numpy as np

from tests.bench import report, training
from tests.bench.data import idx_file
from tests.bench.millrace_side import started_tier
from tests.bench.models_peer import BATCH_SIZE, SHAPE
from tests.bench.training import AVX2_ONLY, OLDER_XLA, Peer
from tests.bench.training_peer import LEARNING_RATE, SIDE, read_idx
from tests.harness.processes import Processes

NAME = "CIFAR-sized CNN"
EXAMPLES = 10_000
FILES = 10
# A trainer that was fast by leaving work out would not get here.
ACCURACY_MIN = 0.8
# A batch's activations are so large that glibc would map them anew at every step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
PEERS = (
    Peer(
        "Keras",
        "tests.bench.models_keras",
        {
            "oneDNN, malloc keeping its memory": ("oneDNN", KEEP_MEMORY),
            "oneDNN held to AVX2, the same": ("oneDNN", KEEP_MEMORY | AVX2_ONLY),
            "XLA, older runtime, the same": ("XLA", KEEP_MEMORY | OLDER_XLA),
        },
    ),
    Peer(
        "PyTorch",
        "tests.bench.models_torch",
        {
            "channels last, malloc keeping its memory": ("channels last", KEEP_MEMORY),
            "compiled, the same": ("compiled", KEEP_MEMORY),
        },
    ),
)


@dataclass(frozen=True)
class Inputs:
    model: Path
    folder: Path  # of HDF5 files
    arrays: Path  # the same examples, for the peers


def coloured_digits(source: Path) -> tuple[np.ndarray, np.ndarray]:
    """MNIST's digits at CIFAR's size, each in a colour of its own, on noise."""
    random = np.random.default_rng(0)
    digits = np.frombuffer(read_idx(idx_file(source, "train-images")), np.uint8)
    digits = digits.reshape(-1, SIDE, SIDE, 1)[:EXAMPLES]
    labels = np.frombuffer(read_idx(idx_file(source, "train-labels")), np.uint8)[:EXAMPLES]
    images = random.integers(0, 64, (len(digits), *SHAPE), np.uint8)
    colours = random.uniform(0.25, 0.75, (len(digits), 1, 1, SHAPE[2])).astype(np.float32)
    margin = (SHAPE[0] - SIDE) // 2
    images[:, margin:-margin, margin:-margin] += (digits * colours).astype(np.uint8)
    whole = len(labels) // BATCH_SIZE * BATCH_SIZE
    return images[:whole], labels[:whole]


def write_inputs(source: Path, work: Path) -> Inputs:
    from tests.bench.models_keras import architecture_for_bytes  # which loads TensorFlow

    inputs = Inputs(work / "cnn.json", work / "hdf5", work / "examples.npz")
    inputs.model.write_text(architecture_for_bytes())
    images, labels = coloured_digits(source)
    np.savez(inputs.arrays, features=images, labels=labels)
    inputs.folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(labels)), FILES)):
        with h5py.File(inputs.folder / f"part-{number}.h5", "w") as file:
            chunks = (min(len(rows), BATCH_SIZE), *SHAPE)
            file.create_dataset("features", data=images[rows], chunks=chunks, compression="gzip")
            file.create_dataset("labels", data=labels[rows])
    return inputs


def train_on_tier(processes: Processes, inputs: Inputs) -> float:
    """Examples per second over all epochs, with every chunk inflated anew in each."""
    with (
        tempfile.TemporaryDirectory(dir=processes.cwd) as own,
        started_tier(processes, inputs.folder, cached=False) as (tier, _),
    ):
        job = ["--service", tier.address, "--images_labels", inputs.folder, "--model", inputs.model]
        job += ["--features_name", "features", "--labels_name", "labels", "--device", "cpu"]
        job += ["--divisor", 1]  # the model scales the pixels
        job += ["--optimizer", "adam", "--learning_rate", LEARNING_RATE, "--batch_size", BATCH_SIZE]
        job += [
            "--epochs",
            training.EPOCHS,
            "--model_dir",
            own,
            "--export_dir",
            Path(own, "export"),
        ]
        processes.run("millrace-trainer", *job, timeout=training.PEER_TIMEOUT_S)
        history = json.loads(Path(own, "history.json").read_text())
    if not history["accuracy"][-1] >= ACCURACY_MIN:
        raise RuntimeError(f"the model did not learn: its accuracy went {history['accuracy']}")
    return harmonic_mean(history["examples_per_second"])


def run_round(processes: Processes, inputs: Inputs, into: training.Rounds) -> None:
    into.fed.append(train_on_tier(processes, inputs))
    alone = ["--model", inputs.model, "--optimizer=adam", f"--batch_size={BATCH_SIZE}"]
    training.time_from_memory(processes, [*alone, "--seconds=3"], into)
    training.time_peers(processes, PEERS, ["--data", inputs.arrays], into)


def compare(processes: Processes, source: Path, rounds: int) -> str:
    """`source` is a folder of MNIST's IDX files. Returns Markdown."""
    training.require_peers()
    inputs = write_inputs(source, processes.cwd)
    results = training.Rounds()
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}: the {NAME}", file=sys.stderr, flush=True)
        run_round(processes, inputs, results)
    return f"{report.table(training.rows(NAME, results))}\n\n{training.details(NAME, results)}"
