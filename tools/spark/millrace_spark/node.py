"""One barrier task's part of a job: millrace-launch, and the server for MPI's launch agent.

It reads the job from its input, prints its offer, and reads all the offers. It stops the job when
that input closes, or the driver says so or is lost. Its exit status is millrace-launch's.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import shlex
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import FOLDER, GRACE_S, agent, children, plan
from .channel import Channel, connect, derive, in_background, serve

# Below the ports that outgoing connections take.
PORTS = range(20000, 32000)
# How long stragglers have, after a job that ended by itself.
LINGER_S = 5


def claim_ports(count: int, claims: contextlib.ExitStack) -> int:
    """The first of `count` free ports in a row. No other node on this host will choose them."""
    for first in random.sample(PORTS[:-count], 100):
        with contextlib.ExitStack() as attempt, contextlib.suppress(OSError):
            for port in range(first, first + count):
                attempt.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0millrace-{port}")
                socket.create_server(("", port)).close()
            claims.push(attempt.pop_all())
            return first
    raise OSError(f"found no {count} free ports in a row from {PORTS[0]} to {PORTS[-1]}")


@contextlib.contextmanager
def private_folder(job: plan.Job, index: int) -> Iterator[Path]:
    """Beside it is the tier's token, which mpirun names by one path for all ranks."""
    shared = Path("/tmp", job["name"])
    shared.mkdir(mode=0o700, exist_ok=True)
    if shared.lstat().st_uid != os.geteuid() or shared.lstat().st_mode & 0o077:
        raise OSError(f"{shared} is not private")
    own = shared / str(index)
    own.mkdir()
    try:
        # Derived, since without TLS a token crosses the network as it is.
        (own / "token").write_text(derive(job["secret"], b"tier").hex())
        (own / "token").replace(shared / "token")
        yield own
    finally:
        shutil.rmtree(own, ignore_errors=True)
        with contextlib.suppress(OSError):
            if os.listdir(shared) == ["token"]:
                shutil.rmtree(shared)


def write_launch_files(job: plan.Job, offers: list[plan.Offer], folder: Path) -> list[str]:
    """Returns the flags that name them."""
    names = plan.host_names(offers)
    (folder / "hosts").write_text("".join(f"{n} workers={job['workers']} ranks=1\n" for n in names))
    agents = {name: (offers[i]["address"], offers[i]["agent_port"]) for i, name in enumerate(names)}
    (folder / "peers").write_text(json.dumps({"secret": job["secret"], "agents": agents}))
    client = shlex.join([sys.executable, "-m", agent.__name__, str(folder / "peers")])
    (folder / "agent").write_text(f'exec {client} "$@"\n')
    return [
        f"--hosts={folder}/hosts",
        f"--token_file={folder.parent}/token",
        f"--launch_agent=/bin/sh {folder}/agent",
    ]


def find_launcher() -> str:
    installed = os.path.normpath(f"{FOLDER}/../../../bin")
    found = shutil.which("millrace-launch", path=installed) or shutil.which("millrace-launch")
    if not found:
        raise OSError(f"millrace-launch is not in {installed}, nor on the PATH")
    return os.path.abspath(found)


def supervise(command: list[str], driver: Channel, index: int) -> int:
    stop = threading.Event()

    def stop_job(cause: str) -> None:
        driver.send(stop=f"the task of rank {index} {cause}")
        stop.set()

    def watch_task() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop_job("was ended")

    def watch_driver() -> None:
        next(iter(driver), None)
        stop.set()

    signal.signal(signal.SIGTERM, lambda *_: in_background(stop_job, "got SIGTERM"))
    launcher = children.start(command, os.environ)
    output = in_background(driver.send_lines, launcher.stdout)
    in_background(watch_task)
    in_background(watch_driver)
    while launcher.poll() is None and not stop.wait(0.1):
        pass
    launcher.terminate()
    children.end_all(time.monotonic() + (GRACE_S if stop.is_set() else LINGER_S))
    output.join(LINGER_S)
    return launcher.wait()


def run(job: plan.Job, index: int, held: contextlib.ExitStack) -> int:
    launcher = find_launcher()
    children.adopt_orphans()
    driver = connect((job["driver"][0].strip("[]"), job["driver"][1]), job["secret"])
    folder = held.enter_context(private_folder(job, index))
    with contextlib.suppress(OSError):
        os.chdir(job["directory"])
    # MPI's daemons each take their host for their own, and would clear each other's files.
    for_daemon = {**os.environ, "TMPDIR": str(folder)}
    address = driver.connection.getsockname()[0]
    offer = plan.Offer(
        address=address,
        agent_port=serve(address, job["secret"], partial(agent.run_for_peer, for_daemon)),
        first_port=claim_ports(2 + job["workers"], held),
    )
    print(json.dumps(offer), flush=True)
    if not (line := sys.stdin.readline()):
        return 1
    offers = json.loads(line)
    os.environ.update(plan.mpi_variables(offers))
    if index == 0:
        place = f"{socket.gethostname()}:{os.getcwd()}"
        driver.send(line=f"millrace-spark: rank 0 writes its results from {place}")
    try:
        flags = [*write_launch_files(job, offers, folder), *plan.launch_flags(job, offers, index)]
        return supervise([launcher, *flags], driver, index)
    except OSError as cause:
        # The others would wait for this launcher until their --start_timeout.
        driver.send(stop=f"on {socket.gethostname()}: {cause}")
        return 1


def main() -> int:
    try:
        with contextlib.ExitStack() as held:
            return run(json.loads(sys.stdin.readline()), int(sys.argv[1]), held)
    except OSError as cause:
        print(f"on {socket.gethostname()}: {cause}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
