"""millrace-trainer, as users run it."""

import math
import os
import pty
import re
import signal
import subprocess

import psutil
import pytest

from tests.harness.paths import program
from tests.harness.records import example, write_records
from tests.harness.training import (
    CLASSES,
    FOREVER,
    SIDE,
    SMALL,
    history,
    results,
    squares,
    write_set,
)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.1), ("adam", 0.01), ("rmsprop", 0.01)])
def test_learns_on_a_private_tier(optimizer, rate, train, small_validation, tmp_path):
    trainer = train(
        "--validation", small_validation, "--optimizer", optimizer, "--learning_rate", rate
    )

    lists = history(tmp_path / "mnist_model")
    assert set(lists) == {"loss", "accuracy", "val_loss", "val_accuracy", "examples_per_second"}
    assert all(len(values) == 3 for values in lists.values())
    assert lists["loss"][2] < lists["loss"][0] / 2
    assert lists["val_accuracy"][2] > 0.95
    *epochs, last = trainer.stdout.splitlines()
    assert [line.split(":")[0] for line in epochs] == ["epoch 1/3", "epoch 2/3", "epoch 3/3"]
    assert all(" 501 examples " in line for line in epochs)
    assert last == f"test accuracy: {lists['val_accuracy'][2]:.4f} on 103 examples"
    assert "\r" not in trainer.stderr
    assert all(
        re.search(r"limited by (compute|data) \(compute \d+%, data", line) for line in epochs
    )
    assert sorted(os.listdir(tmp_path / "mnist_export")) == ["model.keras", "saved_model.pb"]


def test_results_follow_the_seed_and_not_the_tier_or_encoding(train, tier, tmp_path):
    floats = write_set(tmp_path / "floats", [301, 0, 170, 30], as_floats=True)
    service = ["--service", tier.address]
    train("--model_dir=a/private")
    train("--model_dir=shared", *service)
    train("--model_dir=from floats", "--image_type=float", "--divisor=255", *service, images=floats)
    train("--model_dir=reseeded", "--seed=1", *service)

    first = results(tmp_path / "a/private")
    assert len(first["loss"]) == 3 and first["val_loss"] == []
    assert results(tmp_path / "shared") == results(tmp_path / "from floats") == first
    assert results(tmp_path / "reseeded")["loss"] != first["loss"]


def test_validation_scores_each_record_once(train, small_data, tmp_path):
    """With nothing learnt, the shuffled pass and the one in file order must agree."""
    train("--validation", small_data, "--learning_rate=0", "--epochs=2")
    lists = history(tmp_path / "mnist_model")
    assert lists["val_accuracy"] == lists["accuracy"]
    assert lists["val_loss"] == pytest.approx(lists["loss"], rel=1e-6)


def test_a_terminal_gets_a_progress_bar(small_data, tmp_path):
    screen, terminal = pty.openpty()
    command = [program("millrace-trainer"), "--images_labels", small_data, *SMALL, "--epochs=2"]
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, stderr=terminal, cwd=tmp_path, env=env, check=True, timeout=60)
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert re.search(r"\repoch 2/2 \[[=.]{20}\] 16/501, loss \d", shown), shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_and_its_private_tier(number, start, small_data, tmp_path):
    trainer = start("millrace-trainer", "--images_labels", small_data, *SMALL, FOREVER)
    trainer.wait_for("epoch 2/")
    children = psutil.Process(trainer.pid).children(recursive=True)
    os.killpg(trainer.pid, number)

    assert trainer.wait() == 1
    assert f"stopped by {number.name}" in trainer.stderr
    assert children and not any(child.is_running() for child in children)
    assert len(history(tmp_path / "mnist_model")["loss"]) == len(trainer.stdout.splitlines())


def test_a_signal_ends_the_wait_for_a_tier(start, small_data, free_port):
    service = f"127.0.0.1:{free_port()}"
    trainer = start("millrace-trainer", "--images_labels", small_data, "--service", service)
    trainer.wait_for(f"waiting.*{service}")
    assert trainer.stop() == 1
    assert "error: stopped by SIGTERM" in trainer.stderr


def test_it_is_told_when_the_tier_shuts_down(start, tier, small_data):
    flags = ["--service", tier.address, FOREVER]
    trainer = start("millrace-trainer", "--images_labels", small_data, *SMALL, *flags)
    trainer.wait_for("epoch 1/")
    tier.knock()
    assert trainer.wait() == 1
    assert re.search("shut ?down", trainer.stderr)


def test_bad_data_is_named_and_leaves_the_tier_serving(train, tier, tmp_path):
    def refusal(*flags, **options):
        trainer = train("--service", tier.address, "--fresh", *flags, expect=1, **options)
        assert trainer.stdout == ""
        return trainer.stderr

    wrong = example({"image": [0] * SIDE * SIDE, "label": [CLASSES]})
    write_records(tmp_path / "label.gz", [*squares(40, 0), wrong])
    assert re.search(r"label\.gz.*record 4[01]\b.*label", refusal(images="label.gz"))

    write_records(tmp_path / "empty.gz", [])
    assert "empty.gz: holds no records" in refusal(images="empty.gz")
    assert re.search("--validation.*empty.gz: holds no records", refusal("--validation=empty.gz"))
    assert re.search("--validation.*nowhere", refusal("--validation=nowhere/*"))

    not_a_number = example({"image": [math.nan] * SIDE * SIDE, "label": [0]})
    write_records(tmp_path / "nan.gz", [*squares(5, 0, as_floats=True), not_a_number])
    assert "no longer finite" in refusal("--image_type=float", images="nan.gz")
    assert "lower --learning_rate" in refusal("--learning_rate=1e30")

    train("--service", tier.address, "--fresh")


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--model_dir=file/inside", 1, "--model_dir: create the folder file"),
        ("--export_dir=file", 1, "--export_dir: create the folder file"),
        ("--output_path=file://file", 1, "--output_path: create the folder file"),
        ("--output_path=gs://bucket/run", 2, "the scheme 'gs' is not supported"),
        ("--checkpoint=weights-0001", 2, "--checkpoint goes with --evaluate"),
        ("--layers=conv:8:9,flatten", 2, "layer 1, 'conv:8:9': its 9x9 window does not fit"),
        ("--optimizer=lion", 2, "sgd|adam|rmsprop"),
        ("--epochs=0", 2, "--epochs"),
    ],
)
def test_wrong_settings_are_refused_before_training(flag, status, message, train, tmp_path):
    (tmp_path / "file").touch()
    trainer = train(flag, expect=status)
    assert message.lower() in trainer.stderr.lower()
    assert trainer.stdout == ""
