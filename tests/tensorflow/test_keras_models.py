"""Models that the real Keras saved give its outputs, gradients and steps, on each back end."""

import functools
import json
from contextlib import closing

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from tests.harness import keras_models
from tests.harness.keras_parity import (
    STANDIN,
    STEPS,
    Batch,
    assert_same,
    disturb_weights,
    impose_masks,
    named_weights,
    run_driver,
    run_keras,
)
from tests.harness.memory_bucket import MemoryBucket

OPTIMIZERS = {
    "sgd": lambda: keras.optimizers.SGD(0.05),
    "nesterov": lambda: keras.optimizers.SGD(0.05, momentum=0.5, nesterov=True),
    "adadelta": lambda: keras.optimizers.Adadelta(1.0),
    "adam": lambda: keras.optimizers.Adam(0.01),
    "rmsprop": lambda: keras.optimizers.RMSprop(0.01),
}
# Adam and RMSprop magnify a gradient that is only rounding, so they get models that have none.
OPTIMIZER_OF = {
    keras_models.sequential: "adadelta",
    keras_models.branches: "nesterov",
    keras_models.map_of_classes: "adam",
    keras_models.binary_softmax: "rmsprop",
}


def build_model(make):
    keras.utils.set_random_seed(1)
    model, loss = make(keras)
    disturb_weights(model)
    return model, Batch(model, loss)


@pytest.fixture
def drive(run, tmp_path):
    return functools.partial(run_driver, run, tmp_path)


@pytest.fixture
def refusal(run, build):
    driver = build / "tests/tensorflow/keras_driver"
    return lambda *flags: run(driver, *flags, expect=1).stderr


@pytest.fixture(scope="module", params=keras_models.MODELS)
def case(request, tmp_path_factory):
    """The driver's flags, a batch, and a function from its masks to what Keras makes of it."""
    model, batch = build_model(request.param)
    path = tmp_path_factory.mktemp("keras") / "model.keras"
    model.save(path)
    name = OPTIMIZER_OF.get(request.param, "sgd")
    optimizer, expected = OPTIMIZERS[name](), {}
    flags = [f"--model={path}", f"--loss={batch.loss}", f"--steps={STEPS}", f"--optimizer={name}"]
    flags += [f"--learning_rate={float(optimizer.learning_rate)}", "--momentum=0.5"]

    def expect(ours):
        if not expected:
            impose_masks(model, ours)
            expected.update(run_keras(keras, model, batch, optimizer))
        return expected

    return flags, batch, expect


@pytest.mark.parametrize("backend", ["plain", "cpu", "cuda"])
def test_training_matches_keras(backend, case, drive):
    if backend == "cuda" and not STANDIN.exists():
        pytest.skip("CUDA's stand-in was not built")
    flags, batch, expect = case
    ours = drive(batch, *flags, f"--backend={backend}")
    assert_same(ours, expect(ours))


def test_every_kind_of_file_gives_the_same_model(drive, tmp_path, monkeypatch):
    model, batch = build_model(keras_models.nested)
    (tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(tmp_path / "model.weights.h5")
    model.save(tmp_path / "model.keras")
    model.save(tmp_path / "model.h5")
    expected = run_keras(keras, model, batch)
    assert_same(drive(batch, "--model=model.h5"), expected)
    for weights in ("model.weights.h5", "model.keras", "model.h5"):
        assert_same(drive(batch, "--model=model.json", f"--weights={weights}"), expected)

    with closing(MemoryBucket()) as bucket:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        bucket.files |= {path.name: path.read_bytes() for path in tmp_path.glob("model.*")}
        for name in ("model.json", "model.keras", "model.h5"):
            flags = [f"--model=s3://bucket/{name}", "--weights=s3://bucket/model.keras"]
            assert_same(drive(batch, *flags), expected)


def test_keras_2_weights_are_found_by_their_lists(drive, refusal, tmp_path):
    stack = [layers.Conv2D(2, 1, name="first"), layers.BatchNormalization(name="second")]
    model = keras.Sequential([keras.Input((2, 2, 1)), *stack])
    model.save(tmp_path / "model.h5")
    batch = Batch(model, "mse")

    def change(group, **attributes):
        with h5py.File(tmp_path / "model.h5", "r+") as file:
            for name, value in attributes.items():
                file[group].attrs.pop(name, None)
                if value:
                    file[group].attrs[name] = np.array(value, "S")

    change("model_weights", layer_names=None, layer_names0=["first"], layer_names1=["second"])
    assert_same(drive(batch, "--model=model.h5"), run_keras(keras, model, batch))
    change("model_weights", layer_names1=None)
    assert "it has nothing for layer 'second'" in refusal("--model=model.h5")
    change("model_weights/first", weight_names=["first/bias:0"])
    assert "layer 'first' needs its kernel next" in refusal("--model=model.h5")
    change("model_weights", backend="theano")
    assert "kernels are flipped" in refusal("--model=model.h5")


def test_initializers_draw_as_in_keras(drive, tmp_path):
    made = keras.initializers
    kinds = ["glorot_uniform", "glorot_normal", "he_normal", "he_uniform", "lecun_normal", "ones"]
    kinds += [made.RandomNormal(1, 0.2), made.RandomUniform(-1, 3), made.TruncatedNormal(0, 2)]
    kinds += [made.VarianceScaling(3, "fan_out", "untruncated_normal"), made.Constant(0.5)]
    keras.utils.set_random_seed(1)
    image = keras.Input((3, 3, 400))
    ways = [layers.Conv2D(5, 3, kernel_initializer=kind)(image) for kind in kinds]
    ways += [layers.DepthwiseConv2D(3, depth_multiplier=5, use_bias=False)(image)]
    model = keras.Model(image, layers.Concatenate()(ways))
    (tmp_path / "model.json").write_text(model.to_json())

    ours = drive(Batch(model, "mse", 1), "--model=model.json")
    for name, weight in named_weights(model).items():
        points = [0.002, 0.1, 0.5, 0.9, 0.998]
        got, expected = (np.quantile(w, points) for w in (ours[f"start/{name}"], weight.numpy()))
        assert np.abs(got - expected).max() <= 0.04 * np.ptp(expected), name


def test_the_compiled_loss_is_used_or_refused(drive, refusal, tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(3)])
    batch = Batch(model, "sparse_categorical_crossentropy")
    batch.loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", batch.loss)
    model.save(tmp_path / "logits.keras")
    assert_same(drive(batch, "--model=logits.keras"), run_keras(keras, model, batch))

    model.compile("sgd", keras.losses.BinaryCrossentropy(True, label_smoothing=0.1))
    model.save(tmp_path / "smooth.keras")
    assert "label_smoothing 0.1 is not supported; choose a loss" in refusal("--model=smooth.keras")


