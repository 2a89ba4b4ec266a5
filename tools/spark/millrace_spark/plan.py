"""From the user's flags and Spark's settings to each executor's millrace-launch line."""

from __future__ import annotations

import argparse
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import TypedDict

from . import JobError

HOST_LIST_MAX = 1024
LAUNCH_FLAGS_TAKEN = {"hosts", "current_host", "launch_agent", "ssh_flags", "bind", "token_file"}
LAUNCH_FLAGS_TAKEN |= {"port", "dispatcher_port", "muster_port", "shutdown_port"}


class Options(argparse.Namespace):
    cluster_size: int | None
    num_of_data_workers: int
    start_timeout: int
    mpirun_flags: list[str]
    tier_flags: list[str]
    trainer_flags: list[str]


class Job(TypedDict):
    """What the driver tells every node."""

    name: str
    secret: str
    driver: tuple[str, int]
    directory: str
    workers: int
    mpirun_flags: str
    launch_flags: list[str]
    trainer_flags: list[str]


class Offer(TypedDict):
    """What each node tells the others. Its ports run: muster, dispatcher, workers."""

    address: str
    agent_port: int
    first_port: int


def flag_name(word: str) -> str:
    return word[2:].partition("=")[0].replace("-", "_") if word.startswith("--") else ""


