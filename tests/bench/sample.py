"""What one measurement of a data service yields, and the process counters behind it."""

import ctypes
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

BATCH_SIZE = 64
BUFFER_SIZE = 10000
CYCLE_LENGTH = 16


@dataclass(frozen=True)
class Sample:
    records: int
    seconds: float
    server_cpu_s: float
    client_cpu_s: float
    server_peak_mb: float
    start_s: float

    @property
    def per_server_cpu_s(self) -> float:
        return self.records / self.server_cpu_s

    @property
    def per_client_cpu_s(self) -> float:
        return self.records / self.client_cpu_s

    @property
    def per_cpu_s(self) -> float:
        return self.records / (self.server_cpu_s + self.client_cpu_s)

    @property
    def per_second(self) -> float:
        return self.records / self.seconds


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of all threads, past and present. /proc rounds it to ticks."""
    total = 0.0
    for pid in pids:
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            raise ProcessLookupError(pid)
        total += time.clock_gettime(clock.value)
    return total


def _status_mb(pids: Iterable[int], key: str) -> float:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(kib) for kib in re.findall(rf"{key}:\s*(\d+) kB", statuses)) * 1024 / 1e6


def resident_mb(pids: Iterable[int]) -> float:
    return _status_mb(pids, "VmRSS")


def peak_resident_mb(pids: Iterable[int]) -> float:
    return _status_mb(pids, "VmHWM")
