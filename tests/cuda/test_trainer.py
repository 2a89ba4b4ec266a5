"""The real trainer, fed over gRPC, with its CUDA back end on the CPU stand-in. No GPU is used."""

import json
import re
import shutil

import pytest

from tests.harness.mpi import trainer_under_mpirun
from tests.harness.training import CLASSES, SIDE, SMALL, checkpoints, exported, results, write_set
from tests.harness.trials import input_layer, layer, write_model, write_squares

NAME = "CPU stand-in, not a GPU"
LEARN = ["--threads=1", "--epochs=2", "--learning_rate=0.02"]
EXACT = ["--device=cuda", "--deterministic"]


@pytest.fixture(autouse=True)
def standin(build, monkeypatch, tmp_path):
    """standin(gpus=2) steers the programs that are started next."""

    def steer(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"STANDIN_{name.upper()}", str(value))

    library = build / "tests/cuda/libmillrace-cuda-standin.so"
    monkeypatch.setenv("MILLRACE_CUDA_LIBRARY", str(library))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "reports").mkdir()
    steer(report=tmp_path / "reports")
    return steer


@pytest.fixture
def counts(tmp_path):
    """What the stand-in counted in each process since the last call. It must have no objection."""

    def take():
        paths = list((tmp_path / "reports").iterdir())
        reports = [json.loads(path.read_text()) for path in paths]
        for path in paths:
            path.unlink()
        assert all(report["complaints"] == report["live"] == 0 for report in reports), reports
        return reports

    return take


def gpus_used(reports):
    return sorted(report["gpus_used"].bit_length() - 1 for report in reports)


@pytest.fixture
def assert_matches_cpu(train, tmp_path):
    def compare(*flags):
        train(*flags, "--device=cpu", "--model_dir=cpu")
        expected = results(tmp_path / "cpu")
        close = {key: pytest.approx(values, rel=2e-5) for key, values in expected.items()}
        assert results(tmp_path / "mnist_model") == close

    return compare


@pytest.mark.parametrize(
    "layers",
    ["conv:8:3,pool:2,flatten,dense:16", "conv:4:2,conv:6:2,pool:2,flatten,dense:16"],
    ids=["fused", "cudnn"],
)
def test_training_from_a_live_tier_matches_the_cpu(
    layers, train, tier, small_validation, assert_matches_cpu, counts, tmp_path
):
    flags = [*LEARN, "--service", tier.address, "--validation", small_validation]
    flags += ["--layers", layers]
    assert f"{NAME}, float32, deterministic" in train(*flags, *EXACT).stderr
    assert gpus_used(counts()) == [0]
    assert_matches_cpu(*flags)

    assert f"{NAME}, TF32" in train(*flags, "--device=cuda", "--model_dir=fast").stderr
    assert gpus_used(counts()) == [0]
    exact, fast = (results(tmp_path / folder)["loss"] for folder in ("mnist_model", "fast"))
    assert fast != exact and fast == pytest.approx(exact, rel=0.01)


def test_more_steps_add_only_graph_launches(train, counts, tmp_path):
    train(*LEARN, *EXACT, images=write_set(tmp_path / "one batch", [16]))
    (few,) = counts()
    train(*LEARN, *EXACT, "--fresh")
    (many,) = counts()
    more_steps = 2 * (32 - 1)
    assert many.pop("graph_launches") - few.pop("graph_launches") == more_steps
    # Progress reads the metrics by the clock, so a slow run waits a few more times.
    assert many.pop("stalls") - few.pop("stalls") < more_steps / 2
    assert many == few


def test_a_deterministic_resume_gives_the_same_bits(train, tmp_path):
    flags = [*LEARN, *EXACT, "--optimizer=adam", "--checkpoint_steps=20", "--keep_checkpoints=0"]
    train(*flags, "--model_dir=whole", "--export_dir=whole-export")
    resumed = shutil.copytree(tmp_path / "whole", tmp_path / "mnist_model")
    middle = next(name for name in checkpoints(resumed) if "step" in name)
    for path in resumed.glob("weights-*"):
        if not path.name.startswith(f"{middle}."):
            path.unlink()
    assert f"resuming from mnist_model/{middle}" in train(*flags).stderr
    assert exported(tmp_path / "mnist_export") == exported(tmp_path / "whole-export")
    assert results(resumed) == results(tmp_path / "whole")


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"STANDIN_NO_DRIVER": "1"}, "no NVIDIA driver is installed"),
        ({"STANDIN_GPUS": "0"}, "the NVIDIA driver finds no GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "no GPU is visible (CUDA_VISIBLE_DEVICES='')"),
        ({"MILLRACE_CUDA_LIBRARY": "/nowhere.so"}, "the CUDA back end /nowhere.so is missing"),
    ],
    ids=["driver", "gpu", "visible", "library"],
)
def test_what_is_missing_is_named(environment, reason, train):
    refused = train("--device=cuda", env=environment, expect=1)
    assert f"--device cuda: {reason}" in refused.stderr and refused.stdout == ""

    log = train("--device=auto", "--epochs=1", env=environment).stderr
    (line,) = re.findall(r"--device auto.*", log)
    assert line.startswith(f"--device auto picked the CPU: {reason}")


