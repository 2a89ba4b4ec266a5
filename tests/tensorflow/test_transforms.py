"""Our own clients' transforms against the tf.image and Keras code that they stand in for."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import millrace
from tests.harness.records import example, write_records

SIZES = [(75, 100), (100, 67), (33, 200), (20, 21)]


def photograph(height, width):
    coarse = np.random.default_rng(height).uniform(0, 255, (height // 4, width // 4, 3))
    return tf.cast(tf.image.resize(coarse, [height, width]), tf.uint8)


def shorter(image, size):
    height, width, _ = image.shape
    return tf.image.resize(image, [size * side // min(height, width) for side in (height, width)])


def keras_layer(layer):
    return lambda image: layer(tf.image.resize_with_crop_or_pad(image, 30, 40), training=True)


# Steps, what TensorFlow does for them, and the greatest difference.
CASES = [
    ("resize(24, 40)", lambda x: tf.image.resize(x, [24, 40]), 1),
    ("resize(24, 40, nearest)", lambda x: tf.image.resize(x, [24, 40], "nearest"), 0),
    ("resize(24, 40, antialias)", lambda x: tf.image.resize(x, [24, 40], antialias=True), 1.5),
    ("center_crop(40, 50)", lambda x: tf.image.resize_with_crop_or_pad(x, 40, 50), 0),
    ("crop(9, 10, 11, 10) | flip(vertical)", lambda x: x[9:20, 10:20][::-1], 0),
    ("crop(9, 10, 11, 10) | invert | flip", lambda x: tf.bitwise.invert(x)[9:20, 19:9:-1], 0),
    (
        "resize_shorter(32) | center_crop(28, 28) | flip",
        lambda x: tf.image.resize_with_crop_or_pad(shorter(x, 32), 28, 28)[:, ::-1],
        1,
    ),
    # Keras counts turns, and how much more is seen.
    ("center_crop(30, 40) | rotate(36)", keras_layer(keras.layers.RandomRotation((0.1, 0.1))), 1),
    (
        "center_crop(30, 40) | zoom(0.8, constant, 9)",
        keras_layer(keras.layers.RandomZoom((0.25, 0.25), fill_mode="constant", fill_value=9)),
        1,
    ),
]


@pytest.mark.parametrize("encode", [tf.io.encode_jpeg, tf.io.encode_png], ids=["jpeg", "png"])
def test_deterministic_steps(tier, tmp_path, encode):
    files = [encode(photograph(*size)).numpy() for size in SIZES]
    payloads = [example({steps: [file] for steps, _, _ in CASES}) for file in files]
    data = write_records(tmp_path / "data", payloads)
    transforms = {steps: f"decode_image | {steps}" for steps, _, _ in CASES}
    with millrace.Dataset(data, transforms=transforms, shuffle=False, service=tier.address) as ours:
        (batch,) = ours
    for steps, function, tolerance in CASES:
        theirs = np.float32([function(tf.io.decode_image(file, channels=3)) for file in files])
        np.testing.assert_allclose(batch[steps], theirs, rtol=0, atol=tolerance, err_msg=steps)
