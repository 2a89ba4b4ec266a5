"""`millrace train` on one host's simulated /opt/ml. Clusters are in tests/interop."""

import json
from contextlib import closing

import pytest

from tests.harness.memory_bucket import MemoryBucket
from tests.harness.sagemaker import SMALL_JOB, check_model, failure, mpi, write_config, write_tree
from tests.harness.training import checkpoints, history

ALONE = {"homogeneousCluster": ["algo-1"]}
MIXED = {"dnn_group": ["algo-3", "algo-1"], "data_group": ["algo-4", "algo-2"]}


@pytest.fixture
def base(tmp_path, monkeypatch, programs_on_path):
    monkeypatch.setenv("SAGEMAKER_BASE_DIR", str(tmp_path / "opt ml"))
    return tmp_path / "opt ml"


@pytest.fixture
def lay_out(base, small_data):
    def write(groups=ALONE, channels=("train",), **values):
        write_tree(base, "algo-1", groups, dict.fromkeys(channels, small_data), values)

    return write


@pytest.fixture
def command(free_port):
    return ["millrace", "train", f"--port={free_port(2)}", f"--shutdown_port={free_port()}"]


@pytest.fixture
def plan(run):
    return lambda **env: run("millrace", "train", "--dry_run", env=env).json()


def test_two_ranks_leave_the_model(base, lay_out, run, command):
    lay_out(channels=["training", "test"], deterministic=False, **mpi(2))
    run(*command)
    check_model([base], hosts=1, each=2)
    assert len(history(base / "model/checkpoints")["val_loss"]) == 1


def test_both_training_channels_are_read(base, lay_out, plan):
    lay_out(channels=["train", "training"])
    data = [flag for flag in plan()["trainer_flags"] if flag.startswith("--images_labels")]
    assert data == [f"--images_labels={base}/input/data/{name}" for name in ("train", "training")]


def test_data_at_urls_needs_no_root(base, lay_out, run, command, plan, small_data):
    lay_out(channels=[], images_labels="s3://bucket/train/*.gz", validation="@s3://bucket/list")
    with closing(MemoryBucket()) as bucket:
        bucket.files |= {f"train/{part.name}": part.read_bytes() for part in small_data.iterdir()}
        bucket.files |= {"test.gz": bucket.files["train/part-3.gz"], "list": b"test.gz\n"}
        roots = ["--data_root=s3://bucket/train", "--data_root=s3://bucket/test.gz"]
        assert plan(**bucket.environment)["serve_flags"] == roots
        run(*command, env=bucket.environment)
    check_model([base], hosts=1, each=1)
    assert len(history(base / "model/checkpoints")["val_loss"]) == 1


def test_relative_data_is_in_a_channel_wherever_that_is(base, lay_out, run, command, small_data):
    lay_out(channels=["lists"], images_labels="@lists/train.txt", validation="moved/*.gz")
    (base / "input/data/lists/train.txt").write_text("part-*.gz\n")
    run(*command, env={"SM_CHANNEL_MOVED": str(small_data)})
    assert len(history(base / "model/checkpoints")["val_loss"]) == 1


def test_a_job_with_no_data_channel_serves_only_its_data(base, lay_out, plan, run, small_data):
    lay_out(channels=["ssh"], images_labels=str(small_data))
    assert plan()["serve_flags"] == [f"--data_root={small_data}"]
    lay_out(channels=["ssh"], images_labels="/absent")
    assert "/absent" in run("millrace", "train", "--dry_run", expect=2).stderr


