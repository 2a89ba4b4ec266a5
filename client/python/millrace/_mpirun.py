"""Runs a command under Open MPI's mpirun, with no shell, and tells why it failed."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO

from ._checks import Path, c_text, whole
from ._errors import InvalidArgumentError, TrainingError
from ._library import decode

_RANKS_MAX = 1 << 20
_LINES_KEPT = 200
_LINES_QUOTED = 20
_ASK_AGAIN_S = 0.25
_HOST = re.compile(r"[\w\[][\w.@:\[\]-]*")
_TRAINER_ERROR = re.compile(r"millrace-trainer[^:]*: error: (.*)")
_TRAINER_FINISHED = re.compile(r"wrote .*_history\.json")
_TRAINER_WARNING = re.compile(r"millrace-trainer[^:]*: warning: ")


def find(program: Path, advice: str) -> str:
    found = shutil.which(program)
    if not found:
        raise TrainingError(f"cannot find {os.fspath(program)}; {advice}")
    return os.path.abspath(found)


def _host_list(hosts: str | Iterable[str]) -> str:
    names = [name.strip() for name in hosts.split(",")] if isinstance(hosts, str) else list(hosts)
    if not names or not all(isinstance(name, str) and _HOST.fullmatch(name) for name in names):
        raise InvalidArgumentError(f"hosts must each be HOST or HOST:SLOTS, not {names!r}")
    return ",".join(names)


def options(
    ranks: int | None,
    hosts: str | Iterable[str] | None,
    hostfile: Path | None,
    more: Sequence[str],
) -> list[str]:
    """The trainer shares a host's cores among its ranks itself, so mpirun must not bind them."""
    words = ["--stdin", "none"]
    if not any(str(word).lstrip("-").startswith("bind-to") for word in more):
        words += ["--bind-to", "none"]  # Open MPI 5 refuses a second one
    if os.geteuid() == 0:
        words.append("--allow-run-as-root")
    if hosts is not None:
        words += ["--host", _host_list(hosts)]
    if hostfile is None:
        words.append("--oversubscribe")
    elif os.path.isfile(c_text("hostfile", hostfile)):
        words += ["--hostfile", os.path.abspath(hostfile)]
    else:
        raise InvalidArgumentError(f"hostfile {os.fspath(hostfile)} is not a file")
    if ranks is not None:
        words += ["-n", str(whole("N", ranks, 1, _RANKS_MAX))]
    elif hosts is None and hostfile is None:
        words += ["-n", "1"]
    return [*words, *more]


def _relay(output: IO[bytes], lines: deque[str], quiet: bool) -> None:
    """Even a quiet run shows warnings, which may tell of data that is left out."""
    for line in map(decode, output):
        lines.append(line.rstrip())
        if not quiet or _TRAINER_WARNING.match(line):
            # If nobody is listening, that is no reason to hold the ranks up.
            with suppress(OSError, ValueError):
                print(line, end="", file=sys.stderr, flush=True)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """mpirun passes SIGUSR1 on, but drops one that comes early. Another Ctrl-C does not wait."""
    try:
        while process.poll() is None:
            process.send_signal(signal.SIGUSR1)
            try:
                process.wait(_ASK_AGAIN_S)
            except subprocess.TimeoutExpired:
                continue
    finally:
        process.terminate()
        process.wait()


def _cause(lines: Sequence[str]) -> str:
    """The trainer's own errors, once each, or else the last that mpirun said."""
    errors = [found[1] for found in map(_TRAINER_ERROR.match, lines) if found]
    said = [line for line in lines if line.strip("- ")]
    return "\n".join(dict.fromkeys(errors) or said[-_LINES_QUOTED:])


def run(command: Sequence[str], folder: str, quiet: bool) -> None:
    """An exception here, such as Ctrl-C's, first has the ranks save and stop."""
    lines: deque[str] = deque(maxlen=_LINES_KEPT)
    try:
        # In a session of its own: on a terminal's Ctrl-C, mpirun would kill the ranks unsaved.
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as cause:
        raise TrainingError(f"cannot start {command[0]}: {cause}") from None
    relay = threading.Thread(target=_relay, args=(process.stdout, lines, quiet), daemon=True)
    with process:
        try:
            relay.start()
            process.wait()
        finally:
            _stop(process)
            relay.join()
    # Open MPI 5's mpirun exits 0 when it has lost a host.
    if process.returncode != 0 or not any(map(_TRAINER_FINISHED.search, lines)):
        error = TrainingError(f"training failed (status {process.returncode}): {_cause(lines)}")
        error.returncode = process.returncode
        raise error
