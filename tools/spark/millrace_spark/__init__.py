"""The parts of the Spark launcher that need no Spark. They keep to Python 3.9's library."""

import os
import sys

FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))

# How long a stopped job has to save, before what is left of it is killed.
GRACE_S = 60


class JobError(Exception):
    """Ends the driver with a message and an exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    print(f"millrace-spark: {message}", file=sys.stderr, flush=True)
