"""Writes and reads the plainest PNG files: 8 bits a sample, with no palette or interlacing."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channels


def _chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def encode(image: NDArray[np.uint8]) -> bytes:
    height, width, channels = image.shape
    header = struct.pack(">II5B", width, height, 8, COLOUR_TYPES[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    return SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", rows) + _chunk(b"IEND", b"")


def _unfilter(kind: int, row: bytearray, above: bytearray, step: int) -> None:
    """Both rows begin with a pixel of zeros."""
    for i in range(step, len(row) if kind else 0):
        left, up, corner = row[i - step], above[i], above[i - step]
        if kind == 4:
            guess = left + up - corner
            a, b, c = abs(guess - left), abs(guess - up), abs(guess - corner)
            predicted = left if a <= b and a <= c else up if b <= c else corner
        else:
            predicted = (left, up, (left + up) // 2)[kind - 1]
        row[i] = (row[i] + predicted) % 256


def decode(file: bytes) -> NDArray[np.uint8]:
    assert file.startswith(SIGNATURE)
    chunks: dict[bytes, bytes] = {}
    at = len(SIGNATURE)
    while at < len(file):
        size, name = struct.unpack_from(">I4s", file, at)
        data = file[at + 8 : at + 8 + size]
        assert file.startswith(_chunk(name, data), at)
        chunks[name] = chunks.get(name, b"") + data
        at += size + 12
    width, height, bits, colour = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    assert bits == 8
    channels = next(count for count, kind in COLOUR_TYPES.items() if kind == colour)
    stream, size = zlib.decompress(chunks[b"IDAT"]), width * channels + 1
    rows = [bytearray(size - 1 + channels)]
    for start in range(0, len(stream), size):
        rows.append(bytearray(channels) + stream[start + 1 : start + size])
        _unfilter(stream[start], rows[-1], rows[-2], channels)
    return np.array([row[channels:] for row in rows[1:]], np.uint8).reshape(height, width, channels)
