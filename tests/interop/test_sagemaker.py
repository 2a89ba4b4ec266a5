"""`millrace train` on clusters of simulated containers, each with its own /opt/ml and processes."""

import json
import os
import re
import signal
import sys

import psutil
import pytest

from tests.harness.paths import ROOT
from tests.harness.sagemaker import FROM_THE_SDK, check_model, failure, mpi, write_tree
from tests.harness.sshd import prepare_logins
from tests.harness.training import checkpoints, history

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="sshd needs root")

ONE = {"homogeneousCluster": ["algo-1"]}
TWO = {"homogeneousCluster": ["algo-1", "algo-2"]}
MIXED = {"dnn_group": ["algo-3", "algo-1"], "data_group": ["algo-4", "algo-2"]}
TOOLKIT = ROOT / os.environ.get("MILLRACE_VENV_SAGEMAKER", ".venv-sagemaker")
SDK = ROOT / os.environ.get("MILLRACE_VENV_SAGEMAKER_SDK", ".venv-sagemaker-sdk")
ASK_THE_TOOLKIT = """
import json
from sagemaker_training import environment
e = environment.Environment()
names = '''current_host hosts instance_groups_dict distribution_hosts master_hostname model_dir
    network_interface_name channel_input_dirs additional_framework_parameters'''.split()
found = {name: getattr(e, name) for name in names}
print(json.dumps({**found, "arguments": e.to_cmd_args(), "variables": e.to_env_vars()}))
"""
SERVE_A_BUCKET = """
import json, pathlib, signal, sys
from tests.harness.memory_bucket import MemoryBucket
bucket = MemoryBucket()
bucket.files = {f"d/{part.name}": part.read_bytes() for part in pathlib.Path(sys.argv[1]).iterdir()}
print(json.dumps(bucket.environment), flush=True)
signal.pause()
"""


class Job:
    """Every host sees its own tree at the same path, and `millrace train` is its first process."""

    def __init__(self, network, sshd, data, folder):
        self.network, self.sshd, self.data, self.folder = network, sshd, data, folder
        self.hosts, self.trees, self.containers, self.variables = {}, {}, {}, {}
        (folder / "ml").mkdir()
        (folder / "keys").mkdir()

    def lay_out(self, groups, late=(), without_data=(), **values):
        for name in (name for hosts in groups.values() for name in hosts):
            if name not in self.hosts:
                self.add_host(name, resolvable=name not in late)
            channels = {"ssh": self.folder / "keys"}
            channels |= {} if name in without_data else {"train": self.data, "eval": self.data}
            write_tree(self.trees[name], name, groups, channels, values)

    def add_host(self, name, resolvable):
        host = self.network.add_host(name, f"10.9.0.{len(self.hosts) + 1}", resolvable)
        self.hosts[name], self.trees[name] = host, self.folder / name
        self.trees[name].mkdir()
        host.run("mount", "--bind", name, "ml")
        host.run("hostname", f"ip-10-9-0-{len(self.hosts)}")
        prepare_logins(host, self.folder)
        if len(self.hosts) == 1:
            host.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "keys/key")
            (self.folder / "keys/key").chmod(0o644)

    def start(self, **env):
        env["SAGEMAKER_BASE_DIR"] = str(self.folder / "ml")
        # Or two runs, with the same host names and process numbers, would share MPI's folders.
        env["OMPI_MCA_orte_tmpdir_base"] = env["PRTE_MCA_prte_tmpdir_base"] = str(self.folder)
        container = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        command = [*container, "millrace", "train", f"--sshd={self.sshd}"]
        for name, host in self.hosts.items():
            self.containers[name] = host.start(*command, env=env | self.variables.get(name, {}))
        return self.containers

    def signal_all(self, number):
        for container in self.containers.values():
            if container.running:
                psutil.Process(container.pid).children()[0].send_signal(number)

    def statuses(self):
        return {container.wait(60) for container in self.containers.values()}

    def check_success(self, hosts, each):
        assert self.statuses() == {0}
        check_model(list(self.trees.values()), hosts, each)


@pytest.fixture
def job(programs_on_path, network, sshd, small_data, tmp_path):
    job = Job(network, sshd, small_data, tmp_path)
    yield job
    job.signal_all(signal.SIGKILL)


@pytest.mark.parametrize("groups", [ONE, TWO], ids=["1x2", "2x2"])
def test_one_group_serves_and_trains(job, groups):
    job.lay_out(groups, sagemaker_mpi_custom_mpi_options="--NCCL_DEBUG WARN -x A=b", **mpi(2))
    job.start()
    job.check_success(hosts=len(job.hosts), each=2)
    assert len(history(job.trees["algo-1"] / "model/checkpoints")["val_loss"]) == 1


