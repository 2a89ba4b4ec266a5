"""Jobs under the real spark-submit, on a local cluster whose executors are JVMs of their own."""

import contextlib
import json
import os
import re
import signal
import urllib.request
import uuid
from pathlib import Path

import psutil
import pytest

from tests.harness.memory_bucket import MemoryBucket
from tests.harness.paths import BUILD, ROOT
from tests.harness.training import FOREVER, SMALL, checkpoints, history
from tests.harness.waiting import wait_until

VENV = ROOT / os.environ.get("MILLRACE_VENV_SPARK", ".venv-spark")
SLOW_S = 240
MODEL = "my $(touch oops) 'model'; é"


@pytest.fixture(scope="module")
def spark_home(module_processes):
    requirements = ROOT / "tests/interop/requirements-spark.txt"
    module_processes.run(ROOT / "tools/scripts/make-venv.sh", VENV, requirements, timeout=1200)
    return next(VENV.glob("lib/*/site-packages/pyspark"))


@pytest.fixture(scope="module")
def prefix(module_processes):
    folder = module_processes.cwd / "prefix"
    settings = [f"PREFIX={folder}", f"BUILD={os.path.relpath(BUILD, ROOT)}"]
    module_processes.run("make", "-C", ROOT, "install", *settings, timeout=900)
    return folder


class Cluster:
    """Submits jobs, and knows all their processes by a variable that they inherit."""

    def __init__(self, start, spark_home, prefix, data, scratch):
        self.start, self.prefix, self.data, self.scratch = start, prefix, data, scratch
        self.mark = uuid.uuid4().hex
        self.environment = {
            "SPARK_HOME": str(spark_home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
            "PYSPARK_PYTHON": str(VENV / "bin/python"),
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "TEST_CLUSTER": self.mark,
        }

    def submit(self, *job, flags=(), settings=(), master="local-cluster[2,1,1024]", model=MODEL):
        line = [VENV / "bin/spark-submit", f"--master={master}"]
        usual = ["ui.enabled=false", "log.level=WARN", f"local.dir={self.scratch}"]
        line += [f"--conf=spark.{setting}" for setting in [*usual, *settings]]
        line += [self.prefix / "share/millrace/spark/submit.py", f"--data_root={self.data}", *flags]
        line += ["--", "--images_labels", self.data, *SMALL, "--model_dir", model, *job]
        return self.start(*line, env=self.environment)

    def start_daemon(self, role, *flags):
        name = f"org.apache.spark.deploy.{role}.{role.title()}"
        no_rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        line = [VENV / "bin/spark-class", name, "--host", "127.0.0.1", "--webui-port", 0, *flags]
        return self.start(*line, env={**self.environment, **no_rest})

    def processes(self, word=""):
        found = psutil.process_iter(["environ", "cmdline"])
        ours = (p for p in found if (p.info["environ"] or {}).get("TEST_CLUSTER") == self.mark)
        return [p for p in ours if word in " ".join(p.info["cmdline"] or [])]

    def ranks(self):
        ranks = {p.info["environ"].get("OMPI_COMM_WORLD_RANK"): p for p in self.processes()}
        return [ranks["0"], ranks["1"]]

    def train(self, **options):
        job = self.submit(FOREVER, **options)
        job.wait_for("epoch 2/", SLOW_S)
        words = self.ranks()[0].cmdline()
        token = next(word for word in words if word.startswith("--token_file="))
        self.folder = Path(token.partition("=")[2]).parent
        return job

    def check_clean(self):
        wait_until(lambda: not self.processes(), "the job's processes to end", 45, interval=0.5)
        assert not hasattr(self, "folder") or not self.folder.exists()


@pytest.fixture
def cluster(start, spark_home, prefix, small_data, tmp_path):
    cluster = Cluster(start, spark_home, prefix, small_data, tmp_path / "scratch")
    yield cluster
    for process in cluster.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def executor_of(rank):
    return next(p for p in rank.parents() if p.name() == "java")


def python_of(job):
    return next(p for p in psutil.Process(job.pid).children() if p.name().startswith("python"))


def error_of(job):
    return re.findall(r"millrace-spark: error: (.*)", job.stdout)[-1]


def test_a_cancelled_job_saves_and_a_rerun_finishes_it(cluster, free_port, tmp_path):
    port = free_port()
    variables = {"AWS_REGION": "moon-1", "HADOOP_USER_NAME": "miller"}
    settings = [f"executorEnv.{name}={value}" for name, value in variables.items()]
    job = cluster.train(settings=[*settings, "ui.enabled=true", f"ui.port={port}"])
    ranks, workers = cluster.ranks(), cluster.processes("millrace-worker")
    assert len({executor_of(rank).pid for rank in ranks}) == len(workers) == 2
    assert all(variables.items() <= program.environ().items() for program in ranks + workers)
    secret = json.loads((cluster.folder / "0/peers").read_text())["secret"]
    shown = job.stdout + job.stderr + str([program.info for program in cluster.processes()])
    assert secret not in shown and (cluster.folder / "token").read_text() not in shown

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"http://127.0.0.1:{port}/jobs/job/kill/?id=0", data=b"").close()
    assert job.wait(SLOW_S) == 1 and "cancelled" in error_of(job)
    assert re.search("millrace-trainer: error: .*stopped on request", job.stdout)
    cluster.check_clean()

    epochs = len(history(tmp_path / MODEL)["loss"]) + 2
    rerun = cluster.submit(f"--epochs={epochs}")
    assert rerun.wait(SLOW_S) == 0, rerun.stdout
    assert "resuming from" in rerun.stdout and f"epoch {epochs}/{epochs}" in rerun.stdout
    assert json.loads((tmp_path / MODEL / "local-rank-0-rank-1").read_text())["size"] == 2
    assert (tmp_path / "mnist_export/saved_model.pb").exists()
    assert not (tmp_path / "oops").exists()
    cluster.check_clean()