def parse(words: list[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="submit.py",
        usage="spark-submit [SPARK_FLAGS] %(prog)s [FLAGS] -- TRAINER_FLAGS",
        description="Trains on a Spark cluster's executors. Other FLAGS go to 'millrace serve'.",
        allow_abbrev=False,
    )
    for name, default, meaning in [
        ("cluster_size", None, "ranks (default one for each executor)"),
        ("num_of_data_workers", 1, "data workers beside each rank (default 1)"),
        ("start_timeout", 600, "seconds to wait for the executors (default 600)"),
    ]:
        spellings = f"--{name}", f"--{name.replace('_', '-')}"
        parser.add_argument(*spellings, type=int, default=default, metavar="N", help=meaning)
    parser.add_argument(
        "--mpirun_flags", "--mpirun-flags", action="append", default=[], help="for mpirun"
    )
    split = words.index("--") if "--" in words else len(words)
    options, tier_flags = parser.parse_known_args(words[:split], Options())
    options.tier_flags, options.trainer_flags = tier_flags, words[split + 1 :]

    limits = {"cluster_size": HOST_LIST_MAX, "num_of_data_workers": HOST_LIST_MAX}
    for name, most in {**limits, "start_timeout": 999_999_999}.items():
        if (value := getattr(options, name)) is not None and not 1 <= value <= most:
            parser.error(f"--{name} takes a whole number from 1 to {most}, not {value}")
    if not options.trainer_flags:
        parser.error("the trainer's flags are required, after --")
    if "cluster_size" in map(flag_name, options.trainer_flags):
        parser.error("give --cluster_size before the --")
    taken = LAUNCH_FLAGS_TAKEN.intersection(map(flag_name, tier_flags))
    if taken := taken | {"service"}.intersection(map(flag_name, options.trainer_flags)):
        parser.error(f"leave out --{min(taken)}: it is chosen for each job")
    return options


def local_cluster(settings: Mapping[str, str]) -> tuple[int, int] | None:
    """The workers of local-cluster[WORKERS,CORES,MB], and the cores of each."""
    shape = re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", settings.get("spark.master", ""))
    return (int(shape[1]), int(shape[2])) if shape else None


def expected_executors(settings: Mapping[str, str]) -> int | None:
    """None where the settings leave it to the cluster."""
    master = settings.get("spark.master", "local")
    cores = int(settings.get("spark.executor.cores", 0))
    most_cores = int(settings.get("spark.cores.max", 0))
    if shape := local_cluster(settings):
        cores = cores or shape[1]
        count = shape[0] * (shape[1] // cores)
        return min(count, most_cores // cores) if most_cores else count
    if master.startswith("local"):
        return 1
    if master.startswith("spark://"):
        return most_cores // cores if most_cores and cores else None
    return int(settings.get("spark.executor.instances", 2))


def check_fits(size: int, slots: int) -> None:
    if size > slots:
        raise JobError(
            f"--cluster_size is {size}, but the executors have only {slots} task slots, "
            "and all ranks must run at once",
            2,
        )


def check_settings(settings: Mapping[str, str], size: int | None) -> None:
    """Refuses what could never run."""
    if settings.get("spark.dynamicAllocation.enabled", "").strip().lower() == "true":
        raise JobError(
            "all ranks must run at once, which Spark cannot promise with dynamic allocation; "
            "give --conf spark.dynamicAllocation.enabled=false and a fixed number of executors",
            2,
        )
    shape = local_cluster(settings)
    cores = int(settings.get("spark.executor.cores", shape[1] if shape else 0))
    executors = expected_executors(settings)
    is_one_process = not shape and settings.get("spark.master", "local").startswith("local")
    if size and executors and cores and not is_one_process:
        check_fits(size, executors * (cores // int(settings.get("spark.task.cpus", 1))))


def data_roots(options: Options) -> list[str]:
    """Flags that let the tier read the URLs that the trainer is given as data."""
    data, words = [], iter(options.trainer_flags)
    for word in words:
        if flag_name(word) in ("images_labels", "validation"):
            data.append(word.partition("=")[2] if "=" in word else next(words, ""))
    urls = (re.match(r"(?!file:)\w+://[^/]*(/[^/*?[]*(?=/|$))*", name) for name in data)
    return [f"--data_root={url[0]}" for url in urls if url]


def describe(options: Options, secret: str, driver: tuple[str, int], threads: int) -> Job:
    # Left alone, each of the ranks that share a host would take all of its cores.
    share = [] if "threads" in map(flag_name, options.trainer_flags) else [f"--threads={threads}"]
    return Job(
        name=f"millrace-spark-{secrets.token_hex(8)}",
        secret=secret,
        driver=driver,
        directory=os.getcwd(),
        workers=options.num_of_data_workers,
        mpirun_flags=" ".join(options.mpirun_flags),
        launch_flags=[
            f"--start_timeout={options.start_timeout}",
            *options.tier_flags,
            *data_roots(options),
        ],
        trainer_flags=[*share, *options.trainer_flags],
    )


def host_names(offers: Sequence[Offer]) -> list[str]:
    """Only the lead is ever dialled by name.

    The others get names that no host has, so that MPI asks the agent for each, and every rank
    runs inside its own executor even where several share a host.
    """
    return [offers[0]["address"], *(f"millrace-task-{i}" for i in range(1, len(offers)))]


def mpi_variables(offers: Sequence[Offer]) -> dict[str, str]:
    # Open MPI 5 mistakes executors that share a host for one node, but only on some ranks.
    variables = {"OMPI_MCA_coll": "^han", "OMPI_MCA_btl_sm_exclusivity": "0"}
    if all(offer["address"].startswith("127.") for offer in offers):
        # Not as flags, which Open MPI 5 would refuse: its daemons cannot keep to loopback.
        variables |= {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl_tcp_if_include": "lo"}
    return variables


def launch_flags(job: Job, offers: Sequence[Offer], index: int) -> list[str]:
    lead, here = offers[0], offers[index]
    return [
        *job["launch_flags"],
        f"--current_host={host_names(offers)[index]}",
        f"--bind={here['address']}",
        f"--muster_port={lead['first_port']}",
        f"--dispatcher_port={lead['first_port'] + 1}",
        f"--port={here['first_port'] + 1}",
        "--shutdown_port=0",
        f"--mpirun_flags=--leave-session-attached {job['mpirun_flags']}",
        "--",
        *job["trainer_flags"],
    ]
