"""A dataset as a `tf.data.Dataset`.

    batches = millrace.tensorflow.as_dataset(millrace.Dataset("data/train-*"))
    model.fit(batches.map(lambda batch: (batch["image"], batch["label"])), epochs=3)

This is Millrace's own client, with its promises. TensorFlow's client of the data service needs
nothing from this package.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ._batch import Array, Batch
from ._dataset import Dataset
from ._errors import Error

__all__ = ["as_dataset"]


def as_dataset(dataset: Dataset) -> tf.data.Dataset:
    """Gives this rank's batches as dicts of tensors, with an exact element_spec and cardinality.

    Each iterator reads a new epoch, even if the one before it stopped early. If `dataset` is in
    the middle of an epoch, the result is the rest of that epoch, and can be read once.

    It reads from `dataset`, and not ahead, so `dataset.state_dict()` is the place after the last
    batch taken, unless a later step of the pipeline prefetches.
    """
    specs = {
        name: tf.TensorSpec(shape, tf.string if dtype.hasobject else dtype)
        for name, (shape, dtype) in dataset.spec.items()
    }
    epochs = _Epochs(dataset)

    def read_arrays(index: int) -> list[Array]:
        batch = epochs.read(int(index))
        return [batch[name] for name in specs]

    def read_tensors(index: tf.Tensor) -> dict[str, tf.Tensor]:
        tensors = tf.numpy_function(read_arrays, [index], [spec.dtype for spec in specs.values()])
        for tensor, spec in zip(tensors, specs.values(), strict=True):
            tensor.set_shape(spec.shape)
        return dict(zip(specs, tensors, strict=True))

    # Unlike a generator, a range has a cardinality, and its 0 says when an iterator begins.
    steps = tf.data.Dataset.range(epochs.steps)
    batches = steps.map(tf.autograph.experimental.do_not_convert(read_tensors))
    return batches.with_options(_options())


def _options() -> Any:
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    # The batches are one rank's already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


def _steps_left(dataset: Dataset) -> int:
    whole, short = divmod(
        dataset.records - dataset.consumed, dataset.batch_size * dataset.world_size
    )
    return whole + (short > 0 and dataset.last_step != "drop")


class _Epochs:
    """Answers TensorFlow's iterators, one after another, each of which asks for `steps` batches."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._batches: Iterator[Batch] = iter(())
        self._index = 0
        if dataset.consumed and not _steps_left(dataset):
            dataset.set_epoch(dataset.epoch + 1)
        self._consumed_at_start = dataset.consumed
        self.steps = _steps_left(dataset)

    def read(self, index: int) -> Batch:
        if index == 0:
            self._begin()
        elif index != self._index:
            raise Error("two iterators are reading one millrace dataset: give each its own")
        batch = next(self._batches, None)
        if batch is None:
            raise Error("the epoch ended early: something else has read this millrace dataset")
        self._index = index + 1
        if self._index == self.steps:
            next(self._batches, None)  # ends the epoch, which no iterator will ask for
        return batch

    def _begin(self) -> None:
        dataset = self._dataset
        given = self._index * dataset.batch_size * dataset.world_size
        if self._index < self.steps and 0 < given == dataset.consumed:
            dataset.set_epoch(dataset.epoch + 1)  # the last iterator stopped early
        if dataset.consumed != self._consumed_at_start:
            raise Error(
                f"this tf.data.Dataset was made to start {self._consumed_at_start} records into an "
                f"epoch, and the millrace dataset is now {dataset.consumed} records into epoch "
                f"{dataset.epoch}: call as_dataset again"
            )
        self._batches = iter(dataset)
