"""Simulated /opt/ml trees, as SageMaker lays them out for each host of a job."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.harness.training import SMALL

SMALL_JOB: dict[str, Any] = dict(flag[2:].split("=") for flag in SMALL)
SMALL_JOB |= {"threads": 1, "epochs": 1}
# What the SDK adds to every job.
FROM_THE_SDK = {"sagemaker_program": "train.py", "sagemaker_container_log_level": 20}
FROM_THE_SDK |= {"model_dir": "s3://bucket/job/model", "sagemaker_mpi_custom_mpi_options": ""}


def mpi(processes: int) -> dict[str, Any]:
    return {"sagemaker_mpi_enabled": True, "sagemaker_mpi_num_of_processes_per_host": processes}


def write_tree(
    base: Path,
    host: str,
    groups: Mapping[str, Sequence[str]],
    channels: Mapping[str, Path],
    hyperparameters: Mapping[str, Any],
) -> Path:
    for folder in ("input/config", "input/data", "model", "output/data"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    for name, data in channels.items():
        shutil.copytree(data, base / "input/data" / name, dirs_exist_ok=True)
    kind = "ml.c5.xlarge"
    resources = {
        "current_host": host,
        "current_instance_type": kind,
        "current_group_name": next(name for name, hosts in groups.items() if host in hosts),
        "hosts": sorted(name for hosts in groups.values() for name in hosts),
        "instance_groups": [
            {"instance_group_name": name, "instance_type": kind, "hosts": hosts}
            for name, hosts in groups.items()
        ],
        "network_interface_name": "eth0",
    }
    mode = {"TrainingInputMode": "File", "S3DistributionType": "FullyReplicated"}
    values = {**FROM_THE_SDK, **SMALL_JOB, **hyperparameters}
    write_config(base, "resourceconfig", resources)
    write_config(base, "inputdataconfig", dict.fromkeys(channels, mode))
    write_config(base, "hyperparameters", {key: json.dumps(v) for key, v in values.items()})
    return base


def write_config(base: Path, name: str, content: object) -> None:
    (base / f"input/config/{name}.json").write_text(json.dumps(content, indent=1))


def failure(base: Path) -> str:
    """As much as SageMaker shows."""
    return (base / "output/failure").read_text()[:1024]


def merged_model(bases: Sequence[Path]) -> dict[str, Path]:
    """The files of model.tar.gz. No two hosts may give the same name."""
    merged: dict[str, Path] = {}
    for model in (base / "model" for base in bases):
        files = {str(path.relative_to(model)): path for path in model.rglob("*") if path.is_file()}
        assert not merged.keys() & files.keys()
        merged |= files
    return merged


def check_model(bases: Sequence[Path], hosts: int, each: int) -> None:
    files = merged_model(bases)
    assert "000000001/saved_model.pb" in files
    size = hosts * each
    assert {name: json.loads(files[name].read_text()) for name in files if "rank" in name} == {
        f"local-rank-{r % each}-rank-{r}": {"local-rank": r % each, "rank": r, "size": size}
        for r in range(size)
    }
    assert not any((base / "output/failure").exists() for base in bases)
