"""--evaluate and --predict."""

import fcntl
import json
import math
import os
import re

import pytest

from tests.harness.records import example, write_records
from tests.harness.training import SIDE, contents, history, squares
from tests.harness.waiting import wait_until


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def trained(train, small_validation, tmp_path):
    train("--validation", small_validation, "--learning_rate=0.03", "--epochs=2")
    return tmp_path / "mnist_model"


def test_evaluate_repeats_the_validation_score(trained, run, train, small_validation):
    before, lists = contents(trained), history(trained)
    for epoch, choice in [(1, []), (0, ["--checkpoint=mnist_model/weights-0001.index"])]:
        scored = run("millrace-trainer", "--evaluate", "--validation", small_validation, *choice)
        loss, accuracy = re.fullmatch(
            r"test loss: (\S+)\ntest accuracy: (\S+) on 103 examples\n", scored.stdout
        ).groups()
        assert float(loss) == pytest.approx(lists["val_loss"][epoch], abs=2e-6)
        assert accuracy == f"{lists['val_accuracy'][epoch]:.4f}"
    assert "on 501 examples" in train("--evaluate").stdout
    assert contents(trained) == before


def test_predictions_come_in_file_order_on_any_number_of_ranks(
    trained, run, tier, small_validation, tmp_path
):
    command = ["millrace-trainer", "--images_labels", small_validation, "--evaluate"]
    one = lines(run(*command, "--predict=-").stdout)
    run(*command, "--predict=new/p.jsonl", "--cluster_size=3", "--batch_size=17")
    three = lines((tmp_path / "new/p.jsonl").read_text())

    labels = tier.read(small_validation, "--shuffle=none", "--print=label").stdout.split()
    for predictions in (one, three):
        assert [line["record"] for line in predictions] == list(range(103))
        assert [str(line["label"]) for line in predictions] == labels
    for a, b in zip(one, three, strict=True):
        assert a["probabilities"] == pytest.approx(b["probabilities"], abs=1e-6)
        assert a["probabilities"][a["prediction"]] == max(a["probabilities"])
    loss = sum(-math.log(line["probabilities"][line["label"]]) for line in one) / 103
    assert loss == pytest.approx(history(trained)["val_loss"][-1], rel=1e-5)


def test_records_to_predict_need_no_label(trained, run, tmp_path):
    write_records(tmp_path / "new.gz", [example({"pixels": [9] * SIDE * SIDE})] * 3)
    command = ["millrace-trainer", "--images_labels=new.gz", "--image_feature=pixels"]
    predictions = lines(run(*command, "--predict=/dev/stdout").stdout)
    assert [set(line) for line in predictions] == 3 * [{"record", "prediction", "probabilities"}]

    assert "label" in run(*command, "--predict=p.jsonl", "--evaluate", expect=1).stderr
    assert not list(tmp_path.glob("*p.jsonl*"))


def test_a_checkpoint_removed_before_it_is_read_gives_way_to_a_newer(
    trained, start, small_validation, tmp_path
):
    """Warnings fill a pipe, which holds the scorer between listing the folder and reading."""
    for epoch in range(100, 200):
        (trained / f"weights-{epoch:04}.index").touch()
    os.mkfifo(tmp_path / "log")
    shell = ["sh", "-c", '"$@" 2>log', "sh"]
    with open(os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK), "rb") as log:
        fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
        job = start(
            "millrace-trainer", "--evaluate", "--validation", small_validation, prefix=shell
        )
        wait_until(lambda: log.raw.read(1), "the first warning")
        for path in trained.glob("weights-000*"):
            path.rename(trained / path.name.replace("-000", "-100", 1))
        os.set_blocking(log.fileno(), True)
        assert b"scoring mnist_model/weights-1002" in log.read()
    assert job.wait() == 0


def test_predictions_replace_only_predictions(trained, train, tmp_path):
    records = tmp_path / "new.gz"
    write_records(records, squares(3, 0))
    (tmp_path / "link").symlink_to(records)
    before = records.read_bytes()
    for name in ("new.gz", "link"):
        assert f"{name} would be overwritten" in train("--predict", name, expect=1).stderr
    assert records.read_bytes() == before

    (tmp_path / "p.jsonl").touch()
    train("--predict=p.jsonl")
    train("--predict=p.jsonl", images=records)
    assert len(lines((tmp_path / "p.jsonl").read_text())) == 3


def test_standard_output_by_another_name_gets_only_the_predictions(trained, train):
    job = train("--evaluate", "--predict=/dev/stdout")
    assert len(lines(job.stdout)) == 501 and "test accuracy" in job.stderr


def test_a_folder_stands_for_its_newest_checkpoint(trained, train):
    job = train("--evaluate", "--model_dir=elsewhere", "--checkpoint=mnist_model")
    assert "scoring mnist_model/weights-0002" in job.stderr


def test_images_that_are_not_finite_are_not_blamed_on_training(trained, train, tmp_path):
    write_records(tmp_path / "nan.gz", [example({"image": [math.nan] * SIDE * SIDE, "label": [0]})])
    log = train("--evaluate", "--image_type=float", "--divisor=1", images="nan.gz", expect=1).stderr
    assert "images are finite" in log and "--learning_rate" not in log


def test_what_cannot_be_scored_is_named(trained, train):
    for flags, status, message in [
        (["--model_dir=mnist_export"], 1, "there is none in mnist_export"),
        (["--checkpoint=mnist_model/weights-0009"], 1, "weights-0009.index: No such file"),
        (["--layers=flatten"], 1, "another model: --layers was conv"),
        (["--predict=mnist_model"], 1, "--predict: open mnist_model: Is a directory"),
        (["--predict=new/"], 1, "--predict: open new/: Is a directory"),
        (["--fresh"], 2, "which --fresh would delete"),
    ]:
        assert message in train("--evaluate", *flags, expect=status).stderr
