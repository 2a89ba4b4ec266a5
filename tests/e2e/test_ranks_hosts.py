"""Ranks on two hosts, which share their data's path and not their output folders."""

import json
import re
import shutil
import tarfile

import pytest

from tests.harness.mpi import (
    launch_options,
    programs_working_in,
    ranks_working_in,
    trainer_under_mpirun,
)
from tests.harness.training import FOREVER, SMALL, checkpoints, results, write_set
from tests.harness.waiting import wait_until

LEARN = ["--threads=1", "--learning_rate=0.02", "--epochs=2"]


@pytest.fixture
def hosts(network, tmp_path):
    pair = network.add_hosts(["algo-1", "algo-2"])
    (tmp_path / "out").mkdir()
    (tmp_path / "out-on-algo-2").mkdir()
    pair[1].run("mount", "--bind", tmp_path / "out-on-algo-2", tmp_path / "out")
    return pair


@pytest.fixture
def command(hosts, small_data, tmp_path):
    def build(*placement):
        trainer = trainer_under_mpirun(*launch_options(hosts, tmp_path), *placement)
        outputs = ["--model_dir=out/model", "--export_dir=out/export", "--output_path=out"]
        return [*trainer, "--images_labels", small_data, *SMALL, *LEARN, *outputs]

    return build


def test_two_hosts_of_two_ranks_match_one_and_resume(
    hosts, command, train, small_validation, tmp_path
):
    flags = ["--validation", small_validation, "--batch_size=5"]
    train(*LEARN, *flags, "--batch_size=20")
    (tmp_path / "hosts").write_text("algo-1 slots=2\nalgo-2 slots=2\n")
    first = hosts[0].run(*command("-n", 4, "--hostfile", "hosts"), *flags, "--epochs=1")
    assert "4 ranks on 2 hosts take 20 examples a step" in first.stderr
    second = hosts[0].run(*command("-n", 4, "-host", "algo-1:2,algo-2:2"), *flags)
    assert "resuming from out/model/weights-0001" in second.stderr

    expected = results(tmp_path / "mnist_model")
    assert results(tmp_path / "out/model") == {
        key: pytest.approx(values, rel=2e-5) for key, values in expected.items()
    }
    far = tmp_path / "out-on-algo-2"
    assert sorted(path.name for path in far.rglob("*") if path.is_file()) == [
        "local-rank-0-rank-2",
        "local-rank-1-rank-3",
    ]
    with tarfile.open(tmp_path / "out/model.tar.gz") as archive:
        assert len(archive.getnames()) == 6
        last = json.load(archive.extractfile("local-rank-1-rank-3"))
    assert last == {"local-rank": 1, "rank": 3, "size": 4}


def test_hosts_with_different_files_are_refused(hosts, command, small_data, tmp_path):
    stale = write_set(shutil.copytree(small_data, tmp_path / "stale"), [5], seed=50)
    hosts[1].run("mount", "--bind", stale, small_data)
    job = hosts[0].run(*command("-n", 2, "-host", "algo-1,algo-2"), expect=1)
    assert "rank 1 on algo-2: its 4 files differ from rank 0's 4" in job.stderr
    assert not checkpoints(tmp_path / "out/model")


@pytest.mark.parametrize("fault", ["killed", "unplugged"])
def test_the_loss_of_a_far_rank_ends_the_job(fault, hosts, command, tmp_path):
    job = hosts[0].start(*command("-n", 2, "-host", "algo-1,algo-2"), FOREVER, "--rank_timeout=3")
    job.wait_for("epoch 2/")
    if fault == "killed":
        ranks_working_in(tmp_path)[1].kill()
    else:
        hosts[1].ip("link set eth0 down")
    assert job.wait() != 0
    said = " ".join(job.stderr.split())
    assert re.search("rank 1 .*on (node )?algo-2 (exited on signal 9|has been silent)", said)
    wait_until(lambda: not programs_working_in(tmp_path), "the job to end on both hosts")


def test_mpirun_on_a_host_with_no_rank_needs_keepalives(network, hosts, command, tmp_path):
    """As the manual advises."""
    keepalives = ["--mca", "oob_tcp_keepalive_time", 1, "--mca", "oob_tcp_keepalive_intvl", 1]
    keepalives += ["--mca", "oob_tcp_keepalive_probes", 2]
    (login,) = network.add_hosts(["login"])
    job = login.start(*command("-n", 2, "-host", "algo-1,algo-2", *keepalives), FOREVER)
    job.wait_for("epoch 2/")
    hosts[1].ip("link set eth0 down")
    status = job.wait()
    assert status != 0 or "PRTE has lost communication" in job.stderr  # Open MPI 5 then exits 0
    assert "algo-2" in job.stderr
    wait_until(lambda: not programs_working_in(tmp_path), "the job to end on every host")
