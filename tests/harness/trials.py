"""Keras models as JSON and HDF5 files for them, made without Keras."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tests.harness.training import CLASSES, SIDE

Layer = dict[str, Any]


def layer(kind: str, name: str, *sources: str, **config: object) -> Layer:
    """In Keras 2's layout."""
    nodes = [[[source, 0, 0, {}] for source in sources]] if sources else []
    config = {"name": name, **config}
    return {"class_name": kind, "name": name, "config": config, "inbound_nodes": nodes}


def input_layer(name: str, *shape: int) -> Layer:
    return layer("InputLayer", name, batch_input_shape=[None, *shape], dtype="float32")


def write_model(path: Path, layers: Sequence[Layer]) -> Path:
    """The last layer is the output."""
    inputs = [[item["name"], 0, 0] for item in layers if item["class_name"] == "InputLayer"]
    config = {"name": "model", "layers": layers, "input_layers": inputs}
    config["output_layers"] = [[layers[-1]["name"], 0, 0]]
    path.write_text(json.dumps({"class_name": "Model", "config": config, "keras_version": "2.2.4"}))
    return path


def small_cnn(dropout: float = 0, hidden: int = 16, prefix: str = "") -> list[Layer]:
    """Without dropout, it is the --layers of training.SMALL."""
    steps: list[tuple[str, dict[str, object]]] = [
        ("Conv2D", {"filters": 8, "kernel_size": [3, 3], "activation": "relu"}),
        ("MaxPooling2D", {"pool_size": [2, 2]}),
        ("Flatten", {}),
        ("Dense", {"units": hidden, "activation": "relu"}),
        *([("Dropout", dict[str, object](rate=dropout))] if dropout else []),
        ("Dense", {"units": CLASSES, "activation": "softmax"}),
    ]
    layers = [input_layer(f"{prefix}image", SIDE, SIDE, 1)]
    for index, (kind, config) in enumerate(steps):
        layers.append(layer(kind, f"{prefix}{kind.lower()}_{index}", layers[-1]["name"], **config))
    return layers


def squares(count: int, seed: int = 0) -> tuple[Any, Any]:
    """Images in [0, 1], each with a bright square in the corner that its label names."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=count)
    y, x = np.mgrid[:SIDE, :SIDE] * 2 // SIDE
    images = rng.random((count, SIDE, SIDE)) + (2 * y + x == labels[:, None, None])
    return (images[..., None] / 2).astype("float32"), labels


def one_hot(labels: Any) -> Any:
    return np.eye(CLASSES, dtype="float32")[labels]


def write_file(path: Path, datasets: Mapping[str, Any]) -> Path:
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
    return path


def write_list(path: Path, files: Sequence[Path]) -> Path:
    path.write_text("".join(f"{file}\n" for file in files))
    return path


def write_squares(folder: Path, stem: str, lengths: Sequence[int], seed: int = 0) -> list[Path]:
    """Files of `features` and one-hot `labels`, and STEM.list of them."""
    files = []
    for part, length in enumerate(lengths):
        images, labels = squares(length, seed + part)
        datasets = {"features": images, "labels": one_hot(labels)}
        files.append(write_file(folder / f"{stem}-{part}.h5", datasets))
    write_list(folder / f"{stem}.list", files)
    return files


def write_damaged_model(path: Path, stalls: bool) -> None:
    """Spoils the heap entry of the model's JSON, so that libhdf5 1.10 spins on it or overruns it.
    A release that notices the damage finds no model."""
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = "{}"
    data = bytearray(path.read_bytes())
    entry = data.index(b"GCOL") + 16
    data[entry : entry + 16] = struct.pack("<QQ", *((0, 0) if stalls else (1, 1 << 30)))
    path.write_bytes(data)
