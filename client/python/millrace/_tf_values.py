"""Columns as the tensors that a traced function takes, and its results as columns."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from . import _abi
from ._batch import Layout
from ._column import CARRIERS, Column
from ._errors import InvalidArgumentError

_RESHAPES = ("Identity", "Reshape", "ExpandDims", "Squeeze")


def sent_dtype(column: Column) -> tf.DType:
    """That of the column's values before its cast and divisor."""
    if column.transform:
        return tf.as_dtype(replace(column, keeps_dtype=False, divisor=1).item()[1])
    if column.has_strings:
        return tf.string
    lists = {_abi.INT64_LIST: "int64", _abi.FLOAT_LIST: "float32"}
    return tf.as_dtype(lists.get(column.source, column.raw_dtype))


def as_argument(name: str, column: Column) -> Column:
    """A cast in a graph wraps around, so workers check what the client would have."""
    if column.has_ragged_steps:
        raise InvalidArgumentError(f"feature {name!r}: a function cannot take ragged_steps")
    if column.has_strings:
        return column
    sent, dtype = sent_dtype(column), np.dtype(column.item()[1])
    if dtype.kind == "f" or np.can_cast(sent.as_numpy_dtype, dtype):
        return column
    if column.transform:
        raise InvalidArgumentError(f"feature {name!r}: cast it to {dtype} in the function instead")
    return replace(column, bounds=(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)))


def _padded(name: str, column: Column, items: tf.Tensor) -> dict[str, tf.Tensor]:
    length = column.pad_to
    if column.truncate:
        items = items[:length]
    own = tf.shape(items)[0]
    complaint = [f"feature {name!r} is padded to {length}, and has a length of", own]
    with tf.control_dependencies([tf.raw_ops.Assert(condition=own <= length, data=complaint)]):
        fill = b"" if column.has_strings else items.dtype.as_numpy_dtype(column.pad_value)
        padding = tf.fill([length - own, *column.shape], fill)
    padded = tf.reshape(tf.concat([items, padding], 0), [length, *column.shape])
    return {name: padded, f"{name}_lengths": tf.cast(own, tf.int64)}


def features(name: str, column: Column, sent: tf.Tensor) -> dict[str, tf.Tensor]:
    """One record's part of what a batch would have."""
    shape, dtype = column.item()
    value = tf.reshape(sent, [-1, *shape] if column.varying or column.feature_list else shape)
    if not column.has_strings:
        value = tf.cast(value, dtype)
    if column.divisor != 1:
        value /= float(np.float32(column.divisor))
    return _padded(name, column, value) if column.pad_to else {name: value}


def name_results(results: Any, found: dict[str, tf.Tensor], path: str = "") -> Layout:
    """Adds each tensor to `found`, under its keys and indexes with slashes between."""
    prefix = path and f"{path}/"
    if isinstance(results, Mapping):
        return {key: name_results(part, found, f"{prefix}{key}") for key, part in results.items()}
    if isinstance(results, tuple) or (isinstance(results, list) and not path):
        return tuple(name_results(part, found, f"{prefix}{i}") for i, part in enumerate(results))
    name = path or "0"
    if isinstance(results, tf.SparseTensor | tf.RaggedTensor) or results is None:
        raise InvalidArgumentError(
            f"result {name!r} is a {type(results).__name__}, and must be a dense tensor, such as "
            "tf.sparse.to_dense gives; its first size may vary"
        )
    if name in found:
        raise InvalidArgumentError(f"two results would be named {name!r}")
    found[name] = tf.convert_to_tensor(results)
    return name


def _unshaped(tensor: tf.Tensor) -> tf.Tensor:
    while tensor.op.type in _RESHAPES and not tensor.op.control_inputs:
        tensor = tensor.op.inputs[0]
    return tensor


def _narrowed(result: tf.Tensor) -> tuple[tf.Tensor, float]:
    """Integers that are cast to float32 and divided travel as they are; the client does both."""
    value, divisor = _unshaped(result), 1.0
    if value.op.type == "RealDiv":
        constant = tf.get_static_value(value.op.inputs[1])
        if constant is not None and np.ndim(constant) == 0 and 0 < constant < math.inf:
            value, divisor = _unshaped(value.op.inputs[0]), float(constant)
    if result.dtype == tf.float32 and value.op.type == "Cast":
        integers = value.op.inputs[0]
        if integers.dtype.is_integer and integers.dtype.name in _abi.DTYPES:
            return integers, divisor
    return result, 1


def as_result(name: str, result: tf.Tensor, before: Column | None) -> tuple[Column, tf.Tensor]:
    """Gives its column, and what workers send for it. `before` is the feature of that name."""
    sizes: list[Any] = result.shape.as_list() if result.shape.rank is not None else [None, None]
    varying = sizes[:1] == [None]
    shape = tuple(sizes[varying:])
    if not all(shape):
        raise InvalidArgumentError(
            f"result {name!r} has the shape {result.shape}, but only its first size may vary, and "
            "none may be 0: resize or crop it, or state its shape with tf.ensure_shape"
        )
    if result.dtype == tf.string:
        column, sent = Column(name, _abi.STRINGS, "bytes", shape), result
        if before and before.has_strings:
            column = replace(column, dtype=before.dtype, packed=before.packed)
    elif result.dtype.name in (*_abi.DTYPES, *CARRIERS):
        sent, divisor = _narrowed(result)
        column = Column(name, _abi.RAW_BYTES, result.dtype.name, shape, sent.dtype.name, divisor)
    else:
        raise InvalidArgumentError(f"result {name!r} is {result.dtype.name}, which no batch holds")
    if varying and before and before.padded:
        column = replace(column, padded=True, pad_value=before.pad_value)
    return replace(column, varying=varying), sent
