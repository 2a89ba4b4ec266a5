"""PyTorch, training the CIFAR-sized CNN on batches that are already in memory as float32."""

import itertools

import torch
from torch import nn

from tests.bench import models_peer as cnn
from tests.bench.training_peer import CLASSES, LEARNING_RATE, Burst
from tests.bench.training_torch import configurations, step_burst


def build_model() -> nn.Module:
    stack: list[nn.Module] = []
    for filters in cnn.BLOCK_FILTERS:
        for _ in range(2):
            stack.append(nn.LazyConv2d(filters, 3, padding=1, bias=False))
            stack += [nn.BatchNorm2d(filters, eps=0.001), nn.ReLU(inplace=True)]
        stack += [nn.MaxPool2d(2), nn.Dropout(cnn.BLOCK_DROPOUT)]
    stack += [nn.Flatten(), nn.LazyLinear(cnn.DENSE_UNITS), nn.ReLU(inplace=True)]
    return nn.Sequential(*stack, nn.Dropout(cnn.DENSE_DROPOUT), nn.LazyLinear(CLASSES))


def prepare(batches: cnn.Batches, layout: torch.memory_format, compiled: bool = False) -> Burst:
    images = [
        torch.from_numpy(x).permute(0, 3, 1, 2).contiguous(memory_format=layout) for x in batches[0]
    ]
    labels = torch.from_numpy(batches[1]).long()
    model = build_model()
    model(images[0])  # settles the lazy layers' sizes
    model = model.to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    forward = torch.compile(model) if compiled else model
    cycle = itertools.cycle(zip(images, labels, strict=True))
    return step_burst(forward, optimizer, cycle, cnn.STEPS_PER_BURST)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    cnn.main(configurations(prepare))
