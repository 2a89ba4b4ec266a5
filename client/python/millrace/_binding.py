"""Keeps libmillrace from calling another library's functions that have the names of its own.

TensorFlow puts its BoringSSL, and parts of its gRPC, where the loader looks first.
"""

import ctypes as c
import os
from functools import cache

from ._errors import InvalidArgumentError


@cache
def _has_rival() -> bool:
    """As it was when the library was loaded. OpenSSL has no function of this name."""
    return hasattr(c.CDLL(None), "OPENSSL_malloc")


def _has_other_malloc() -> bool:
    found = (c.CDLL(name).posix_memalign for name in (None, "libc.so.6"))
    return len({c.cast(function, c.c_void_p).value for function in found}) > 1


def loader_mode() -> int:
    """Deep binding would pass over a preloaded malloc too, whose memory the C library hands us."""
    return os.RTLD_DEEPBIND if _has_rival() and not _has_other_malloc() else os.RTLD_LOCAL


def check_tls_works() -> None:
    if _has_rival() and _has_other_malloc():
        raise InvalidArgumentError(
            "TLS cannot work beside both TensorFlow and a preloaded malloc, unless a "
            "dataset with TLS is made before TensorFlow is imported"
        )
