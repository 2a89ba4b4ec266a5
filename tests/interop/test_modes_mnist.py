"""Every mode learns the real digits on three ranks."""

import pytest

from tests.harness.training import history

ADAM = "--optimizer=adam"
MODES = {
    "all-reduce": [ADAM],
    "downpour": [ADAM, "--mode=downpour"],
    "downpour-synchronous": [ADAM, "--synchronous"],
    "downpour-every-4": [ADAM, "--sync_every=4"],
    "easgd": ["--easgd"],
    "easgd-synchronous": ["--easgd", "--synchronous"],
    "easgd-every-4": ["--easgd", "--sync_every=4"],
}


@pytest.mark.parametrize("mode", MODES)
def test_accuracy(mode, digits, run, tmp_path):
    sets = ["--images_labels", digits / "train", "--validation", digits / "t10k"]
    job = ["--cluster_size=3", "--batch_size=100", "--epochs=5", "--device=cpu"]
    run("millrace-trainer", *sets, *job, *MODES[mode])
    assert history(tmp_path / "mnist_model")["val_accuracy"][-1] >= 0.97
