"""Runs a training job on a Spark cluster's executors. Give this file to spark-submit.

Everything that knows of Spark is here. Each barrier task keeps one millrace_spark.node alive.
"""

from __future__ import annotations

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

# Or else root would leave files in the installed copy that no uninstall removes.
sys.dont_write_bytecode = True

from millrace_spark import FOLDER, JobError, plan, say  # noqa: E402
from millrace_spark.relay import Relay  # noqa: E402

# How long the executors' number must stand still, where no setting says how many will come.
SETTLE_S = 5


def run_task(job: plan.Job, folder: str, _partition: object) -> Iterator[int]:
    """Spark sends this function by value, so it must not name anything of millrace_spark's."""
    from pyspark import BarrierTaskContext

    task = BarrierTaskContext.get()
    environment = dict(os.environ)
    if gpus := task.resources().get("gpu"):
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus.addresses)
    if not os.path.isdir(f"{folder}/millrace_spark"):
        raise RuntimeError(f"millrace-spark: {os.uname().nodename} has no Millrace in {folder}")
    environment.update(PYTHONPATH=folder, PYTHONDONTWRITEBYTECODE="1")
    command = [sys.executable, "-m", "millrace_spark.node", str(task.partitionId())]
    pipe = subprocess.PIPE
    # Spark ends a task by killing its process group. The node is outside that, sees its input
    # close, and stops the job in good order.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, text=True, start_new_session=True
    ) as node:
        assert node.stdin and node.stdout
        print(json.dumps(job), file=node.stdin, flush=True)
        offer = node.stdout.readline()
        if not offer.startswith("{"):
            raise RuntimeError(f"millrace-spark: {offer or 'a node failed; see the executor logs'}")
        offers = [json.loads(text) for text in task.allGather(offer)]
        print(json.dumps(offers), file=node.stdin, flush=True)
        yield node.wait()


def await_executors(spark: Any, wanted: int | None, timeout_s: int) -> tuple[int, int]:
    """The executors and their task slots, once `wanted` have registered."""
    scala = spark._jsc.sc()
    began = changed = time.monotonic()
    count = 0
    say(f"waiting for {wanted or 'the'} executors")
    while True:
        now = time.monotonic()
        found = 1 if scala.isLocal() else scala.getExecutorIds().size()
        if found != count:
            count, changed = found, now
        if count >= wanted if wanted else count and now - changed > SETTLE_S:
            profile = scala.resourceProfileManager().defaultResourceProfile()
            if slots := scala.maxNumConcurrentTasks(profile):
                return count, slots
        if now - began > timeout_s:
            raise JobError(f"only {count} executors registered in {timeout_s} s (--start_timeout)")
        time.sleep(0.2)


def spark_reason(error: Exception) -> str:
    """The line that matters, out of a Java stack trace."""
    text = str(error)
    found = re.search(r"RuntimeError: millrace-spark: (.*)", text) or re.search(
        r"(ExecutorLostFailure.*)", text
    )
    found = found or re.search(r"SparkException: (.*)", text)
    return found[1] if found else f"lost Spark's driver: {text.strip()[:300]}"


def run_job(spark: Any, options: plan.Options) -> None:
    settings = dict(spark.getConf().getAll())
    wanted = plan.expected_executors(settings)
    executors, slots = await_executors(spark, wanted, options.start_timeout)
    size = options.cluster_size or executors
    plan.check_fits(size, slots)
    host = settings["spark.driver.host"]
    secret = secrets.token_hex(32)
    relay = Relay(settings.get("spark.driver.bindAddress", host), secret)
    threads = slots // size * int(settings.get("spark.task.cpus", 1))
    job = plan.describe(options, secret, (host, relay.port), threads)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda n, _: relay.stop(f"stopped by {signal.Signals(n).name}"))
    say(f"running {size} ranks on {min(size, executors)} executors")
    tasks = spark.parallelize(range(size), size).barrier()
    try:
        status = tasks.mapPartitions(partial(run_task, job, FOLDER)).collect()[0]
    except Exception as error:
        raise JobError(spark_reason(error)) from None
    finally:
        relay.close()
    if status != 0:
        raise JobError(relay.reason(), status if status > 0 else 1)


def main() -> None:
    options = plan.parse(sys.argv[1:])
    from pyspark import SparkConf, SparkContext

    # This brings in spark-submit's settings, without yet asking for executors.
    SparkContext._ensure_initialized()
    conf = SparkConf()
    plan.check_settings(dict(conf.getAll()), options.cluster_size)
    # A failed attempt's programs may still be saving when Spark would begin the next.
    conf.set("spark.stage.maxConsecutiveAttempts", "1")
    with SparkContext(conf=conf) as spark:
        run_job(spark, options)


if __name__ == "__main__":
    try:
        main()
    except JobError as failure:
        say(f"error: {failure}")
        sys.exit(failure.status)
