"""What libmillrace makes of features, against tf.io.parse_example and parse_sequence_example."""

import random
from itertools import pairwise

import pytest
import tensorflow as tf

from tests.harness import features, records
from tests.harness.features import describe, field, read

KINDS = {"int64": tf.int64, "float32": tf.float32, "string": tf.string}
DEFAULTS = {"int64": [-5, 7], "float32": [0.25, 0.25], "string": [b"none", b"none"]}
COUNT = 700  # three blocks


def random_values(rng, kind, count, bits):
    make = {
        "int64": lambda: rng.getrandbits(bits) - (1 << 63 if bits == 64 else 0),
        "float32": lambda: rng.uniform(-9, 9),
        "string": lambda: rng.randbytes(rng.randrange(4)),
    }[kind]
    return [make() for _ in range(count)]


def random_record(rng, bits):
    context, lists = {}, {}
    for kind in KINDS:

        def values(count, kind=kind):
            return random_values(rng, kind, count, bits)

        context[f"one_{kind}"] = values(1)
        if rng.random() < 0.7:
            context[f"two_{kind}"] = values(2)
        if rng.random() < 0.9:
            context[f"any_{kind}"] = values(2 * rng.randrange(4))
            lists[f"pairs_{kind}"] = [values(2) for _ in range(rng.randrange(4))]
            lists[f"lists_{kind}"] = [values(rng.randrange(3)) for _ in range(rng.randrange(4))]
    return records.sequence_example(context, lists)


@pytest.fixture
def payloads(tmp_path):
    rng = random.Random(0)
    made = [random_record(rng, [8, 64, 14][i // 256]) for i in range(COUNT)]
    records.write_records(tmp_path / "data", made)
    return made


def listed(tensor):
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.RaggedTensor.from_sparse(tensor)
    if not isinstance(tensor, tf.RaggedTensor):
        return tensor.numpy().tolist()
    values = listed(tensor.values)  # to_list is far slower
    return [values[start:end] for start, end in pairwise(listed(tensor.row_splits))]


@pytest.mark.parametrize("kind", KINDS)
def test_features(tier, tmp_path, payloads, kind):
    dtype, default = KINDS[kind], DEFAULTS[kind]
    one, two, some = (f"{name}_{kind}" for name in ("one", "two", "any"))
    ragged = {"varying": True, "optional": True}
    pad_value = 0 if kind == "string" else -1
    cases = [
        (one, tf.io.FixedLenFeature([], dtype), field(one, kind)),
        (
            two,
            tf.io.FixedLenFeature([2], dtype, default),
            field(two, kind, 2, default=default if kind == "int64" else default[0]),
        ),
        (some, tf.io.VarLenFeature(dtype), field(some, kind, **ragged)),
        (
            some,
            tf.io.FixedLenSequenceFeature([2], dtype, True, pad_value or b""),
            field(some, kind, 2, **ragged, padded=True, pad_value=pad_value),
        ),
    ]
    ours = read(tier.address, tmp_path / "data", [case[2] for case in cases], batch_size=COUNT)
    ours[-1] = [row for row, _ in ours[-1]]
    for (name, theirs, _), rows in zip(cases, ours, strict=True):
        assert rows == listed(tf.io.parse_example(payloads, {name: theirs})[name]), theirs


@pytest.mark.parametrize("kind", KINDS)
def test_feature_lists(tier, tmp_path, payloads, kind):
    one, pairs, lists = (f"{name}_{kind}" for name in ("one", "pairs", "lists"))
    context, sequences, lengths = tf.io.parse_sequence_example(
        payloads,
        {one: tf.io.FixedLenFeature([], KINDS[kind])},
        {
            pairs: tf.io.FixedLenSequenceFeature([2], KINDS[kind], allow_missing=True),
            lists: tf.io.RaggedFeature(KINDS[kind]),
        },
    )
    steps = {"feature_list": True, "optional": True}
    fields = [field(one, kind), field(pairs, kind, 2, **steps, padded=True)]
    fields += [field(pairs, kind, 2, **steps), field(lists, kind, **steps, varying=True)]
    padded = list(zip(listed(sequences[pairs]), listed(lengths[pairs]), strict=True))
    assert read(tier.address, tmp_path / "data", fields, batch_size=COUNT) == [
        listed(context[one]),
        padded,
        [row[:length] for row, length in padded],
        listed(sequences[lists]),
    ]


def parse_as(wanted, payloads):
    name = wanted.feature.decode()
    dtype = {1: tf.int64, 2: tf.float32, features.STRINGS: tf.string}[wanted.source]
    shape = [wanted.elements] if wanted.elements > 1 else []
    if not wanted.feature_list:
        how = tf.io.VarLenFeature(dtype) if wanted.varying else tf.io.FixedLenFeature(shape, dtype)
        return listed(tf.io.parse_example(payloads, {name: how})[name])
    how = tf.io.FixedLenSequenceFeature(shape, dtype)
    _, rows, lengths = tf.io.parse_sequence_example(payloads, None, {name: how})
    return [row[:n] for row, n in zip(listed(rows[name]), listed(lengths[name]), strict=True)]


def test_public_files_with_the_schema_that_they_show(tier, shared):
    folder = shared / "data/public"
    counts = {"hadoop_part-m-00000": 1, "tfx_mnist.tfrecord": 2, "tfx_sequence.gz": 3}
    counts |= {"tfx_taxi.gz": 17, "tfx_taxi_transformed.gz": 17}
    counts |= {"grain_morris.tfrecord": 0, "nucleus_reads.fastq.tfrecord.gz": 0}
    for name, count in counts.items():
        stored = tf.data.TFRecordDataset(str(folder / name), "GZIP" if name.endswith(".gz") else "")
        payloads = listed(next(iter(stored.batch(10000))))
        schema = describe(tier.address, folder / name)
        fields = [wanted for wanted in schema.fields() if wanted.source != features.ENCODED]
        assert len(fields) == count, name
        whole, *columns = read(
            tier.address, folder / name, [field("", source=features.RECORD), *fields]
        )
        assert whole == payloads
        for wanted, rows in zip(fields, columns, strict=True):
            assert rows == parse_as(wanted, payloads), (name, wanted.feature)
