"""The driver's end of the nodes' channels: it prints their output and tells them to stop."""

from __future__ import annotations

import contextlib
import threading

from . import GRACE_S
from .channel import Channel, in_background, serve


class Relay:
    def __init__(self, host: str, secret: str) -> None:
        self._nodes: set[Channel] = set()
        self._changed = threading.Condition()
        self._printing = threading.Lock()
        self._stopped = False
        self._first_error = self._last_line = ""
        self.port = serve(host, secret, self._follow)

    def _follow(self, node: Channel) -> None:
        with self._changed:
            self._nodes.add(node)
            if self._stopped:
                node.send(stop=True)
        for message in node:
            if "line" in message:
                self._print(message["line"].rstrip("\n"))
            else:
                self.stop(message["stop"])
        with self._changed:
            self._nodes.remove(node)
            self._changed.notify_all()

    def _print(self, line: str) -> None:
        if ": error: " in line:
            self._first_error = self._first_error or line.replace(": error: ", ": ", 1)
        if line.strip("- "):
            self._last_line = line
        # With the driver's JVM goes our output, and the nodes must still be heard out.
        with self._printing, contextlib.suppress(OSError, UnicodeError):
            print(line, flush=True)

    def stop(self, reason: str) -> None:
        """Returns at once, so a signal handler may call it."""
        self._first_error = self._first_error or reason
        in_background(self._tell_nodes)

    def _tell_nodes(self) -> None:
        with self._changed:
            if not self._stopped:
                self._stopped = True
                for node in self._nodes:
                    node.send(stop=True)

    def close(self) -> None:
        """Stops the nodes that are left, and waits until they have cleared up."""
        self._tell_nodes()
        with self._changed:
            self._changed.wait_for(lambda: not self._nodes, GRACE_S + 5)

    def reason(self) -> str:
        return self._first_error or self._last_line or "the job failed, and printed nothing"
