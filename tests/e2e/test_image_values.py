"""Palettes, masks and the kinds of BMP give the values that Pillow does, or an error that asks."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import millrace
from tests.harness.records import example, write_records

HEIGHT, WIDTH = 6, 13
RNG = np.random.default_rng(0)
COLOURS = RNG.integers(0, 256, (256, 3), "u1")
PIXELS = RNG.integers(0, 256, (HEIGHT, WIDTH, 4), "u1")
CLASSES = PIXELS[..., 0] % 4


@pytest.fixture
def decode(tier, tmp_path):
    def decoded(files, arguments, steps="", **more):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tfrecord"
        write_records(path, [example({"x": [content]}) for content in files])
        text = f"decode_image({arguments}, height={HEIGHT}, width={WIDTH}){steps}"
        usual = {"service": tier.address, "shuffle": False, "transforms": {"x": text}}
        with millrace.Dataset(path, {"x": millrace.Fixed(bytes)}, **usual, **more) as dataset:
            return dataset.peek()["x"]

    return decoded


def saved(image, kind, **more):
    image.save(content := io.BytesIO(), kind, **more)
    return content.getvalue()


def by_pillow(files, mode):
    return np.stack([np.atleast_3d(Image.open(io.BytesIO(each)).convert(mode)) for each in files])


def masks():
    mask = Image.fromarray(CLASSES)
    mask.putpalette(COLOURS[:4].tobytes())
    return [
        saved(mask, "PNG"),
        saved(mask, "PNG", bits=8, transparency=1),
        saved(mask, "GIF", optimize=False),
        saved(mask, "BMP"),
        saved(mask, "GIF", optimize=False, transparency=2),
    ]


def test_one_channel_of_a_palette_must_be_asked_for(decode):
    for content in masks():
        with pytest.raises(millrace.InvalidArgumentError, match=r"record 0: .*indices.*=grey"):
            decode([content], 1, skip_corrupt=5)
    for dtype in ["uint8", "uint16"]:
        found = decode(masks(), f"1, palette=indices, dtype={dtype}", " | crop(1, 3, 4, 9)")
        assert found[..., 0].tolist() == [CLASSES[1:5, 3:12].tolist()] * 5
    opaque = masks()[:4]
    assert np.abs(decode(opaque, "1, palette=grey") - by_pillow(opaque, "L").astype(int)).max() <= 1
    np.testing.assert_array_equal(decode(opaque, 3), [COLOURS[CLASSES]] * 4)


def test_grey_images_need_no_choice(decode):
    grey = Image.fromarray(PIXELS[..., 0])
    files = [saved(grey, "PNG"), saved(grey, "BMP"), saved(grey, "GIF", optimize=False)]
    for arguments in ["1", "1, palette=indices", "1, palette=grey"]:
        np.testing.assert_array_equal(decode(files, arguments), [PIXELS[..., :1]] * 3)


def test_indices_are_never_made_up(decode):
    with pytest.raises(millrace.DataError, match="holds colours, not the indices"):
        decode([saved(Image.fromarray(PIXELS), "PNG")], "1, palette=indices")
    for step in ["resize(3, 3)", "random_resized_crop(3, 3)", "random_rotate(5)"]:
        with pytest.raises(millrace.InvalidArgumentError, match="method=nearest"):
            decode(masks(), "1, palette=indices", f" | {step}")
    doubled = decode(masks(), "1, palette=indices", " | resize(12, 26, method=nearest)")
    assert doubled[0, ..., 0].tolist() == CLASSES.repeat(2, 0).repeat(2, 1).tolist()


def test_one_channel_of_16_bits_is_not_cut_unasked(decode):
    depths = PIXELS[..., 0] * np.uint16(3)
    files = [saved(Image.fromarray(depths), "PNG")]
    for arguments in ["1", "1, palette=indices, dtype=uint8"]:
        with pytest.raises(millrace.InvalidArgumentError, match="dtype=uint16"):
            decode(files, arguments)
    assert decode(files, "1, dtype=uint16")[0, ..., 0].tolist() == depths.tolist()
    assert decode(files, "1, dtype=uint8")[0, ..., 0].tolist() == (depths >> 8).tolist()


def bmp(bits, pixels=None, compression=0, fields=(), header=40, height=HEIGHT):
    """With no pixels, they are random."""
    pixels = pixels or RNG.bytes((WIDTH * bits + 31) // 32 * 4 * HEIGHT)
    palette = COLOURS[: 1 << bits if bits <= 8 else 0]
    if header == 12:
        head = struct.pack("<IHHHH", header, WIDTH, height, 1, bits) + palette.tobytes()
    else:
        head = struct.pack("<IiiHHI20x", header, WIDTH, height, 1, bits, compression)
        head = (head + struct.pack(f"<{len(fields)}I", *fields)).ljust(header, b"\0")
        head += np.pad(palette, ((0, 0), (0, 1))).tobytes()
    start = 14 + len(head)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + head + pixels


def test_each_kind_of_bmp(decode):
    runs_of_8 = bytes([4, 9, 0, 3, 1, 2, 3, 0, 6, 200, 0, 0]) * HEIGHT + bytes([0, 1])
    runs_of_4 = bytes([5, 0x9A, 0, 6, 0x12, 0x34, 0x56, 0, 2, 0xF0, 0, 0]) * HEIGHT + bytes([0, 1])
    files = [bmp(bits) for bits in (1, 4, 8, 16, 24)]
    files += [bmp(bits, header=12) for bits in (4, 24)]
    files += [bmp(8, header=124, height=-HEIGHT), bmp(8, runs_of_8, 1), bmp(4, runs_of_4, 2)]
    files += [
        bmp(32, (PIXELS * np.uint8([1, 1, 1, 0])).tobytes()),
        bmp(16, compression=3, fields=(0xF800, 0x7E0, 0x1F)),
        bmp(32, compression=3, fields=(0xFF0000, 0xFF00, 0xFF)),
        bmp(32, compression=3, fields=(0xFF000000, 0xFF0000, 0xFF00, 0xFF), header=108),
        bmp(32, compression=3, fields=(0xFF, 0xFF00, 0xFF0000, 0xFF000000), header=124),
    ]
    np.testing.assert_array_equal(decode(files, 4), by_pillow(files, "RGBA"))
    cropped = decode(files, 3, " | crop(1, 3, 4, 9)")
    np.testing.assert_array_equal(cropped, by_pillow(files, "RGB")[:, 1:5, 3:12])
    for content in files:
        with pytest.raises(millrace.DataError, match="cut short"):
            decode([content[:-9]], 3)


def test_colours_of_other_kinds(decode):
    colour, clear = Image.fromarray(PIXELS[..., :3]), Image.fromarray(PIXELS)
    animation = {"save_all": True, "append_images": [colour.rotate(180)]}
    files = [saved(colour, kind, **animation) for kind in ("GIF", "PNG")]
    files += [saved(clear, "PNG"), saved(clear.convert("LA"), "PNG"), saved(clear, "BMP")]
    files += [saved(colour.convert("1"), kind) for kind in ("PNG", "BMP")]
    np.testing.assert_array_equal(decode(files, 3), by_pillow(files, "RGB"))
    inks = [saved(Image.frombytes("CMYK", clear.size, PIXELS.tobytes()), "JPEG")]
    assert np.abs(decode(inks, "3, dct=accurate") - by_pillow(inks, "RGB").astype(int)).max() <= 1
