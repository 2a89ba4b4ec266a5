"""Downpour, elastic averaging and early stopping, under the real mpirun."""

import io
import re
import signal
import zipfile

import h5py
import numpy as np
import pytest

from tests.harness import trials
from tests.harness.mpi import programs_working_in, ranks_working_in, trainer_under_mpirun
from tests.harness.paths import program
from tests.harness.records import example, write_records
from tests.harness.training import (
    CLASSES,
    FOREVER,
    SIDE,
    SMALL,
    checkpoints,
    exported,
    results,
    squares,
    write_set,
)
from tests.harness.waiting import wait_until

ONE = ["--model_dir=one", "--export_dir=one-export"]

# A softmax regression on 13 points, which numpy can follow. With two workers and a batch of 2, the
# first takes four steps an epoch and the second three.
POINTS = np.random.default_rng(0).integers(0, 256, (13, 2))
LABELS = (POINTS[:, 0] > POINTS[:, 1]).astype(int)
BATCH, EPOCHS, EVERY = 2, 2, 3
REGRESSION = ["--images_labels=points", "--image_shape=1x2x1", "--classes=2", "--layers=flatten"]
REGRESSION += ["--shuffle=none", f"--batch_size={BATCH}", "--device=cpu", "--threads=1"]


def weights_in(export, layer="dense", tensors=(0, 1)):
    """Those of the layer's tensors, stacked: by default the kernel, and the bias as a last row."""
    content = zipfile.ZipFile(export / "model.keras").read("model.weights.h5")
    with h5py.File(io.BytesIO(content)) as file:
        return np.vstack([file[f"layers/{layer}/vars/{i}"][()] for i in tensors]).astype(float)


def loss_and_gradient(weights, rows):
    inputs = np.hstack([POINTS[rows] / 255, np.ones((len(rows), 1))])
    odds = np.exp(inputs @ weights)
    chances, truth = odds / odds.sum(axis=1, keepdims=True), np.eye(2)[LABELS[rows]]
    return -np.log(chances[truth == 1]).mean(), inputs.T @ (chances - truth) / len(rows)


def rounds(workers):
    """For each exchange of an epoch, the batches that each worker takes before it."""
    places = np.arange(len(POINTS))
    steps = np.split(places, places[:: workers * BATCH][1:])
    shares = zip(*(np.array_split(step, workers) for step in steps), strict=True)
    batches = [[rows for rows in share if len(rows)] for share in shares]
    for first in range(0, len(steps), EVERY):
        yield {k: own[first:][:EVERY] for k, own in enumerate(batches) if own[first:]}


def downpour(master, workers):
    for _ in range(EPOCHS):
        for batches in rounds(workers):
            updates = []
            for own in batches.values():
                weights = master
                for rows in own:
                    weights = weights - 0.7 * loss_and_gradient(weights, rows)[1]
                updates.append(master - weights)
            master = master - 0.4 * sum(updates)
    return master


def elastic(master, workers):
    weights, velocities, share = [master] * workers, [0] * workers, 0.6 / workers
    for _ in range(EPOCHS):
        for batches in rounds(workers):
            for k, own in batches.items():
                for rows in own:
                    step = 0.7 * loss_and_gradient(weights[k], rows)[1]
                    velocities[k] = 0.5 * velocities[k] - step
                    weights[k] = weights[k] + 0.5 * velocities[k] - step
            pulls = {k: share * (weights[k] - master) for k in batches}
            weights = [own - pulls.get(k, 0) for k, own in enumerate(weights)]
            master = master + sum(pulls.values())
    return master


RULES = {
    downpour: ["--worker_learning_rate=0.7", "--learning_rate=0.4"],
    elastic: ["--easgd", "--elastic-lr=0.7", "--elastic-force=0.6", "--elastic-momentum=0.5"],
}


# One worker has nobody to race with, and two that are synchronous do not race.
@pytest.mark.parametrize(("workers", "timing"), [(1, []), (2, ["--synchronous"])])
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_the_weights_follow_the_rule(rule, workers, timing, run, tmp_path):
    rows = zip(POINTS.tolist(), LABELS.tolist(), strict=True)
    write_records(tmp_path / "points", [example({"image": x, "label": [y]}) for x, y in rows])
    run("millrace-trainer", *REGRESSION, *ONE, "--learning_rate=0", "--epochs=1")
    expected = rule(weights_in(tmp_path / "one-export"), workers)

    flags = [*RULES[rule], *timing, f"--sync-every={EVERY}", f"--epochs={EPOCHS}"]
    run(*trainer_under_mpirun("-n", workers + 1), *REGRESSION, *flags, "--validation=points")
    assert weights_in(tmp_path / "mnist_export") == pytest.approx(expected, abs=1e-5)
    masters_loss = loss_and_gradient(expected, np.arange(len(POINTS)))[0]
    assert results(tmp_path / "mnist_model")["val_loss"][-1] == pytest.approx(masters_loss, 1e-5)


@pytest.mark.parametrize("mode", ["downpour", "easgd"])
def test_racing_workers_take_every_record_and_learn(mode, train, small_validation, tmp_path):
    flags = ["--cluster_size=4", "--threads=1", "--batch_size=5", "--sync_every=2", "--epochs=3"]
    flags += ["--worker_learning_rate=0.1", "--learning_rate=0.5"]
    job = train(f"--mode={mode}", *flags, "--validation", small_validation)
    assert len(re.findall(r" 501 examples .*exchange \d+%", job.stdout)) == 3
    assert "on 103 examples" in job.stdout
    assert results(tmp_path / "mnist_model")["val_accuracy"][-1] > 0.9


