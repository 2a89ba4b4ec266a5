"""Batches of NumPy arrays from TFRecord files, served by a Millrace tier.

    import millrace

    dataset = millrace.Dataset("data/train-*", batch_size=64)
    for epoch in range(3):
        for batch in dataset:
            print(batch["label"])

`millrace.transforms` decodes and augments images. `millrace.torch` and `millrace.tensorflow` adapt
a dataset to those frameworks, and are the only modules that import them. `millrace.Launcher` trains
a Keras model with millrace-trainer, under mpirun.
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
    TrainingError,
    UntrustedError,
)
from ._features import Encoded, Feature, Fixed, Padded, Ragged, Record
from ._launcher import Launcher
from ._tier import PrivateTier

__version__ = "0.1.0"

__all__ = [
    "ArraySpec",
    "Batch",
    "DataError",
    "Dataset",
    "Encoded",
    "Error",
    "Feature",
    "Fixed",
    "ForkError",
    "InvalidArgumentError",
    "Launcher",
    "Padded",
    "PrivateTier",
    "Ragged",
    "Record",
    "SkippedDataWarning",
    "TierShutDownError",
    "TierTimeoutError",
    "TrainingError",
    "UntrustedError",
    "transforms",
]
