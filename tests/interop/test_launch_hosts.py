"""millrace-launch on three hosts with real ssh between them, on the real default ports."""

import json
import os
import signal

import pytest

from tests.harness.certificates import Authority
from tests.harness.mpi import programs_working_in, ranks_working_in
from tests.harness.sshd import prepare_logins
from tests.harness.training import FOREVER, SMALL, history
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="sshd needs root")

HOSTS = "data-1 workers=2\ntrain-1 ranks=1\ntrain-2 workers=1 ranks=2\n"
MPI_FLAGS = "--mpirun_flags=--mca pml ob1 --mca btl self,vader,tcp"  # saves probing for others


class Cluster:
    def __init__(self, network, sshd, data, folder):
        self.hosts = {h.name: h for h in network.add_hosts(["data-1", "train-1", "train-2"])}
        self.sshd, self.data, self.folder = sshd, data, folder
        (folder / "hosts").write_text(HOSTS)
        for key in ("user_key", "host_key", "other_key"):
            self.hosts["train-1"].run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        (folder / "known").write_text(f"train-2 {(folder / 'host_key.pub').read_text()}")

    def start_sshd(self):
        host = self.hosts["train-2"]
        prepare_logins(host, self.folder)
        host.run("mkdir", "/run/sshd")
        options = [f"AuthorizedKeysFile={self.folder}/user_key.pub", "StrictModes=no"]
        options += [f"HostKey={self.folder}/host_key", "PidFile=none"]
        server = host.start(self.sshd, "-D", "-e", "-f", "/dev/null", *(f"-o{o}" for o in options))
        server.wait_for("Server listening")

    def launch(self, name, *job, key="user_key", known="known", access=()):
        ssh = f"--ssh_flags=-F none -i {key} -o IdentityAgent=none -o UserKnownHostsFile={known}"
        line = ["--hosts=hosts", f"--data_root={self.data}", ssh, MPI_FLAGS, *access, "--"]
        line += ["--images_labels", self.data, *SMALL, "--threads=1", *job]
        return self.hosts[name].start("millrace-launch", *line)

    def launch_all(self, *job, **options):
        """Returns the launchers, the lead's first."""
        return [self.launch(name, *job, **options) for name in ("train-1", "train-2", "data-1")]

    def statuses(self, launchers, timeout=60):
        statuses = [launcher.wait(timeout) for launcher in launchers]
        wait_until(lambda: not programs_working_in(self.folder), "every program to end")
        return statuses


@pytest.fixture
def cluster(programs_on_path, network, sshd, small_data, tmp_path):
    return Cluster(network, sshd, small_data, tmp_path)


def test_a_job_finishes_and_the_same_line_resumes_it(cluster, tmp_path):
    cluster.start_sshd()
    launchers = cluster.launch_all("--epochs=2", "--model_dir", "it's a; $model")
    assert cluster.statuses(launchers) == [0, 0, 0]
    assert "3 ranks on 2 hosts" in launchers[0].stderr
    assert "a connection from 10.9.0.2 to port 16000" in launchers[2].stderr
    model = tmp_path / "it's a; $model"
    assert json.loads((model / "local-rank-1-rank-2").read_text())["size"] == 3

    launchers = cluster.launch_all("--epochs=3", "--model_dir", model.name)
    assert cluster.statuses(launchers) == [0, 0, 0]
    assert "resuming from" in launchers[0].stderr and len(history(model)["loss"]) == 3


@pytest.mark.parametrize("guard", ["--token_file=token", "--tls_mutual"])
def test_a_job_runs_through_tls(cluster, tmp_path, guard):
    (tmp_path / "token").write_text("secret")
    ca = Authority(tmp_path)
    access = [guard, ca.trust, *ca.issue("tier", "DNS:millrace"), "--tls_name=millrace"]
    cluster.start_sshd()
    launchers = cluster.launch_all("--epochs=1", access=access)
    assert cluster.statuses(launchers) == [0, 0, 0]
    assert "the tier was shut down" in launchers[1].stderr
    assert ("does not guard --muster_port" in launchers[0].stderr) == (guard == "--tls_mutual")


def test_a_job_that_fails_ends_every_host(cluster):
    cluster.start_sshd()
    launchers = cluster.launch_all("--classes=2")
    assert cluster.statuses(launchers) == [1, 1, 1]
    assert all("ended with exit status 1" in launcher.stderr for launcher in launchers)


