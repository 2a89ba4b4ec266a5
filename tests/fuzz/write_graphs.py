"""Has TensorFlow write the seeds of the `graph` target: python -m tests.fuzz.write_graphs"""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset
HOME = "@" * 200  # as in fuzz_graph.c
FEATURES = {
    "x": tf.io.FixedLenFeature([2], tf.int64),
    "y": tf.io.FixedLenFeature([], tf.string, "none"),
}
UNREAD = {"metadata", "output_shapes", "Targuments", "Toutput_types", "use_inter_op_parallelism"}


def parse(record: Any) -> Any:
    parsed = tf.io.parse_single_example(record, FEATURES)
    return tf.reshape(tf.cast(parsed["x"], tf.float32) / 255, [2, 1]), parsed["y"]


def parse_any_length(record: Any) -> Any:
    parsed = tf.io.parse_single_example(record, {"x": tf.io.VarLenFeature(tf.int64)})
    return tf.sparse.to_dense(parsed["x"])


def datasets() -> dict[str, Any]:
    numbers = Dataset.range(9)
    records = tf.data.TFRecordDataset([f"{HOME}/records"] * 2)
    slices = Dataset.from_tensor_slices((np.arange(6.0).reshape(3, 2), ["a", "", "bc"]))
    ragged = numbers.interleave(lambda x: Dataset.range(x).batch(4), 3, 2)
    grids = Dataset.from_tensor_slices(np.arange(18, dtype=np.int32).reshape(3, 2, 3))
    doubled = tf.function(lambda x: x * 2)
    fixed = tf.data.FixedLengthRecordDataset(f"{HOME}/text", 4, 1, 3)
    return {
        "parse": records.map(parse).shuffle(4).repeat(2).batch(3),
        "parse_batches": records.batch(2).apply(
            tf.data.experimental.parse_example_dataset(FEATURES)
        ),
        "lines": tf.data.TextLineDataset(f"{HOME}/text").batch(3).padded_batch(2).unbatch(),
        "fixed": fixed.map(lambda x: tf.io.decode_raw(x, tf.int16), 2).batch(2),
        "slices": slices.shuffle(2, 1).batch(2).unbatch().cache().repeat().skip(1).take(9),
        "padded": ragged.padded_batch(2, [5]).shard(2, 1).prefetch(1),
        "joined": Dataset.zip(numbers.cache(), Dataset.from_tensors([1]).repeat()).batch(2, True),
        "chosen": numbers.concatenate(numbers).filter(lambda x: x > 1).take_while(lambda x: x < 7),
        "calls": numbers.map(lambda x: tf.cond(x < 4, lambda: doubled(x), lambda: x)).batch(4),
        "errors": numbers.map(lambda x: 1 % (x % 5)).batch(2).ignore_errors(),
        "sliced": grids.map(lambda x: tf.tile(tf.transpose(x)[::-1, None, 1:], [1, 2, 1])).batch(2),
        "stacked": grids.map(lambda x: tf.pad(tf.stack(tf.unstack(x), 1), [[1, 0]] * 2)).batch(2),
        "reduced": grids.map(
            lambda x: tf.concat([tf.reduce_max(x, 0), tf.reduce_sum(x, 1)], 0)
        ).batch(2),
        "picked": grids.map(lambda x: tf.where(x > 3, tf.gather([7, 8], x % 2), -x)).batch(2),
        "filled": grids.map(lambda x: tf.one_hot(tf.fill([x[0, 0]], 1), 3)).batch(1),
        "sparse": records.map(parse_any_length).batch(2),
    }


def shorten(graph: Any) -> None:
    """Drops what Millrace never reads, where a change would be wasted."""
    graph.ClearField("versions")
    nodes = list(graph.node)
    for function in graph.library.function:
        function.ClearField("attr")
        function.ClearField("arg_attr")
        nodes += function.node_def
    for node in nodes:
        node.ClearField("experimental_type")
        node.ClearField("experimental_debug_info")
        for name in [name for name in node.attr if name in UNREAD or name.startswith("_")]:
            del node.attr[name]


def main() -> None:
    for name, dataset in datasets().items():
        graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
        shorten(graph)
        path = Path(__file__).parent / "graphs" / f"{name}.pb"
        path.write_bytes(graph.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
