"""Serving from an S3 server on loopback, near and far, against serving from the disk."""

import os
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

from tests.bench import data, millrace_side
from tests.bench.report import Row
from tests.bench.sample import Sample
from tests.bench.tier import LONGER, Rounds
from tests.harness import aws
from tests.harness.ports import Ports
from tests.harness.processes import Processes
from tests.harness.proxy import Proxy
from tests.harness.s3 import S3Server

LATENCY_MS = 30


def compare(processes: Processes, source: Path, count: int) -> list[Row]:
    aws.isolate()
    usual = data.convert(processes, source, processes.cwd / "usual", parts=10)
    files = data.lengthen(usual, processes.cwd / "longer", LONGER)
    with closing(Ports()) as ports:
        server = S3Server(processes, processes.cwd / "s3", ports.take())
        url = server.put_folder(server.make_bucket("bench") + "/data", files.folder)

        def measure(environment: Mapping[str, str]) -> Sample:
            with patch.dict(os.environ, environment):
                return millrace_side.measure(processes, files, url=url)

        with Proxy(server.port, latency=LATENCY_MS / 1000) as proxy:
            stores = {
                "S3 on loopback": partial(measure, server.environment()),
                f"S3, {LATENCY_MS} ms away": partial(measure, server.environment(proxy.port)),
            }
            disk = partial(millrace_side.measure, processes, files)
            rounds = Rounds({"the disk": disk, **stores}, count)
    return [
        rounds.row(f"Records a second: {name}", "per_second", name, ["the disk"]) for name in stores
    ]
