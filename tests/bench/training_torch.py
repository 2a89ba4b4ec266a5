"""PyTorch, training on batches that are already in memory as float32."""

import itertools
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import nn

from tests.bench.training_peer import BATCH_SIZE, CLASSES, LEARNING_RATE, SIDE, Burst, Job, main

STEPS_PER_BURST = 20
LAYERS: dict[str, Callable[..., list[nn.Module]]] = {
    "conv": lambda filters, window: [nn.LazyConv2d(filters, window), nn.ReLU(inplace=True)],
    "pool": lambda window: [nn.MaxPool2d(window)],
    "flatten": lambda: [nn.Flatten()],
    "dense": lambda units: [nn.LazyLinear(units), nn.ReLU(inplace=True)],
}


def step_burst(
    forward: Callable[[torch.Tensor], torch.Tensor],
    optimizer: torch.optim.Optimizer,
    batches: Iterator[tuple[torch.Tensor, torch.Tensor]],
    steps: int,
) -> Burst:
    def burst() -> int:
        examples = 0
        for x, y in itertools.islice(batches, steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(x), y).backward()
            optimizer.step()
            examples += len(y)
        return examples

    return burst


def prepare(job: Job, layout: torch.memory_format, compiled: bool = False) -> Burst:
    images = torch.frombuffer(job.pixels, dtype=torch.uint8).reshape(-1, 1, SIDE, SIDE) / 255
    images = images.to(memory_format=layout)
    labels = torch.frombuffer(job.labels, dtype=torch.uint8).long()
    batches = itertools.cycle(zip(images.split(BATCH_SIZE), labels.split(BATCH_SIZE), strict=True))

    hidden = [module for kind, sizes in job.layers for module in LAYERS[kind](*sizes)]
    model = nn.Sequential(*hidden, nn.LazyLinear(CLASSES))
    model(images[:1])  # settles the lazy layers' sizes
    model = model.to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    forward = torch.compile(model) if compiled else model

    return step_burst(forward, optimizer, batches, STEPS_PER_BURST)


def can_compile() -> bool:
    return bool(shutil.which("g++")) and Path(sysconfig.get_path("include"), "Python.h").exists()


def configurations(prepare: Callable[..., Burst]) -> dict[str, Callable[..., Burst]]:
    ways: dict[str, Callable[..., Burst]] = {
        "channels first": partial(prepare, layout=torch.contiguous_format),
        "channels last": partial(prepare, layout=torch.channels_last),
    }
    if can_compile():
        ways["compiled"] = partial(prepare, layout=torch.channels_last, compiled=True)
    return ways


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    main(configurations(prepare))
