"""A place in a job, and the state_dict that stores one.

Version 1 is {"version": 1, "epoch": int, "consumed": int, "position": str}. The position is the
library's in base64, or empty for the start of that epoch. A state with no position may have
"listing": "FINGERPRINT FILES VERSION", in decimal, which a position holds itself.
"""

import base64
import ctypes as c
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _abi
from ._checks import whole
from ._errors import InvalidArgumentError
from ._library import call, quick_library

VERSION = 1
EPOCH_MAX = 2**60


class Listing(NamedTuple):
    """Which files a run began with, as a millrace_listing."""

    fingerprint: int
    files: int
    version: int


class Place(NamedTuple):
    epoch: int = 0
    consumed: int = 0
    position: bytes = b""


def from_position(position: bytes) -> Place:
    epoch, consumed = c.c_uint64(), c.c_uint64()
    size = c.c_size_t(len(position))
    call(quick_library().millrace_position_place, position, size, c.byref(epoch), c.byref(consumed))
    return Place(epoch.value, consumed.value, position)


def to_state(place: Place, listing: Listing | None = None) -> dict[str, Any]:
    position = base64.b64encode(place.position).decode()
    state = {"version": VERSION, **place._asdict(), "position": position}
    if listing and not position:
        state["listing"] = " ".join(map(str, listing))
    return state


def listing_of(state: Mapping[str, Any], place: Place) -> Listing | None:
    if place.position:
        found, size = _abi.Listing(), c.c_size_t(len(place.position))
        call(quick_library().millrace_position_listing, place.position, size, c.byref(found))
        return Listing(found.fingerprint, found.files, found.version)
    if "listing" not in state:
        return None
    if not (numbers := re.fullmatch(r"(\d{1,20}) (\d{1,7}) (\d)", str(state["listing"]))):
        raise InvalidArgumentError("the state is damaged: its listing is not three numbers")
    return Listing(*map(int, numbers.groups()))


def from_state(state: Mapping[str, Any]) -> Place:
    is_ours = isinstance(state, Mapping) and "version" in state
    if is_ours and state["version"] != VERSION:
        raise InvalidArgumentError(
            f"the state has version {state['version']!r}, and this Millrace reads {VERSION}"
        )
    if not is_ours or not state.keys() >= set(Place._fields):
        raise InvalidArgumentError("this is not what a millrace.Dataset's state_dict() gave")
    try:
        position = base64.b64decode(state["position"], validate=True)
    except (TypeError, ValueError):
        raise InvalidArgumentError("the state is damaged: its position is not base64") from None
    epoch = whole("the state's epoch", state["epoch"], 0, EPOCH_MAX)
    place = from_position(position) if position else Place(epoch)
    if (place.epoch, place.consumed) != (epoch, state["consumed"]):
        raise InvalidArgumentError(
            "the state is damaged: its epoch and consumed are not those of its position"
        )
    return place