def test_sigterm_saves_and_the_next_container_resumes(base, lay_out, start, run, command):
    lay_out(epochs=1000000)
    (base / "checkpoints").mkdir()
    job = start(*command)
    job.wait_for("epoch 2/")
    assert job.stop() == 1 and failure(base).startswith("stopped by SIGTERM")
    newest = checkpoints(base / "checkpoints")[-1]
    (base / "output/failure").unlink()
    lay_out(epochs=int(newest.split("-")[1]) + 1)
    assert f"resuming from {base}/checkpoints/{newest}" in run(*command).stderr
    check_model([base], hosts=1, each=1)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_trainers_reason_is_the_failure(base, lay_out, run, command, log_format):
    lay_out(label_feature="it's $(absent)", log_format=log_format)
    run(*command, expect=1)
    assert "it's $(absent)" in failure(base) and "exit status" not in failure(base)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"epohcs": 2}, "hyperparameters: unknown flag --epohcs"),
        ({"epochs": "two"}, "hyperparameters: --epochs takes a whole number"),
        ({"epochs=2 --seed": 1}, "hyperparameter 'epochs=2 --seed': a name has only"),
        ({"cluster-size": 2}, "hyperparameter 'cluster-size': leave it out"),
        ({"tf_data_mode": "remote"}, "hyperparameter 'tf_data_mode'"),
        (mpi(0), "hyperparameter 'sagemaker_mpi_num_of_processes_per_host'"),
        ({**mpi(2), "sagemaker_mpi_num_processes": 3}, "sagemaker_mpi_num_processes is 3"),
        ({"sagemaker_distributed_dataparallel_enabled": True}, "sagemaker_distributed_data"),
        ({"channels": ["images"]}, "no channel is named train or training"),
        ({"groups": {"dnn_group": ["algo-1"], "cpus": ["b"]}}, "resourceconfig.json: instance gr"),
    ],
)
def test_a_wrong_job_is_refused_with_the_reason_first(base, lay_out, run, command, job, reason):
    lay_out(**job)
    run(*command, expect=2, env={"SM_NUM_GPUS": "0"})
    assert failure(base).startswith(reason)


@pytest.mark.parametrize(
    "mode", [{"TrainingInputMode": "Pipe"}, {"S3DistributionType": "ShardedByS3Key"}]
)
def test_a_channel_that_cannot_be_served_is_refused(base, lay_out, run, command, mode):
    lay_out(MIXED)
    write_config(base, "inputdataconfig", {"train": mode})
    run(*command, expect=2)
    assert failure(base).startswith("channel 'train' is ") and [*mode.values()][0] in failure(base)


def test_an_existing_failure_file_is_kept(base, lay_out, run, command):
    lay_out()
    (base / "input/config/hyperparameters.json").write_text("{\n'epochs': 1}")
    (base / "output/failure").write_text("earlier")
    assert "hyperparameters.json:2: not JSON" in run(*command, expect=2).stderr
    assert failure(base) == "earlier"


def test_values_reach_the_trainer_as_text(base, lay_out, plan):
    lay_out(channels=["train", "ssh"])
    values = {"learning-rate": "1e-3", "fresh": "True", "deterministic": "false", "seed": 7}
    values |= {"image_feature": '"a \\"b\\"; $c"', "optimizer": "adam", "validation": "null"}
    values |= {"_tuning_objective_metric": "loss", "cache_mb": "5", "images_labels": "train/*.gz"}
    saved = "\ufeff" + json.dumps(values, indent=1).replace("\n", " \r\n")
    (base / "input/config/hyperparameters.json").write_text(saved)
    found = plan()
    assert found["trainer_flags"][:-2] == [
        *["--learning_rate=1e-3", "--fresh=True", "--deterministic=False", "--seed=7"],
        *['--image_feature=a "b"; $c', "--optimizer=adam"],
        f"--images_labels={base}/input/data/train/*.gz",
    ]
    assert found["serve_flags"] == ["--cache_mb=5", f"--data_root={base}/input/data/train"]


def test_groups_keep_their_order_and_the_file_wins(lay_out, plan):
    lay_out(MIXED, num_of_data_workers=3, num_of_trainer_workers=1, sagemaker_mpi_enabled="True")
    found = plan(SM_CURRENT_HOST="algo-3", SM_NUM_GPUS="4")
    assert (found["current_host"], found["ranks_per_host"]) == ("algo-1", 4)
    assert found["host_list"] == [
        *["algo-4 workers=3 ranks=0", "algo-2 workers=3 ranks=0"],
        *["algo-3 workers=1 ranks=1", "algo-1 workers=1 ranks=1"],
    ]
    lay_out(MIXED, tf_data_mode="local")
    assert plan()["host_list"][::2] == ["algo-3 workers=1 ranks=1", "algo-4 workers=0 ranks=0"]


def test_variables_stand_in_for_the_files(base, plan, small_data):
    hosts = {"SM_HOSTS": '["a", "b"]', "SM_CURRENT_HOST": "b", "SM_HPS": json.dumps(SMALL_JOB)}
    found = plan(**hosts, SM_CHANNEL_TRAINING=str(small_data), SM_MODEL_DIR="/m")
    assert found["trainer_hosts"] == ["a", "b"]
    assert found["serve_flags"] == [f"--data_root={small_data}"]
    expected = {"--epochs=1", f"--images_labels={small_data}", "--export_dir=/m/000000001"}
    assert expected <= set(found["trainer_flags"])