def test_all_that_would_change_the_result_is_refused_by_name(refusal, tmp_path):
    class Dense(layers.Dense):
        pass

    image = keras.Input((8, 8, 4))
    twice = layers.Dense(4, name="twice")
    causes = {
        layers.Conv2D(4, 1, dilation_rate=2): "dilation_rate [2, 2]",
        layers.Conv2D(4, 1, groups=2): "groups 2",
        layers.Dense(4, kernel_regularizer="l2"): 'kernel_regularizer "L2"',
        layers.Dense(4, activity_regularizer="l1"): 'activity_regularizer "L1"',
        layers.Dense(4, bias_constraint="non_neg"): 'bias_constraint "NonNeg"',
        layers.Dense(4, kernel_initializer="orthogonal"): 'kernel_initializer "Orthogonal"',
        layers.Dense(4, activation="mish"): 'activation "mish"',
        layers.Dense(4, dtype="mixed_float16"): 'dtype "mixed_float16"',
        layers.Dropout(0.1, noise_shape=(1, 1, 1, 4)): "noise_shape [1, 1, 1, 4]",
        layers.ReLU(threshold=1.0): "threshold 1.0",
        layers.BatchNormalization(synchronized=True): "synchronized true",
        layers.LayerNormalization(): "the class LayerNormalization",
        Dense(4): "the custom class Dense",
        twice: "sharing weights",
    }
    x = twice(image)
    for layer in causes:
        x = layer(x)
    (tmp_path / "model.json").write_text(keras.Model(image, [x, x + 1]).to_json())

    message = refusal("--model=model.json")
    for layer, cause in causes.items():
        assert f"layer '{layer.name}': {cause} is not supported" in message
    assert "several outputs are not" in message and "a constant argument is not" in message


def test_weights_that_do_not_fit_are_refused(refusal, tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(3, name="only")])
    (tmp_path / "model.json").write_text(model.to_json())
    (tmp_path / "elsewhere").write_bytes(bytes(12))
    model.save_weights(tmp_path / "good.weights.h5")

    def with_bias(**dataset):
        (tmp_path / "bad.h5").write_bytes((tmp_path / "good.weights.h5").read_bytes())
        with h5py.File(tmp_path / "bad.h5", "r+") as file:
            bias = "layers/dense/vars/1"
            del file[bias]
            if dataset:
                file.create_dataset(bias, **dataset)
            else:
                file[bias] = h5py.ExternalLink("good.weights.h5", bias)
        message = refusal("--model=model.json", "--weights=bad.h5")
        assert "weights bad.h5: the bias of layer 'only': " in message
        return message

    assert "has the shape (5), and the model needs (3)" in with_bias(data=np.zeros(5))
    assert "holds nan" in with_bias(data=[0, np.nan, 0])
    assert "not of floating-point" in with_bias(data=[1, 2, 3])
    assert "another file" in with_bias(shape=3, dtype="f4", external=[("elsewhere", 0, 12)])
    assert "has no dataset" in with_bias()

    config = json.loads(model.to_json())
    config["config"]["layers"][1]["config"]["use_bias"] = False
    (tmp_path / "unbiased.json").write_text(json.dumps(config))
    assert "has no use for" in refusal("--model=unbiased.json", "--weights=good.weights.h5")
    assert "weights alone go to --weights" in refusal("--model=good.weights.h5")

    model.save(tmp_path / "whole.keras")
    whole, kernel = (tmp_path / "whole.keras").read_bytes(), model.get_weights()[0].tobytes()
    for damaged in (whole[:-2000], whole.replace(kernel, kernel[::-1])):
        (tmp_path / "damaged.keras").write_bytes(damaged)
        assert "damaged.keras: its zip is damaged" in refusal("--model=damaged.keras")
