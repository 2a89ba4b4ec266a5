"""Three epochs on the real digits reach the accuracy that Keras does."""

import json

import pytest


@pytest.mark.parametrize(("flags", "least"), [([], 0.84), (["--optimizer=adam"], 0.975)])
def test_accuracy(flags, least, digits, run, tmp_path):
    sets = ["--images_labels", digits / "train", "--validation", digits / "t10k"]
    trainer = run("millrace-trainer", *sets, *flags)
    history = json.loads((tmp_path / "mnist_model/history.json").read_text())
    assert history["val_accuracy"][2] >= least
    assert "on 10000 examples" in trainer.stdout
