"""Runs the DDP example, writing each step's ids to standard output.

With $DIE_AT set to EPOCH:STEP, it kills itself when it is given that batch.
"""

import json
import os
import runpy
import signal
from collections.abc import Iterator

import millrace.torch
from tests.harness.paths import ROOT

read = millrace.torch.IterableDataset.__iter__


def watched(data: millrace.torch.IterableDataset) -> Iterator[millrace.torch.Batch]:
    for batch in read(data):
        if os.environ.get("DIE_AT") == f"{batch.epoch}:{batch.step}":
            os.kill(os.getpid(), signal.SIGKILL)
        print(json.dumps([batch.epoch, batch.step, batch["id"].tolist()]), flush=True)
        yield batch


millrace.torch.IterableDataset.__iter__ = watched  # type: ignore[method-assign, assignment]
runpy.run_path(str(ROOT / "examples/torch_ddp.py"), run_name="__main__")
