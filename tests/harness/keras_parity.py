"""Runs a saved model through tests/tensorflow/keras_driver, and the same in the real Keras."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tests.harness.paths import BUILD
from tests.harness.processes import Process

Arrays = dict[str, Any]

EXAMPLES = 6
STEPS = 2
# Of an array's largest value; for trained weights, of the largest change.
TOLERANCES = {"start": 0, "evaluation": 2e-5, "training": 2e-5, "gradient": 2e-4, "end": 2e-3}
STANDIN = BUILD / "tests/cuda/libmillrace-cuda-standin.so"


def leaves(model: Any) -> Iterator[Any]:
    for layer in model.layers:
        yield from leaves(layer) if hasattr(layer, "layers") else [layer]


def named_weights(model: Any) -> Arrays:
    return {f"{each.name}/{i}": w for each in leaves(model) for i, w in enumerate(each.weights)}


def disturb_weights(model: Any) -> None:
    """Zeros and ones would hide a tensor that was loaded into another's place."""
    random = np.random.default_rng(2)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape).astype(np.float32))


class Batch:
    def __init__(self, model: Any, loss: Any, examples: int = EXAMPLES) -> None:
        random = np.random.default_rng(1)
        shapes = [(examples, *tensor.shape[1:]) for tensor in model.inputs]
        self.inputs = [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
        self.loss, shape = loss, (examples, *model.output_shape[1:])
        labels = random.integers(0, shape[-1], examples, dtype=np.int32)
        if loss == "sparse_categorical_crossentropy":
            self.truth: Any = labels
        elif loss == "categorical_crossentropy":
            self.truth = np.eye(shape[-1], dtype=np.float32)[labels]
        else:
            self.truth = random.uniform(0, 1, shape).astype(np.float32)

    def to_bytes(self) -> bytes:
        rows = np.hstack([array.reshape(len(array), -1) for array in self.inputs])
        return b"".join([rows.tobytes(), self.truth.tobytes()])


def run_driver(run: Callable[..., Process], folder: Path, batch: Batch, *flags: str) -> Arrays:
    """The driver's arrays, by name."""
    (folder / "batch").write_bytes(batch.to_bytes())
    flags += (f"--examples={len(batch.truth)}", f"--labels={batch.truth.dtype == np.int32}")
    with (folder / "batch").open("rb") as stdin:
        driver = BUILD / "tests/tensorflow/keras_driver"
        environment = {"MILLRACE_CUDA_LIBRARY": str(STANDIN)}
        ended = run(driver, *flags, stdin=stdin.fileno(), env=environment, timeout=600)
    output, at, arrays = ended.stdout_bytes, 0, {}
    while at < len(output):
        end = output.index(b"\n", at)
        name, count = output[at:end].decode().split()
        arrays[name] = np.frombuffer(output, np.float32, int(count), end + 1)
        at = end + 1 + 4 * int(count)
    return arrays


def impose_masks(model: Any, arrays: Arrays) -> None:
    """Keras cannot draw the driver's dropout masks, so it is given them."""
    for layer in leaves(model):
        if (mask := arrays.get(f"mask/{layer.name}")) is not None:

            def drop(x: Any, training: bool = False, kept: Any = mask / (1 - layer.rate)) -> Any:
                return x * kept.reshape(x.shape) if training else x

            layer.call = drop


def run_keras(keras: Any, model: Any, batch: Batch, optimizer: Any = None) -> Arrays:
    """The arrays that the driver should give. With an optimizer, this trains the model."""
    weights, loss_of = named_weights(model), keras.losses.get(batch.loss)
    arrays = {f"start/{name}": weight.numpy() for name, weight in weights.items()}
    inputs = tf.nest.pack_sequence_as(model.input, batch.inputs) if batch.inputs[1:] else None

    def forward(stage: str) -> Any:
        outputs = model(inputs or batch.inputs[0], training=stage == "training")
        loss = tf.reduce_mean(loss_of(batch.truth, outputs))
        arrays.setdefault(f"{stage}/outputs", outputs.numpy())
        arrays.setdefault(f"{stage}/loss", loss.numpy())
        return loss

    forward("evaluation")
    if optimizer:
        trained = {n: w for n, w in weights.items() if any(w is t for t in model.trainable_weights)}
        for _ in range(STEPS):
            with tf.GradientTape() as tape:
                loss = forward("training")
            gradients = tape.gradient(loss, list(trained.values()))
            optimizer.apply_gradients(zip(gradients, trained.values(), strict=True))
            for name, gradient in zip(trained, gradients, strict=True):
                arrays.setdefault(f"gradient/{name}", gradient.numpy())
        arrays |= {f"end/{name}": weight.numpy() for name, weight in weights.items()}
    return arrays


def assert_same(ours: Arrays, theirs: Arrays, looseness: float = 1) -> None:
    slopes = [np.abs(array).max() for name, array in theirs.items() if name.startswith("gradient")]
    for name, expected in theirs.items():
        stage = name.split("/")[0]
        scale = np.abs(expected).max()
        if stage == "gradient":  # that of a bias before a normalisation is nothing but rounding
            scale = max(scale, max(slopes) / 100)
        elif stage == "end":
            scale = np.abs(expected - theirs[name.replace("end", "start", 1)]).max() + 1e-4
        error = np.abs(ours[name] - np.ravel(expected)).max()
        assert error <= TOLERANCES[stage] * looseness * scale, f"{name}: {error} of {scale}"