def test_a_mixed_cluster_whose_names_resolve_late(job):
    job.lay_out(MIXED, late=["algo-4"], tf_data_mode="service", **mpi(1))
    containers = job.start()
    for container in containers.values():
        container.wait_for("waiting for the name algo-4")
    job.network.publish(job.hosts["algo-4"])
    job.check_success(hosts=2, each=1)
    assert [name for name, c in containers.items() if "millrace-dispatcher:" in c.stderr] == [
        "algo-4"
    ]
    assert all("millrace-worker" in container.stderr for container in containers.values())
    assert (job.trees["algo-3"] / "model/000000001").is_dir()


def test_trainers_need_not_have_the_data(job):
    groups = {"dnn_group": ["algo-1"], "data_group": ["algo-2"]}
    job.lay_out(groups, without_data=["algo-1"], images_labels="train", num_of_trainer_workers=0)
    job.start()
    job.check_success(hosts=1, each=1)


def test_a_mixed_cluster_reads_urls_and_a_list_in_a_channel(job, small_data):
    values = {"images_labels": "@lists/train.txt", "validation": "s3://bucket/d/*3.gz"}
    values |= {"sagemaker_mpi_custom_mpi_options": "-x AWS_EC2_METADATA_DISABLED", **mpi(1)}
    job.lay_out(MIXED, without_data=[*MIXED["dnn_group"], *MIXED["data_group"]], **values)
    for name, host in job.hosts.items():
        (job.trees[name] / "input/data/lists").mkdir()
        (job.trees[name] / "input/data/lists/train.txt").write_text("s3://bucket/d/*[012].gz\n")
        # The hosts reach nothing outside, so each has the same bucket on its own loopback.
        serve = [sys.executable, "-c", SERVE_A_BUCKET, small_data]
        bucket = host.start(*serve, env={"PYTHONPATH": str(ROOT)})
        job.variables[name] = json.loads(bucket.wait_for(r"\{.*\}")[0])
    job.start()
    job.check_success(hosts=2, each=1)
    assert len(history(job.trees["algo-3"] / "model/checkpoints")["val_loss"]) == 1


def test_sigterm_on_every_host_saves_and_a_spot_restart_resumes(job):
    job.lay_out(MIXED, epochs=1000000, batch_size=1, **mpi(1))
    for tree in job.trees.values():
        (tree / "checkpoints").mkdir()
    lead = job.start()["algo-3"]
    lead.wait_for("epoch 1/")
    job.signal_all(signal.SIGTERM)
    assert job.statuses() == {1}
    assert all("stopped on request" in failure(tree) for tree in job.trees.values())
    newest = checkpoints(job.trees["algo-3"] / "checkpoints")[-1]
    assert newest in lead.stderr
    for tree in job.trees.values():
        (tree / "output/failure").unlink()
    job.lay_out(MIXED, epochs=int(newest.split("-")[1]) + 1, **mpi(1))
    job.start()["algo-3"].wait_for(f"resuming from .*/{newest}")
    job.check_success(hosts=2, each=1)


@pytest.mark.parametrize(
    ("values", "status", "reason"),
    [({"label_feature": "lable"}, 1, "lable"), ({"epohcs": 1}, 2, "--epohcs")],
)
def test_every_host_gives_the_reason(job, values, status, reason):
    job.lay_out(MIXED, **values)
    job.start()
    assert job.statuses() == {status}
    assert all(reason in failure(tree) for tree in job.trees.values())


def test_the_named_interface_is_used(job):
    job.lay_out(TWO, sagemaker_network_interface_name="ens5")
    job.start()
    assert job.statuses() == {1}
    assert failure(job.trees["algo-2"]) == "algo-2 has no network interface 'ens5'\n"
    for name, host in job.hosts.items():
        (job.trees[name] / "output/failure").unlink()
        host.ip("link set eth0 down", "link set eth0 name ens5 up", "route add default dev ens5")
    job.start()
    job.check_success(hosts=2, each=1)


def test_a_rank_for_each_gpu_over_nccl_on_the_cpu_stand_in(job, run, build, tmp_path):
    library = build / "tests/cuda/libmillrace-cuda-standin.so"
    if not library.exists():
        pytest.skip("needs `make standin`, and so the CUDA toolkit, cuDNN and NCCL")
    groups = {"dnn_group": ["algo-1"], "data_group": ["algo-2"]}
    job.lay_out(groups, sagemaker_distributed_dataparallel_enabled=True)
    (tmp_path / "reports").mkdir()
    steer = {"STANDIN_GPUS": "2", "STANDIN_REPORT": str(tmp_path / "reports")}
    lead = job.start(MILLRACE_CUDA_LIBRARY=str(library), SM_NUM_GPUS="2", **steer)["algo-1"]
    job.check_success(hosts=1, each=2)
    reports = [json.loads(path.read_text()) for path in (tmp_path / "reports").iterdir()]
    assert ", NCCL" in lead.stderr and sorted(r["gpus_used"] for r in reports) == [1, 2]
    assert all(report["all_reduces"] and not report["complaints"] for report in reports)


