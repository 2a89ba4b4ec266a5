"""A disk that fails on cue, for the processes that are started with its environment."""

from pathlib import Path

from tests.harness.paths import BUILD


class FailingDisk:
    """Only paths that hold "/data" fail."""

    def __init__(self, control: Path) -> None:
        self._control = control
        self.environment = {
            "LD_PRELOAD": str(BUILD / "tests/preload/failing_disk.so"),
            "FAILING_DISK": str(control),
        }

    def fail(self, call: str, number: int, once: bool = False) -> None:
        """`call` is "open", "read" or "list", and `number` an errno."""
        self.heal()
        self._control.symlink_to(f"{call} {number}{' once' if once else ''}")

    def heal(self) -> None:
        self._control.unlink(missing_ok=True)

    @property
    def is_failing(self) -> bool:
        return self._control.is_symlink()
