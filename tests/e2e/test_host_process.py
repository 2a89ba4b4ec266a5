"""The library does not end its host process, change its variables or break its forks."""

import signal

import pytest

from tests.harness import records
from tests.harness.python_client import python
from tests.harness.waiting import wait_until

PRELUDE = """
import ctypes, os, resource, signal, threading, millrace
def dataset(features={"id": millrace.Fixed("int64")}, **more):
    return millrace.Dataset(os.path.abspath("train"), features, service=sys.argv[1], **more)
def attempt(data):
    try:
        print(sum(batch.count for batch in data))
    except millrace.Error as error:
        print(error)
def allow_memory(extra):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + extra if extra else -1, -1))
def read_in_child():
    if os.fork() == 0:
        attempt(dataset())
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.fixture(autouse=True)
def data(tmp_path):
    records.write_shards(tmp_path / "train", [70, 30], pixels=1)


@pytest.fixture
def printed(run, tier):
    return lambda script: python(run, PRELUDE + script, tier.address).stdout.splitlines()


def test_a_reader_that_closes_while_it_connects_leaves_forks_working(new_tier, start):
    """The worker's first frame comes after its channel has gone, while the reader takes leave."""
    tier = new_tier()
    dispatcher, worker = tier.start_dispatcher(), tier.start_worker()
    tier.wait_for_workers(1)
    script = f"""
os.kill({worker.pid}, signal.SIGSTOP)
data = dataset(timeout=0.3)
attempt(data)
os.kill({dispatcher.pid}, signal.SIGSTOP)
threading.Timer(0.1, os.kill, [{worker.pid}, signal.SIGCONT]).start()
data.close()
os.kill({dispatcher.pid}, signal.SIGCONT)
read_in_child()
"""
    host = python(start, PRELUDE + script, tier.address)
    try:
        wait_until(lambda: host.stdout.count("\n") == 2, "the child")
    finally:
        for daemon in tier.daemons:
            daemon.send_signal(signal.SIGCONT)
    assert host.stdout.splitlines()[1] == "100"


def test_forks_work_after_many_short_lived_readers(printed):
    script = """
for rank in range(200):
    with dataset(rank=rank, world_size=256) as data:
        len(data)
read_in_child()
"""
    assert printed(script) == ["100"]


def test_the_variables_stay_as_they_were(printed):
    script = """
environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
def variables():
    return ctypes.addressof(environ.contents), environ[: len(os.environ) + 1]
before = variables()
attempt(dataset())
print(variables() == before)
"""
    assert printed(script) == ["100", "True"]


def test_running_out_of_descriptors_is_an_error(printed):
    script = """
data, limits = dataset(), resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
attempt(data)
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
attempt(data)
"""
    assert printed(script) == ["open connections (see ulimit -n): Too many open files", "100"]


def test_having_no_room_for_a_thread_is_an_error(printed):
    script = (
        "data = dataset(); allow_memory(4 << 20); attempt(data); allow_memory(0); attempt(data)"
    )
    assert printed(script) == ["start a thread: Resource temporarily unavailable", "100"]


def test_a_batch_that_memory_cannot_hold_is_an_error(printed):
    script = """
data = dataset({"id": millrace.Padded("int64", length=1 << 24)})
allow_memory(6 << 30)
attempt(data)
print(data.consumed)
read_in_child()
"""
    failure, *rest = printed(script)
    assert failure.startswith("out of memory: cannot allocate") and rest == ["0", "100"]
