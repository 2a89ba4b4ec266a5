"""The store of a process group, in which the ranks of a run compare themselves.

The library does the comparing. Each store here only keeps the first value given for a key, and
none makes a rank wait for another.
"""

import ctypes as c
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from . import _abi, _ranks
from ._library import quick_library

_Share = Callable[[str, str], str]

_JAX_TIMEOUT_MS = 10_000
_PUBLISH_SECONDS = 0.05
_is_inherited = False  # the group and its connection are those of the process that forked us


def _in_torch(store: Any, key: str, value: str) -> str:
    """torchrun's store outlives a restart, so there what is older than this process is replaced."""
    started = time.time() - quick_library().millrace_launch_age_ms() / 1000
    own, expected = f"{time.time()} {value}", ""
    while True:
        expected = store.compare_set(key, expected, own).decode()
        written, _, stored = expected.partition(" ")
        if expected == own or not _has_agent() or float(written) >= started:
            return str(stored)


def _has_agent() -> bool:
    return os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"


def _groups_store() -> Any:
    return sys.modules["torch.distributed"].distributed_c10d._get_default_store()


@functools.cache
def _agents_store(process: int) -> Any:
    import torch.distributed

    return torch.distributed.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def _in_jax(key: str, value: str) -> str:
    client = sys.modules["jax._src.distributed"].global_state.client
    try:
        client.key_value_set(key, value)
    except RuntimeError:  # it has one
        return str(client.blocking_key_value_get(key, _JAX_TIMEOUT_MS))
    return value


def _in_mpi(key: str, value: str) -> str:
    """A later name replaces an earlier, so ranks that publish together wait, and take the last."""
    mpi = sys.modules["mpi4py.MPI"]
    try:
        return str(mpi.Lookup_name(key))
    except mpi.Exception:
        mpi.Publish_name(key, value)
    time.sleep(_PUBLISH_SECONDS)
    return str(mpi.Lookup_name(key))


def _spans_hosts(local_size: str, ranks: _ranks.Ranks) -> bool:
    return os.environ.get(local_size) not in (None, str(ranks.world_size))


def _find(has_private_tier: bool) -> tuple[_ranks.Ranks, _Share] | None:
    if _is_inherited:
        return None
    if ranks := _ranks.from_torch():
        return ranks, lambda key, value: _in_torch(_groups_store(), key, value)
    if ranks := _ranks.from_jax():
        return ranks, _in_jax
    if _has_agent():
        ranks = _ranks.Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
        if _spans_hosts("LOCAL_WORLD_SIZE", ranks):
            return ranks, lambda key, value: _in_torch(_agents_store(os.getpid()), key, value)
    ranks = _ranks.from_mpi()
    if ranks and has_private_tier and _spans_hosts("OMPI_COMM_WORLD_LOCAL_SIZE", ranks):
        return ranks, _in_mpi
    return None


def group(has_private_tier: bool) -> _abi.Group:
    """For the library's options. It has no `share` if this process is in no group."""
    if not (found := _find(has_private_tier)):
        return _abi.Group()
    ranks, share = found

    def call(context: int, key: bytes, value: bytes, stored: int, room: int) -> bool:
        try:
            text, has_worked = share(key.decode(), value.decode("latin-1")), True
        except Exception as cause:
            text, has_worked = str(cause).partition("\n")[0], False
        reply = text.encode("latin-1", "replace")[: room - 1] + b"\0"
        c.memmove(stored, reply, len(reply))
        return has_worked

    return _abi.Group(*ranks, _abi.Share(call))


def _before_fork() -> None:
    global _was_in_group
    _was_in_group = bool(_ranks.from_framework())


def _after_fork_in_child() -> None:
    global _is_inherited
    _is_inherited |= _was_in_group


_was_in_group = False
os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