def test_auto_picks_a_gpu_and_says_why(train, standin, counts):
    standin(gpus=3)
    log = train("--device=auto", "--epochs=1", env={"CUDA_VISIBLE_DEVICES": "2,0"}).stderr
    (line,) = re.findall(r"--device auto.*", log)
    assert line == "--device auto picked GPU 0, of 2 visible: it passed the self-check"
    assert gpus_used(counts()) == [2]

    train("--device=auto", "--epochs=1", "--fresh", "--max_gpus=0")
    assert counts() == []


@pytest.mark.parametrize(
    "call", ["cublasSgemm_v2", "cudnnConvolutionBackwardData", "cudnnPoolingBackward"]
)
def test_a_device_that_is_one_percent_off_is_refused(call, train, standin, counts):
    standin(miscomputed=call)
    trainer = train("--device=auto", expect=1)
    assert re.search(f"the self-check failed: .*{NAME}.* disagrees with the CPU", trainer.stderr)
    assert trainer.stdout == "" and len(counts()) == 1


def test_a_failure_in_training_is_named_and_the_run_resumes(train, counts):
    flags = [*LEARN, *EXACT]
    failing = {"STANDIN_FAILING": "cudaGraphLaunch", "STANDIN_FAILING_AFTER": "50"}
    trainer = train(*flags, env=failing, expect=1)
    assert "GPU 0: cudaGraphLaunch: " in trainer.stderr and len(counts()) == 1
    assert "resuming from mnist_model/weights-0001" in train(*flags).stderr


@pytest.mark.parametrize("batch", [4000, 60000], ids=["on allocating", "foreseen"])
def test_out_of_memory_suggests_a_smaller_batch(batch, train, standin, counts):
    standin(memory_mb=68)
    log = train(*EXACT, f"--batch_size={batch}", expect=1).stderr
    advice = re.search(r"out of (GPU )?memory.*try --batch_size (\d+)", log)
    assert advice and 0 < int(advice[2]) < batch
    assert len(counts()) == 1


