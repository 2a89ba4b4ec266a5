"""The Python package's features and transforms, as arrays."""

import inspect
import re

import numpy as np
import pytest

import millrace
from millrace import Dataset, Encoded, Fixed, Padded, Ragged, Record
from millrace import transforms as T
from tests.harness import records

PIXELS = np.arange(3 * 24, dtype=np.uint8).reshape(3, 4, 6, 1)


def record(n):
    """A SequenceExample, whose context any reader of Examples sees."""
    context = {
        "id": [n],
        "pixels": PIXELS[n].ravel().tolist(),
        "raw": [np.array([n, -n], "<i2").tobytes()],
        "name": ["é".encode() * n + b"\0"],
        "tokens": list(range(10, 10 + 2 * n)),
        "words": [b"w" * i for i in range(n + 1)],
        **({"weight": [0.5]} if n == 1 else {}),
    }
    lists = {
        "frames": [[float(step), float(n)] for step in range(n)],
        "boxes": [[7] * (step + 1) for step in range(n)],
    }
    entries = (
        records.entry(name, b"".join(records.field(1, records.feature(step)) for step in steps))
        for name, steps in lists.items()
    )
    return records.example(context) + records.field(2, b"".join(entries))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    path = records.write_records(folder / "three.gz", map(record, range(3)))
    with millrace.PrivateTier(folder) as tier:
        usual = {"service": tier.service, "token": tier.token, "shuffle": False, "batch_size": 4}
        yield lambda features, **given: Dataset(path, features, **usual | given)


def first_batch(dataset):
    """As lists, once it has been checked against the spec."""
    batch = dataset.peek()
    assert list(batch) == list(dataset.spec)
    for name, (shape, dtype) in dataset.spec.items():
        sizes = zip(shape, batch[name].shape, strict=True)
        assert batch[name].dtype == dtype and all(told in (None, size) for told, size in sizes)
    return {name: array.tolist() for name, array in batch.items()}


# A declaration, the arrays of the three records, and what a fourth row of padding adds to each.
CASES = [
    (Fixed("float32", key="weight", default=-1), {"x": ([-1, 0.5, -1], [0])}),
    (Fixed("int8", 2, key="no", default=[1, 2]), {"x": ([[1, 2]] * 3, [[0, 0]])}),
    (Fixed(bytes, key="no", default=b""), {"x": ([b""] * 3, [b""])}),
    (Fixed("int64", key="id", cast="float64", divisor=2), {"x": ([0, 0.5, 1], [0])}),
    (Fixed("int16", 2, key="raw", raw=True), {"x": ([[0, 0], [1, -1], [2, -2]], [[0, 0]])}),
    (Fixed(str, key="name"), {"x": (["\0", "é\0", "éé\0"], [""])}),
    (
        Fixed(bytes, key="name", packed=True),
        {"x": (list("\0é\0éé\0".encode()), []), "x_byte_offsets": ([0, 1, 4, 9], [9])},
    ),
    (
        Ragged("int32", 2, key="tokens"),
        {"x": ([[10, 11], [10, 11], [12, 13]], []), "x_offsets": ([0, 0, 1, 3], [3])},
    ),
    (
        Ragged(bytes, key="words"),
        {"x": ([b"", b"", b"w", b"", b"w", b"ww"], []), "x_offsets": ([0, 1, 3, 6], [6])},
    ),
    (
        Padded("int64", key="tokens", length=3, fill=-1, truncate=True),
        {
            "x": ([[-1, -1, -1], [10, 11, -1], [10, 11, 12]], [[-1, -1, -1]]),
            "x_lengths": ([0, 2, 3], [0]),
        },
    ),
    (
        Padded(str, key="words"),
        {
            "x": ([["", "", ""], ["", "w", ""], ["", "w", "ww"]], [["", "", ""]]),
            "x_lengths": ([1, 2, 3], [0]),
        },
    ),
    (
        Padded("float32", 2, key="frames", feature_list=True),
        {
            "x": ([[[0, 0], [0, 0]], [[0, 1], [0, 0]], [[0, 2], [1, 2]]], [[[0, 0], [0, 0]]]),
            "x_lengths": ([0, 1, 2], [0]),
        },
    ),
    (
        Ragged("int64", key="boxes", feature_list=True, ragged_steps=True),
        {
            "x": ([7] * 4, []),
            "x_offsets": ([0, 0, 1, 3], [3]),
            "x_step_offsets": ([0, 1, 2, 4], []),
        },
    ),
    (Encoded(key="id"), {"x": ([records.feature([n]) for n in range(3)], [b""])}),
    (Record(), {"x": ([record(n) for n in range(3)], [b""])}),
]


@pytest.mark.parametrize("feature, arrays", CASES)
def test_each_kind_of_feature(dataset, feature, arrays):
    short = {name: own for name, (own, _) in arrays.items()}
    padded = {name: own + added for name, (own, added) in arrays.items()}
    assert first_batch(dataset({"x": feature})) == short
    assert first_batch(dataset({"x": feature}, last_step="pad")) == padded | {"mask": [1, 1, 1, 0]}


