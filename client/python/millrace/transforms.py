"""Steps that workers run on a feature.

    from millrace import transforms as T

    steps = T.decode_image() | T.random_resized_crop(224, 224) | T.random_flip()

Each function writes the step of that name in docs/images.md, with just the arguments
given. Images are [height, width, channels]. Random steps depend only on the seed,
the epoch and the record, so any worker and any world size give the same bytes.
"""

import inspect
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Literal, ParamSpec

from ._errors import InvalidArgumentError

_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Transform:
    """One step or several. `a | b` runs a and then b, and `str()` gives the text."""

    text: str

    def __or__(self, other: "Transform") -> "Transform":
        if not isinstance(other, Transform):
            return NotImplemented
        return Transform(f"{self} | {other}")

    def __str__(self) -> str:
        return self.text


def _written(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str) and value.isidentifier():
        return value
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{', '.join(map(_written, value))}]"
    raise InvalidArgumentError(f"a step's argument is a number, a word or a list, not {value!r}")


def _step(declaration: Callable[_Arguments, None]) -> Callable[_Arguments, Transform]:
    signature = inspect.signature(declaration)

    @wraps(declaration)
    def write(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Transform:
        declaration(*args, **kwargs)  # for Python's own errors, which name the function
        words = []
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if signature.parameters[name].default is inspect.Parameter.empty:
                words.append(_written(value))
            elif value is not None:
                words.append(f"{name}={_written(value)}")
        return Transform(declaration.__name__ + (f"({', '.join(words)})" if words else ""))

    return write


# `make op-list` writes what follows, from the schemas in worker/engine/ops.


@_step
def decode_image(
    channels: int = 3,
    height: int | None = None,
    width: int | None = None,
    dtype: Literal["uint8", "uint16"] = "uint8",
    dct: Literal["fast", "accurate"] = "fast",
    fancy_upscaling: bool = True,
    reduce: bool = False,
    key: int = 0,
    palette: Literal["auto", "indices", "grey"] = "auto",
) -> None:
    """Decodes any of the formats, to 1, 3 or 4 channels of `uint8` or `uint16`. With a height and a
    width, every image must have them. `dct=fast` is TensorFlow's default, and `accurate` is
    Pillow's. `reduce` lets a JPEG that is about to be resized be decoded smaller. Features with one
    `key` above 0 get the same random draws. `palette` is for masks. `decode_jpeg` and `decode_png`
    are the same step.
    """


@_step
def reshape(
    height: int,
    width: int,
    channels: int = 1,
    dtype: Literal["uint8", "uint16", "float32", "auto"] = "auto",
    key: int = 0,
) -> None:
    """Takes raw bytes, or a list of numbers. Strings and int64 lists become `uint8`, raw `uint8`
    and `uint16` stay so, and the rest become `float32`, unless `dtype` names one of those three.
    """


@_step
def resize(
    height: int,
    width: int,
    method: Literal["bilinear", "nearest", "antialias"] = "bilinear",
) -> None:
    """Resizes to exactly that size. `bilinear` and `nearest` are those of `tf.image.resize`.
    `antialias` is the bilinear of Pillow and torchvision.
    """


@_step
def resize_shorter(
    size: int,
    method: Literal["bilinear", "nearest", "antialias"] = "bilinear",
) -> None:
    """Makes the shorter side `size`, and the other in proportion, rounded down."""


@_step
def crop(top: int, left: int, height: int, width: int) -> None:
    """Keeps that window, which must lie inside the image."""


@_step
def center_crop(height: int, width: int) -> None:
    """Keeps the middle. Pads a smaller image with 0, as `tf.image.resize_with_crop_or_pad`."""


@_step
def random_crop(height: int, width: int, padding: int = 0, value: float = 0) -> None:
    """Pads every side, then takes any window. The padded image must be large enough."""


@_step
def random_resized_crop(
    height: int,
    width: int,
    area: float | Sequence[float] = (0.08, 1),
    ratio: float | Sequence[float] = (3 / 4, 4 / 3),
    method: Literal["bilinear", "nearest", "antialias"] = "bilinear",
) -> None:
    """Resizes Inception's crop, distributed as torchvision's `RandomResizedCrop`."""


@_step
def flip(axis: Literal["horizontal", "vertical"] = "horizontal") -> None:
    """Mirrors the image. The other axis is `vertical`."""


@_step
def random_flip(
    axis: Literal["horizontal", "vertical"] = "horizontal",
    probability: float = 0.5,
) -> None:
    """Mirrors some of the images."""


@_step
def pad(
    top: int,
    left: int | None = None,
    bottom: int | None = None,
    right: int | None = None,
    value: float = 0,
) -> None:
    """Adds a border. `left` defaults to `top`. `bottom` defaults to `top`. `right` defaults to
    `left`.
    """


@_step
def rotate(
    degrees: float,
    fill: Literal["reflect", "constant", "nearest", "wrap"] = "reflect",
    value: float = 0,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> None:
    """Turns anticlockwise, and keeps the size. `fill` is Keras' `reflect`, `constant` (with
    `value`), `nearest` or `wrap`. The other method is `nearest`.
    """


@_step
def random_rotate(
    degrees: float | Sequence[float],
    fill: Literal["reflect", "constant", "nearest", "wrap"] = "reflect",
    value: float = 0,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> None:
    """Rotates by an angle from `[low, high]`. A number `D` means `[-D, D]`."""


@_step
def zoom(
    factor: float,
    fill: Literal["reflect", "constant", "nearest", "wrap"] = "reflect",
    value: float = 0,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> None:
    """Magnifies about the centre if `factor` is above 1, and keeps the size. The other arguments
    are those of `rotate`.
    """


@_step
def random_zoom(
    factor: float | Sequence[float],
    fill: Literal["reflect", "constant", "nearest", "wrap"] = "reflect",
    value: float = 0,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> None:
    """Zooms by a factor from `[low, high]`. A number `F` means `[1 - F, 1 + F]`."""


@_step
def invert() -> None:
    """Gives the negative: `255 - x` for `uint8`, and `65535 - x` for `uint16`."""


@_step
def channels_first() -> None:
    """Gives `[channels, height, width]`, as PyTorch wants."""


@_step
def scale(divisor: float = 255, offset: float = 0) -> None:
    """Gives `x / divisor + offset`, in float32."""


@_step
def normalize(mean: float | Sequence[float], std: float | Sequence[float]) -> None:
    """Gives `(x - mean) / std`, in float32. Each is one number, or one for each channel."""


@_step
def to_float() -> None:
    """Gives the same values in float32."""


@_step
def one_hot(depth: int) -> None:
    """Turns each whole number from 0 to `depth - 1` into `depth` floats."""
