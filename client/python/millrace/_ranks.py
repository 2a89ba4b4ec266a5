"""Works out which rank this process is, and of how many. It imports no framework."""

import ctypes as c
import functools
import logging
import sys
from typing import NamedTuple

from . import _abi
from ._errors import InvalidArgumentError
from ._library import call, quick_library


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


@functools.cache
def _announce_once(rank_name: str, size_name: str, ranks: Ranks) -> None:
    logging.getLogger("millrace").warning(
        "millrace: reading the share of rank %d of %d, as %s and %s say; "
        "world_size=1 reads everything",
        *ranks,
        rank_name,
        size_name,
    )


def _from_variables() -> Ranks:
    launch = _abi.Launch()
    call(quick_library().millrace_launch_rank, c.c_bool(hasattr(sys, "ps1")), c.byref(launch))
    ranks = Ranks(launch.rank, launch.world_size)
    if ranks.world_size > 1:
        _announce_once(launch.rank_variable.decode(), launch.size_variable.decode(), ranks)
    return ranks


def from_framework() -> Ranks | None:
    return from_torch() or from_jax() or from_mpi()


def settle(rank: int | None, world_size: int | None, framework: Ranks | None) -> Ranks:
    """Fills in what the caller left out, where that cannot make two ranks read the same share."""
    if world_size == 1 and rank is None:
        return Ranks(0, 1)
    if rank is not None and world_size is not None:
        return Ranks(rank, world_size)
    found = framework or _from_variables()
    if rank not in (None, found.rank) or world_size not in (None, found.world_size):
        raise InvalidArgumentError(
            f"give both rank and world_size: by default this is rank {found.rank} of "
            f"{found.world_size}"
        )
    return found
