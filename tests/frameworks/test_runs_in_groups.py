"""Ranks with private tiers and no folder in common compare themselves in their process group."""

import json
import sys

import pytest

from tests.frameworks.test_examples import ENVIRONMENT
from tests.harness import mpi, records

RANK = """
import json, os, pathlib, sys, time
kind, case, port = sys.argv[1:]
rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"home-{rank}")
os.environ["LOCAL_WORLD_SIZE"] = os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] = "1"
if kind == "torch":
    import torch.distributed
    torch.distributed.init_process_group("gloo")
elif kind == "jax":
    import jax
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    jax.devices()
elif kind == "mpi4py":
    from mpi4py import MPI
import millrace

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

if rank == 1 and case == "lands":
    wait_for("listed")
    os.rename("new.gz", "data/new.gz")
attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
seed = {"seeds": rank, "restart": attempt}.get(case, 0)
dataset = millrace.Dataset("data", batch_size=10, seed=seed)
try:
    len(dataset)
    pathlib.Path("listed").touch()
    if case == "workers":
        import millrace.torch, torch.utils.data
        data = millrace.torch.IterableDataset(dataset.replace(seed=rank))
        dataset = torch.utils.data.DataLoader(data, batch_size=None, num_workers=1)
    elif case.startswith("own"):
        import torch.utils.data
        class Own(torch.utils.data.IterableDataset):
            def __iter__(self):
                return ({"id": batch["id"]} for batch in self.parts[0])
        own = Own()
        own.parts = [millrace.Dataset("data", batch_size=10, seed=rank * ("seeds" in case))]
        if "sharded" in case:
            from accelerate.data_loader import IterableDatasetShard
            dataset = IterableDatasetShard(own, num_processes=2, process_index=rank)
        else:
            dataset = torch.utils.data.DataLoader(own, batch_size=None, num_workers=2)
    result = [batch["id"].tolist() for batch in dataset]
except millrace.InvalidArgumentError as cause:
    result = str(cause)
pathlib.Path(f"{rank}-{attempt}.json").write_text(json.dumps(result))
wait_for(f"{1 - rank}-{attempt}.json")
sys.exit(case == "restart" and attempt == 0)
"""


@pytest.fixture
def launch(run, free_port, tmp_path):
    records.write_shards(tmp_path / "data", [40, 25, 35], pixels=1)
    records.write_records(tmp_path / "new.gz", [records.numbered_example(100, 1)] * 50)
    (tmp_path / "rank.py").write_text(RANK)

    def launch_ranks(kind, case):
        if kind == "mpi4py":
            launcher = [*mpi.MPIRUN, "-n", "2", sys.executable]
        else:
            launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
            launcher += [
                "--master-addr=127.0.0.1",
                f"--master-port={free_port()}",
                "--max-restarts=1",
            ]
        env = ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}
        run(*launcher, "rank.py", kind, case, free_port(), env=env, timeout=90)
        attempt = int(case == "restart")
        return [json.loads((tmp_path / f"{rank}-{attempt}.json").read_text()) for rank in (0, 1)]

    return launch_ranks


KINDS = ["torch", "torchrun", "jax", "mpi4py"]


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        *((kind, "lands") for kind in KINDS),
        ("torchrun", "restart"),
        ("torch", "own"),
        ("torch", "own sharded"),
    ],
)
def test_ranks_keep_to_one_listing(launch, kind, case):
    first, second = launch(kind, case)
    assert len(first) == len(second) == 5
    assert sorted(number for step in first + second for number in step) == list(range(100))


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        *((kind, "seeds") for kind in KINDS),
        *(("torch", case) for case in ("workers", "own seeds", "own sharded seeds")),
    ],
)
def test_another_seed_is_named(launch, kind, case):
    assert any("disagree" in result and "has seed 1" in result for result in launch(kind, case))
