"""What the Keras and PyTorch sides of the training benchmark share.

Each is a program that prints, as JSON, its steady examples per second in each configuration.
"""

import argparse
import gzip
import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

BATCH_SIZE = 64
SIDE = 28
CLASSES = 10
LEARNING_RATE = 0.001

# Trains a little, and returns on how many examples.
Burst = Callable[[], int]
T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    layers: list[tuple[str, list[int]]]
    pixels: bytearray  # of whole batches only
    labels: bytearray


def read_idx(path: Path) -> bytearray:
    content = path.read_bytes()
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    return bytearray(content[4 + 4 * content[3] :])


def steady_rate(burst: Burst, seconds: float) -> float:
    """Leaves out the first burst, which traces, compiles and allocates."""
    burst()
    examples, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        examples += burst()
    return examples / (time.perf_counter() - began)


def timing_parser(description: str, configurations: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=3, help="for each configuration")
    parser.add_argument("--only", choices=list(configurations), action="append")
    return parser


def job_parser(description: str, configurations: Iterable[str]) -> argparse.ArgumentParser:
    parser = timing_parser(description, configurations)
    parser.add_argument("--layers", required=True, help="as for millrace-trainer")
    parser.add_argument("--images", type=Path, required=True, help="an IDX file")
    parser.add_argument("--labels", type=Path, required=True, help="an IDX file")
    return parser


def read_job(arguments: argparse.Namespace) -> Job:
    items = (item.split(":") for item in arguments.layers.split(","))
    labels = read_idx(arguments.labels)
    count = len(labels) // BATCH_SIZE * BATCH_SIZE
    return Job(
        layers=[(kind, [int(size) for size in sizes]) for kind, *sizes in items],
        pixels=read_idx(arguments.images)[: count * SIDE * SIDE],
        labels=labels[:count],
    )


def print_rates(
    configurations: Mapping[str, Callable[[T], Burst]], job: T, arguments: argparse.Namespace
) -> None:
    names = arguments.only or configurations
    rates = {name: steady_rate(configurations[name](job), arguments.seconds) for name in names}
    print(json.dumps(rates))


def main(configurations: Mapping[str, Callable[[Job], Burst]]) -> None:
    arguments = job_parser(__doc__, configurations).parse_args()
    print_rates(configurations, read_job(arguments), arguments)
