"""--model: how records reach a Keras model's inputs and its loss, and its checkpoints."""

import json
import re

import numpy as np
import pytest

from tests.harness import png, trials
from tests.harness.paths import is_sanitized
from tests.harness.records import example, write_records
from tests.harness.training import SMALL, exported, results
from tests.harness.trials import input_layer, layer, one_hot, squares, write_file, write_model

NAMES = ["--image_feature=x", "--label_feature=y"]


@pytest.fixture
def fit(run):
    def run_trainer(*flags, name="a", **options):
        folders = [f"--model_dir={name}", f"--export_dir={name}"]
        quick = ["--device=cpu", "--threads=2", "--batch_size=16", "--epochs=2"]
        return run("millrace-trainer", *folders, *quick, *flags, **options)

    return run_trainer


@pytest.fixture
def cnn(tmp_path):
    return f"--model={write_model(tmp_path / 'cnn.json', trials.small_cnn())}"


def predictions(fit, *flags, **options):
    lines = fit("--predict=-", *flags, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_a_model_file_trains_as_its_layers_do(fit, cnn, small_data, tmp_path):
    fit(cnn, "--images_labels", small_data)
    fit(*SMALL, "--images_labels", small_data, name="b")
    assert results(tmp_path / "a") == results(tmp_path / "b")


def test_the_way_of_storing_examples_does_not_matter(fit, cnn, tmp_path):
    images, labels = squares(70)
    pixels = (images * 255).astype("uint8")
    hot = one_hot(labels)
    write_file(tmp_path / "bytes.h5", {"x": pixels, "y": labels})
    write_file(tmp_path / "flat.h5", {"x": pixels.reshape(70, -1).astype(">i4"), "y": hot > 0})
    write_file(tmp_path / "floats.h5", {"x": pixels / np.float32(255), "y": labels[:, None] * 1.0})
    write_file(tmp_path / "groups.h5", {"x/only": pixels[..., 0], "y/only": hot})
    rows = zip(pixels, hot, strict=True)
    write_records(
        tmp_path / "png", (example({"x": [png.encode(x)], "y": y.tolist()}) for x, y in rows)
    )

    fit(*SMALL, *NAMES, "--images_labels=flat.h5", name="layers")
    expected = results(tmp_path / "layers")["loss"]
    for index, data in enumerate(["bytes.h5", "flat.h5", "floats.h5", "groups.h5", "png"]):
        fit(cnn, *NAMES, f"--images_labels={data}", name=index)
        assert results(tmp_path / str(index))["loss"] == pytest.approx(expected, rel=1e-5), data


def test_a_transform_can_put_the_channels_first(fit, tmp_path):
    layers = [input_layer("x", 3, 2, 4), layer("Flatten", "flat", "x")]
    write_model(tmp_path / "m.json", [*layers, layer("Dense", "out", "flat", units=2)])
    pixels = np.random.default_rng(0).integers(256, size=(20, 2, 4, 3), dtype="uint8")
    write_records(tmp_path / "png", (example({"x": [png.encode(x)], "y": [1]}) for x in pixels))
    write_file(tmp_path / "last.h5", {"x": pixels, "y": [1] * 20})
    write_file(tmp_path / "first.h5", {"x": pixels.transpose(0, 3, 1, 2), "y": [1] * 20})
    job = ["--model=m.json", *NAMES]
    assert (
        "2x4x3 values, but the model takes 3x2x4"
        in fit(*job, "--images_labels=last.h5", expect=1).stderr
    )
    fit(*job, "--images_labels=first.h5")
    for index, data in enumerate(["png", "last.h5"]):
        fit(*job, f"--images_labels={data}", "--transform=channels_first", name=index)
        assert results(tmp_path / str(index))["loss"] == pytest.approx(
            results(tmp_path / "a")["loss"]
        )


def test_dropout_is_keyed_by_record(fit, small_data, tmp_path):
    write_model(tmp_path / "drop.json", trials.small_cnn(dropout=0.5))
    job = ["--model=drop.json", "--images_labels", small_data, "--learning_rate=0.1"]
    fit(*job, "--batch_size=24")
    fit(*job, "--batch_size=8", "--cluster_size=3", name="b")
    assert results(tmp_path / "b")["loss"] == pytest.approx(results(tmp_path / "a")["loss"], 1e-4)

    # With the weights and the order held still, only the masks can change the loss.
    fit(*job, "--learning_rate=0", "--shuffle=none", name="still")
    first, second = results(tmp_path / "still")["loss"]
    assert first != pytest.approx(second, rel=1e-5)

    fit(*job, "--batch_size=24", "--epochs=1", name="resumed")
    fit(*job, "--batch_size=24", name="resumed")
    assert exported(tmp_path / "resumed") == exported(tmp_path / "a")


def test_several_inputs_and_real_targets(fit, tmp_path):
    layers = [input_layer("left", 2), input_layer("right", 3)]
    layers += [layer("Concatenate", "both", "left", "right", axis=-1)]
    write_model(tmp_path / "sum.json", [*layers, layer("Dense", "out", "both", units=2)])
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=(200, 2)).astype("float32"), rng.integers(-2, 3, size=(200, 3))
    wanted = (np.hstack([left, right]) @ rng.normal(size=(5, 2))).astype("float32")
    write_file(tmp_path / "d.h5", {"x/b": right, "x/a": left, "y": wanted})
    fit("--model=sum.json", "--images_labels=d.h5", *NAMES, "--learning_rate=0.2", "--epochs=6")

    lines = predictions(fit, "--images_labels=d.h5", "--evaluate")
    assert set(lines[0]) == {"record", "target", "outputs"}
    np.testing.assert_allclose([line["outputs"] for line in lines], wanted, atol=1e-3)
    np.testing.assert_array_equal(np.float32([line["target"] for line in lines]), wanted)

    rows = zip(left.tolist(), right.tolist(), strict=True)
    write_records(tmp_path / "unlabelled", (example({"q": a, "p": b}) for a, b in rows))
    again = predictions(fit, "--images_labels=unlabelled", "--image_feature=q,p")
    assert [line["outputs"] for line in again] == [line["outputs"] for line in lines]

    for names, message in [
        ("x/a", "'x/a' gives 1 input, but the model takes 2"),
        ("x/b,x/a", "'x/b' has rows of 3 values, but the model's input 1, 'left', takes 2"),
    ]:
        flags = ["--images_labels=d.h5", f"--image_feature={names}", "--evaluate"]
        assert f"d.h5: {message}" in fit(*flags, expect=1).stderr


