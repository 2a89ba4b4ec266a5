"""Batches of NumPy arrays from TFRecord files, served by a Millrace tier.

    import millrace

    dataset = millrace.Dataset("data/train-*", batch_size=64)
    for epoch in range(3):
        for batch in dataset:
            print(batch["label"])

`millrace.transforms` decodes and augments images. `millrace.torch` and `millrace.tensorflow` adapt
a dataset to those frameworks, and are the only modules that import them.
"""

from . import transforms
from ._batch import ArraySpec, Batch
from ._dataset import Dataset
from ._errors import (
    DataError,
    Error,
    ForkError,
    InvalidArgumentError,
    SkippedDataWarning,
    TierShutDownError,
    TierTimeoutError,
    UntrustedError,
)

__all__ = [
    "ArraySpec",
    "Batch",
    "DataError",
    "Dataset",
    "Error",
    "ForkError",
    "InvalidArgumentError",
    "SkippedDataWarning",
    "TierShutDownError",
    "TierTimeoutError",
    "UntrustedError",
    "transforms",
]