# With 501 records, the last step has 21 to share between two ranks, or 1.
@pytest.mark.parametrize("batch", [16, 10], ids=["uneven", "empty"])
def test_ranks_with_a_gpu_each_use_nccl(
    batch, train, small_validation, standin, counts, assert_matches_cpu
):
    standin(gpus=4)
    flags = [*LEARN, "--optimizer=adam", "--learning_rate=0.0005"]
    flags += ["--validation", small_validation]
    ranks = ["--cluster_size=2", f"--batch_size={batch}"]
    log = train(*flags, *EXACT, *ranks, env={"CUDA_VISIBLE_DEVICES": "3,1"}).stderr
    assert "deterministic, NCCL" in log and "not NCCL" not in log
    reports = counts()
    assert gpus_used(reports) == [1, 3]
    steps = 2 * -(-501 // (2 * batch))
    assert all(report["all_reduces"] >= steps for report in reports)
    assert_matches_cpu(*flags, f"--batch_size={2 * batch}")


def test_ranks_that_outnumber_the_gpus_use_mpi(train, standin, counts, assert_matches_cpu):
    standin(gpus=4)
    log = train(*LEARN, *EXACT, "--cluster_size=3", "--max_gpus=2", "--batch_size=5").stderr
    assert "gradients go through MPI, not NCCL: ranks share a GPU" in log
    reports = counts()
    assert gpus_used(reports) == [0, 0, 1]
    assert not any(report["all_reduces"] for report in reports)
    assert_matches_cpu(*LEARN, "--batch_size=15")


@pytest.mark.parametrize("mode", ["downpour", "easgd"])
def test_a_master_and_its_workers_take_the_gpus_in_turn(
    mode, train, standin, counts, assert_matches_cpu, small_validation
):
    standin(gpus=2)
    flags = [*LEARN, f"--mode={mode}", "--synchronous", "--cluster_size=3", "--sync_every=2"]
    flags += ["--worker_learning_rate=0.05", "--validation", small_validation]
    train(*flags, *EXACT)
    assert gpus_used(counts()) == [0, 0, 1]
    assert_matches_cpu(*flags)


@pytest.fixture
def two_ranks(run, small_data):
    """Gives each rank a variable of its own, as a scheduler would."""

    def launch(first, second, *flags, **options):
        job = ["--images_labels", small_data, *SMALL, *LEARN, *flags]
        *mpirun, trainer = trainer_under_mpirun()
        one, other = (["-n", 1, "env", setting, trainer, *job] for setting in (first, second))
        return run(*mpirun, *one, ":", *other, **options)

    return launch


def test_ranks_that_each_see_their_gpu_as_number_0_use_nccl(two_ranks, standin, counts):
    standin(gpus=2)
    job = two_ranks("CUDA_VISIBLE_DEVICES=0", "CUDA_VISIBLE_DEVICES=1", *EXACT, "--epochs=1")
    assert ", NCCL" in job.stderr
    assert gpus_used(counts()) == [0, 1]


def test_a_gpu_rank_and_a_cpu_rank_train_together(two_ranks, assert_matches_cpu):
    job = two_ranks("STANDIN_GPUS=1", "STANDIN_GPUS=0", "--device=auto", "--deterministic")
    assert "not NCCL: some ranks have no GPU" in job.stderr
    assert_matches_cpu(*LEARN, "--batch_size=32")


@pytest.mark.parametrize(
    ("fault", "after", "message"),
    [
        ("STANDIN_MISCOMPUTED=cublasSgemm_v2", 0, "the self-check failed"),
        ("STANDIN_FAILING=cudaGraphLaunch", 20, "GPU 1: cudaGraphLaunch: "),
    ],
    ids=["self-check", "training"],
)
def test_a_fault_on_one_gpu_ends_the_job_and_is_named(fault, after, message, two_ranks, standin):
    standin(gpus=2, failing_after=after)
    job = two_ranks("STANDIN_GPUS=2", fault, *EXACT, expect=1, timeout=30)
    assert message in job.stderr


def write_residual_model(path):
    window = {"kernel_size": [3, 3], "padding": "same"}
    layers = [
        input_layer("image", SIDE, SIDE, 1),
        layer("Conv2D", "conv", "image", filters=4, strides=[2, 2], use_bias=False, **window),
        layer("BatchNormalization", "norm", "conv", axis=-1, momentum=0.8),
        layer("Activation", "tanh", "norm", activation="tanh"),
        layer("DepthwiseConv2D", "depthwise", "tanh", **window),
        layer("Add", "add", "tanh", "depthwise"),
        layer("Dropout", "dropout", "add", rate=0.25),
        layer("Flatten", "flatten", "dropout"),
        layer("Dense", "dense", "flatten", units=CLASSES, activation="softmax"),
    ]
    return write_model(path, layers)


# The last step has one record, so one rank's statistics are of nothing.
@pytest.mark.parametrize("mode", [[], ["--mode=downpour", "--synchronous"]], ids=["nccl", "master"])
def test_a_keras_graph_on_two_gpus_matches_the_cpu(mode, run, standin, counts, tmp_path):
    standin(gpus=2)
    (data,) = write_squares(tmp_path, "train", [65])
    job = ["--model", write_residual_model(tmp_path / "model.json"), *LEARN, *mode]
    job += ["--images_labels", data, "--validation", data, "--cluster_size=2", "--batch_size=8"]
    job += ["--image_feature=features", "--label_feature=labels"]
    log = run("millrace-trainer", *job, *EXACT, "--model_dir=gpu", "--export_dir=gpu").stderr
    assert NAME in log and (", NCCL" in log) == (not mode)
    assert counts()
    run("millrace-trainer", *job, "--device=cpu", "--model_dir=cpu", "--export_dir=cpu")
    expected = results(tmp_path / "cpu")
    close = {key: pytest.approx(values, rel=1e-4) for key, values in expected.items()}
    assert results(tmp_path / "gpu") == close
