"""The tier benchmark runs, and notices when the two sides differ. Its figures are not judged."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.bench import (
    data,
    images,
    images_tf,
    millrace_side,
    photos,
    python_client,
    tf_clients,
    tf_side,
)
from tests.bench.report import Row
from tests.harness import records
from tests.harness.mnist import write_mnist
from tests.harness.paths import ROOT


def test_a_row_gives_the_median_and_range_of_each_rounds_ratio():
    row = Row("speed", "peer", ours=[1000, 123456, 30], theirs=[100, 10000, 120])
    assert row.cells() == ["speed", "peer", "1,000", "120", "10x", "1/4 to 12.3x"]


@pytest.mark.parametrize("tuning", [{"parallel": True}, {"cached": True}, {"bulk": True}], ids=str)
def test_each_tuning_delivers_the_records_that_millrace_does(processes, tmp_path, tuning):
    records.write_shards(tmp_path / "data", [70, 0, 45])
    files = data.Data(tmp_path / "data", 115)
    theirs = tf_side.digest(processes, files, tf_side.Tuning(**tuning))
    assert theirs[0] == 115
    assert millrace_side.digest(processes, files) == theirs


@pytest.mark.parametrize("client_batches", [False, True])
def test_a_stock_client_gets_the_records_that_ours_does(processes, tmp_path, client_batches):
    records.write_shards(tmp_path / "data", [70, 0, 45])
    files = data.Data(tmp_path / "data", 115)
    tuning = tf_side.Tuning(per_record=True, client_batches=client_batches)
    stock = tf_side.digest(processes, files, tuning, tf_clients.started_millrace)
    assert stock == millrace_side.digest(processes, files)


def test_the_python_client_is_timed_on_the_records_that_ours_gets(processes, tmp_path):
    records.write_shards(tmp_path / "data", [70, 0, 45])
    python_client.check_same_records(processes, data.Data(tmp_path / "data", 115))


def test_the_digest_notices_one_other_record(processes, tmp_path):
    digests = set()
    for last in (2, 3):
        folder = tmp_path / str(last)
        records.write_records(folder / "part-0", map(records.numbered_example, [0, 1, last]))
        digests.add(millrace_side.digest(processes, data.Data(folder, 3)))
    assert len(digests) == 2


def test_tensorflow_is_timed_over_an_epoch_of_full_batches(processes, tmp_path):
    records.write_shards(tmp_path / "data", [100, 20])
    sample = tf_side.measure(processes, data.Data(tmp_path / "data", 120), tf_side.Tuning())
    assert sample.records == 128
    assert sample.server_peak_mb > 0


def test_both_sides_of_the_images_part_crop_alike(processes, tmp_path):
    """Red rises from left to right, so each crop shows its width and whether it was flipped."""
    ramp = np.zeros((192, 256, 3), np.uint8)
    ramp[..., 0] = np.arange(256)
    encoded = tf.io.encode_jpeg(ramp, quality=98).numpy()
    files = photos.write(tmp_path, [(encoded, 7)], records=64)
    assert images.measure_millrace(processes, files).records == 64 * images.EPOCHS

    processes.run("millrace", "preview", files.folder, "--transform", images.TRANSFORM)
    sheet = tf.io.decode_png((tmp_path / "preview.png").read_bytes()).numpy()
    ours = sheet[100::242, 4:, 0].reshape(64, 228)[:, :224]
    tf.random.set_seed(0)
    record = records.example({"image": [encoded], "label": [7]})
    prepared = tf.data.Dataset.from_tensors(record).repeat(64).map(images_tf.prepare).batch(64)
    theirs = prepared.get_single_element()[0].numpy()[:, 100, :, 0]
    tf.random.set_seed(None)

    rises = [rows[:, -1].astype(int) - rows[:, 0] for rows in (ours, theirs)]
    assert all(16 < (rise < 0).sum() < 48 for rise in rises)
    assert 0.9 < abs(rises[0]).mean() / abs(rises[1]).mean() < 1.3


def test_the_driver_prints_a_table(run, tmp_path):
    command = [sys.executable, "-m", "tests.bench", "--only=limits", "--rounds=2"]
    result = run(*command, cwd=ROOT, env={"MNIST": str(write_mnist(tmp_path / "mnist"))})
    rows = [line for line in result.stdout.splitlines() if " to " in line]
    assert len(rows) == 6
    assert "inflating alone, libdeflate" in result.stdout
