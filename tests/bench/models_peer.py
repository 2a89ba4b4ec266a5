"""The CIFAR-sized CNN, and what its Keras and PyTorch sides share."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tests.bench.training_peer import Burst, print_rates, timing_parser

SHAPE = (32, 32, 3)
# Each block is two 3x3 convolutions, each normalised and rectified, and then pooling and dropout.
BLOCK_FILTERS = (32, 64)
BLOCK_DROPOUT = 0.25
DENSE_UNITS = 512
DENSE_DROPOUT = 0.5
BATCH_SIZE = 100
STEPS_PER_BURST = 10

# Float32 images and their labels, with a leading axis of batches.
Batches = tuple[np.ndarray, np.ndarray]


def main(configurations: Mapping[str, Callable[[Batches], Burst]]) -> None:
    parser = timing_parser(__doc__, configurations)
    parser.add_argument("--data", type=Path, required=True, help="an .npz of features and labels")
    arguments = parser.parse_args()
    with np.load(arguments.data) as data:
        images = data["features"].astype(np.float32).reshape(-1, BATCH_SIZE, *SHAPE) / 255
        labels = data["labels"].astype(np.int32).reshape(-1, BATCH_SIZE)
    print_rates(configurations, (images, labels), arguments)
