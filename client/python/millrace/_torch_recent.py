"""The bookmarks of a collate_fn's latest results, which cannot carry their own."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ._batch import Bookmark

_ITEMS_MAX = 64  # how far a program's own prefetching may be ahead of `after`


def _first_member(item: Any) -> Any:
    """Ids are used again, and tuples and dicts take no weak reference. Their tensors do."""
    while isinstance(item, dict | list | tuple) and item:
        item = next(iter(item.values() if isinstance(item, dict) else item))
    return item


def _watch(item: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(_first_member(item))
    except TypeError:
        return lambda: _first_member(item)


class Recent:
    """It keeps no tensors alive."""

    def __init__(self) -> None:
        self._entries: deque[tuple[int, Callable[[], Any], Bookmark]] = deque(maxlen=_ITEMS_MAX)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, ()

    def add(self, item: Any, bookmark: Bookmark) -> None:
        if item is not None:
            self._entries.appendleft((id(item), _watch(item), bookmark))

    def find(self, item: Any) -> Bookmark | None:
        for identity, member, bookmark in self._entries:
            if identity == id(item) and member() is _first_member(item):
                return bookmark
        return None
