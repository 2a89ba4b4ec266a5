"""More of ops_cases: the ops that resample images, change their colours, or draw random numbers."""

from typing import Any

import numpy as np
import tensorflow as tf

from tests.tensorflow.ops_cases import REALS, Case, Draw, case

# For pixels from 0 to 255. Every other op here gives TensorFlow's very bits.
ABSOLUTE_TOLERANCES = {
    **dict.fromkeys(["AdjustContrastv2", "AdjustHue", "AdjustSaturation"], 1e-3),
    "ScaleAndTranslate": 1e-2,
    **dict.fromkeys(["RandomStandardNormal", "StatelessRandomNormalV2"], 1e-5),
}
# Each row of a batch gets other numbers from these.
STATEFUL = {
    "RandomStandardNormal",
    "RandomUniform",
    "RandomUniformInt",
    "SampleDistortedBoundingBoxV2",
}


def _images(draw: Draw, dtype: Any, channels: int = 0) -> np.ndarray:
    shape = [draw.randint(1, 2), draw.randint(1, 9), draw.randint(1, 14)]
    most = 127 if dtype == tf.int8 else 255

    def value() -> float:
        return draw.choice([0, most]) if draw.random() < 0.2 else draw.uniform(0, most)

    return draw.data([*shape, channels or draw.randint(1, 5)], dtype, value)


def _size(draw: Draw) -> np.ndarray:
    return draw.integers([draw.randint(1, 12), draw.randint(1, 20)], np.int32)


def _floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


@case("ResizeBilinear ResizeNearestNeighbor")
def _resize(draw: Draw) -> Case:
    dtype = draw.choice([tf.uint8, tf.float32, draw.choice([*REALS, tf.int8, tf.uint16, tf.int64])])
    size = draw.integers(draw.choice([[0, 1], [3]]), np.int32) if draw.rarely() else _size(draw)
    grid = draw.choice([[], ["align_corners"], ["half_pixel_centers"], ["half_pixel_centers"]])
    return {"images": _images(draw, dtype), "size": size, **dict.fromkeys(grid, True)}


@case("ScaleAndTranslate")
def _scale(draw: Draw) -> Case:
    images, size = _images(draw, draw.choice([tf.uint8, tf.float32, tf.int32])), _size(draw)
    return {
        "images": images,
        "size": size,
        "scale": _floats(size) / _floats(images.shape[1:3]),
        "translation": _floats([0, 0]),
        "kernel_type": "triangle",
        **draw.optional(antialias=draw.random() < 0.8),
    }


@case("ImageProjectiveTransformV3")
def _warp(draw: Draw) -> Case:
    images = _images(draw, draw.choice([tf.uint8, tf.float32]))
    spreads = [1, 1, draw.choice([3, 40])] * 2 + [draw.choice([0, 0.1])] * 2
    count = 3 if draw.rarely() else draw.choice([1, len(images)])
    return {
        "images": images,
        "transforms": _floats([[draw.gauss(0, s) for s in spreads] for _ in range(count)]),
        "output_shape": _size(draw),
        "fill_value": _floats(draw.uniform(0, 255)),
        "interpolation": draw.choice(["NEAREST", "BILINEAR"]),
        **draw.optional(fill_mode=draw.choice(["CONSTANT", "REFLECT", "WRAP", "NEAREST"])),
    }


@case("AdjustContrastv2")
def _contrast(draw: Draw) -> Case:
    return {"images": _images(draw, tf.float32), "contrast_factor": _floats(draw.uniform(0, 2))}


@case("AdjustHue")
def _hue(draw: Draw) -> Case:
    images = _images(draw, tf.float32, 3 + draw.rarely())
    return {"images": images, "delta": _floats(draw.uniform(-1, 1))}


@case("AdjustSaturation")
def _saturation(draw: Draw) -> Case:
    images = _images(draw, tf.float32, 3 + draw.rarely())
    return {"images": images, "scale": _floats(draw.uniform(-0.2, 3))}


