"""Checkpoints and exports on a real S3 server and a real HDFS, with large files and kills."""

import io
import tarfile

import pytest

from tests.harness.hdfs import hdfs  # noqa: F401
from tests.harness.s3 import S3Server
from tests.harness.sagemaker import check_model, mpi, write_tree
from tests.harness.training import DATA_SUFFIX, FOREVER, SMALL, exported
from tests.harness.waiting import wait_until

# ruff: noqa: F811

MODEL = "s3://runs/a run/model"
OUTPUTS = [f"--model_dir={MODEL}", "--export_dir=s3://runs/export", "--output_path=s3://runs/out"]


@pytest.fixture
def server(processes, tmp_path_factory, free_port, monkeypatch):
    server = S3Server(processes, tmp_path_factory.mktemp("s3"), free_port())
    server.make_bucket("runs")
    for name, value in {**server.environment(), "AWS_EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def job(small_data):
    return ["millrace-trainer", "--images_labels", small_data, *SMALL, "--optimizer=adam"]


def saved(server):
    return [key for key in server.keys(f"{MODEL}/") if key.endswith(".index")]


def test_killed_runs_resume_on_empty_disks_to_the_same_bits(server, job, start, run, tmp_path):
    job += ["--checkpoint_steps=7", "--keep_checkpoints=2"]
    for host in range(3):
        before = saved(server)[-1:]
        trainer = start(*job, *OUTPUTS, FOREVER, f"--staging_dir=host-{host}")
        wait_until(lambda before=before: saved(server)[-1:] != before, timeout=90)
        trainer.kill()
        assert "damaged" not in trainer.stderr
    epochs = f"--epochs={int(saved(server)[-1].split('weights-')[1][:4]) + 3}"
    last = run(*job, *OUTPUTS, epochs, "--staging_dir=last")
    assert f"resuming from {MODEL}/weights-" in last.stderr
    run(*job, epochs)
    assert server.get("runs/export/saved_model.pb") == exported(tmp_path / "mnist_export")
    assert len(saved(server)) == 2
    assert not list((tmp_path / "last").iterdir())


def test_a_multipart_checkpoint_resumes_on_two_ranks(server, job, run):
    job += ["--layers=flatten,dense:2500,dense:2500", "--staging_dir=staging"]
    run(*job, *OUTPUTS, "--epochs=1", "--batch_size=256")
    listing = server.request("GET", "runs", {"prefix": f"a run/model/weights-0001{DATA_SUFFIX}"})
    assert b"-" in listing.split(b"<ETag>")[1].split(b"</ETag>")[0], "it went in one part"
    two = run(*job, *OUTPUTS, "--epochs=2", "--batch_size=128", "--cluster_size=2", "--threads=1")
    assert f"resuming from {MODEL}/weights-0001" in two.stderr
    with tarfile.open(fileobj=io.BytesIO(server.get("runs/out/model.tar.gz"))) as packed:
        assert "local-rank-1-rank-1" in packed.getnames()
    assert server.get(f"{MODEL}/local-rank-1-rank-1")
    scored = run(*job, "--evaluate", f"--checkpoint={MODEL}/weights-0002")
    assert "on 501 examples" in scored.stdout
    assert server.unfinished_uploads("runs") == []


@pytest.mark.usefixtures("programs_on_path")
def test_a_sagemaker_job_needs_only_urls(server, small_data, run, free_port, tmp_path):
    data = server.put_folder("runs/data", small_data)
    values = {"images_labels": data, "validation": f"{data}/*3.gz", "output_path": "s3://runs/out"}
    values |= {"staging_dir": "staging", **mpi(2)}
    base = write_tree(tmp_path / "ml", "algo-1", {"all": ["algo-1"]}, {}, values)
    ports = [f"--port={free_port(2)}", f"--shutdown_port={free_port()}"]
    run("millrace", "train", *ports, env={"SAGEMAKER_BASE_DIR": str(base)})
    check_model([base], hosts=1, each=2)
    with tarfile.open(fileobj=io.BytesIO(server.get("runs/out/model.tar.gz"))) as packed:
        assert {"local-rank-1-rank-1", "saved_model.pb"} <= set(packed.getnames())


@pytest.fixture
def home(hdfs, request, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf))
    monkeypatch.setenv("HADOOP_USER_NAME", "miller")
    monkeypatch.delenv("MILLRACE_WEBHDFS", raising=False)
    path = f"/user/{request.node.originalname}"
    hdfs.make_folder(path, "miller")
    return path


def test_a_run_on_hdfs_resumes_elsewhere_and_exports(hdfs, home, job, run, tmp_path):
    model = f"hdfs://{hdfs.SERVICE}{home}/a run/model"
    job += ["--keep_checkpoints=1"]
    outputs = [f"--model_dir={model}", f"--export_dir=hdfs://{home}/export"]
    outputs += [f"--output_path={hdfs.url(home)}/out"]
    run(*job, *outputs, "--epochs=1", "--staging_dir=first")
    hdfs.write(f"{home}/a run/model/notes.txt", b"mine")
    second = run(*job, *outputs, "--epochs=2", "--staging_dir=second")
    assert f"resuming from {model}/weights-0001" in second.stderr
    run(*job, "--epochs=2")
    assert hdfs.read(f"{home}/export/saved_model.pb") == exported(tmp_path / "mnist_export")
    with tarfile.open(fileobj=io.BytesIO(hdfs.read(f"{home}/out/model.tar.gz"))) as packed:
        assert "local-rank-0-rank-0" in packed.getnames()
    assert [name for name in hdfs.names(f"{home}/a run/model") if "tfevents" not in name] == [
        *[".millrace-writer", "checkpoint", "exported.txt", "history.json", "local-rank-0-rank-0"],
        *["notes.txt", f"weights-0002{DATA_SUFFIX}", "weights-0002.index"],
    ]
    assert not [*(tmp_path / "first").iterdir(), *(tmp_path / "second").iterdir()]
    denied = run(*job, "--model_dir=hdfs:///closed", "--staging_dir=first", expect=1)
    assert "hdfs:///closed" in denied.stderr and "denied" in denied.stderr.lower()


def check_takeover(model, has_checkpoint, job, start, run):
    job += [f"--model_dir={model}", FOREVER]
    first = start(*job, "--staging_dir=here")
    wait_until(has_checkpoint, timeout=60)
    assert "another run on this host" in run(*job, "--staging_dir=here", expect=1).stderr
    second = start(*job, "--staging_dir=elsewhere")
    assert first.wait(60) == 1 and f"another trainer has taken over {model}" in first.stderr
    second.wait_for("epoch ")
    assert second.stop() == 1
    assert f"resuming from {model}/weights-" in second.stderr
    assert f"{model} is up to date" in second.stderr
    scored = run(*job, "--evaluate")
    assert "on 501 examples" in scored.stdout and "damaged" not in scored.stderr


def test_a_second_trainer_takes_over_on_s3(server, job, start, run):
    check_takeover(MODEL, lambda: saved(server), job, start, run)


def test_a_second_trainer_takes_over_on_hdfs(hdfs, home, job, start, run):
    check_takeover(hdfs.url(home), lambda: "checkpoint" in hdfs.names(home), job, start, run)
