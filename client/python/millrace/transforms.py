"""Steps that workers run on a feature. Each function here is named as its step is in the text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Transform:
    """One step or several. `a | b` runs a and then b, and `str()` gives the text."""

    text: str

    def __or__(self, other: "Transform") -> "Transform":
        return Transform(f"{self} | {other}")

    def __str__(self) -> str:
        return self.text
