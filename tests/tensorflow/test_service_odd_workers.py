"""TensorFlow's clients when a worker lacks the files, has others, or has a failing disk."""

import errno
import gzip
import itertools
import os
from collections import Counter

import pytest
import tensorflow as tf

from tests.harness import records
from tests.harness.bucket_mock import BucketMock
from tests.harness.failing_disk import FailingDisk
from tests.harness.own_view import own_view
from tests.harness.tf_client import Policy, as_written, distributed, first, numbers
from tests.harness.waiting import wait_until

LENGTHS = [200] * 4
ALL = dict.fromkeys(range(800), 1)


def ids_of(paths):
    spec = {"id": tf.io.FixedLenFeature([], tf.int64)}
    files = tf.data.TFRecordDataset([str(path) for path in paths])
    return files.batch(100).map(lambda batch: tf.io.parse_example(batch, spec)["id"])


def epoch(tier, paths, policy):
    return Counter(numbers(as_written(distributed(ids_of(paths), tier, policy))))


@pytest.fixture
def paths(tmp_path):
    return records.write_shards(tmp_path / "data", LENGTHS, pixels=1, compression="NONE")


def test_a_worker_without_the_files_takes_no_part_until_it_has_them(new_tier, paths, tmp_path):
    (tmp_path / "own").mkdir()
    tier = new_tier().start()
    tier.start_worker(prefix=own_view(tmp_path / "data", tmp_path / "own"))
    tier.wait_for_workers(2)
    for policy in (Policy.OFF, Policy.DYNAMIC, Policy.FILE):
        assert epoch(tier, paths, policy) == ALL, policy
    assert "No such file" in tier.set_aside()[0]

    records.write_shards(tmp_path / "own", LENGTHS, pixels=1, compression="NONE")
    wait_until(lambda: not tier.set_aside(), "it to be taken back")
    assert epoch(tier, paths, Policy.OFF) == dict.fromkeys(ALL, 2)


def test_a_different_copy_is_not_served(new_tier, paths, tmp_path):
    own = records.write_shards(tmp_path / "own", LENGTHS, pixels=1, compression="NONE")
    own[2].write_bytes(own[3].read_bytes())
    tier = new_tier()
    tier.start_dispatcher()
    tier.start_worker(prefix=own_view(tmp_path / "data", tmp_path / "own"))
    with pytest.raises(tf.errors.FailedPreconditionError, match="copy of the file differs"):
        epoch(tier, paths, Policy.DYNAMIC)
    tier.start_worker()
    tier.wait_for_workers(2)
    assert epoch(tier, paths, Policy.DYNAMIC) == ALL


@pytest.mark.parametrize("cache_mb", [0, 64])
def test_a_disk_error_that_passes_loses_nothing(new_tier, paths, tmp_path, cache_mb):
    disk, tier = FailingDisk(tmp_path / "order"), new_tier()
    tier.start_dispatcher()
    tier.start_worker(f"--cache_mb={cache_mb}", env=disk.environment)
    iterator = iter(as_written(distributed(ids_of(paths * 100), tier, Policy.OFF)))
    got = first(iterator, 1)
    paths[0].touch()
    disk.fail("open" if cache_mb else "read", errno.ESTALE, once=True)
    assert Counter(got + numbers(iterator)) == dict.fromkeys(ALL, 100)
    assert not disk.is_failing


def test_a_worker_whose_disk_has_failed_takes_no_part(new_tier, paths, tmp_path):
    disk, tier = FailingDisk(tmp_path / "order"), new_tier().start()
    disk.fail("read", errno.EIO)
    tier.start_worker(env=disk.environment)
    tier.wait_for_workers(2)
    assert epoch(tier, paths, Policy.DYNAMIC) == ALL
    wait_until(tier.set_aside, "it to be set aside")


def test_a_replaced_file_is_not_served_from_the_cache(new_tier, tmp_path):
    tier = new_tier().start()
    for start in (1000, 2000):
        examples = (records.example({"id": [start + i]}) for i in range(200))
        path = records.write_records(tmp_path / "part", examples, "NONE")
        os.utime(path, (1, 1))
        assert sorted(epoch(tier, [path], Policy.OFF)) == [*range(start, start + 200)]


@pytest.fixture
def spoiling_store(tmp_path):
    """The environment for a store that flips a bit in its first reply with data."""
    with BucketMock(tmp_path) as bucket:
        turns = itertools.count()
        bucket.spoils = lambda key, size: size > 1 and next(turns) == 0
        keys = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
        yield keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket.server_port}"}
        assert next(turns) > 1
        bucket.shutdown()


@pytest.mark.parametrize("cache_mb", [0, 64])
def test_spoilt_bytes_from_a_store_are_fetched_again(new_tier, paths, spoiling_store, cache_mb):
    tier = new_tier(["s3://bucket/data"])
    tier.start_dispatcher(env=spoiling_store)
    tier.start_worker(f"--cache_mb={cache_mb}", env=spoiling_store)
    assert epoch(tier, [f"s3://bucket/data/{path.name}" for path in paths], Policy.OFF) == ALL


def test_no_spoilt_line_of_a_compressed_file_is_given(new_tier, tmp_path, spoiling_store):
    lines = [b"%d" % n for n in range(800)]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/text").write_bytes(gzip.compress(b"\n".join(lines), compresslevel=0))
    tier = new_tier(["s3://bucket/data"])
    tier.start_dispatcher(env=spoiling_store)
    tier.start_worker(env=spoiling_store)
    text = tf.data.TextLineDataset("s3://bucket/data/text", "GZIP")
    assert [line.numpy() for line in as_written(distributed(text, tier, Policy.OFF))] == lines
