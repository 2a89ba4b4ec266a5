"""JSON messages over TCP that only holders of the job's secret can send.

Each end opens with a random number. A message is signed with both numbers, its direction and its
place in the stream, so none can be replayed, and the secret itself is never sent.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

NONCE_BYTES = 32
OPENING_S = 30
LINE_BYTES_MAX = 1 << 16
MESSAGE_BYTES_MAX = 16 * LINE_BYTES_MAX


def derive(secret: str, purpose: bytes) -> bytes:
    return hmac.digest(secret.encode(), purpose, "sha256")


class Channel:
    """Any thread may send, and one may receive."""

    def __init__(self, connection: socket.socket, secret: str, is_server: bool) -> None:
        self.connection = connection
        self._reader = connection.makefile("rb")
        self._sending = threading.Lock()
        self._sent = self._received = 0
        connection.settimeout(OPENING_S)
        ours = secrets.token_bytes(NONCE_BYTES)
        connection.sendall(ours)
        theirs = self._reader.read(NONCE_BYTES)
        nonces = ours + theirs if is_server else theirs + ours
        up, down = (derive(secret, way + nonces) for way in (b"up", b"down"))
        self._send_key, self._receive_key = (down, up) if is_server else (up, down)
        self.send(hello=True)
        if next(iter(self), None) is None:
            self.close()
            raise ConnectionError("the other end lacks this job's secret")
        connection.settimeout(None)

    @staticmethod
    def _signature(key: bytes, place: int, body: bytes) -> bytes:
        return hmac.new(key, b"%d %s" % (place, body), "sha256").hexdigest().encode()

    def send(self, **message: object) -> None:
        """The loss of the other end is for the receiver to notice."""
        body = json.dumps(message).encode() + b"\n"
        with self._sending, contextlib.suppress(OSError):
            self._sent += 1
            self.connection.sendall(self._signature(self._send_key, self._sent, body) + b" " + body)

    def send_lines(self, output: IO[bytes]) -> None:
        while line := output.readline(LINE_BYTES_MAX):
            self.send(line=line.decode(errors="replace"))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Ends when the connection does, or at a message that is wrongly signed."""
        with contextlib.suppress(OSError):
            while True:
                signature, _, body = self._reader.readline(MESSAGE_BYTES_MAX).partition(b" ")
                self._received += 1
                expected = self._signature(self._receive_key, self._received, body)
                if not hmac.compare_digest(signature, expected):
                    return
                yield json.loads(body)

    def close(self) -> None:
        self._reader.close()
        self.connection.close()


def connect(address: tuple[str, int], secret: str) -> Channel:
    return Channel(socket.create_connection(address, OPENING_S), secret, is_server=False)


def in_background(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def serve(host: str, secret: str, handle: Callable[[Channel], None]) -> int:
    """Listens until this process ends, on the free port that it returns."""
    family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)

    def admit(connection: socket.socket) -> None:
        try:
            channel = Channel(connection, secret, is_server=True)
        except OSError:
            connection.close()
            return
        with contextlib.closing(channel):
            handle(channel)

    def accept() -> None:
        while True:
            with contextlib.suppress(ConnectionError):
                in_background(admit, listener.accept()[0])

    in_background(accept)
    return int(listener.getsockname()[1])
