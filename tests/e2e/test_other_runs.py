"""A run leaves the results of other runs alone."""

import shutil

import pytest

from tests.harness import trials
from tests.harness.paths import ROOT
from tests.harness.training import SMALL, contents, exported, write_set

REFUSAL = "is not from the run in this --model_dir"


@pytest.mark.parametrize("flag", ["--export_dir=out", "--output_path=out"])
def test_only_its_own_run_replaces_an_export(flag, train, tmp_path):
    train("--epochs=1", flag)
    first = contents(tmp_path / "out")
    for again in ([], ["--fresh"]):
        other = train("--epochs=1", "--model_dir=other", "--seed=1", flag, *again, expect=1)
        assert REFUSAL in other.stderr and other.stdout == ""
    assert contents(tmp_path / "out") == first

    train("--epochs=2", flag)
    second = contents(tmp_path / "out")
    train("--epochs=1", "--fresh", flag)
    assert second != first == contents(tmp_path / "out")
    shutil.rmtree(tmp_path / "mnist_model")
    assert REFUSAL in train(flag, expect=1).stderr


def test_runs_that_name_only_their_model_dir_each_keep_an_export(train, tmp_path):
    train("--epochs=1", "--model_dir=a")
    first = exported(tmp_path / "mnist_export")
    for epochs in (1, 2):
        log = train(f"--epochs={epochs}", "--model_dir=b", "--seed=1").stderr
        assert "mnist_export holds another run's model, so this one exports to b/export" in log
    assert exported(tmp_path / "b/export") != first == exported(tmp_path / "mnist_export")


@pytest.mark.parametrize("shared", [[], ["--export_dir=mnist_export"]])
def test_a_run_that_finishes_meanwhile_keeps_its_export(
    shared, train, start, new_tier, small_data, tmp_path
):
    tier = new_tier()
    flags = ["--epochs=2", "--model_dir=slow", "--service", tier.address]
    slow = start("millrace-trainer", "--images_labels", small_data, *SMALL, *flags, *shared)
    slow.wait_for("waiting")
    train("--epochs=1", *shared)
    first = exported(tmp_path / "mnist_export")
    tier.start(workers=1)
    assert slow.wait() == len(shared)
    if shared:
        assert REFUSAL in slow.stderr
        assert train(*flags, "--export_dir=slow/export").stdout == ""
    assert exported(tmp_path / "slow/export") != first == exported(tmp_path / "mnist_export")


def test_a_run_that_was_cut_off_while_exporting_finishes(train, tmp_path):
    train("--epochs=1")
    record = tmp_path / "mnist_model/exported.txt"
    names = "".join(
        f"writing mnist_export/{name}\n" for name in contents(tmp_path / "mnist_export")
    )
    record.write_text(f"millrace exports 1\n{names}")
    train("--epochs=2")
    assert "writing" not in record.read_text()


@pytest.mark.parametrize("sample", ["exported-1", "exported-2"])
def test_stored_runs_replace_their_exports(sample, train, tmp_path):
    shutil.copytree(ROOT / "tests/released" / sample, tmp_path, dirs_exist_ok=True)
    train("--epochs=1")
    assert (tmp_path / "mnist_export/saved_model.pb").read_text("latin-1") != "a model\n"


def test_a_run_with_no_record_owns_what_its_checkpoints_give(train, tmp_path):
    ours = ["--export_dir=ours", "--output_path=ours"]
    train("--epochs=1", "--model_dir=other", "--seed=1", "--export_dir=out", "--output_path=out")
    train("--epochs=1", *ours)
    train("--epochs=2")  # so that the export is not of the newest checkpoint
    first, theirs = contents(tmp_path / "ours"), contents(tmp_path / "out")
    (tmp_path / "mnist_model/exported.txt").unlink()  # as from before there was one
    for flag in ("--export_dir=out", "--output_path=out"):
        assert REFUSAL in train("--epochs=3", *ours, flag, expect=1).stderr
    train("--epochs=3", *ours)
    last = contents(tmp_path / "ours")
    assert last.keys() == first.keys() and all(last[name] != first[name] for name in first)
    assert contents(tmp_path / "out") == theirs


def test_equal_exports_have_an_owner_each(train, tmp_path):
    for name in "ab":
        train("--epochs=1", f"--model_dir={name}")
    first = exported(tmp_path / "mnist_export")
    assert exported(tmp_path / "b/export") == first
    (tmp_path / "b").rename(tmp_path / "c")
    train("--epochs=2", "--model_dir=c")
    assert exported(tmp_path / "c/export") != first == exported(tmp_path / "mnist_export")
    (tmp_path / "a").rename(tmp_path / "c/moved")
    train("--epochs=2", "--model_dir=c/moved", "--export_dir", tmp_path / "mnist_export")
    assert exported(tmp_path / "mnist_export") == exported(tmp_path / "c/export")


@pytest.mark.parametrize("name", ["history.json", "checkpoint"])
def test_another_programs_files_in_model_dir_are_kept(name, train, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / name).write_text("theirs")
    assert f"another run's file '{name}'" in train("--model_dir=theirs", expect=1).stderr
    assert contents(tmp_path / "theirs") == {name: b"theirs"}


def test_a_trial_keeps_its_history_file(run, tmp_path):
    trials.write_model(tmp_path / "cnn.json", trials.small_cnn())
    trials.write_squares(tmp_path, "train", [20])
    trial = ["millrace-trainer", "cnn.json", "train.list", "--device=cpu"]
    run(*trial)
    first = (tmp_path / "cnn_train_history.json").read_bytes()
    log = run(*trial, "--model_dir=other", expect=1).stderr
    assert f"cnn_train_history.json {REFUSAL}" in log
    assert (tmp_path / "cnn_train_history.json").read_bytes() == first
    [record] = tmp_path.rglob("exported.txt")
    record.unlink()  # as from before there was one
    run(*trial, "--epochs=2")
    assert (tmp_path / "cnn_train_history.json").read_bytes() != first


def test_earlier_predictions_are_kept(train, tmp_path):
    train("--epochs=1")
    (tmp_path / "link").symlink_to("p.jsonl")
    for name, records in [("p.jsonl", 3), ("p.jsonl", 3), ("p.jsonl", 4), ("link", 5)]:
        train("--predict", name, images=write_set(tmp_path / f"new-{records}", [records]))
    lines = {path.name: path.read_text().count("\n") for path in tmp_path.glob("p.jsonl*")}
    assert lines == {"p.jsonl.~1~": 3, "p.jsonl.~2~": 4, "p.jsonl": 5}
    assert (tmp_path / "link").is_symlink()
