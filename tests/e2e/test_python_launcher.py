"""millrace.Launcher, with the real mpirun and trainer."""

import signal
import sys

import pytest

import millrace
from millrace import Launcher
from tests.harness import trials
from tests.harness.mpi import programs_working_in
from tests.harness.paths import ROOT
from tests.harness.training import checkpoints

QUICK = {
    "max_gpus": 0,
    "threads": 1,
    "mpirun_args": ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"],
}
AWKWARD = "it's $(a) `b`; c"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials.write_model(tmp_path / "cnn.json", trials.small_cnn())
    trials.write_squares(tmp_path, "val", [30], seed=9)
    return trials.write_squares(tmp_path, "train", [60, 45])


def test_files_come_as_a_list_a_pattern_or_a_list_file(tmp_path, files):
    histories = [
        Launcher("cnn.json", data, "val.list").train(trial_name=f"t{index}", **QUICK)["history"]
        for index, data in enumerate([(path.name for path in files), "train-*.h5", "train.list"])
    ]
    assert len(histories[0]["0"]["val_acc"]) == 1 and histories == [histories[0]] * 3
    assert not list(tmp_path.glob(".millrace-*"))


def test_no_shell_reads_the_users_words(tmp_path, files, capsys):
    odd = files[0].rename(tmp_path / f"{AWKWARD}.h5 ")
    (tmp_path / "hosts").write_text("localhost slots=2\n")
    launcher = Launcher("cnn.json", [odd, "absent.h5"], check_file=True, cache_dir=AWKWARD)
    options = {"trial_name": AWKWARD, "working_dir": "out", "epochs": 2, "easgd": True}
    written = launcher.train(N=2, hostfile="hosts", quiet=True, **options, **QUICK)
    assert written["args"]["train_data"].startswith(str(tmp_path / AWKWARD))
    assert len(written["history"]["1"]["loss"]) == 2
    assert (tmp_path / f"out/cnn_{AWKWARD}_export/model.keras").exists()
    assert "dropping" in capsys.readouterr().err


def test_a_failure_raises_with_its_cause(capsys):
    launcher = Launcher("cnn.json", "train.list")
    with pytest.raises(millrace.TrainingError, match="train-0.h5.*'X'.*features") as caught:
        launcher.train(N=2, hosts=["localhost:2"], features_name="X", quiet=True, **QUICK)
    assert caught.value.returncode == 1 and "\n" not in str(caught.value)
    assert capsys.readouterr().err == ""
    with pytest.raises(millrace.TrainingError, match="unknown flag --epocs"):
        launcher.train(epocs=3, **QUICK)
    with pytest.raises(millrace.TrainingError, match="no-such-option"):
        launcher.train(mpirun_args=["--no-such-option"])
    with pytest.raises(millrace.TrainingError, match="install the millrace-trainer package"):
        launcher.train(trainer="absent")
    with pytest.raises(millrace.TrainingError, match="install Open MPI"):
        launcher.train(mpirun="absent")


def test_an_earlier_history_is_not_taken_for_that_of_a_run_that_was_lost():
    launcher = Launcher("cnn.json", "train.list")
    launcher.train(max_gpus=0, mpirun_args=["--bind-to", "hwthread"])
    with pytest.raises(millrace.TrainingError, match="training failed"):
        launcher.train(epochs=2, mpirun="true")


@pytest.mark.parametrize(
    "options",
    [{"N": 0}, {"hosts": ["-x"]}, {"hosts": []}, {"hostfile": "absent"}, {"mpirun_args": "-v"}],
)
def test_wrong_arguments_start_nothing(options):
    with pytest.raises(millrace.InvalidArgumentError, match=next(iter(options))):
        Launcher("cnn.json", "train.list").train(**options)


@pytest.mark.parametrize("data", [[], ["a\nb.h5"], ["@train.list"]])
def test_a_list_holds_only_files(data):
    with pytest.raises(millrace.InvalidArgumentError, match="train_files"):
        Launcher("cnn.json", data)


def test_ctrl_c_lets_the_ranks_save(start, tmp_path):
    script = "import millrace; launcher = millrace.Launcher('cnn.json', 'train.list')\n"
    script += f"launcher.train(N=2, epochs=1000000, **{QUICK})"
    python = start(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT / "client/python")})
    python.wait_for("epoch 2/")
    python.stop(signal.SIGINT)
    assert "stopped on request" in python.stderr and "KeyboardInterrupt" in python.stderr
    assert checkpoints(tmp_path / "cnn_train_model") and not programs_working_in(tmp_path)
