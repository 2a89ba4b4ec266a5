"""`millrace read` into a pipe, so that it cannot finish before the test lets it."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.harness.order import epoch_order, steps
from tests.harness.paths import program
from tests.harness.tier import Tier

EPOCHS = 12


class PacedReader:
    """Of records.write_shards(folder, lengths). It has had its first batch."""

    def __init__(self, tier: Tier, folder: Path, lengths: Sequence[int]) -> None:
        command = [str(program("millrace")), "read", f"--service={tier.address}", "--print=id"]
        command += [f"--images_labels={folder}", f"--epochs={EPOCHS}", "--timeout=30"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, text=True, stdout=pipe, stderr=pipe)
        self._lengths = lengths
        assert self.process.stdout
        self.lines = [self.process.stdout.readline()]

    def finish(self) -> str:
        assert self.process.stdout and self.process.stderr
        with self.process:
            self.lines += self.process.stdout
            return self.process.stderr.read()

    def assert_undisturbed(self) -> None:
        errors = self.finish()
        assert self.process.returncode == 0, errors
        orders = (epoch_order(self._lengths, epoch) for epoch in range(EPOCHS))
        expected = [step for order in orders for step in steps(order, 64)]
        assert [[int(word) for word in line.split()] for line in self.lines] == expected

    def __enter__(self) -> "PacedReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
