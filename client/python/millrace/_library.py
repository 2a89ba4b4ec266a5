"""Finds and loads libmillrace, and turns its failures into exceptions."""

import ctypes as c
import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from . import _abi, _errors
from ._binding import loader_mode

_SONAME = "libmillrace.so.0"
_EXCEPTIONS = {
    _abi.INVALID: _errors.InvalidArgumentError,
    _abi.BAD_DATA: _errors.DataError,
    _abi.TIMEOUT: _errors.TierTimeoutError,
    _abi.SHUT_DOWN: _errors.TierShutDownError,
    _abi.UNTRUSTED: _errors.UntrustedError,
    _abi.FORKED: _errors.ForkError,
}


@cache
def native_folder() -> Path:
    """Has lib/ and bin/: a wheel's own, or else the checkout's build folder."""
    package = Path(__file__).resolve().parent
    if (package / "_native").is_dir() or package.parts[-3:-1] != ("client", "python"):
        return package / "_native"
    return package.parents[2] / os.environ.get("MILLRACE_BUILD", "build")


def _load(kind: type[c.CDLL]) -> Any:
    path = native_folder() / "lib" / _SONAME
    try:
        loaded = kind(str(path), mode=loader_mode())
    except OSError as cause:
        advice = "install the library that it names" if path.exists() else "run `make`"
        raise _errors.Error(f"cannot load {_SONAME}: {cause}; {advice}") from None
    for name, result in _abi.RESULTS.items():
        getattr(loaded, name).restype = result
    return loaded


def _keep_large_buffers() -> None:
    """Or else glibc gives the replies' memory back, and faults it in again, all epoch long.

    It adapts its thresholds to the largest block freed, up to 32 MiB. Unlike mallopt, this does
    only what the program's first large array would, and leaves its own settings alone.
    """
    np.empty(31 << 20, np.uint8)


@cache
def library() -> Any:
    """Its functions release the GIL."""
    loaded = _load(c.CDLL)
    loaded.millrace_allow_fork()
    _keep_large_buffers()
    return loaded


@cache
def quick_library() -> Any:
    """The same, for functions that never wait. Winning the GIL back can take milliseconds."""
    return _load(c.PyDLL)


def is_loaded() -> bool:
    return library.cache_info().currsize > 0


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def exception(status: int, error: _abi.Error) -> _errors.Error:
    return _EXCEPTIONS.get(status, _errors.Error)(decode(error.message))


def call(function: Callable[..., int], *arguments: object) -> None:
    """For a function whose last argument is its error."""
    error = _abi.Error()
    if (status := function(*arguments, c.byref(error))) != _abi.OK:
        raise exception(status, error)


@cache
def _release_method() -> Any:
    """A __del__ written in Python would swallow any Ctrl-C that landed in it. This one is the C
    function itself, which is passed the buffer, and so its address."""
    as_method = c.PYFUNCTYPE(c.py_object, c.py_object)(("PyInstanceMethod_New", c.pythonapi))
    return as_method(quick_library().millrace_release)


@cache
def _buffer_class(size: int) -> Any:
    members = {"_type_": c.c_ubyte, "_length_": size, "__del__": _release_method()}
    return type("BatchMemory", (c.Array,), members)


@lru_cache(maxsize=64)
def memory_owner(size: int) -> Any:
    """Makes, from what millrace_take gave, a buffer that releases it when its last array goes.

    ctypes needs a class for each size, so sizes are rounded up as in client/batch/array_pool.h.
    """
    low_bits = max(size.bit_length() - 4, 0)
    return _buffer_class(-(-size >> low_bits) << low_bits).from_address