def test_a_far_rank_that_is_killed_ends_every_host(cluster, tmp_path):
    cluster.start_sshd()
    launchers = cluster.launch_all(FOREVER)
    launchers[0].wait_for("epoch 2/")
    ranks_working_in(tmp_path)[2].kill()
    # With Open MPI 5, a rank that sees the loss may abort first, with another status.
    first, *others = cluster.statuses(launchers)
    assert first != 0 and others == [first] * 2


def test_ctrl_c_on_the_lead_stops_the_ranks_in_good_order(cluster):
    cluster.start_sshd()
    launchers = cluster.launch_all(FOREVER)
    launchers[0].wait_for("epoch 2/")
    os.killpg(launchers[0].pid, signal.SIGINT)
    assert cluster.statuses(launchers) == [1, 1, 1]
    assert "stopped on request" in launchers[0].stderr


@pytest.mark.parametrize("fault", ["killed", "unplugged"])
def test_the_loss_of_the_lead_ends_the_others(cluster, fault):
    cluster.start_sshd()
    lead, *others = cluster.launch_all(FOREVER)
    lead.wait_for("epoch 2/")
    if fault == "killed":
        lead.kill()
    else:
        cluster.hosts["train-1"].ip("link set eth0 down")
    assert cluster.statuses(others, timeout=120) == [1, 1]
    assert all("lost the launcher on train-1" in launcher.stderr for launcher in others)


def test_the_dispatchers_host_can_leave_and_rejoin(cluster):
    cluster.start_sshd()
    lead, far, data = cluster.launch_all(FOREVER)
    lead.wait_for("epoch 2/")
    assert data.stop() == 128 + signal.SIGTERM
    lead.wait_for("lost the launcher on data-1")
    data = cluster.launch("data-1", FOREVER)
    data.wait_for("job .* opened")
    data.wait_for("joined train-1")
    cluster.hosts["data-1"].knock("train-2", 16000)
    assert cluster.statuses([lead, far, data]) == [1, 1, 1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no sshd", "Connection refused"),
        ("wrong key", "Permission denied"),
        ("unknown host", "Host key verification failed"),
        ("no trainer", "millrace-trainer is not installed there"),
    ],
)
def test_ssh_that_does_not_work_is_explained_on_every_host(cluster, fault, cause, build, tmp_path):
    if fault != "no sshd":
        cluster.start_sshd()
    if fault == "no trainer":
        cluster.hosts["train-2"].run("mount", "--bind", "hosts", build / "bin/millrace-trainer")
    ssh = {"wrong key": {"key": "other_key"}, "unknown host": {"known": "absent"}}.get(fault, {})
    launchers = cluster.launch_all(**ssh)
    assert cluster.statuses(launchers) == [1, 1, 1]
    for launcher in launchers:
        launcher.wait_for(f"error: train-1 cannot start trainers on train-2 over ssh: .*{cause}")
    assert not (tmp_path / "mnist_model").exists()


def test_a_host_that_is_still_booting_is_waited_for(cluster):
    lead = cluster.launch("train-1", "--epochs=1")
    lead.wait_for("(?s)warning: .*Connection refused.*waiting for the launchers")
    cluster.start_sshd()
    others = [cluster.launch(name, "--epochs=1") for name in ("train-2", "data-1")]
    assert cluster.statuses([lead, *others]) == [0, 0, 0]


def test_a_misspelt_host_is_refused_at_once(cluster, tmp_path):
    (tmp_path / "hosts").write_text(HOSTS.replace("train-2", "trian-2"))
    launchers = cluster.launch_all()
    assert cluster.statuses(launchers) == [2, 2, 2]
    assert all("hosts:3: look up trian-2" in launcher.stderr for launcher in launchers)


def test_a_host_finds_itself_by_its_address(cluster, tmp_path):
    (tmp_path / "hosts").write_text("10.9.0.1 workers=1\n10.9.0.2 ranks=1\n")
    launchers = [cluster.launch(name, "--epochs=1") for name in ("data-1", "train-1", "train-2")]
    assert cluster.statuses(launchers) == [0, 0, 2]
    assert "does not list this host, train-2" in launchers[2].stderr
