"""millrace.tensorflow, against a real tier and under Keras."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import millrace
from millrace.tensorflow import as_dataset
from tests.harness import order, records
from tests.harness.certificates import Authority

LENGTHS = [21, 0, 12]
BATCH = 8


@pytest.fixture
def open_data(tier, tmp_path):
    records.write_shards(tmp_path / "data", LENGTHS, pixels=4)
    datasets = []

    def create(files=tmp_path / "data", **options):
        datasets.append(millrace.Dataset(files, batch_size=BATCH, service=tier.address, **options))
        return datasets[-1]

    yield create
    for dataset in datasets:
        dataset.close()


def ids(batches):
    return [batch["id"].numpy().tolist() for batch in batches]


def expected(epoch, rank=0, world=1, start=0):
    return order.steps(order.epoch_order(LENGTHS, epoch)[start:], BATCH, rank, world)


def test_the_spec_the_cardinality_and_the_values_are_the_datasets(open_data):
    for last_step, rows, steps in [("short", None, 3), ("pad", BATCH, 3), ("drop", BATCH, 2)]:
        options = {"last_step": last_step, "rank": 1, "world_size": 2}
        batches = as_dataset(open_data(**options))
        assert batches.element_spec["image"] == tf.TensorSpec([rows, 4], tf.int64)
        assert ("mask" in batches.element_spec) == (last_step == "pad")
        assert batches.cardinality() == steps
        plain = open_data(**options)
        for _ in range(2):
            np.testing.assert_equal(list(batches.as_numpy_iterator()), list(map(dict, plain)))


def test_strings_arrive_whole_and_an_empty_batch_is_allowed(open_data, tmp_path):
    names = [b"a\0", b""] * BATCH + ["né".encode()]
    records.write_records(tmp_path / "names", (records.example({"name": [n]}) for n in names))
    batches = as_dataset(open_data(tmp_path / "names", shuffle=False, rank=1, world_size=2))
    assert batches.element_spec == {"name": tf.TensorSpec([None], tf.string)}
    assert [batch["name"].numpy().tolist() for batch in batches] == [names[:BATCH], []]


def test_each_iterator_reads_a_new_epoch(open_data):
    batches = as_dataset(open_data())
    assert ids(batches.take(2)) == expected(0)[:2]
    assert ids(batches.repeat(2)) == expected(1) + expected(2)
    with pytest.raises(tf.errors.OpError, match="two iterators"):
        list(tf.data.Dataset.zip(batches, batches))


def test_a_state_resumes_with_the_rest_of_its_epoch(open_data):
    first = open_data()
    assert ids(itertools.islice(as_dataset(first).map(dict), 2)) == expected(0)[:2]
    resumed = open_data(rank=0, world_size=2)
    resumed.load_state_dict(first.state_dict())
    rest = as_dataset(resumed)
    assert rest.cardinality() == 2
    assert ids(rest) == expected(0, 0, 2, start=2 * BATCH)
    with pytest.raises(tf.errors.OpError, match="call as_dataset again"):
        ids(rest)
    assert ids(as_dataset(resumed)) == expected(1, 0, 2)


def test_an_error_has_the_workers_message(open_data):
    batches = as_dataset(open_data(transforms={"label": "one_hot(3)"}))
    with pytest.raises(tf.errors.OpError, match=r"part-r-0000\d.gz"):
        list(batches)


def test_keras_trains_on_every_record_once_an_epoch(open_data):
    dataset = open_data(last_step="pad")
    seen = tf.Variable(tf.zeros(sum(LENGTHS), tf.int32))

    def split(batch):
        once = tf.IndexedSlices(tf.cast(batch["mask"], tf.int32), batch["id"])
        with tf.control_dependencies([seen.scatter_add(once)]):
            pixels = tf.cast(batch["image"], tf.float32) / 32
        return pixels, batch["id"], tf.cast(batch["mask"], tf.float32)

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    losses = model.fit(as_dataset(dataset).map(split), epochs=3, shuffle=False, verbose=0).history[
        "loss"
    ]
    assert seen.numpy().tolist() == [3] * sum(LENGTHS)
    assert (dataset.epoch, dataset.consumed) == (3, 0)
    assert losses[2] < losses[0]


def test_tls_is_not_tensorflows_own(new_tier, tmp_path):
    records.write_shards(tmp_path / "data", LENGTHS, pixels=4)
    authority = Authority(tmp_path)
    flags = [authority.trust, *authority.issue("t", "IP:127.0.0.1")]
    tier = new_tier()
    tier.start_dispatcher(*flags)
    tier.start_worker(*flags)
    with millrace.Dataset(tmp_path / "data", service=tier.address, tls_ca=authority.pem) as dataset:
        assert sum(batch.count for batch in dataset) == sum(LENGTHS)
