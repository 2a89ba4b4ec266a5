"""Maps as people write them: TensorFlow's functions expand to many ops, run a batch at a time."""

import numpy as np
import pytest
import tensorflow as tf

from tests.harness import records, tf_client
from tests.harness.tf_client import as_written, distributed, plain

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 4, 6, 3))
FEATURES = {
    "image": tf.io.FixedLenFeature([4, 6, 3], tf.int64),
    "label": tf.io.FixedLenFeature([], tf.int64),
    "tags": tf.io.VarLenFeature(tf.int64),
}


@tf.function(autograph=False)
def scaled_with_constant(image):
    return tf.cast(image, tf.float32) / 255, tf.constant([6, -1])


def padded_tags(parsed):
    tags = tf.sparse.to_dense(parsed["tags"])
    return tf.pad(tags, [[0, 5 - tf.shape(tags)[0]]])


MAPS = {
    "standardize": lambda p: tf.image.per_image_standardization(p["image"]),
    "pad": lambda p: tf.image.pad_to_bounding_box(p["image"], 1, 2, 8, 8),
    "crop or pad": lambda p: tf.image.resize_with_crop_or_pad(p["image"], 6, 4),
    "crop by the label": lambda p: tf.image.crop_to_bounding_box(
        p["image"], tf.cast(p["label"] % 2, tf.int32), 1, 2, 2
    ),
    "flip": lambda p: tf.image.flip_left_right(p["image"]),
    "convert": lambda p: tf.image.convert_image_dtype(tf.cast(p["image"], tf.uint8), tf.float32),
    "clip": lambda p: tf.clip_by_value(p["image"] - 128, -9, p["label"]),
    "channels": lambda p: tf.stack(tf.unstack(p["image"], axis=-1)[::-1]),
    "one-hot": lambda p: tf.one_hot(p["label"], 10),
    "look up": lambda p: tf.gather(tf.constant(np.arange(256.0) ** 2), p["image"]),
    "tags": padded_tags,
    "a shape from a call": lambda p: tf.reshape(*scaled_with_constant(p["image"])),
    "choose": lambda p: tf.cond(p["label"] > 2, lambda: p["image"], lambda: -p["image"]),
}


@pytest.fixture(scope="module")
def tier(module_processes, tmp_path_factory):
    yield from tf_client.shared_tier(module_processes, tmp_path_factory.mktemp("root"), 1)


@pytest.mark.parametrize("name", MAPS)
def test_a_map_before_a_batch_gives_what_tensorflows_does(tier, name):
    examples = [
        records.example({"image": image.ravel().tolist(), "label": [i], "tags": [i] * (1 + i % 4)})
        for i, image in enumerate(IMAGES)
    ]
    change = plain(lambda record: MAPS[name](tf.io.parse_single_example(record, FEATURES)))
    dataset = tf.data.Dataset.from_tensor_slices(examples).map(change).batch(3)
    ours = np.concatenate(list(distributed(dataset, tier)))
    theirs = np.concatenate(list(as_written(dataset)))
    tolerance = 1e-5 if name == "standardize" else 0
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)
