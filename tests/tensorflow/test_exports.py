"""The real TensorFlow and Keras load the exports, and predict what we do."""

import json
import sys
import time
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.harness.waiting import wait_until

REFERENCE = "conv:32:3,pool:2,flatten,dense:64"
MODELS = {
    "reference": (REFERENCE, (28, 28, 1)),
    "odd": (
        "conv:7:3x2,pool:2x3,conv:18:2:linear,pool:2,flatten,dense:9:linear,dense:21",
        (17, 20, 3),
    ),
    "no_conv": ("flatten", (5, 4, 2)),
    "no_flatten": ("conv:6:5x4,dense:8", (5, 4, 2)),
    "conv_of_a_vector": ("flatten,flatten,conv:9:1,dense:12,pool:1", (3, 4, 2)),
    "deep": (",".join(["dense:8:linear"] * 12), (1, 1, 7)),
}


@pytest.fixture
def export(build, run, tmp_path):
    """Writes `export`, and gives some images and our probabilities for them."""

    def write(layers=REFERENCE, shape=(28, 28, 1), **options):
        images = np.random.default_rng(1).random((9, *shape), np.float32)
        (tmp_path / "images").write_bytes(images.tobytes())
        sizes = zip(("height", "width", "channels"), shape, strict=True)
        flags = [f"--layers={layers}", *(f"--{name}={size}" for name, size in sizes)]
        with (tmp_path / "images").open("rb") as stdin:
            driver = build / "tests/tensorflow/export_driver"
            output = run(driver, *flags, stdin=stdin.fileno(), **options).stdout_bytes
        ours = np.frombuffer(output, np.float32).reshape(9, 10)
        assert ours.std(axis=0).max() > 1e-3, "the images must matter"
        return images, ours

    return write


def assert_close(theirs, ours, name=""):
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-5, strict=True, err_msg=name)


def serve(folder, images):
    model = tf.saved_model.load(str(folder), tags=["serve"])
    return model.signatures["serving_default"](image=tf.constant(images))["probabilities"].numpy()


@pytest.mark.parametrize("name", MODELS)
def test_both_formats_predict_as_we_do(export, name, tmp_path):
    images, ours = export(*MODELS[name])
    model = keras.models.load_model(tmp_path / "export/model.keras")
    assert model.input_shape == (None, *MODELS[name][1])
    for count in (1, len(images)):
        assert_close(serve(tmp_path / "export", images[:count]), ours[:count])
        assert_close(model(images[:count]).numpy(), ours[:count])


@pytest.fixture
def graphs(build, run, tmp_path):
    """A folder for each of the driver's graphs, by name."""
    run(build / "tests/tensorflow/export_graphs_driver")
    return {path.parent.name: path.parent for path in tmp_path.glob("*/predictions")}


def read_examples(folder, model):
    """The driver's rows, cut into the model's inputs, and its predictions for them."""
    layers = [tensor._keras_history.operation for tensor in model.inputs]
    shapes = {layer.name: layer.batch_shape[1:] for layer in layers}
    ends = np.cumsum([np.prod(shape) for shape in shapes.values()])
    rows = np.fromfile(folder / "examples", np.float32).reshape(-1, ends[-1])
    parts = zip(shapes.items(), np.split(rows, ends[:-1], axis=1), strict=True)
    inputs = {name: tf.constant(part.reshape(-1, *shape)) for (name, shape), part in parts}
    ours = np.fromfile(folder / "predictions", np.float32)
    return inputs, ours.reshape(len(rows), *model.output_shape[1:])


@pytest.mark.filterwarnings("error:The structure of")
def test_every_kind_of_layer_predicts_as_we_do(graphs):
    assert len(graphs) >= 13
    for name, folder in graphs.items():
        model = keras.models.load_model(folder / "model.keras")
        inputs, ours = read_examples(folder, model)
        assert ours.std(axis=0).max() > 1e-3, f"the examples must matter to {name}"
        listed = list(inputs.values())
        assert_close(model(listed if len(listed) > 1 else listed[0]).numpy(), ours, name)
        served = tf.saved_model.load(str(folder)).signatures["serving_default"]
        (theirs,) = served(**inputs).values()
        assert_close(theirs.numpy(), ours, name)


def test_names_shapes_and_training_options_survive(graphs):
    def load(name):
        return keras.models.load_model(graphs[name] / "model.keras")

    def outputs(name):
        served = tf.saved_model.load(str(graphs[name])).signatures["serving_default"]
        return {key: tuple(spec.shape) for key, spec in served.structured_outputs.items()}

    inputs = ["probabilities", "jet-pt.0", "concatenate"]
    dense = ["dense_2", "dense", "block_one", "dense_3", "dense_1", "cut_"]
    assert [layer.name for layer in load("names").layers] == inputs + dense
    assert outputs("names") == {"probabilities": (None, 3)}
    assert load("ranks").input_shape == [(None, 4, 3), (None, 2, 2, 3)]
    assert outputs("ranks") == {"output": (None, 3, 9)}

    frozen = [layer.name for layer in load("two inputs").layers if not layer.trainable]
    assert frozen == ["conv2d", "batch_normalization", "dense_1"]
    cifar = load("cifar")
    assert isinstance(cifar, keras.Sequential)
    assert cifar.get_layer("batch_normalization").momentum == 0.9
    assert [cifar.get_layer(name).rate for name in ("dropout", "dropout_1")] == [0.25, 0.5]


