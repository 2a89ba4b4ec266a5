"""Trains a Keras model with millrace-trainer, under mpirun."""

import json
import os
import pathlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from . import _mpirun
from ._checks import Path, c_text, data_arguments
from ._errors import InvalidArgumentError, TrainingError
from ._library import native_folder

Files = Path | Iterable[Path]

_TRAINER = "millrace-trainer"
_MODEL_ENDING = re.compile(r"\.(json|keras|h5|hdf5)$", re.IGNORECASE)


class KerasModel(Protocol):
    @property
    def built(self) -> bool: ...

    def to_json(self) -> str: ...

    def save_weights(self, filepath: str, /) -> None: ...


def _anchor(place: Path) -> str:
    return os.fsdecode(data_arguments(place)[0])


def _gather(name: str, files: Files) -> str | list[str]:
    """One operand of the trainer's, or else the lines of a list."""
    if isinstance(files, str | bytes | os.PathLike):
        return _anchor(files)
    paths = list(files)
    if not paths:
        raise InvalidArgumentError(f"{name} is empty")
    lines = [_anchor(path) for path in paths]
    for line in lines:
        if line.startswith("@") or re.search(r"[\r\n]", line):
            raise InvalidArgumentError(f"{name}: a list of files cannot hold {line!r}")
    return lines


def _operand(files: str | list[str], list_file: pathlib.Path) -> str:
    if isinstance(files, str):
        return files
    # In quotes, which keep any spaces at a name's end.
    list_file.write_bytes(b"".join(b'"%s"\n' % os.fsencode(path) for path in files))
    return str(list_file)


def _flags(options: Mapping[str, object]) -> list[str]:
    """As --name=value, which neither mpirun nor the trainer can take for anything else."""
    texts = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        for name, value in options.items()
        if value is not None
    }
    return [f"--{name}={os.fsdecode(c_text(name, text))}" for name, text in texts.items()]


def _find_trainer(trainer: Path | None) -> str:
    own = native_folder() / "bin" / _TRAINER
    return _mpirun.find(
        trainer or (own if own.exists() else _TRAINER),
        "install the millrace-trainer package, or run `make` in a checkout and give trainer=PATH",
    )


class Launcher:
    """A Keras model and its data, to be trained by millrace-trainer with mpi_learn's defaults.

    `model` is a Keras model, whose present weights are the starting ones, or the path of a model
    file. Each set of files is a list of paths, a pattern, or the path of a file that lists them.
    `check_file` drops the files that cannot be used, and says why.

    The model and the lists are written to a new folder in `cache_dir`, which every host must see,
    and removed after each run. By default that is the working directory.
    """

    def __init__(
        self,
        model: KerasModel | Path,
        train_files: Files,
        val_files: Files | None = None,
        *,
        check_file: bool = False,
        cache_dir: Path | None = None,
        model_name: str = "model",
    ) -> None:
        if not isinstance(model, str | os.PathLike) and not hasattr(model, "to_json"):
            raise InvalidArgumentError(
                f"model must be a Keras model or a file's path, not {type(model).__name__}"
            )
        if b"/" in c_text("model_name", model_name) or not model_name:
            raise InvalidArgumentError(f"model_name is part of a file's name, not {model_name!r}")
        self._model = _anchor(model) if isinstance(model, str | os.PathLike) else model
        self._model_name = model_name
        self._data = {"train": _gather("train_files", train_files)}
        if val_files is not None:
            self._data["val"] = _gather("val_files", val_files)
        self._check_file = check_file
        self._cache_dir = None if cache_dir is None else os.path.abspath(cache_dir)

    def train(
        self,
        N: int | None = None,  # noqa: N803
        hosts: str | Iterable[str] | None = None,
        hostfile: Path | None = None,
        *,
        trial_name: str = "train",
        working_dir: Path = ".",
        quiet: bool = False,
        trainer: Path | None = None,
        mpirun: Path = "mpirun",
        mpirun_args: Sequence[str] = (),
        **flags: object,
    ) -> dict[str, Any]:
        """Runs `N` ranks, and returns what they wrote to MODEL_TRIAL_history.json.

        Other keywords are the trainer's flags, such as `epochs=10` or `easgd=True`. Outputs go in
        `working_dir`, and a trial that has checkpoints there resumes, unless `fresh=True`.
        Raises TrainingError, with the cause. On Ctrl-C the ranks save before it returns.
        """
        if isinstance(mpirun_args, str):
            raise InvalidArgumentError("mpirun_args must be a list of words, as no shell splits it")
        command = [_mpirun.find(mpirun, "install Open MPI (Debian's openmpi-bin)")]
        command += [*_mpirun.options(N, hosts, hostfile, mpirun_args), _find_trainer(trainer)]
        folder = os.path.abspath(working_dir)
        os.makedirs(folder, exist_ok=True)
        with self._new_cache(folder) as cache:
            model, weights = self._write_model(cache)
            command += [model]
            command += [_operand(self._data[name], cache / f"{name}.list") for name in self._data]
            ours = {"trial_name": trial_name, "check_file": self._check_file, "weights": weights}
            _mpirun.run([*command, *_flags(ours | flags)], folder, quiet)
        stem = _MODEL_ENDING.sub("", os.path.basename(model))
        return _read_history(pathlib.Path(folder, f"{stem}_{trial_name}_history.json"))

    @contextmanager
    def _new_cache(self, working_dir: str) -> Iterator[pathlib.Path]:
        parent = self._cache_dir or working_dir
        os.makedirs(parent, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".millrace-", dir=parent) as cache:
            yield pathlib.Path(cache)

    def _write_model(self, cache: pathlib.Path) -> tuple[str, str | None]:
        """The paths of the model, and of its weights if they are apart from it."""
        if isinstance(self._model, str):
            return self._model, None
        architecture = cache / f"{self._model_name}.json"
        architecture.write_text(self._model.to_json(), encoding="utf-8")
        if not getattr(self._model, "built", False):
            return str(architecture), None
        weights = str(cache / "start.weights.h5")
        self._model.save_weights(weights)
        return str(architecture), weights


def _read_history(path: pathlib.Path) -> dict[str, Any]:
    try:
        history: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as cause:
        raise TrainingError(
            f"training finished, but its history cannot be read: {cause}. "
            "Rank 0's host must share the working directory with this one"
        ) from None
    return history
