"""What workers make of each record's features, once a function has been traced."""

from dataclasses import dataclass

from ._batch import Layout
from ._column import Column


@dataclass(frozen=True)
class Map:
    """All of a dataset's maps as one function. Using it needs no TensorFlow."""

    graph: bytes  # see `map` in millrace.h
    arguments: dict[str, Column]
    results: dict[str, Column]
    layout: Layout
