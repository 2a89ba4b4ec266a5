"""Writes TFRecord, tf.Example and IDX files for tests, without TensorFlow or Millrace."""

import gzip
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Values = Sequence[int] | Sequence[float] | Sequence[bytes]


def _crc32c_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc32c_of_byte(byte) for byte in range(256)]


def masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def frame(payloads: Iterable[bytes]) -> bytes:
    """The content of an uncompressed TFRecord file."""
    return b"".join(header(len(payload)) + payload + masked_crc(payload) for payload in payloads)


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature(values: Values, packed: bool = True) -> bytes:
    """A serialized tf.train.Feature, of the kind of the values; of no kind if there are none."""
    if not values:
        return b""
    if isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values if isinstance(value, bytes)))
    if isinstance(values[0], float):
        kind, tag, items = 2, b"\x0d", [struct.pack("<f", value) for value in values]
    else:
        kind, tag, items = 3, b"\x08", [varint(int(value)) for value in values]
    return field(kind, field(1, b"".join(items)) if packed else tag + tag.join(items))


def entry(name: str | bytes, value: bytes) -> bytes:
    """One entry of a map of features."""
    return field(1, field(1, name.encode() if isinstance(name, str) else name) + field(2, value))


def example(features: Mapping[str, Values], packed: bool = True) -> bytes:
    """A serialized tf.train.Example, with the features in the order given."""
    entries = (entry(name, feature(values, packed)) for name, values in features.items())
    return field(1, b"".join(entries))


def sequence_example(context: Mapping[str, Values], lists: Mapping[str, Sequence[Values]]) -> bytes:
    """A serialized tf.train.SequenceExample."""
    entries = (
        entry(name, b"".join(field(1, feature(step)) for step in steps))
        for name, steps in lists.items()
    )
    return example(context) + field(2, b"".join(entries))


def compress(content: bytes, compression: str) -> bytes:
    if compression == "GZIP":
        return gzip.compress(content, compresslevel=6, mtime=0)
    return {"NONE": content, "ZLIB": zlib.compress(content)}[compression]


def write_records(path: Path, payloads: Iterable[bytes], compression: str = "GZIP") -> Path:
    """Writes a TFRecord file, and the folders above it. Compression is NONE, GZIP or ZLIB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(compress(frame(payloads), compression))
    return path


def numbered_example(number: int, pixels: int = 784) -> bytes:
    """Has `id` = number, `label` = number % 10, and `image`[i] = (number + i) % 256."""
    image = [(number + i) % 256 for i in range(pixels)]
    return example({"image": image, "label": [number % 10], "id": [number]})


def write_shards(
    folder: Path, lengths: Sequence[int], pixels: int = 784, compression: str = "GZIP"
) -> list[Path]:
    """Writes a part of each length, with numbered_example(0), (1)... running through them."""
    suffix = ".gz" if compression == "GZIP" else ""
    paths, first = [], 0
    for part, length in enumerate(lengths):
        payloads = (numbered_example(first + i, pixels) for i in range(length))
        paths.append(write_records(folder / f"part-r-{part:05}{suffix}", payloads, compression))
        first += length
    return paths


def write_idx(path: Path, shape: Sequence[int], values: bytes) -> Path:
    """Writes unsigned bytes in MNIST's format, gzipped if the name ends in .gz."""
    content = bytes([0, 0, 8, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + values
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(compress(content, "GZIP" if path.suffix == ".gz" else "NONE"))
    return path
