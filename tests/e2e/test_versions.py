"""Programs of different releases refuse each other in one sentence."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.harness import library
from tests.harness.waiting import PATIENCE_S

SENTENCE = "different versions of Millrace's protocol, so install the same release on every host"


@pytest.fixture
def other_release(free_port):
    """The address of a server that has none of this release's methods."""
    address = f"127.0.0.1:{free_port()}"
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_insecure_port(address)
    server.start()
    yield address
    server.stop(0).wait()


@pytest.mark.parametrize("version", ["", ".v2"])
def test_daemons_refuse_callers_of_another_version(tier, version):
    worker = f"127.0.0.1:{tier.workers[0].wait_listening()}"
    for address, method in [(tier.address, "Dispatcher/OpenJob"), (worker, "Worker/Read")]:
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary(f"/millrace.{method}{version}")(b"", timeout=PATIENCE_S)
        assert SENTENCE in refusal.value.details()
        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_callers_give_up_on_a_dispatcher_of_another_version(run, other_release):
    for command in [
        ["millrace", "status", "--service", other_release],
        ["millrace", "read", "--service", other_release, "--images_labels=train"],
        ["millrace-worker", "--dispatcher", other_release, "--bind=127.0.0.1", "--port=0"],
    ]:
        assert SENTENCE in run(*command, expect=2 if "--port=0" in command else 1).stderr


@pytest.mark.parametrize("struct", ["options_size", "field_size"])
def test_a_program_compiled_with_other_structs_is_refused(struct):
    with pytest.raises(library.ReadError, match="another release of libmillrace, so compile it"):
        library.Reader(
            "127.0.0.1:1", "train", [library.field("id")], **{struct: ctypes.c_size_t(8)}
        )
