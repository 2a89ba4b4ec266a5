"""Has a training process join its run for the datasets that a DataLoader's forked workers read."""

from collections.abc import Iterable
from itertools import chain, islice
from types import ModuleType

from . import _callers
from ._stream import Stream

# The program's dataset may hold millions of objects, so the search is bounded.
_DEPTH_MAX = 8
_MEMBERS_MAX = 256
_LEVEL_MAX = 4096


def _members(value: object) -> Iterable[object]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.values()
    return () if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {}).values()


def _streams_within(source: object) -> list[Stream]:
    """The nearest, since those further off may be another loader's. Every rank finds one order."""
    level = [source]
    for _ in range(_DEPTH_MAX):
        if found := [each for each in level if isinstance(each, Stream)]:
            return found
        members = (islice(_members(each), _MEMBERS_MAX) for each in level)
        level = list(islice(chain.from_iterable(members), _LEVEL_MAX))
    return []


def join_before_fork() -> None:
    for stream in _streams_within(_callers.source_of_new_workers()):
        stream.passes.join_for_workers(stream)
