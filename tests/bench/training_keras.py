"""Keras, training on batches that are already in memory as float32."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tests.bench.training_peer import BATCH_SIZE, CLASSES, LEARNING_RATE, SIDE, Burst, Job, main

STEPS_PER_EXECUTION = 100
LAYERS = {
    "conv": partial(layers.Conv2D, activation="relu"),
    "pool": layers.MaxPooling2D,
    "flatten": layers.Flatten,
    "dense": partial(layers.Dense, activation="relu"),
}


def build_model(job: Job) -> keras.Model:
    hidden = [LAYERS[kind](*sizes) for kind, sizes in job.layers]
    return keras.Sequential(
        [keras.Input((SIDE, SIDE, 1)), *hidden, layers.Dense(CLASSES, activation="softmax")]
    )


def make_batches(job: Job) -> tuple[np.ndarray, np.ndarray]:
    images = np.array(job.pixels, np.float32).reshape(-1, BATCH_SIZE, SIDE, SIDE, 1) / 255
    return images, np.array(job.labels, np.int32).reshape(-1, BATCH_SIZE)


def fit_burst(
    model: keras.Model,
    optimizer: keras.Optimizer,
    batches: tuple[np.ndarray, np.ndarray],
    steps: int,
    jit_compile: bool,
) -> Burst:
    model.compile(
        optimizer,
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        steps_per_execution=steps,
        jit_compile=jit_compile,
    )
    iterator = iter(tf.data.Dataset.from_tensor_slices(batches).repeat().prefetch(8))
    model.make_train_function()

    def burst() -> int:
        """Runs what fit() runs, without its set-up for each call and its callbacks."""
        before = int(model.optimizer.iterations.numpy())
        model.train_function(iterator)
        return (int(model.optimizer.iterations.numpy()) - before) * batches[1].shape[1]

    return burst


def prepare(job: Job, jit_compile: bool) -> Burst:
    optimizer = keras.optimizers.SGD(LEARNING_RATE)
    return fit_burst(
        build_model(job), optimizer, make_batches(job), STEPS_PER_EXECUTION, jit_compile
    )


if __name__ == "__main__":
    main(
        {
            "oneDNN": partial(prepare, jit_compile=False),
            "XLA": partial(prepare, jit_compile=True),
        }
    )
