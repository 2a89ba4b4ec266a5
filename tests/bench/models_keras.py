"""Keras, training the CIFAR-sized CNN on batches that are already in memory as float32."""

from functools import partial

import keras
from keras import layers

from tests.bench import models_peer as cnn
from tests.bench.training_keras import fit_burst
from tests.bench.training_peer import CLASSES, LEARNING_RATE, Burst


def build_model(*preprocessing: keras.Layer) -> keras.Model:
    stack = [keras.Input(cnn.SHAPE), *preprocessing]
    for filters in cnn.BLOCK_FILTERS:
        for _ in range(2):
            stack.append(layers.Conv2D(filters, 3, padding="same", use_bias=False))
            stack += [layers.BatchNormalization(momentum=0.9), layers.ReLU()]
        stack += [layers.MaxPooling2D(2), layers.Dropout(cnn.BLOCK_DROPOUT)]
    stack += [layers.Flatten(), layers.Dense(cnn.DENSE_UNITS, activation="relu")]
    stack += [layers.Dropout(cnn.DENSE_DROPOUT), layers.Dense(CLASSES, activation="softmax")]
    return keras.Sequential(stack)


def architecture_for_bytes() -> str:
    """The same model, scaling its own pixels."""
    return build_model(layers.Rescaling(1 / 255)).to_json()


def prepare(batches: cnn.Batches, jit_compile: bool) -> Burst:
    optimizer = keras.optimizers.Adam(LEARNING_RATE)
    return fit_burst(build_model(), optimizer, batches, cnn.STEPS_PER_BURST, jit_compile)


if __name__ == "__main__":
    cnn.main(
        {
            "oneDNN": partial(prepare, jit_compile=False),
            "XLA": partial(prepare, jit_compile=True),
        }
    )
