"""What a training run leaves, opened by the real TensorFlow, Keras and TensorBoard."""

import json
import tarfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.harness.training import SIDE, contents, history


def images_of(folder):
    files = sorted(map(str, folder.glob("*.gz")))
    records = list(tf.data.TFRecordDataset(files, "GZIP"))
    parsed = tf.io.parse_example(
        records, {"image": tf.io.FixedLenFeature([SIDE, SIDE, 1], "int64")}
    )
    return parsed["image"].numpy().astype("float32") / 255


def test_checkpoint_exports_and_predictions_agree(train, small_validation, tmp_path):
    train("--optimizer=adam", "--epochs=2", "--cluster_size=2", "--output_path=out")
    lines = train("--predict=-", images=small_validation).stdout.splitlines()
    ours = [json.loads(line)["probabilities"] for line in lines]

    with tarfile.open(tmp_path / "out/model.tar.gz") as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    images = images_of(small_validation)
    served = tf.saved_model.load(tmp_path / "unpacked").signatures["serving_default"]
    model = keras.models.load_model(tmp_path / "unpacked/model.keras")
    np.testing.assert_allclose(served(tf.constant(images))["probabilities"], ours, atol=1e-5)
    np.testing.assert_allclose(model(images), ours, atol=1e-5)

    folder = str(tmp_path / "mnist_model")
    assert tf.train.latest_checkpoint(folder) == f"{folder}/weights-0002"
    reader = tf.train.load_checkpoint(folder)
    keys = [f"layers/{layer}/{kind}" for layer in (0, 3, 4) for kind in ("kernel", "bias")]
    for key, weight in zip(keys, model.get_weights(), strict=True):
        np.testing.assert_array_equal(reader.get_tensor(key), weight, strict=True)
        mean, square = (reader.get_tensor(f"optimizer/{s}/{key}") for s in ("mean", "mean_square"))
        assert mean.shape == square.shape == weight.shape and square.min() >= 0 > mean.min()
    assert reader.get_tensor("optimizer/iterations") == 32
    assert reader.get_tensor("millrace/version") == 2
    assert json.loads(reader.get_tensor("millrace/state").tobytes())["steps"] == 32
    assert reader.get_tensor("millrace/position").tobytes().startswith(b"MRPS")


def test_tensorboard_shows_one_history_across_a_resume(train, small_validation, tmp_path):
    folder = tmp_path / "mnist_model"
    train("--validation", small_validation)
    (folder / "weights-0003.index").unlink()
    train("--validation", small_validation, "--epochs=4", "--learning_rate=0.1")

    curves = EventAccumulator(str(folder)).Reload()
    for tag, values in history(folder).items():
        points = curves.Scalars(tag)
        assert [point.step for point in points] == [32, 64, 96, 128]
        assert [point.value for point in points] == pytest.approx(values, rel=1e-6)
    shares = [point.value for point in curves.Scalars("data_wait_share")]
    assert len(shares) == 4 and all(0 < share < 1 for share in shares)


@pytest.mark.parametrize(
    ("key", "message"),
    [("kernel", "a checkpoint of some other program"), ("millrace/version", "a newer Millrace")],
)
def test_checkpoints_that_are_not_ours_are_left_alone(key, message, train, tmp_path):
    folder = tmp_path / "mnist_model"
    train("--epochs=1")
    values = [tf.constant(99, "int64"), *(tf.zeros(3) for _ in range(40))]
    names = [key, *(f"a/shared/prefix/{i}" for i in range(40))]
    prefix = str(folder / "weights-0002")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * 41, tensors=values)
    before = contents(folder)
    assert message in train(expect=1).stderr
    assert contents(folder) == before