def _seeds(draw: Draw) -> Case:
    """New ones each time, since TensorFlow goes on with the stream of any that it has seen."""
    return {"seed": draw.getrandbits(63), "seed2": draw.getrandbits(63) - 2**62}


def _seed(draw: Draw) -> np.ndarray:
    dtype = draw.choice([tf.int32, tf.int64])
    return draw.data([2 + draw.rarely()], dtype, lambda: draw.randint(dtype.min, dtype.max))


def _generator(draw: Draw) -> Case:
    def word() -> int:
        return 2**64 - 1 if draw.random() < 0.2 else draw.getrandbits(64)

    return {
        "key": draw.data([1], tf.uint64, word),
        "counter": draw.data([2], tf.uint64, word),
        "alg": draw.integers(draw.choice([1, 3]), np.int32),
    }


def _shape(draw: Draw) -> Case:
    return {"shape": draw.integers(draw.shape(0, 2) + [-1] * draw.rarely())}


def _bounds(draw: Draw, *dtypes: Any) -> Case:
    dtype = draw.choice(dtypes)
    low = draw.choice([dtype.min, 0, 3])
    high = low if draw.rarely() else draw.choice([dtype.max, 4, 1000])
    return {
        "minval": np.array(low, dtype.as_numpy_dtype),
        "maxval": np.array(high, dtype.as_numpy_dtype),
        "shape": draw.integers([size + 1 for size in draw.shape(0, 2)]),
    }


@case("RandomUniform")
def _uniform(draw: Draw) -> Case:
    return {**_shape(draw), **_seeds(draw), "dtype": draw.choice(REALS)}


@case("RandomStandardNormal")
def _normal(draw: Draw) -> Case:
    return {**_shape(draw), **_seeds(draw), "dtype": draw.choice([tf.float32, tf.float64])}


@case("RandomUniformInt")
def _uniform_integers(draw: Draw) -> Case:
    return {**_bounds(draw, tf.int32, tf.int64), **_seeds(draw)}


@case("StatelessRandomGetKeyCounter")
def _key_and_counter(draw: Draw) -> Case:
    return {"seed": _seed(draw)}


@case("StatelessRandomUniformV2")
def _stateless_uniform(draw: Draw) -> Case:
    return {**_shape(draw), **_generator(draw), **draw.optional(dtype=draw.choice(REALS))}


@case("StatelessRandomNormalV2")
def _stateless_normal(draw: Draw) -> Case:
    return {**_shape(draw), **_generator(draw), **draw.optional(dtype=tf.float64)}


@case("StatelessRandomUniformIntV2")
def _stateless_integers(draw: Draw) -> Case:
    return {**_bounds(draw, tf.int32, tf.int64), **_generator(draw)}


@case("StatelessRandomUniformFullIntV2")
def _stateless_bits(draw: Draw) -> Case:
    dtype = draw.choice([tf.int32, tf.int64, tf.uint32, tf.uint64])
    return {**_shape(draw), **_generator(draw), **draw.optional(dtype=dtype)}


def _scene(draw: Draw) -> Case:
    most, count = draw.choice([5, 600, 600]), draw.choice([0, 1, 3])
    dtype = draw.choice([tf.int16, tf.int32, tf.int64])
    return {
        "image_size": draw.data([3], dtype, lambda: draw.randint(1, most)),
        "bounding_boxes": draw.data([1, count, 4], tf.float32, lambda: draw.uniform(0, 1.01)),
        "min_object_covered": _floats(draw.choice([0, 0.1, 0.9])),
        "use_image_if_no_bounding_boxes": not draw.rarely(),
        **draw.optional(
            aspect_ratio_range=[draw.uniform(0.3, 1), draw.uniform(1, 3)],
            area_range=[draw.uniform(0.01, 0.5), draw.uniform(0.4, 1)],
            max_attempts=draw.choice([1, 10]),
        ),
    }


@case("SampleDistortedBoundingBoxV2")
def _box(draw: Draw) -> Case:
    return {**_scene(draw), **_seeds(draw)}


@case("StatelessSampleDistortedBoundingBox")
def _stateless_box(draw: Draw) -> Case:
    return {**_scene(draw), "seed": _seed(draw)}
