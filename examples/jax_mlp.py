"""Trains a two-layer network on MNIST with JAX.

    python examples/jax_mlp.py /data/train --validation /data/test

An epoch's last step is padded and masked. So every batch has one shape, the step is compiled once,
and every record counts once.
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp

import millrace
from millrace import transforms as T

Arrays = dict[str, Any]

LEARNING_RATE = 0.1
PIXELS, HIDDEN, CLASSES = 28 * 28, 128, 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="TFRecord files with `image` and `label`")
    parser.add_argument("--validation", help="the files to score; by default the same")
    parser.add_argument("--encoded", action="store_true", help="images are PNG or JPEG, not lists")
    parser.add_argument("--service", help="the dispatcher; by default a private tier is started")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch_size", type=int, default=128)
    return parser.parse_args()


def open_data(files: str, arguments: argparse.Namespace, shuffle: bool) -> millrace.Dataset:
    decode = T.decode_image(channels=1, height=28, width=28)
    image = decode if arguments.encoded else T.reshape(28, 28, 1)
    return millrace.Dataset(
        files,
        ["image", "label"],
        transforms={"image": [image, T.scale(255)], "label": T.one_hot(CLASSES)},
        batch_size=arguments.batch_size,
        last_step="pad",
        shuffle=shuffle,
        service=arguments.service,
    )


def initial_weights() -> Arrays:
    first, second = jax.random.split(jax.random.key(0))
    normal = jax.nn.initializers.he_normal()
    return {
        "hidden": normal(first, (PIXELS, HIDDEN)),
        "hidden_bias": jnp.zeros(HIDDEN),
        "output": normal(second, (HIDDEN, CLASSES)),
        "output_bias": jnp.zeros(CLASSES),
    }


def logits(weights: Arrays, images: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(images.reshape(-1, PIXELS) @ weights["hidden"] + weights["hidden_bias"])
    return hidden @ weights["output"] + weights["output_bias"]


def mean_loss(weights: Arrays, batch: Arrays) -> jax.Array:
    losses = -(jax.nn.log_softmax(logits(weights, batch["image"])) * batch["label"]).sum(axis=1)
    return losses.mean(where=batch["mask"])


@jax.jit
def train_step(weights: Arrays, batch: Arrays) -> tuple[Arrays, jax.Array]:
    loss, gradients = jax.value_and_grad(mean_loss)(weights, batch)
    return jax.tree.map(lambda w, gradient: w - LEARNING_RATE * gradient, weights, gradients), loss


@jax.jit
def count_right(weights: Arrays, batch: Arrays) -> jax.Array:
    right = logits(weights, batch["image"]).argmax(axis=1) == batch["label"].argmax(axis=1)
    return right.sum(where=batch["mask"])


def main() -> None:
    arguments = parse_arguments()
    train = open_data(arguments.data, arguments, shuffle=True)
    validation = open_data(arguments.validation or arguments.data, arguments, shuffle=False)
    weights = initial_weights()
    for epoch in range(arguments.epochs):
        total = 0.0
        for batch in train:
            weights, loss = train_step(weights, dict(batch))
            total += loss * batch.count
        right = sum(count_right(weights, dict(batch)) for batch in validation)
        print(
            f"epoch {epoch}: loss {total / train.records:.4f}; "
            f"{right} of {validation.records} right",
            flush=True,
        )


if __name__ == "__main__":
    main()
