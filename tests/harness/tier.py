"""A tier of real daemons on loopback."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.harness.ports import knock
from tests.harness.processes import Process, Processes
from tests.harness.waiting import wait_until


class Tier:
    """Starts with no daemons, so that a test can choose their order; start() does the usual."""

    def __init__(
        self, processes: Processes, port: int, shutdown_port: int, data_roots: Sequence[Path | str]
    ) -> None:
        self.processes = processes
        self.port = port
        self.shutdown_port = shutdown_port
        self.address = f"127.0.0.1:{port}"
        self.dispatcher: Process | None = None
        self.workers: list[Process] = []
        self.worker_program = "millrace-worker"
        self._common_flags = ["--bind=127.0.0.1", "--stop_with_stdin"]
        self._common_flags += [f"--data_root={root}" for root in data_roots]

    def start(
        self,
        workers: int = 1,
        worker_flags: Sequence[object] = (),
        dispatcher_flags: Sequence[object] = (),
    ) -> "Tier":
        self.start_dispatcher(*dispatcher_flags)
        for _ in range(workers):
            self.start_worker(*worker_flags)
        self.wait_for_workers(workers)
        return self

    def start_dispatcher(self, *flags: object, **options: Any) -> Process:
        ports = [f"--port={self.port}", f"--shutdown_port={self.shutdown_port}"]
        self.dispatcher = self._start_daemon("millrace-dispatcher", *ports, *flags, **options)
        return self.dispatcher

    def start_worker(self, *flags: object, **options: Any) -> Process:
        """Its wait_listening() gives its port."""
        ports = ["--port=0", f"--dispatcher={self.address}"]
        self.workers.append(self._start_daemon(self.worker_program, *ports, *flags, **options))
        return self.workers[-1]

    def _start_daemon(self, name: str, *flags: object, **options: Any) -> Process:
        daemon = self.processes.start(name, *self._common_flags, *flags, **options)
        daemon.wait_listening()
        return daemon

    @property
    def daemons(self) -> list[Process]:
        return [*([self.dispatcher] if self.dispatcher else []), *self.workers]

    def status(self) -> Any:
        return self.processes.run("millrace", "status", "--service", self.address, "--json").json()

    def set_aside(self) -> list[str]:
        """Why, for each worker that is."""
        return [worker["set_aside"] for worker in self.status()["workers"] if worker["set_aside"]]

    def wait_for_workers(self, count: int) -> None:
        wait_until(lambda: len(self.status()["workers"]) == count, f"{count} live workers")

    def read(self, data: object, *flags: object, **options: Any) -> Process:
        """Runs `millrace read` to its end; `options` are those of Processes.run."""
        return self.processes.run(*self._read_command(data), *flags, **options)

    def start_read(self, data: object, *flags: object, **options: Any) -> Process:
        return self.processes.start(*self._read_command(data), *flags, **options)

    def _read_command(self, data: object) -> list[object]:
        return ["millrace", "read", "--service", self.address, "--images_labels", data]

    def knock(self) -> None:
        """Asks the tier to stop, through its shutdown port."""
        knock(self.shutdown_port)

    def close(self) -> None:
        for daemon in reversed(self.daemons):
            daemon.close()
