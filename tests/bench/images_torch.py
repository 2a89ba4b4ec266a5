"""The images benchmark on PyTorch's DataLoader, reading a JPEG file for each image."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision import io
from torchvision.transforms import v2

from tests.bench import images_job as job
from tests.bench.sample import BATCH_SIZE

AUGMENT = v2.Compose(
    [
        v2.RandomResizedCrop(job.SIDE, job.AREA, job.RATIO, antialias=False),
        v2.RandomHorizontalFlip(),
    ]
)


def with_torchvision(path: str) -> Any:
    """Stays uint8 with the channels last in memory, which has the vectorised resize."""
    return AUGMENT(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)).permute(1, 2, 0)


def with_pillow(path: str) -> Any:
    with Image.open(path) as image:
        pixels = v2.functional.pil_to_tensor(image)
    return AUGMENT(pixels).permute(1, 2, 0)


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder: Path, load: Callable[[str], Any]) -> None:
        self.files = job.labelled_files(folder)
        self.load = load

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.files[index]
        return self.load(path), label


def batches(folder: Path, load: Callable[[str], Any], workers: int) -> Iterator[tuple[Any, Any]]:
    torch.set_num_threads(1)
    photos = Photos(folder, load)
    # One long epoch, so that the workers never drain.
    sampler = torch.utils.data.RandomSampler(photos, num_samples=100 * len(photos))
    return iter(
        torch.utils.data.DataLoader(photos, BATCH_SIZE, sampler=sampler, num_workers=workers)
    )


if __name__ == "__main__":
    job.main(
        {
            "torchvision's decoder": partial(batches, load=with_torchvision, workers=job.CORES),
            "Pillow's decoder": partial(batches, load=with_pillow, workers=job.CORES),
            "no workers": partial(batches, load=with_torchvision, workers=0),
        }
    )
