"""mpi_learn's command line: its defaults, its history file, and the checks before training."""

import json
import re

import pytest

from tests.harness import trials
from tests.harness.mpi import trainer_under_mpirun
from tests.harness.training import checkpoints, exported, results
from tests.harness.trials import one_hot, squares, write_file, write_list

OPERANDS = ["cnn.json", "train.list", "val.list"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    trials.write_model(tmp_path / "cnn.json", trials.small_cnn())
    trials.write_squares(tmp_path, "val", [50], seed=9)
    return trials.write_squares(tmp_path, "train", [130, 0, 71])


@pytest.fixture
def trial(run):
    def run_trial(*flags, operands=OPERANDS, **options):
        quick = ["--max-gpus=0", "--threads=1"]
        return run("millrace-trainer", *operands, *quick, *flags, **options)

    return run_trial


def document(folder, name="cnn_train"):
    return json.loads((folder / f"{name}_history.json").read_text())


def test_the_command_runs_as_typed(run, tmp_path):
    for stem, count in ("train", 400), ("val", 100):
        images, labels = squares(count, seed=count)
        path = write_file(tmp_path / f"{stem}.h5", {"X": images, "Y": one_hot(labels)})
        write_list(tmp_path / f"{stem}.list", [path])
    flags = "--trial-name T --features-name X --labels-name Y --epoch 100 --batch 100"
    flags += " --max-gpus 8 --master-gpu --tf"
    run(*trainer_under_mpirun("-n", 2), *OPERANDS, *flags.split())

    written = document(tmp_path, "cnn_T")
    assert set(written) == {"args", "train_time", "history"} and written["train_time"] > 0
    typed = {"model_json": "cnn.json", "train_data": "train.list", "val_data": "val.list"}
    typed |= {"trial_name": "T", "features_name": "X", "labels_name": "Y", "epochs": 100}
    typed |= {"batch": 100, "max_gpus": 8, "master_gpu": True, "tf": True}
    assert typed.items() <= written["args"].items()
    ours = results(tmp_path / "cnn_T_model")
    assert written["history"] == {"0": {k.replace("accuracy", "acc"): ours[k] for k in ours}}
    assert len(ours["loss"]) == 100 and ours["val_accuracy"][-1] > 0.97
    assert (tmp_path / "cnn_T_export/model.keras").exists()


def test_the_defaults_are_mpi_learns(trial, run, tmp_path):
    trial()
    spelt_out = ["--model=cnn.json", "--images_labels=@train.list", "--validation=@val.list"]
    spelt_out += ["--image_feature=features", "--label_feature=labels", "--batch_size=100"]
    spelt_out += ["--epochs=1", "--optimizer=adam", "--learning_rate=0.001", "--divisor=1"]
    trial(operands=spelt_out)
    assert exported(tmp_path / "cnn_train_export") == exported(tmp_path / "mnist_export")
    assert document(tmp_path)["args"]["loss"] == "categorical_crossentropy"

    trial("--optimizer=sgd", "--trial-name=sgd", "--loss=binary_crossentropy")
    arguments = document(tmp_path, "cnn_sgd")["args"]
    assert (arguments["learning_rate"], arguments["loss"]) == (0.01, "binary_crossentropy")


def test_each_worker_has_its_own_lists(trial, tmp_path):
    trial("--cluster_size=3", "--mode=sgd", "--epochs=2", "--batch=20")
    history = document(tmp_path)["history"]
    lengths = {rank: {key: len(lists[key]) for key in lists} for rank, lists in history.items()}
    worker = {"loss": 2, "acc": 2}
    assert lengths == {"0": {"val_loss": 2, "val_acc": 2}, "1": worker, "2": worker}


def test_a_resumed_trial_has_its_whole_history(trial, tmp_path):
    trial()
    first = document(tmp_path)
    assert "resuming from" in trial("--epochs=3").stderr
    later = document(tmp_path)
    assert later["history"]["0"]["loss"][:1] == first["history"]["0"]["loss"]
    assert len(later["history"]["0"]["loss"]) == 3 and later["train_time"] > first["train_time"]
    accuracy = later["history"]["0"]["val_acc"][-1]
    assert f"test accuracy: {accuracy:.4f} on 50 examples" in trial("--evaluate").stdout


def test_lists_read_as_people_save_them(trial, tmp_path, files):
    trial()
    text = f'\ufeff{files[2].name}\r\n\r\n  "{files[0]}" \r\n{files[1]}'
    (tmp_path / "windows.txt").write_text(text, newline="")
    for name, data in ("list", "windows.txt"), ("glob", "train-*.h5"):
        trial(f"--trial-name={name}", operands=["cnn.json", data, "val-0.h5"])
        assert document(tmp_path, f"cnn_{name}")["history"] == document(tmp_path)["history"]


def write_faulty(folder):
    """Each file, and what must be said of it."""
    images, labels = squares(30)
    good = {"features": images, "labels": one_hot(labels)}
    whole = write_file(folder / "x-cut.h5", good).read_bytes()
    (folder / "x-cut.h5").write_bytes(whole[: len(whole) // 2])
    (folder / "x-text.h5").write_text("not a data file at all\n")
    write_file(folder / "x-name.h5", {"Images": images, "labels": one_hot(labels)})
    write_file(folder / "x-short.h5", good | {"labels": one_hot(labels)[:-1]})
    write_file(folder / "x-shape.h5", good | {"features": images.reshape(30, 4, 16)})
    write_file(folder / "x-sparse.h5", good | {"labels": labels})
    return {
        "x-cut.h5": "",
        "x-text.h5": "",
        "x-absent.h5": "No such file",
        "x-name.h5": "Images",
        "x-short.h5": "29",
        "x-shape.h5": "4x16 values, but the model takes 8x8x1",
        "x-sparse.h5": "1 value a row, but in .*train-0.h5 it has 4",
    }


def test_an_unusable_file_stops_the_run_before_training(trial, tmp_path, files):
    for name, cause in write_faulty(tmp_path).items():
        write_list(tmp_path / "train.list", [*files, tmp_path / name])
        done = trial(expect=1)
        assert re.search(f"error: the training data: .*{name}.*{cause}", done.stderr), name
        assert not done.stdout and not checkpoints(tmp_path / "cnn_train_model")


@pytest.mark.parametrize("own_tier", [True, False])
def test_check_file_drops_each_unusable_file(trial, request, tmp_path, files, own_tier):
    flags = ["--cluster_size=2"]
    flags += [] if own_tier else [f"--service={request.getfixturevalue('tier').address}"]
    trial(*flags, "--trial-name=clean")
    faults = write_faulty(tmp_path)
    (tmp_path / "a-first.h5").write_bytes((tmp_path / "x-cut.h5").read_bytes())
    faults["a-first.h5"] = ""
    write_list(tmp_path / "train.list", [*files, *(tmp_path / name for name in faults)])

    log = trial(*flags, "--check_file").stderr
    for name, cause in faults.items():
        assert len(re.findall(f"dropping .*{name}.*{cause}", log)) == 1, name
    assert log.count("dropping") == len(faults) and "kept 3 of 11 files" in log
    assert exported(tmp_path / "cnn_train_export") == exported(tmp_path / "cnn_clean_export")


def test_a_fault_is_found_among_many_files(trial, tmp_path):
    """They are checked in groups, so each fault gets good neighbours."""
    faults = write_faulty(tmp_path)
    good = trials.write_squares(tmp_path, "train", [3])
    for name in [*faults, *(f"y-{index}" for index in range(3))]:
        for copy in "ab":
            good.append(tmp_path / f"{name}.{copy}")
            good[-1].write_bytes(good[0].read_bytes())
    good.append(trials.write_squares(tmp_path, "z", [0])[0])
    for name in "x-short.h5", "x-shape.h5":
        write_list(tmp_path / "train.list", [*good, tmp_path / name])
        done = trial(expect=1)
        assert re.search(f"{name}.*{faults[name]}", done.stderr)
        assert "parameters" not in done.stderr
    write_list(tmp_path / "train.list", [*good, *(tmp_path / name for name in faults)])
    log = trial("--check_file").stderr
    assert sorted(re.findall(r"dropping \S*/(\S+\.h5)", log)) == sorted(faults)


def test_check_file_reads_every_label(trial, tmp_path):
    images, labels = squares(3000)
    labels[-1] = 4
    write_list(
        tmp_path / "val.list",
        [write_file(tmp_path / "v.h5", {"features": images, "labels": labels})],
    )
    log = trial("--check_file", expect=1).stderr
    assert re.search("dropping .*v.h5.*2999", log) and "val.list has no usable file" in log


def test_a_signal_ends_the_wait_for_a_tier(start, free_port):
    trainer = start("millrace-trainer", *OPERANDS, f"--service=127.0.0.1:{free_port()}")
    trainer.wait_for("waiting")
    assert trainer.stop() == 1 and "stopped by SIGTERM" in trainer.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cnn.json"], "give MODEL TRAIN_LIST VAL_LIST"),
        ([*OPERANDS, "more.list"], "unexpected argument 'more.list'"),
        ([*OPERANDS, "--model=other.json"], "'cnn.json' takes the place of --model"),
        ([*OPERANDS, "--layers=flatten"], "both describe the model"),
        ([*OPERANDS, "--trial-name=a/b"], "cannot hold a /"),
        ([*OPERANDS, "--trial-name=" + "a" * 300], "may have 199 bytes"),
        ([*OPERANDS, "--loss=hinge"], "--loss takes .* not 'hinge'"),
        ([*OPERANDS, "--batch=0"], "--batch_size takes"),
        (["--images_labels=x", "--trial-name=T"], "--trial_name goes with --model"),
        (["--images_labels=x", "--weights=w.h5"], "--weights goes with --model"),
    ],
)
def test_wrong_usage(trial, words, message):
    assert re.search(message, trial(operands=words, expect=2).stderr)
