"""A dataset as a `tf.data.Dataset`, and TensorFlow functions for workers to run.

    batches = millrace.tensorflow.as_dataset(millrace.Dataset("data/train-*"))
    model.fit(batches.map(lambda batch: (batch["image"], batch["label"])), epochs=3)

This is Millrace's own client, with its promises. TensorFlow's client of the data service needs
nothing from this package.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from ._batch import Array, Batch, arrange
from ._dataset import Dataset
from ._errors import Error
from ._features import Record
from ._tf_trace import trace

__all__ = ["as_dataset", "map"]


def map(dataset: Dataset, fn: Callable[..., Any]) -> Dataset:
    """A new dataset, at the same place, whose workers run `fn` on each record without TensorFlow.

    `fn` is traced here. It takes a dict of one record's features, or what the map before it
    returns. A parse function gets the serialized record instead, if the dataset names no features
    or only a `Record`. It returns a dict, a tuple or one tensor, and batches have the same form.
    Random ops draw by the dataset's seed, the epoch and the record, so every run, worker and
    resume gives the same values.
    """
    try:
        return _traced(dataset.replace(), fn)
    except (TypeError, AttributeError):
        stream = dataset._stream
        if not stream.map and stream.request.features is None and not stream.request.transforms:
            with suppress(Exception):  # the first error is the one to show
                return _traced(dataset.replace(features={"record": Record()}), fn)
        raise


def _traced(copy: Dataset, fn: Callable[..., Any]) -> Dataset:
    stream = copy._stream
    try:
        stream.map = trace(fn, stream.columns(), stream.map)
        stream.specs()  # refuses names that clash
    except BaseException:
        copy.close()
        raise
    return copy


def as_dataset(dataset: Dataset) -> tf.data.Dataset:
    """Gives this rank's batches as tensors, with an exact element_spec and cardinality.

    Each iterator reads a new epoch, even if the one before it stopped early. If `dataset` is in
    the middle of an epoch, the result is the rest of that epoch, and can be read once.

    It reads from `dataset`, and not ahead, so `dataset.state_dict()` is the place after the last
    batch taken, unless a later step of the pipeline prefetches.
    """
    specs = {
        name: tf.TensorSpec(shape, tf.string if dtype.hasobject else dtype)
        for name, (shape, dtype) in dataset.spec.items()
    }
    if layout := dataset._stream.layout():
        specs = arrange(layout, specs.__getitem__)
    flat_specs = tf.nest.flatten(specs)
    epochs = _Epochs(dataset)

    def read_arrays(index: int) -> list[Array]:
        return list(tf.nest.flatten(arrange(epochs.read(int(index)), np.asarray)))

    def read_tensors(index: tf.Tensor) -> Any:
        tensors = tf.numpy_function(read_arrays, [index], [spec.dtype for spec in flat_specs])
        for tensor, spec in zip(tensors, flat_specs, strict=True):
            tensor.set_shape(spec.shape)
        return tf.nest.pack_sequence_as(specs, tensors)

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
