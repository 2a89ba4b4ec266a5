"""Transforms through a real tier. tests/unit/worker/engine has each step by itself."""

import numpy as np
import pytest

import millrace
from tests.harness import png
from tests.harness.records import example, write_records
from tests.harness.waiting import wait_until

AUGMENT = "decode_image | random_resized_crop(8, 8) | random_flip | random_rotate(20)"
LENGTHS = [23, 40, 9]


def picture(number, height=12, width=16):
    return np.random.default_rng(number).integers(0, 256, (height, width, 3), np.uint8)


def write(folder, encoded=lambda number: png.encode(picture(number)), lengths=LENGTHS):
    numbers = iter(range(sum(lengths)))
    for part, length in enumerate(lengths):
        payloads = [
            example({"image": [encoded(number)], "id": [number]})
            for _, number in zip(range(length), numbers, strict=False)
        ]
        write_records(folder / f"part-{part}", payloads, "NONE")
    return folder


def dataset(tier, data, steps, **more):
    features = {"id": millrace.Fixed("int64"), "image": millrace.Fixed(bytes)}
    more = {"batch_size": 8, "service": tier.address} | more
    return millrace.Dataset(data, features, transforms={"image": steps}, **more)


def by_id(batches):
    return {
        int(number): image.tobytes()
        for batch in batches
        for number, image in zip(batch["id"], batch["image"], strict=True)
    }


def read(*arguments, **more):
    with dataset(*arguments, **more) as batches:
        return by_id(batches)


def test_steps_give_what_numpy_gives(tier, tmp_path):
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    steps = "decode_png | crop(1, 2, 9, 10) | flip | pad(1, value=7) | scale"
    steps += "| normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) | channels_first"
    transforms = {"image": steps, "id": "one_hot(72)"}
    data = write(tmp_path / "data")
    with millrace.Dataset(data, transforms=transforms, service=tier.address) as batches:
        rows = [row for batch in batches for row in zip(batch["id"], batch["image"], strict=True)]
    assert np.array_equal(sorted(hot.tolist() for hot, _ in rows), np.eye(72)[::-1])
    for hot, image in rows:
        cut = picture(int(hot.argmax()))[1:10, 2:12][:, ::-1]
        padded = np.pad(cut, [(1, 1), (1, 1), (0, 0)], constant_values=7)
        expected = (padded.astype(np.float32) / np.float32(255) - mean) / std
        assert hot.dtype == image.dtype == np.float32
        assert np.array_equal(image, expected.transpose(2, 0, 1))


def test_a_record_gets_the_same_bytes_however_it_is_reached(tier, new_tier, tmp_path):
    data = write(tmp_path / "data")
    with dataset(tier, data, AUGMENT) as batches:
        first, second = by_id(batches), by_id(batches)
    assert len(first) == sum(LENGTHS)
    other_seed = read(tier, data, AUGMENT, seed=1)
    assert not any(first[i] in (second[i], other_seed[i]) for i in first)

    other = new_tier().start(workers=1)
    moved = data.rename(tmp_path / "moved")
    assert read(other, moved, AUGMENT, shuffle=False, batch_size=5) == first
    ranks = [read(other, moved, AUGMENT, rank=rank, world_size=3) for rank in range(3)]
    assert ranks[0] | ranks[1] | ranks[2] == first


def test_equal_images_draw_apart_unless_augmenting_is_off(tier, tmp_path):
    data = write(tmp_path / "data", lambda _: png.encode(picture(0)))
    assert len(set(read(tier, data, AUGMENT).values())) == sum(LENGTHS)
    centre = read(tier, data, "decode_image | center_crop(12, 12) | resize(8, 8)")
    assert read(tier, data, AUGMENT, augment=False) == centre


@pytest.mark.parametrize("key", [0, 1])
def test_a_mask_follows_its_image_only_with_a_key(tier, tmp_path, key):
    files = [png.encode(picture(number)) for number in range(20)]
    data = write_records(tmp_path / "a", [example({"image": [f], "mask": [f]}) for f in files])
    transforms = dict.fromkeys(["image", "mask"], f"decode_png(key={key}) | random_crop(4, 4)")
    with millrace.Dataset(data, transforms=transforms, service=tier.address) as batches:
        (batch,) = batches
    assert np.array_equal(batch["image"], batch["mask"]) == bool(key)


def test_a_broken_image_is_named_or_skipped_up_to_the_allowance(tier, tmp_path):
    def encoded(number):
        return png.encode(picture(number))[: 60 if number in (25, 30) else None]

    data = write(tmp_path / "data", encoded)
    with pytest.raises(millrace.DataError, match="part-1: record 2: feature 'image': broken PNG"):
        read(tier, data, AUGMENT, shuffle=False, batch_size=26)
    with (
        pytest.warns(millrace.SkippedDataWarning, match="part-1: record 2"),
        pytest.raises(millrace.DataError, match=r"record 7: .* more bad records than the 1 "),
    ):
        read(tier, data, AUGMENT, shuffle=False, skip_corrupt=1, batch_size=4)

    sound = read(tier, write(tmp_path / "sound"), AUGMENT)
    del sound[25], sound[30]
    with (
        pytest.warns(millrace.SkippedDataWarning),
        dataset(tier, data, AUGMENT, skip_corrupt=2) as batches,
    ):
        assert by_id(batches) == sound
        assert by_id(batches).keys() == sound.keys()


def test_large_rows_cross_as_uint8_and_no_further_ahead_than_asked(new_tier, tmp_path):
    tier = new_tier().start(workers=1)
    data = write(tmp_path / "data")
    row_bytes = 224 * 224 * 3

    def worker():
        return tier.status()["workers"][0]

    steps = "decode_png | resize(224, 224) | scale"
    with dataset(tier, data, steps, prefetch_bytes=20 * row_bytes) as batches:
        assert next(iter(batches))["image"].nbytes == 8 * 4 * row_bytes
        wait_until(lambda: worker()["sent_bytes"] >= 16 * row_bytes, "a second batch")
        assert worker()["sent_bytes"] < 17 * row_bytes


def test_a_wrong_transform_is_refused_before_any_tier_is_asked(free_port, tmp_path):
    features = {"image": millrace.Fixed(bytes)}
    service = f"127.0.0.1:{free_port()}"
    with pytest.raises(millrace.InvalidArgumentError, match=r"'image': a batch needs .* one size"):
        next(
            iter(
                millrace.Dataset(
                    tmp_path, features, transforms={"image": "decode_image"}, service=service
                )
            )
        )
