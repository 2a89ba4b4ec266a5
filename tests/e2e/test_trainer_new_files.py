"""Files that land as the trainer's ranks start, as it runs, or before it resumes."""

import re
import shutil

import pytest

from tests.harness.mpi import trainer_under_mpirun
from tests.harness.paths import program
from tests.harness.records import write_records
from tests.harness.training import FOREVER, SMALL, checkpoints, results, squares, write_set

WAITING = "1 new file is waiting, beside the 2 that this run began with; --refresh_files"


@pytest.fixture
def data(tmp_path):
    return write_set(tmp_path / "data", [40, 30])


def land(folder):
    write_records(folder / ".late", squares(9, 7))
    (folder / ".late").rename(folder / "late.gz")


def counts(job):
    return [int(count) for count in re.findall(r" (\d+) examples", job.stdout)]


def test_a_rank_that_lists_later_reads_rank_0s_files(run, train, tier, data, tmp_path):
    """Rank 1's working directory has the folder as it was a moment later."""
    flags = ["--epochs=2", "--validation=data", "--service", tier.address]
    train(*flags, "--batch_size=32", "--model_dir=one", "--export_dir=one", images="data")
    land(shutil.copytree(data, tmp_path / "later/data"))
    flags += ["--images_labels=data", *SMALL]
    later = [":", "-n", 1, "--wdir", tmp_path / "later", program("millrace-trainer"), *flags]
    assert counts(run(*trainer_under_mpirun("-n", 1), *flags, *later)) == [70] * 3
    expected = results(tmp_path / "one")["loss"]
    assert results(tmp_path / "mnist_model")["loss"] == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("ranks", [[], ["--cluster_size=3", "--easgd"]])
def test_a_resumed_run_keeps_its_files_until_told(ranks, train, data):
    flags = [*ranks, "--validation", data]
    train(*flags, "--epochs=1", images=data)
    land(data)
    kept = train(*flags, "--epochs=2", images=data)
    assert counts(kept) == [70, 70] and kept.stderr.count(WAITING) == 2
    assert counts(train(*flags, "--epochs=3", "--refresh_files", images=data)) == [79, 79]
    after = train(*flags, "--epochs=4", images=data)
    assert counts(after) == [79, 79] and "new file" not in after.stderr


def test_an_epoch_under_way_is_finished_with_its_own_files(train, data, tmp_path):
    train("--epochs=1", "--checkpoint_steps=3", images=data)
    (tmp_path / "mnist_model/weights-0001.index").unlink()
    assert checkpoints(tmp_path / "mnist_model") == ["weights-0000-step-000003"]
    land(data)
    assert counts(train("--epochs=3", "--refresh_files", images=data)) == [70, 79, 79]


def test_listing_again_does_not_change_a_run(train, data, tmp_path):
    train("--model_dir=once", "--validation", data, images=data)
    train("--model_dir=again", "--validation", data, "--refresh_files", images=data)
    assert results(tmp_path / "once") == results(tmp_path / "again")


@pytest.mark.parametrize("pattern", ["data", "data/*.gz"])
def test_a_running_trainer_takes_files_in_or_says_that_they_wait(pattern, start, data):
    job = ["millrace-trainer", "--images_labels", pattern, *SMALL, "--threads=1", FOREVER]
    keeping, taking = start(*job), start(*job, "--refresh_files", "--model_dir=other")
    for trainer in (keeping, taking):
        trainer.wait_for("epoch 2/")
    land(data)
    taking.wait_for(" 79 examples")
    keeping.wait_for(WAITING)
    assert set(counts(keeping)) == {70}


def test_changed_validation_files_are_named_and_used(train, data):
    train("--epochs=1", "--validation", data)
    (data / "part-1.gz").unlink()
    resumed = train("--epochs=2", "--validation", data)
    assert "changed since the checkpoint: the files of --validation" in resumed.stderr
    assert counts(resumed) == [501, 40]
