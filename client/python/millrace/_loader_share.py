"""One rank's steps, dealt in turn to a DataLoader's workers.

With W ranks and N workers each, worker w of rank r reads as rank w·W + r of a job with N·W ranks.
A step of that wide job is N steps of the real one, so each record is fetched once. Only its short
last step would be spread differently, and is read again as the real job has it.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ._batch import Batch
from ._dataset import Dataset


class Bookmark(NamedTuple):
    """The place that is `steps` real steps after `state`."""

    state: dict[str, Any]
    steps: int


def read_share(dataset: Dataset, worker: int, workers: int) -> Iterator[tuple[Batch, Bookmark]]:
    """Yields every `workers`-th batch of the rest of the epoch, and the place after it."""
    step_size = dataset.batch_size * dataset.world_size
    ranks = {"rank": dataset.rank, "world_size": dataset.world_size}
    state = dataset.state_dict()
    with dataset.replace(
        rank=worker * dataset.world_size + dataset.rank,
        world_size=workers * dataset.world_size,
        last_step="pad" if dataset.last_step == "pad" else "short",
    ) as wide:
        for batch in wide:
            if batch.global_count < workers * step_size:
                break
            batch.step, batch.global_count = batch.first // step_size, step_size
            yield batch, Bookmark(state, worker + 1)
            state = wide.state_dict()
        else:
            return
    with wide.replace(**ranks, last_step=dataset.last_step) as last_steps:
        last_steps.load_state_dict(state)
        for batch in islice(last_steps, worker, worker + 1):
            yield batch, Bookmark(state, worker + 1)


def state_after(spare: Dataset, bookmark: Bookmark) -> dict[str, Any]:
    """Reads the bookmark's few steps from `spare`: only a reader can tell the place after them."""
    with spare:
        spare.load_state_dict(bookmark.state)
        for _ in islice(spare, bookmark.steps):
            pass
        return spare.state_dict()
