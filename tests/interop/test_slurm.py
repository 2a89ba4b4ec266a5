"""Jobs under a real Slurm, whose one node is a host of `network`."""

import shlex
import sys
from contextlib import closing

import pytest

from tests.harness import records
from tests.harness.paths import BUILD, ROOT
from tests.harness.slurm import Slurm, unpack

# Leaves a file for each task, with the ids that it read.
READ = """
import os, millrace
ids = [int(id) for batch in millrace.Dataset("data", batch_size=5) for id in batch["id"].flat]
with open(f"read-{os.environ['SLURM_PROCID']}", "w") as out:
    print(*ids, file=out)
"""
PYTHON = shlex.join([sys.executable, "read.py"])


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("packages"))


@pytest.fixture
def slurm(network, unpacked, tmp_path_factory, monkeypatch, programs_on_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))
    monkeypatch.setenv("MILLRACE_BUILD", str(BUILD))
    with closing(Slurm(network, unpacked, tmp_path_factory.mktemp("slurm"))) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "command, typed, shares",
    [
        (f"srun -n 2 {PYTHON}", "", [40, 40]),
        (f"srun -n 2 --pty {PYTHON}", "", [40, 40]),
        ("srun -n 8 --pty bash", PYTHON, [80]),
        ("srun -n 8 --mpi=pmi2 --pty bash", PYTHON, [80]),
        (f"srun -n 8 --pty {sys.executable}", "import read; exit()", [80]),
        ("srun -n 8 --pty bash", f"srun --overlap -n 2 {PYTHON} </dev/null", [40, 40]),
        ("srun -n 8 --pty bash", f"sbatch --wait -n 2 --wrap '{PYTHON}'", [80]),
        ("salloc -n 8", PYTHON, [80]),
        ("salloc -n 2", f"srun {PYTHON} </dev/null", [40, 40]),
    ],
)
def test_python_reads_every_record_once(slurm, tmp_path, command, typed, shares):
    records.write_shards(tmp_path / "data", [50, 30], pixels=1)
    (tmp_path / "read.py").write_text(READ)
    shown = slurm.in_terminal(command, typed)
    read = [path.read_text().split() for path in tmp_path.glob("read-*")]
    assert [len(ids) for ids in read] == shares, shown
    assert len({id for ids in read for id in ids}) == 80
    assert shown.count("reading the share of rank 0 of 2") == (len(shares) > 1)
