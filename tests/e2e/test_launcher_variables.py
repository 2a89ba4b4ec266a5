"""Ranks that come from a launcher's variables. tests/interop/test_slurm.py has the real srun."""

import re

import pytest

from tests.harness import records
from tests.harness.python_client import python

TASK_0_OF_8 = {"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "8"}
SHELL = TASK_0_OF_8 | {"SLURM_PTY_PORT": "40000"}
PMI = {"PMI_RANK": "0", "PMI_SIZE": "8"}
COUNT = """
import os, millrace
if os.environ.get("SLURM_TASK_PID") == "own":
    os.environ["SLURM_TASK_PID"] = str(os.getpid())
for _ in range(2):
    print(sum(batch.count for batch in millrace.Dataset("data", batch_size=5)))
"""


@pytest.mark.parametrize(
    "variables, source",
    [
        (TASK_0_OF_8, "SLURM_PROCID and SLURM_STEP_NUM_TASKS"),
        (SHELL, None),
        (SHELL | PMI, None),
        # From that shell: another srun, whose tasks have no terminal; mpiexec; and torchrun.
        (SHELL | {"SLURM_TASK_PID": "own"}, "SLURM_PROCID and SLURM_STEP_NUM_TASKS"),
        (SHELL | PMI | {"MPI_LOCALNRANKS": "8"}, "PMI_RANK and PMI_SIZE"),
        (SHELL | {"RANK": "0", "WORLD_SIZE": "8"}, "RANK and WORLD_SIZE"),
    ],
)
def test_a_share_is_announced_once_and_a_shell_reads_all(run, tmp_path, variables, source):
    records.write_shards(tmp_path / "data", [50, 30], pixels=1)
    done = python(run, COUNT, env=variables)
    assert done.stdout.split() == ["10" if source else "80"] * 2
    said = [line for line in done.stderr.splitlines() if "share" in line]
    assert len(said) == bool(source)
    assert all(f"rank 0 of 8, as {source} say" in line for line in said)


@pytest.mark.parametrize(
    "variables, flags, cause",
    [
        (TASK_0_OF_8, [], "SLURM_STEP_NUM_TASKS says that 8 tasks .*'srun --mpi=pmix'"),
        (TASK_0_OF_8, ["--cluster_size=8"], "SLURM_STEP_NUM_TASKS says that 8 tasks"),
        ({"RANK": "1", "WORLD_SIZE": "2"}, [], "WORLD_SIZE says that 2 tasks .*mpirun"),
    ],
)
def test_tasks_that_mpi_has_not_joined_train_nothing(train, tmp_path, variables, flags, cause):
    assert re.search(cause, train(*flags, env=variables, expect=1).stderr)
    assert not (tmp_path / "mnist_model").exists()


@pytest.mark.parametrize("variables", [SHELL | PMI, {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}])
def test_a_shell_or_a_batch_script_trains_on_everything(train, variables):
    assert " 501 examples " in train("--epochs=1", env=variables).stdout