@pytest.mark.parametrize("last_step", ["short", "pad"])
def test_a_rank_with_no_records_gets_every_array(dataset, last_step):
    features = {f"x{i}": feature for i, (feature, _) in enumerate(CASES)}
    empty = dataset(features, rank=3, world_size=4, last_step=last_step)
    batch = first_batch(empty)
    assert empty.peek().count == 0 and not any(batch.get("mask", []))
    assert batch["x7"] == [] and set(batch["x7_offsets"]) == {0}


def test_the_schema_comes_from_the_data(dataset):
    batch = first_batch(dataset(None))
    assert batch["id"] == [0, 1, 2] and batch["pixels"] == PIXELS.reshape(3, 24).tolist()
    assert batch["name"][1] == "é\0".encode()
    assert (batch["weight"], batch["weight_offsets"]) == ([0.5], [0, 0, 1, 1])
    assert batch["tokens_offsets"] == [0, 0, 2, 6]
    assert (batch["frames"], batch["frames_offsets"]) == ([[0, 1], [0, 2], [1, 2]], [0, 0, 1, 3])
    assert batch["boxes_step_offsets"] == [0, 1, 2, 4]
    assert list(first_batch(dataset({"name": Fixed(str), "id": None}))) == ["name", "id"]
    with pytest.raises(millrace.DataError, match="'lable' is in none .* have 'id', 'name'"):
        dataset(["lable"]).peek()


def test_records_that_are_not_examples_come_whole(tmp_path):
    lines = [b"\xffone", b"\xfftwo"]
    with Dataset(records.write_records(tmp_path / "lines.gz", lines), shuffle=False) as dataset:
        assert first_batch(dataset) == {"record": lines}


def test_transforms_are_run(dataset):
    steps = [T.reshape(4, 6), T.flip() | T.crop(1, 0, 2, 5), "scale(2)", T.channels_first()]
    batch = first_batch(dataset(["pixels", "id"], transforms={"pixels": steps, "id": T.one_hot(3)}))
    assert batch["pixels"] == (PIXELS[:, :, ::-1][:, 1:3, :5] / 2).transpose(0, 3, 1, 2).tolist()
    assert batch["id"] == np.eye(3).tolist()


def test_augmentation_follows_the_seed_and_can_be_turned_off(dataset):
    cropped = dataset(["pixels"], transforms={"pixels": T.reshape(4, 6) | T.random_crop(2, 2)})
    assert first_batch(cropped) == first_batch(cropped.replace(timeout=9))
    assert first_batch(cropped) != first_batch(cropped.replace(seed=1))
    assert first_batch(cropped.replace(augment=False))["pixels"] == PIXELS[:, 1:3, 2:4].tolist()


STEPS = [name for name, step in vars(T).items() if hasattr(step, "__wrapped__")]


@pytest.mark.parametrize("name", STEPS)
def test_the_library_knows_every_argument_of_each_step(name):
    step = getattr(T, name)
    arguments = {
        each.name: 2 if each.default in (each.empty, None) else each.default
        for each in inspect.signature(step).parameters.values()
    }
    if name.startswith("random_zoom"):
        arguments["factor"] = (0.5, 2)
    before = [] if name in ("reshape", "one_hot", "decode_image") else [T.reshape(4, 6)]
    size = {"reshape": 4, "one_hot": 1, "decode_image": 1}.get(name, 24)
    feature = Fixed(bytes if name == "decode_image" else "uint8", size)
    spec = Dataset("unread", {"x": feature}, transforms={"x": [*before, step(**arguments)]}).spec
    assert len(spec["x"].shape) == (2 if name == "one_hot" else 4)


@pytest.mark.parametrize(
    "features, transforms, message",
    [
        ({"x": Fixed("complex64")}, {}, "feature 'x': a dtype is one of"),
        ({"x": Fixed("int64", (None, 2))}, {}, "Ragged and Padded read a length that varies"),
        ({"x": Fixed("int64", (1 << 16, 1 << 16))}, {}, "the number of values in a shape"),
        ({"x": Fixed("int64", default=0.5)}, {}, "the default must be one int64 value"),
        ({"x": Fixed("int64", divisor=2)}, {}, "needs a float dtype"),
        ({"x": Padded("uint8", fill=-1)}, {}, "uint8 cannot hold"),
        ({"x": "int64"}, {}, "features maps names to Fixed"),
        ({"x": Ragged("int64"), "x_offsets": Fixed("int64")}, {}, "two arrays would be named"),
        (["x"], {"y": T.flip()}, "transforms names 'y', but the features are 'x'"),
        (["x"], {"x": [np.fliplr]}, "workers cannot run Python"),
        ({"x": Fixed(bytes)}, {"x": "decode_image | blur"}, "blur"),
    ],
)
def test_wrong_declarations_need_no_data_to_be_refused(features, transforms, message):
    with pytest.raises(millrace.InvalidArgumentError, match=re.escape(message)):
        _ = Dataset("unread", features, transforms=transforms).spec