def users_model():
    """Two inputs, channels first, a nested model, and kernels that only their order tells apart."""
    layers, first = keras.layers, {"data_format": "channels_first"}
    cells, tracks = keras.Input((2, 5, 6), name="cells"), keras.Input((4, 3), name="tracks")
    x = layers.Conv2D(3, 3, padding="same", use_bias=False, name="stem", **first)(cells)
    x = layers.ReLU()(layers.BatchNormalization(axis=1, momentum=0.5)(x))
    x = layers.Concatenate()([layers.GlobalAveragePooling2D(**first)(x), layers.Flatten()(x)])
    inner = keras.Sequential([layers.Dense(3, "tanh"), layers.Dense(3), layers.Flatten()])
    sides = [inner(tracks), layers.Flatten()(layers.Dense(3, "relu")(tracks))]
    x = layers.Dropout(0.2)(layers.Concatenate()([x, layers.Add()(sides)]))
    return keras.Model([cells, tracks], layers.Dense(3, "softmax", name="verdict")(x))


@pytest.mark.filterwarnings("ignore:Skipping variable loading for optimizer")
def test_a_users_model_comes_back_in_all_three_files(run, tmp_path):
    model, random = users_model(), np.random.default_rng(1)
    inputs = {x.name: random.random((12, *x.shape[1:]), np.float32) for x in model.inputs}
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.update({f"features/{name}": values for name, values in inputs.items()})
        file["labels"] = np.arange(12) % 3
    (tmp_path / "own.json").write_text(model.to_json())
    (tmp_path / "data.list").write_text("data.h5\n")
    job = ["millrace-trainer", "own.json", "data.list", "data.list", "--model_dir=saved"]
    run(*job, "--batch=4", "--export_dir=export")
    lines = run(*job, "--predict=-").stdout.splitlines()
    ours = np.array([json.loads(line)["probabilities"] for line in lines], np.float32)

    model.compile("adam", "sparse_categorical_crossentropy")
    model.load_weights(tmp_path / "export/trained.weights.h5")
    assert_close(model(list(inputs.values())).numpy(), ours)
    exported = keras.models.load_model(tmp_path / "export/model.keras")
    assert_close(exported(list(inputs.values())).numpy(), ours)
    np.testing.assert_array_equal(exported.get_layer("stem").kernel, model.get_layer("stem").kernel)
    served = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"]
    assert_close(served(**inputs)["probabilities"].numpy(), ours)


def test_keras_trains_it_further_and_saves_it_again(export, tmp_path):
    images, ours = export()
    labels = np.arange(len(images))
    model = keras.models.load_model(tmp_path / "export/model.keras")
    before = model.get_weights()
    model.compile("adam", "sparse_categorical_crossentropy")
    losses = [model.train_on_batch(images, labels) for _ in range(5)]
    assert losses[0] == pytest.approx(-np.log(ours[labels, labels]).mean(), abs=1e-5)
    assert losses[-1] < losses[0]
    assert not any(map(np.array_equal, before, model.get_weights()))
    model.save(tmp_path / "again.keras")
    again = keras.models.load_model(tmp_path / "again.keras")
    assert_close(again(images).numpy(), model(images).numpy())


def test_a_users_keras_defaults_do_not_change_the_model(export, tmp_path, request):
    images, ours = export(*MODELS["odd"])
    request.addfinalizer(lambda: keras.config.set_image_data_format("channels_last"))
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    keras.config.set_image_data_format("channels_first")
    keras.config.set_dtype_policy("mixed_bfloat16")
    assert_close(keras.models.load_model(tmp_path / "export/model.keras")(images).numpy(), ours)


def test_saved_model_cli_runs_it(export, run, tmp_path):
    images, ours = export()
    np.save(tmp_path / "images.npy", images)
    flags = ["--dir=export", "--tag_set=serve", "--signature_def=serving_default"]
    cli = Path(sys.executable).with_name("saved_model_cli")
    run(cli, "run", *flags, "--inputs=image=images.npy", "--outdir=out")
    assert_close(np.load(tmp_path / "out/probabilities.npy"), ours)


def test_another_models_files_are_kept_and_do_no_harm(export, tmp_path):
    folder = tmp_path / "export"
    other = tf.Module()
    other.weight = tf.Variable([1.0, 2.0], name="dense/bias")
    tf.saved_model.save(other, str(folder))
    (folder / "notes.txt").write_text("mine")
    theirs = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    del theirs[folder / "saved_model.pb"]
    assert folder / "variables/variables.index" in theirs

    images, ours = export()
    assert {path: path.read_bytes() for path in theirs} == theirs
    assert_close(serve(folder, images), ours)
    layer = keras.layers.TFSMLayer(str(folder), call_endpoint="serving_default")
    assert_close(layer(images)["probabilities"].numpy(), ours)


def test_the_bytes_do_not_depend_on_the_time_or_place(export, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in (tmp_path / "export").iterdir()}

    export(env={"TZ": "WEST+11"})
    first, second = contents(), int(time.time())
    wait_until(lambda: int(time.time()) > second)
    export(env={"TZ": "EAST-12"})
    assert contents() == first and set(first) == {"saved_model.pb", "model.keras"}
