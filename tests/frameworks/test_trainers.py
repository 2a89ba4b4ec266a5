"""Runs the checks in ranks/ under the real Lightning, Accelerate and Trainer, on every rank."""

import sys

import pytest

from tests.frameworks.ranks.job import LENGTHS
from tests.frameworks.test_examples import ENVIRONMENT
from tests.harness import records
from tests.harness.paths import ROOT


@pytest.mark.timeout(900)
@pytest.mark.parametrize("world", [1, 2])
@pytest.mark.parametrize("library", ["lightning", "accelerate", "transformers"])
def test_under(library, world, tier, start, free_port, tmp_path):
    records.write_shards(tmp_path / "data", LENGTHS, pixels=4)
    job = {"JOB_FOLDER": str(tmp_path), "JOB_SERVICE": tier.address, "HF_HUB_OFFLINE": "1"}
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(world)}
    command = [sys.executable, "-m", "pytest", "--noconftest", "-pno:cacheprovider", "-x"]
    command += ["-Wignore", "--tb=short", ROOT / f"tests/frameworks/ranks/check_{library}.py"]

    def launch(rank):
        ranks = group | {"RANK": str(rank), "LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(world)}
        return start(*command, env=ENVIRONMENT | job | (ranks if world > 1 else {}))

    ranks = [launch(rank) for rank in range(world)]
    assert [rank.wait(800) for rank in ranks] == [0] * world, [rank.stdout for rank in ranks]
