"""The steps that are said to match Pillow and torchvision, against those, through a real tier."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

import millrace
from tests.harness import records


def transformed(tier, folder, pixels, steps, epochs=1, copies=1):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    example = records.example({"image": [encoded.getvalue()]})
    path = folder / "images.tfrecord"
    path.write_bytes(records.frame([example]) * copies)
    transforms = {"image": f"decode_image | {steps}"}
    with millrace.Dataset(path, transforms=transforms, service=tier.address) as dataset:
        return np.concatenate([batch["image"] for _ in range(epochs) for batch in dataset])


@pytest.mark.parametrize("size", [(57, 61), (30, 200), (9, 11), (2, 3), (150, 131)])
def test_antialiased_resizing_is_pillows(tier, tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    (ours,) = transformed(tier, tmp_path, noise, f"resize({size[0]}, {size[1]}, method=antialias)")
    theirs = Image.fromarray(noise).resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(ours.astype(int), np.asarray(theirs), rtol=0, atol=1)


def test_inception_crops_are_distributed_as_torchvisions(tier, tmp_path):
    """Each pixel holds its own place, so the corners of a result tell its window."""
    rows, columns = np.indices((45, 60), np.uint8)
    places = np.dstack([rows, columns, rows])
    steps = "random_resized_crop(64, 64, method=nearest)"
    crops = transformed(tier, tmp_path, places, steps, epochs=4, copies=1000).astype(int)
    first, last = crops[:, 0, 0, :2], crops[:, -1, -1, :2]
    ours = np.hstack([first, last - first + 1])

    torch.manual_seed(0)
    image = torch.empty(3, 45, 60)
    theirs = np.array(
        [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in ours]
    )
    for bound in range(61):
        shares = [(windows <= bound).mean(axis=0) for windows in (ours, theirs)]
        np.testing.assert_allclose(*shares, rtol=0, atol=0.04)