def test_data_and_results_at_urls(cluster, small_data, tmp_path):
    with contextlib.closing(MemoryBucket()) as bucket:
        bucket.files |= {f"d/{part.name}": part.read_bytes() for part in small_data.iterdir()}
        settings = [f"executorEnv.{name}={value}" for name, value in bucket.environment.items()]
        flags = ["--validation=s3://bucket/d", "--epochs=1", f"--staging_dir={tmp_path}/staging"]
        flags += ["--export_dir=s3://bucket/export"]
        job = cluster.submit(*flags, settings=settings, model="s3://bucket/model")
        assert job.wait(SLOW_S) == 0, job.stdout
        assert "saved_model.pb" in bucket.names("export")
        assert {"weights-0001.index", "local-rank-0-rank-1"} <= set(bucket.names("model"))
        assert len(json.loads(bucket.files["model/history.json"])["val_loss"]) == 1
    cluster.check_clean()


def test_a_trainers_failure_is_the_drivers(cluster):
    job = cluster.submit(
        "--classes=2", flags=["--cluster_size=3"], master="local-cluster[2,2,1024]"
    )
    assert job.wait(SLOW_S) == 1
    assert "running 3 ranks on 2 executors" in job.stdout
    assert re.match("millrace-trainer: .*label", error_of(job)), job.stdout
    cluster.check_clean()


def test_two_jobs_share_a_standing_cluster(cluster, free_port, tmp_path):
    port = free_port()
    master = f"spark://127.0.0.1:{port}"
    daemons = [cluster.start_daemon("master", "--port", port)]
    daemons[0].wait_for("elected leader", SLOW_S)
    room = ["--cores", 4, "--memory", "4g", "--work-dir", tmp_path / "work"]
    daemons.append(cluster.start_daemon("worker", *room, master))
    first = cluster.train(master=master, settings=["cores.max=2", "executor.cores=1"])
    # This one takes whatever is left, and so cannot know how many executors will come.
    job = ["--epochs=2", "--model_dir=second"]
    second = cluster.submit(*job, master=master, settings=["executor.cores=1"])
    assert second.wait(SLOW_S) == 0 and "2 ranks on 2 executors" in second.stdout
    assert first.running and len(history(tmp_path / "second")["loss"]) == 2

    python_of(first).terminate()
    assert first.wait(SLOW_S) == 1 and error_of(first) == "stopped by SIGTERM"
    assert cluster.processes(f"{cluster.prefix}/bin/") == []
    for daemon in reversed(daemons):
        daemon.stop()
    cluster.check_clean()


def test_a_killed_executor_ends_the_job(cluster, tmp_path):
    job = cluster.train()
    executor_of(cluster.ranks()[1]).kill()
    assert job.wait(SLOW_S) == 1
    assert "ExecutorLostFailure" in error_of(job), job.stdout
    cluster.check_clean()
    assert checkpoints(tmp_path / MODEL)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_driver_leaves_nothing_running(cluster, ending):
    job = cluster.train()
    python = python_of(job)
    job.send_signal(ending)
    if ending == signal.SIGKILL:
        python.kill()
    cluster.check_clean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flags": ["--cluster_size=3"]}, "only 2 task slots"),
        ({"settings": ["dynamicAllocation.enabled=true"]}, "dynamic allocation"),
    ],
)
def test_a_job_that_could_never_run_is_refused(cluster, options, message):
    job = cluster.submit(**options)
    assert job.wait(SLOW_S) == 2 and message in error_of(job)
    assert "waiting for" not in job.stdout
