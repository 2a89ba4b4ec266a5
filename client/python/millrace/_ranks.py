"""Works out which rank this process is, and of how many. It imports no framework."""

import functools
import logging
import os
import sys
from typing import NamedTuple

from . import _slurm
from ._errors import InvalidArgumentError

# Slurm sets SLURM_NTASKS for a batch script too, which is one process; only srun sets this one.
_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


class Ranks(NamedTuple):
    rank: int
    world_size: int


def from_torch() -> Ranks | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Ranks(distributed.get_rank(), distributed.get_world_size())
    return None


def from_jax() -> Ranks | None:
    # Asking before jax.distributed.initialize() would start JAX's back end, and forbid that call.
    is_initialized = getattr(sys.modules.get("jax.distributed"), "is_initialized", None)
    if is_initialized and is_initialized():
        return Ranks(sys.modules["jax"].process_index(), sys.modules["jax"].process_count())
    return None


def from_mpi() -> Ranks | None:
    # Under another launcher, each process has a world of one.
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.Get_size() > 1:
        return Ranks(mpi.COMM_WORLD.Get_rank(), mpi.COMM_WORLD.Get_size())
    return None


def _is_from_srun(rank_name: str) -> bool:
    """Its pmi2 plug-in sets PMI_RANK too. MPICH's mpiexec adds MPI_LOCALNRANKS to that."""
    is_plug_ins = rank_name == "PMI_RANK" and "MPI_LOCALNRANKS" not in os.environ
    return rank_name == "SLURM_PROCID" or is_plug_ins


@functools.cache
def _announce_once(rank_name: str, size_name: str, ranks: Ranks) -> None:
    logging.getLogger("millrace").warning(
        "millrace: reading the share of rank %d of %d, as %s and %s say; "
        "world_size=1 reads everything",
        *ranks,
        rank_name,
        size_name,
    )


def _from_variables() -> Ranks | None:
    for rank_name, size_name in _VARIABLES:
        rank, size = os.environ.get(rank_name, ""), os.environ.get(size_name, "")
        if not size or (size == "1" and not rank):
            continue
        if _is_from_srun(rank_name) and _slurm.runs_alone():
            continue
        if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size) < 1 << 32):
            raise InvalidArgumentError(
                f"{rank_name}={rank!r} and {size_name}={size!r} do not name a rank: correct them, "
                "or give rank and world_size"
            )
        ranks = Ranks(int(rank), int(size))
        if ranks.world_size > 1:
            _announce_once(rank_name, size_name, ranks)
        return ranks
    return None


def from_framework() -> Ranks | None:
    return from_torch() or from_jax() or from_mpi()


def settle(rank: int | None, world_size: int | None, framework: Ranks | None) -> Ranks:
    """Fills in what the caller left out, where that cannot make two ranks read the same share."""
    if world_size == 1 and rank is None:
        return Ranks(0, 1)
    if rank is not None and world_size is not None:
        return Ranks(rank, world_size)
    found = framework or _from_variables() or Ranks(0, 1)
    if rank not in (None, found.rank) or world_size not in (None, found.world_size):
        raise InvalidArgumentError(
            f"give both rank and world_size: by default this is rank {found.rank} of "
            f"{found.world_size}"
        )
    return found