def test_members_go_to_the_inputs_of_their_names(fit, tmp_path):
    names = ["x8", "x9", "x10"]
    layers = [*(input_layer(name, 1) for name in names), layer("Concatenate", "all", *names)]
    write_model(tmp_path / "copy.json", [*layers, layer("BatchNormalization", "out", "all")])
    columns = {f"x/{name}": np.float32([index]) for index, name in enumerate(names)}
    columns |= {f"other/{name}": np.float32([i]) for i, name in enumerate(["x8", "x9", "x11"])}
    write_file(tmp_path / "d.h5", columns | {"y": np.float32([[0, 1, 2]])})
    log = fit("--model=copy.json", "--images_labels=d.h5", *NAMES, "--learning_rate=0").stderr
    assert "input 'x10' takes 'x/x10'" in log
    for features, outputs in [
        ("x", [0, 1, 2]),
        ("x/x9,x/x8,x/x10", [1, 0, 2]),
        ("other", [2, 0, 1]),
    ]:
        lines = predictions(fit, "--images_labels=d.h5", f"--image_feature={features}")
        assert np.round(lines[0]["outputs"]).tolist() == outputs


def test_one_output_decides_between_two_classes(fit, tmp_path):
    last = layer("Dense", "out", "x", units=1, activation="sigmoid")
    write_model(tmp_path / "two.json", [input_layer("x", 1), last])
    x = np.float32([-2, -1, 1, 2] * 20)
    write_file(tmp_path / "d.h5", {"x": x, "y": x > 0, "signs": np.sign(x).astype("int8")})
    fit("--model=two.json", "--images_labels=d.h5", *NAMES, "--learning_rate=1")
    assert [line["prediction"] for line in predictions(fit, "--images_labels=d.h5")] == list(x > 0)
    flags = ["--images_labels=d.h5", "--label_feature=signs", "--evaluate"]
    assert re.search("d.h5.*signs.*-1", fit(*flags, expect=1).stderr)
    write_file(tmp_path / "d.h5", {"x": x, "y": np.float32(x > 0), "signs": np.sign(x)})
    assert fit(*flags).stderr.count("warning: a label is -1") == 1
    assert "warning" not in fit(flags[0], "--evaluate").stderr


@pytest.mark.skipif(is_sanitized(), reason="the sanitizer reports libhdf5's overrun first")
def test_a_file_that_crashes_libhdf5_is_named(fit, tmp_path):
    trials.write_damaged_model(tmp_path / "bad.h5", stalls=False)
    done = fit("--model=bad.h5", "--images_labels=unread", expect=1)
    assert re.search("error: .*bad.h5: .*(damaged|no model)", done.stderr)


def test_a_checkpoint_holds_its_model(fit, cnn, tmp_path):
    images, labels = squares(40)
    write_file(tmp_path / "d.h5", {"x": images, "y": labels})
    job = ["--images_labels=d.h5", *NAMES, "--loss=mse"]
    fit(cnn, *job, "--epochs=3", name="whole")
    fit(cnn, *job, "--epochs=1")

    write_model(tmp_path / "cnn.json", trials.small_cnn(hidden=8))
    assert "another model: layer 'dense_3' is not" in fit(cnn, *job, expect=1).stderr
    assert "--layers was a Keras model's" in fit(*SMALL, *NAMES, job[0], expect=1).stderr
    write_model(tmp_path / "cnn.json", trials.small_cnn(prefix="renamed_"))
    assert "changed" not in fit(cnn, *job).stderr

    (tmp_path / "cnn.json").unlink()
    fit("--images_labels=d.h5", "--epochs=3")
    assert results(tmp_path / "a") == results(tmp_path / "whole")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--classes=5"], "--classes is 5, but the model has 4 outputs"),
        (["--image_shape=4x16"], "--image_shape gives 4x16x1 values, but the model takes 8x8x1"),
        (["--transform=resize(4, 4)"], "--transform gives 4x4x1 values"),
        (["--image_feature=pixels"], "part-0.gz: .*pixels.*image.*label"),
        (["--label_feature=image"], "part-0.gz: 'image' has rows of 64 values, but .* 4"),
        (["--weights=absent.h5"], "absent.h5"),
        (["--model=absent.json"], "absent.json"),
    ],
)
def test_what_does_not_fit_is_named(fit, cnn, small_data, flags, message):
    done = fit(cnn, "--images_labels", small_data, *flags, expect=1)
    assert re.search(message, done.stderr) and not done.stdout
