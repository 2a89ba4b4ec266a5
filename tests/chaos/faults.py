"""The faults. Each lasts for the length of its `with` block, which waits for the ranks to go on."""

import errno
import random
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from tests.chaos.cluster import Cluster, Daemon
from tests.harness.network import Host


@contextmanager
def frozen(daemon: Daemon) -> Iterator[None]:
    process = daemon.started
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@contextmanager
def cut(one: Host, other: Host) -> Iterator[None]:
    one.cut_from(other)
    try:
        yield
    finally:
        one.rejoin(other)


class Faults:
    """Several may overlap. They leave one data host able to serve, so the job can go on."""

    def __init__(self, cluster: Cluster, rng: random.Random) -> None:
        self._cluster = cluster
        self._rng = rng
        self._host = rng.choice(cluster.hosts[1:3])

    def _worker(self) -> Daemon:
        return self._rng.choice([each for each in self._cluster.workers if each.host is self._host])

    @contextmanager
    def worker_killed(self) -> Iterator[None]:
        self._worker().started.kill()
        yield

    @contextmanager
    def all_workers_killed(self) -> Iterator[None]:
        for worker in self._cluster.workers:
            worker.started.kill()
        for worker in self._cluster.workers:
            worker.start()
        yield

    def worker_frozen(self) -> AbstractContextManager[None]:
        return frozen(self._worker())

    @contextmanager
    def worker_slow(self) -> Iterator[None]:
        worker, healed, pause_s = self._worker(), threading.Event(), self._rng.uniform(0.05, 0.5)

        def throttle() -> None:
            while not healed.wait(0.005):
                with frozen(worker):
                    healed.wait(pause_s)

        thread = threading.Thread(target=throttle)
        thread.start()
        try:
            yield
        finally:
            healed.set()
            thread.join()

    @contextmanager
    def worker_leaves(self) -> Iterator[None]:
        worker = self._worker().started
        worker.send_signal(signal.SIGTERM)
        yield
        worker.send_signal(signal.SIGCONT)
        worker.wait()

    @contextmanager
    def worker_joins(self) -> Iterator[None]:
        spare = self._cluster.spare_worker
        spare.start()
        spare.started.wait_listening()
        yield
        assert spare.started.stop() == 0

    @contextmanager
    def worker_cannot_read(self) -> Iterator[None]:
        disk = self._worker().disk
        assert disk
        numbers = [errno.ENOENT, errno.EACCES, errno.EIO, errno.ESTALE, errno.EMFILE]
        disk.fail(self._rng.choice(["open", "read"]), self._rng.choice(numbers))
        yield
        disk.heal()

    @contextmanager
    def every_disk_fails_once(self) -> Iterator[None]:
        for worker in self._cluster.workers:
            assert worker.disk
            if not worker.disk.is_failing:
                worker.disk.fail("open", self._rng.choice([errno.EIO, errno.ESTALE]), once=True)
        yield

    @contextmanager
    def files_touched_and_copied_again(self) -> Iterator[None]:
        touched, copied = self._rng.sample(self._cluster.files, 2)
        touched.touch()
        shutil.copy(copied, copied.with_name(".new"))
        copied.with_name(".new").replace(copied)
        yield

    def rank_cut_from_workers(self) -> AbstractContextManager[None]:
        return cut(self._rng.choice(self._cluster.ranks).host, self._host)

    def rank_cut_from_dispatcher(self) -> AbstractContextManager[None]:
        return cut(self._rng.choice(self._cluster.ranks).host, self._cluster.dispatcher.host)

    def workers_cut_from_dispatcher(self) -> AbstractContextManager[None]:
        return cut(self._host, self._cluster.dispatcher.host)

    def dispatcher_frozen(self) -> AbstractContextManager[None]:
        return frozen(self._cluster.dispatcher)

    @contextmanager
    def dispatcher_killed(self) -> Iterator[None]:
        self._cluster.dispatcher.started.kill()
        if self._rng.random() < 0.5:
            self._cluster.state_file.parent.mkdir(exist_ok=True)
            self._cluster.state_file.write_bytes(b"MRLN\1" + self._rng.randbytes(40))
        yield


KINDS = [name for name in vars(Faults) if not name.startswith("_")]
