"""The launcher and --model, given models that the real Keras made."""

import keras
import numpy as np
import pytest
from keras import layers

import millrace
from tests.harness.training import results
from tests.harness.trials import one_hot, squares, write_file


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A model with two inputs, and data for it."""
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    image, extra = keras.Input((8, 8, 1)), keras.Input((3,))
    seen = layers.Flatten()(layers.BatchNormalization(momentum=0.8)(layers.Conv2D(4, 3)(image)))
    joined = layers.Dropout(0.2)(layers.Concatenate()([seen, extra]))
    model = keras.Model([image, extra], layers.Dense(4, activation="softmax")(joined))
    model.compile(loss="categorical_crossentropy")
    images, labels = squares(300)
    x = [images, np.random.default_rng(0).random((300, 3), "float32")]
    write_file(
        tmp_path / "d.h5", {"features/0": x[0], "features/1": x[1], "labels": one_hot(labels)}
    )
    return model, x, one_hot(labels)


def test_the_launcher_trains_a_keras_model(job):
    model, x, y = job
    launcher = millrace.Launcher(model, ["d.h5"], ["d.h5"], model_name="two")
    history = launcher.train(N=2, epochs=20, batch=25)["history"]["0"]
    assert history["val_acc"][-1] > 0.97

    trained = keras.models.load_model("two_train_export/model.keras")
    loss = keras.losses.categorical_crossentropy(y, trained.predict(x, verbose=0)).numpy().mean()
    assert loss == pytest.approx(history["val_loss"][-1], rel=1e-3)


def test_training_starts_from_the_models_weights(job, run, tmp_path):
    model, x, y = job
    next(layer for layer in model.layers if "normalization" in layer.name).trainable = False
    expected = pytest.approx([model.evaluate(x, y, verbose=0)], rel=1e-5)
    result = millrace.Launcher(model, "d.h5", "d.h5").train(N=2, learning_rate=0)
    assert result["history"]["0"]["val_loss"] == expected

    model.save("saved.keras")
    still = ["millrace-trainer", "saved.keras", "d.h5", "d.h5", "--learning_rate=0", "--fresh"]
    run(*still)
    assert results(tmp_path / "saved_train_model")["val_loss"] == expected
    run(*still, "--weights=none")
    assert results(tmp_path / "saved_train_model")["val_loss"] != expected
