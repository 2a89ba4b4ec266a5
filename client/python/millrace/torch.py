"""A dataset for PyTorch, Lightning, Accelerate and the Hugging Face Trainer.

    loader = millrace.torch.loader(millrace.Dataset("data/train-*", batch_size=64), device="cuda")
    for batch in loader:
        loss = criterion(model(batch["image"]), batch["label"])

The tier does the work that a DataLoader's worker processes would, so none are needed.
"""

import torch

from ._dataset import Dataset
from ._errors import InvalidArgumentError
from ._torch_batch import Batch
from ._torch_dataset import IterableDataset
from ._torch_loader import Loader

__all__ = ["Batch", "IterableDataset", "Loader", "loader"]


def loader(
    dataset: Dataset | IterableDataset, device: torch.device | str | int | None = None
) -> Loader:
    """A DataLoader of this rank's batches of `dataset`, as tensors on `device`.

    Each loop is a whole epoch, in a new order, and `state_dict` resumes within one.
    """
    if isinstance(dataset, IterableDataset):
        dataset = dataset._dataset
    if not isinstance(dataset, Dataset):
        raise InvalidArgumentError(f"a loader needs a millrace.Dataset, not {dataset!r}")
    data = IterableDataset(dataset)
    data._device = None if device is None else torch.device(device)
    return Loader(data, batch_size=None)
