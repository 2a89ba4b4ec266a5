"""Closes the open readers when the process forks or exits.

gRPC does not survive a fork, so it is stopped first. Parent and child then each open a reader of
their own when they next read. Where a reader cannot be closed, the library refuses the child.
"""

import atexit
import os
import threading
import weakref
from contextlib import suppress
from typing import Any, Protocol

from ._errors import Error
from ._library import is_loaded, library

_FORK_WAIT_SECONDS = 2  # for another thread to get its batch


class _Stream(Protocol):
    lock: Any

    def suspend(self) -> None: ...
    def after_fork_in_child(self) -> None: ...


_streams: weakref.WeakValueDictionary[int, _Stream] = weakref.WeakValueDictionary()
_held: dict[int, list[_Stream]] = {}  # by the thread that is forking


def watch(stream: _Stream) -> None:
    _streams[id(stream)] = stream


def _live_streams() -> list[_Stream]:
    return [stream for reference in _streams.valuerefs() if (stream := reference())]


def _hold_and_suspend(seconds: float) -> None:
    held = _held[threading.get_ident()] = []
    for stream in _live_streams():
        if stream.lock.acquire(timeout=seconds):
            held.append(stream)
            with suppress(Error):  # a signal handler has interrupted its reading
                stream.suspend()


def _let_go() -> None:
    for stream in _held.pop(threading.get_ident(), []):
        stream.lock.release()


def _before_fork() -> None:
    _hold_and_suspend(_FORK_WAIT_SECONDS)
    if is_loaded():
        library().millrace_prepare_fork()


def _after_fork_in_child() -> None:
    _held.clear()
    for stream in _live_streams():
        stream.after_fork_in_child()


def _before_exit() -> None:
    _hold_and_suspend(0)
    _let_go()


os.register_at_fork(
    before=_before_fork, after_in_parent=_let_go, after_in_child=_after_fork_in_child
)
atexit.register(_before_exit)