@pytest.mark.parametrize("mode", ["downpour", "easgd"])
def test_moving_statistics_reach_the_master(mode, run, tmp_path):
    layers = [
        trials.input_layer("x", 1),
        trials.layer("BatchNormalization", "n", "x", momentum=0.5),
    ]
    layers += [trials.layer("Dense", "y", "n", units=2, activation="softmax")]
    trials.write_model(tmp_path / "norm.json", layers)
    # Every batch has a mean of 5 and a variance of 1/16.
    columns = {"features": np.tile([[4.75], [5.25]], (600, 1)), "labels": np.tile([0, 1], 600)}
    trials.write_file(tmp_path / "rows.h5", columns)
    flags = [f"--mode={mode}", "--sync-every=3", "--batch=4", "--shuffle=none", "--max-gpus=0"]
    run(*trainer_under_mpirun("-n", 4), "norm.json", "rows.h5", *flags)
    statistics = weights_in(tmp_path / "norm_train_export", "batch_normalization", (2, 3))
    assert statistics.ravel() == pytest.approx([5, 1 / 16], rel=1e-3)


def test_workers_with_no_records_hold_nobody_up(train, tmp_path):
    job = train("--synchronous", "--cluster_size=4", images=write_set(tmp_path / "one", [1]))
    assert job.stdout.count(" 1 examples") == 3


def test_a_lone_rank_trains_in_the_ordinary_way(train, tmp_path):
    train(*ONE, "--epochs=1")
    assert "easgd needs a second rank" in train("--easgd", "--epochs=1").stderr
    assert exported(tmp_path / "mnist_export") == exported(tmp_path / "one-export")


def test_a_stopped_run_resumes_from_its_last_whole_epoch(train, start, small_data, tmp_path):
    flags = ["--synchronous", "--optimizer=adam", "--cluster_size=3", "--threads=1"]
    for rank in (0, 2):
        job = start("millrace-trainer", "--images_labels", small_data, *SMALL, *flags, FOREVER)
        job.wait_for("(?m)^epoch")
        ranks_working_in(tmp_path)[rank].send_signal(signal.SIGTERM)
        assert job.wait() == 1
        assert job.stderr.count("stopped by SIGTERM") == 1
        wait_until(lambda: not programs_working_in(tmp_path), "the job's processes to end")
    done = int(checkpoints(tmp_path / "mnist_model")[-1].removeprefix("weights-"))
    assert f"repeats epoch {done + 1}/" in job.stderr

    flags += [f"--epochs={done + 1}"]
    assert f"0 examples into epoch {done + 1}" in train(*flags).stderr
    train(*flags, *ONE)
    assert exported(tmp_path / "mnist_export") == exported(tmp_path / "one-export")


def test_another_mode_takes_up_a_run_in_mid_epoch(train, tmp_path):
    flags = ["--optimizer=adam", "--epochs=2"]
    train(*flags, *ONE)
    train(*flags, "--epochs=1", "--checkpoint_steps=20")
    for path in (tmp_path / "mnist_model").glob("weights-0001.*"):
        path.unlink()
    job = train(*flags, "--mode=downpour", "--cluster_size=2")
    assert "320 examples into epoch 1" in job.stderr and job.stdout.count(" 501 examples") == 2
    assert "the mode was all-reduce and is now asynchronous downpour" in job.stderr
    # A lone worker's update is the gradient, so the master does what a lone rank would.
    expected = results(tmp_path / "one")["loss"]
    assert results(tmp_path / "mnist_model")["loss"] == pytest.approx(expected, rel=1e-3)


def test_one_workers_bad_record_stops_those_that_wait_for_it(train, tmp_path):
    wrong = example({"image": [0] * SIDE * SIDE, "label": [CLASSES]})
    write_records(tmp_path / "label.gz", [*squares(200, 0), wrong, *squares(200, 1)])
    flags = ["--synchronous", "--cluster_size=3", "--shuffle=none", "--buffer_size=16"]
    log = train(*flags, images="label.gz", expect=1).stderr
    assert len(re.findall(r"error: .*label\.gz.*record 200", log)) == log.count("error") == 1


def test_a_worker_that_diverges_ends_the_job(train, tmp_path):
    log = train("--easgd", "--elastic_lr=1e30", "--cluster_size=3", expect=1).stderr
    assert "no longer finite; lower --elastic_lr" in log
    assert not checkpoints(tmp_path / "mnist_model")


def test_ranks_in_different_modes_are_refused(run, small_data):
    first = [*trainer_under_mpirun("-n", 1), "--images_labels", small_data, *SMALL, "--easgd"]
    second = [":", "-n", 1, program("millrace-trainer"), "--images_labels", small_data, *SMALL]
    assert "only some ranks have --mode all-reduce" in run(*first, *second, expect=1).stderr
    assert "flags differ" in run(*first, *second, "--mode=downpour", expect=1).stderr


@pytest.mark.parametrize("mode", [[], ["--mode=downpour", "--cluster_size=3"]])
def test_early_stopping_holds_across_runs(mode, train, small_validation, tmp_path):
    # Nothing is learnt, so the first epoch stays the best.
    flags = [*mode, "--validation", small_validation, "--learning_rate=0", "--early-stopping=3"]
    assert "early" not in train(*flags, "--epochs=2").stderr
    job = train(*flags, "--epochs=50")
    assert "stopping early, after epoch 4" in job.stderr and "test accuracy" in job.stdout
    assert "already stopped early" in train(*flags, "--epochs=50").stderr
    assert len(results(tmp_path / "mnist_model")["loss"]) == 4
