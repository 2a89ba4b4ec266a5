"""Checks on arguments, made before ctypes could wrap a number round or cut a text short."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidArgumentError

Path = str | os.PathLike[str]


def whole(name: str, value: Any, least: int, most: int) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        raise InvalidArgumentError(
            f"{name} must be a whole number from {least} to {most}, not {value!r}"
        )
    return operator.index(value)


def switch(name: str, value: Any, words: Mapping[str, bool] = {}) -> bool:
    """Not bool(), to which "false" and "none" are true."""
    if isinstance(value, str) and value in words:
        return words[value]
    if value not in (False, True, None):
        choices = ", ".join(map(repr, [*words, True]))
        raise InvalidArgumentError(f"{name} must be {choices} or False, not {value!r}")
    return bool(value)


def c_text(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise InvalidArgumentError(f"{name} must be text, not {type(value).__name__}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{name} must not hold a NUL character")
    return encoded


def _anchored(argument: object) -> bytes:
    text = c_text("each of files", argument)
    mark = b"@" if text.startswith(b"@") and not isinstance(argument, os.PathLike) else b""
    path = text[len(mark) :]
    if not path or re.match(rb"/|~/|[A-Za-z][\w+.-]*:/", path):
        return text
    return mark + os.path.join(os.getcwdb(), path)


def data_arguments(files: Path | Iterable[Path]) -> tuple[bytes, ...]:
    """Absolute, so that they mean the same after a change of folder, or in another process."""
    if isinstance(files, Mapping):
        raise InvalidArgumentError(
            "files is a dict, whose values would be ignored: a dataset reads every record of its "
            "files once, with no weights or splits, so give a list of them"
        )
    several = isinstance(files, Iterable) and not isinstance(files, str | bytes)
    arguments = tuple(map(_anchored, files if several else [files]))  # type: ignore[arg-type]
    if not arguments:
        raise InvalidArgumentError("files is empty")
    return arguments
