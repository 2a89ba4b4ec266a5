"""Image pipelines as people write them, from a stock client through a real tier."""

import numpy as np
import pytest
import tensorflow as tf

from tests.harness import records, tf_client
from tests.harness.tf_client import Policy, as_written, distributed, patiently, plain

Dataset, image_ops = tf.data.Dataset, tf.image
FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}
ANYWHERE = {"bounding_boxes": np.zeros([1, 0, 4]), "use_image_if_no_bounding_boxes": True}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def tier(module_processes, root):
    yield from tf_client.shared_tier(module_processes, root, 1)


@pytest.fixture(scope="module")
def two_workers(module_processes, root):
    yield from tf_client.shared_tier(module_processes, root, 2)


@pytest.fixture(scope="module")
def photos(root):
    """JPEGs of different sizes, so that no batch can go through a map all at once."""
    noise, path = np.random.default_rng(0), str(root / "photos.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for label in range(7):
            pixels = noise.integers(0, 256, (40 + 3 * label, 70 - 5 * label, 3), np.uint8)
            jpeg = tf.io.encode_jpeg(pixels).numpy()
            writer.write(records.example({"image": [jpeg], "label": [label]}))
    return path


def gather(dataset):
    batches = patiently(lambda: [tf.nest.flatten(each) for each in dataset.as_numpy_iterator()])
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def decoded(jpeg):
    return tf.io.decode_jpeg(jpeg, 3)


def resize_flip_and_crop(jpeg, label):
    image = image_ops.random_flip_left_right(image_ops.resize(decoded(jpeg), [36, 36]), seed=1)
    image = image_ops.random_crop(image, [32, 32, 3], seed=2)
    return {"image": image / 255, "label": tf.one_hot(label, 10)}


def inception_crop(jpeg, label):
    begin, size, _ = image_ops.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(jpeg), area_range=[0.08, 1], seed=3, **ANYWHERE
    )
    image = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([begin[:2], size[:2]], 0), 3)
    image = image_ops.random_flip_left_right(image_ops.resize(image, [24, 24]), seed=4)
    return (image - [123.68, 116.78, 103.94]) / [58.4, 57.1, 57.4], label


def stateless(jpeg, label):
    seeds = tf.random.split(tf.stack([label, 7]), 3)
    image = tf.pad(decoded(jpeg), [[4, 4], [4, 4], [0, 0]], "REFLECT")
    image = image_ops.stateless_random_crop(image, [32, 32, 3], seeds[0])
    image = image_ops.stateless_random_flip_up_down(image, seeds[1])
    return image_ops.stateless_random_brightness(image, 0.3, seeds[2])


def quarter_turns(jpeg, label):
    image = image_ops.resize_with_crop_or_pad(image_ops.central_crop(decoded(jpeg), 0.875), 44, 44)
    image = image_ops.rot90(image, tf.random.uniform([], 0, 4, tf.int32, seed=5))
    return image_ops.resize(image, [20, 20], "nearest")


def jitter(jpeg, label):
    image = image_ops.resize_with_pad(tf.io.decode_image(jpeg, 3, expand_animations=False), 20, 20)
    image = image_ops.random_contrast(image / 255, 0.5, 1.5, seed=6)
    image = image_ops.random_hue(image_ops.random_saturation(image, 0.5, 1.5, seed=7), 0.2, seed=8)
    return image_ops.per_image_standardization(image)


def antialiased(jpeg, label):
    return image_ops.resize(decoded(jpeg), [9, 9], antialias=True) / 255


@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (resize_flip_and_crop, 0),
        (inception_crop, 0),
        (stateless, 0),
        (quarter_turns, 0),
        (jitter, 1e-4),
        (antialiased, 1e-5),
    ],
)
def test_with_seeds_one_worker_gives_what_tensorflow_does(tier, photos, change, tolerance):
    def parse_and_change(record):
        parsed = tf.io.parse_single_example(record, FEATURES)
        return change(parsed["image"], parsed["label"])

    dataset = tf.data.TFRecordDataset(photos).map(plain(parse_and_change)).batch(3)
    pairs = zip(gather(distributed(dataset, tier)), gather(as_written(dataset)), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)


def distance(first, second):
    """Kolmogorov and Smirnov's, between the distributions of two samples."""
    places = np.concatenate([first, second])
    shares = [
        np.searchsorted(np.sort(each), places, "right") / len(each) for each in (first, second)
    ]
    return np.abs(shares[0] - shares[1]).max()


def test_without_seeds_each_record_draws_from_tensorflows_distribution(tier):
    @tf.function(autograph=False)
    def in_a_call():
        return tf.random.uniform([], -1, 3)

    def draws(_):
        begin, size, _ = image_ops.sample_distorted_bounding_box([375, 500, 3], **ANYWHERE)
        flipped = image_ops.random_flip_left_right([[[0], [1]]])[0, 0, 0]
        integer = tf.random.uniform([], 2, 9, tf.int64)
        return in_a_call(), tf.random.normal([]), integer, flipped, *tf.unstack(begin)[:2], size[0]

    dataset = Dataset.range(4000).map(plain(draws)).batch(2000)
    pairs = zip(gather(distributed(dataset, tier)), gather(as_written(dataset)), strict=True)
    for ours, theirs in pairs:
        assert distance(ours, theirs) < 0.07  # by chance, less than once in 10^8


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("policy", [Policy.OFF, Policy.DYNAMIC, Policy.DATA, Policy.HINT])
def test_no_worker_or_epoch_repeats_the_draws_of_another(two_workers, policy, seed):
    dataset = Dataset.range(300)
    if policy == Policy.HINT:
        dataset = dataset.shard(tf.data.experimental.SHARD_HINT, tf.data.experimental.SHARD_HINT)
    draw = plain(lambda _: tf.random.uniform([], dtype=tf.float64, seed=seed))
    dataset = distributed(dataset.map(draw).batch(10), two_workers, policy)
    drawn = np.concatenate([gather(dataset)[0] for _ in range(2)])
    assert len(set(drawn)) == len(drawn) == (1200 if policy == Policy.OFF else 600)


@pytest.mark.parametrize("policy", [Policy.DYNAMIC, Policy.DATA])
def test_workers_that_divide_a_random_choice_make_it_alike(two_workers, policy):
    chosen = Dataset.range(3000).filter(plain(lambda _: tf.random.uniform([]) < 0.5))
    dataset = distributed(chosen.enumerate().batch(10), two_workers, policy)
    places, numbers = gather(dataset)
    assert sorted(places) == list(range(len(places)))
    assert (np.diff(numbers[np.argsort(places)]) > 0).all()


def test_an_image_and_its_mask_flip_together_though_a_batch_starts_over(two_workers):
    def flip_image(number):
        image = image_ops.random_flip_left_right([[[0], [1]]], seed=9)[0, 0, 0]
        return image, tf.range(number % 3)  # rows of different lengths cannot be stacked

    def flip_mask(image, _):
        return image, image_ops.random_flip_left_right([[[0], [1]]], seed=9)[0, 0, 0]

    dataset = Dataset.range(100).map(plain(flip_image)).map(plain(flip_mask)).batch(7)
    images, masks = gather(distributed(dataset, two_workers))
    assert images.tolist() == masks.tolist()
    assert set(images) == {0, 1}