@pytest.mark.parametrize(
    "groups", [ONE, {"all": ["algo-1", "algo-10", "algo-2"]}, MIXED], ids=["1", "3", "mixed"]
)
def test_we_read_a_tree_as_the_real_toolkit_does(groups, network, run, small_data, tmp_path):
    requirements = ROOT / "tests/interop/requirements-sagemaker.txt"
    run(ROOT / "tools/scripts/make-venv.sh", TOOLKIT, requirements, timeout=1200)
    values = {"learning_rate": 0.25, "deterministic": True, "image_feature": 'a "b" $c', **mpi(2)}
    values |= {"sagemaker_distribution_instance_groups": [next(iter(groups))]}
    channels = {"training": small_data, "test": small_data}
    base = write_tree(tmp_path / "ml", "algo-1", groups, channels, values)
    nowhere = network.add_host("algo-1", "10.9.0.1")
    env = {"SAGEMAKER_BASE_DIR": str(base), "AWS_EC2_METADATA_DISABLED": "true"}
    theirs = nowhere.run(TOOLKIT / "bin/python", "-c", ASK_THE_TOOLKIT, env=env).json()
    ours = nowhere.run("millrace", "train", "--dry_run", env=env).json()

    assert ours["current_host"] == theirs["current_host"]
    assert sorted(ours["data_hosts"] + ours["trainer_hosts"]) == theirs["hosts"]
    assert ours["trainer_hosts"] == theirs["distribution_hosts"]
    assert ours["trainer_hosts"][0] == theirs["master_hostname"]
    data_group = theirs["instance_groups_dict"].get("data_group", {"hosts": []})
    assert ours["data_hosts"] == data_group["hosts"]
    assert ours["network_interface"] == theirs["network_interface_name"]
    held_back = theirs["additional_framework_parameters"]
    assert ours["ranks_per_host"] == held_back["sagemaker_mpi_num_of_processes_per_host"]
    flags = dict(zip(theirs["arguments"][::2], theirs["arguments"][1::2], strict=True))
    assert flags["--model_dir"] == FROM_THE_SDK["model_dir"]
    assert dict(flag.split("=", 1) for flag in ours["trainer_flags"]) == flags | {
        "--images_labels": theirs["channel_input_dirs"]["training"],
        "--validation": theirs["channel_input_dirs"]["test"],
        "--model_dir": f"{theirs['model_dir']}/checkpoints",
        "--export_dir": f"{theirs['model_dir']}/000000001",
    }

    (base / "input/config").rename(base / "input/hidden")
    again = nowhere.run("millrace", "train", "--dry_run", env=env | theirs["variables"]).json()
    for plan in (ours, again):
        plan["trainer_flags"].sort()
        plan["serve_flags"].sort()
    assert again == ours


def test_the_manuals_example_makes_a_job_that_we_take(run, small_data, tmp_path):
    requirements = ROOT / "tests/interop/requirements-sagemaker-sdk.txt"
    run(ROOT / "tools/scripts/make-venv.sh", SDK, requirements, timeout=1200)
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/sagemaker.md").read_text())[1]
    env = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "HOME": str(tmp_path)}
    env |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    # botocore wants URLs for these, though it calls neither, in a namespace with no network.
    env |= dict.fromkeys(
        ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL"], "http://127.0.0.1"
    )
    offline = ["unshare", "--net", SDK / "bin/python", ROOT / "tests/interop/sagemaker_sdk_run.py"]
    request = run(*offline, example, env=env).json()
    assert "ContainerEntrypoint" not in request["AlgorithmSpecification"]
    assert request["CheckpointConfig"]["LocalPath"] == "/opt/ml/checkpoints"

    names = (f"algo-{number}" for number in range(1, 10))
    groups = {
        group["InstanceGroupName"]: [next(names) for _ in range(group["InstanceCount"])]
        for group in request["ResourceConfig"]["InstanceGroups"]
    }
    channels = {channel["ChannelName"]: small_data for channel in request["InputDataConfig"]}
    base = write_tree(tmp_path / "ml", "algo-3", groups, channels, {})
    (base / "input/config/hyperparameters.json").write_text(json.dumps(request["HyperParameters"]))
    plan = run("millrace", "train", "--dry_run", env={"SAGEMAKER_BASE_DIR": str(base)}).json()
    assert (plan["data_hosts"], plan["trainer_hosts"]) == (["algo-1", "algo-2"], ["algo-3"])
    assert plan["trainer_flags"][:4] == [
        "--epochs=5",
        "--optimizer=adam",
        f"--images_labels={base}/input/data/train",
        f"--validation={base}/input/data/validation",
    ]
