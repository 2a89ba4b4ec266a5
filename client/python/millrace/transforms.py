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

Method = Literal["bilinear", "nearest", "antialias"]
Sampling = Literal["bilinear", "nearest"]
Fill = Literal["reflect", "constant", "nearest", "wrap"]
Axis = Literal["horizontal", "vertical"]
Range = Sequence[float]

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


@_step
def decode_image(
    channels: int = 3,
    *,
    height: int | None = None,
    width: int | None = None,
    dtype: Literal["uint8", "uint16"] = "uint8",
    dct: Literal["fast", "accurate"] = "fast",
    fancy_upscaling: bool = True,
    reduce: bool = False,
    key: int = 0,
    palette: Literal["auto", "indices", "grey"] = "auto",
) -> None:
    """Decodes an image of any supported format.

    With a height and a width, every image must have them. `reduce` lets a JPEG that is about to be
    resized be decoded at a smaller scale. Features with one `key` above 0, such as an image and
    its mask, get the same random draws. With one channel, an image that has a palette needs
    `palette`: "indices" for a mask's class numbers, or "grey". One of 16 bits needs `dtype`.
    """


@_step
def reshape(
    height: int,
    width: int,
    channels: int = 1,
    *,
    dtype: Literal["auto", "uint8", "uint16", "float32"] = "auto",
    key: int = 0,
) -> None:
    """Takes raw bytes, or a list of numbers, as an image. `key` is as for decode_image."""


@_step
def resize(height: int, width: int, *, method: Method = "bilinear") -> None:
    """Resizes to exactly that size."""


@_step
def resize_shorter(size: int, *, method: Method = "bilinear") -> None:
    """Resizes the shorter side to `size`, keeping the aspect ratio. A crop must follow."""


@_step
def crop(top: int, left: int, height: int, width: int) -> None:
    """Keeps that window."""


@_step
def center_crop(height: int, width: int) -> None:
    """Keeps the middle, and pads an image that is smaller."""


@_step
def random_crop(height: int, width: int, *, padding: int = 0, value: float = 0) -> None:
    """Pads every side with `value`, and keeps a random window."""


@_step
def random_resized_crop(
    height: int,
    width: int,
    *,
    area: Range = (0.08, 1),
    ratio: Range = (3 / 4, 4 / 3),
    method: Method = "bilinear",
) -> None:
    """Resizes a window of random area and aspect ratio, as Inception's training does."""


@_step
def flip(axis: Axis = "horizontal") -> None:
    """Mirrors the image."""


@_step
def random_flip(axis: Axis = "horizontal", *, probability: float = 0.5) -> None:
    """Mirrors some of the images."""


@_step
def pad(
    top: int,
    left: int | None = None,
    bottom: int | None = None,
    right: int | None = None,
    *,
    value: float = 0,
) -> None:
    """Adds a border. `left` and `bottom` default to `top`, and `right` to `left`."""


@_step
def rotate(
    degrees: float, *, fill: Fill = "reflect", value: float = 0, method: Sampling = "bilinear"
) -> None:
    """Rotates counter-clockwise. `value` is for the fill "constant"."""


@_step
def random_rotate(
    degrees: float | Range,
    *,
    fill: Fill = "reflect",
    value: float = 0,
    method: Sampling = "bilinear",
) -> None:
    """Rotates by an angle from a range. A number D means (-D, D)."""


@_step
def zoom(
    factor: float, *, fill: Fill = "reflect", value: float = 0, method: Sampling = "bilinear"
) -> None:
    """Magnifies about the centre if `factor` is above 1, and keeps the size."""


@_step
def random_zoom(
    factor: float | Range,
    *,
    fill: Fill = "reflect",
    value: float = 0,
    method: Sampling = "bilinear",
) -> None:
    """Zooms by a factor from a range. A number F means (1 - F, 1 + F)."""


@_step
def scale(divisor: float = 255, offset: float = 0) -> None:
    """Gives x / divisor + offset, as float32."""


@_step
def normalize(mean: float | Sequence[float], std: float | Sequence[float]) -> None:
    """Gives (x - mean) / std, as float32. Each is one number, or one for each channel."""


@_step
def to_float() -> None:
    """Gives the same values as float32."""


@_step
def channels_first() -> None:
    """Gives [channels, height, width], as PyTorch wants."""


@_step
def one_hot(depth: int) -> None:
    """Turns a whole number from 0 to depth - 1 into float32 [depth]."""
