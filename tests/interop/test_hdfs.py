"""The HDFS store against a real name service and data node."""

import json
import random
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.harness.hdfs import hdfs  # noqa: F401
from tests.harness.proxy import Proxy
from tests.harness.records import write_shards
from tests.harness.scripted_http import Reply, ScriptedServer
from tests.harness.store_calls import StoreCalls, build_driver

# ruff: noqa: F811


@pytest.fixture(scope="module", autouse=True)
def driver(module_processes):
    build_driver(module_processes)


@pytest.fixture
def home(hdfs, request):
    path = f"/user/{request.node.originalname}"
    hdfs.make_folder(path, "reader")
    return path


@pytest.fixture
def environment(hdfs):
    settings = {"HADOOP_CONF_DIR": str(hdfs.conf), "HADOOP_USER_NAME": "reader"}
    return {**settings, "MILLRACE_STORAGE_RETRY_SECONDS": "2", "MILLRACE_WEBHDFS": ""}


@pytest.fixture
def store(processes, environment):
    return StoreCalls(processes, **environment)


@pytest.fixture
def local(tmp_path):
    (tmp_path / "local").write_text("0123456789")
    return tmp_path / "local"


@pytest.mark.parametrize("size", [0, 3_000_001])
def test_an_upload_replaces_the_file_and_reads_back_by_every_url(hdfs, home, store, local, size):
    path, copy = f"{home}/new/file", local.with_name("copy")
    store.ok("upload", f"hdfs://{path}", local)
    local.write_bytes(random.Random(1).randbytes(size))
    store.ok("upload", f"hdfs://{path}", local)
    assert hdfs.read(path) == local.read_bytes()
    assert hdfs.names(f"{home}/new") == ["file"]
    by_rpc_port = f"hdfs://127.0.0.1:{hdfs.rpc_ports[hdfs.active]}{path}"
    for url in (f"hdfs://cluster{path}", by_rpc_port, hdfs.url(path)):
        store.ok("download", url, copy)
        assert copy.read_bytes() == local.read_bytes()
        copy.unlink()
    store.ok("remove", f"hdfs://{path}")
    store.ok("remove", f"hdfs://{path}")
    assert "no such file" in store.error("examine", f"hdfs://{path}")


@pytest.mark.parametrize("name", ["a b", "a+b", "é", "day=1&x", "a#b?c", "a;b", "[a]"])
def test_names_that_need_escaping(hdfs, home, store, local, name):
    url = f"hdfs://{home}/{name}/{name}"
    store.ok("upload", url, local)
    assert hdfs.names(f"{home}/{name}") == [name]
    store.ok("examine", url)
    assert store.ok("half", url) == ["56789"]


def relay(hdfs, method, path):
    with closing(HTTPConnection("127.0.0.1", hdfs.http_ports[hdfs.active])) as real:
        real.request(method, path)
        reply = real.getresponse()
        to = reply.getheader("Location", "")
        return Reply(reply.status, reply.read().decode(), {"Location": to})


def test_a_file_is_replaced_where_renames_take_no_options(
    hdfs, home, processes, environment, local
):
    """HttpFS is not to be had, but the plain rename is the one that it calls."""

    def gateway(request):
        return relay(hdfs, request.method, request.path.replace("&renameoptions=OVERWRITE", ""))

    with closing(ScriptedServer(gateway)) as front:
        store = StoreCalls(processes, **{**environment, "MILLRACE_WEBHDFS": front.url})
        for content in (b"first", b"again"):
            local.write_bytes(content)
            store.ok("upload", f"hdfs://{home}/file", local)
            assert hdfs.read(f"{home}/file") == content
    assert hdfs.names(home) == ["file"]
    assert sum("op=RENAME" in request.path for request in front.requests) == 4


def test_a_tier_serves_through_cut_connections(hdfs, home, run, new_tier, tmp_path, monkeypatch):
    for path in write_shards(tmp_path / "data", [150, 90], compression="NONE"):
        hdfs.write(f"{home}/{path.name}", path.read_bytes())
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf))
    assert run("millrace", "inspect", f"hdfs://{home}", "--json").json()["records"] == 240

    def name_node(request):
        """The real one's reply, with its redirects led through the proxy."""
        reply = relay(hdfs, request.method, request.path)
        to = reply.headers["Location"].replace(f":{hdfs.data_port}/", f":{proxy.port}/")
        return Reply(reply.code, reply.body, {"Location": to})

    with (
        Proxy(hdfs.data_port, cut_after=50_000) as proxy,
        closing(ScriptedServer(name_node)) as front,
    ):
        monkeypatch.setenv("MILLRACE_WEBHDFS", front.url)
        tier = new_tier([f"hdfs://{home}", tmp_path]).start(workers=2)
        served = tier.read(f"hdfs://{home}", "--print=id").stdout
        assert sorted(map(int, served.split())) == list(range(240))
        assert served == tier.read(tmp_path / "data", "--print=id").stdout
        assert proxy.cuts >= 4


def test_a_percent_sign_never_reads_another_file(hdfs, home, store):
    hdfs.write(f"{home}/a b", b"wrong")
    hdfs.write(f"{home}/draft", b"right")
    hdfs.call("PUT", f"{home}/draft", "RENAME", destination=f"{home}/a%20b")
    store.ok("examine", f"hdfs://{home}/a%20b")
    assert store.ok("half", f"hdfs://{home}/a%20b") == ["ght"]


def test_a_partition_named_as_spark_does_is_read(hdfs, home, run, tmp_path, monkeypatch):
    for path in write_shards(tmp_path / "data", [5, 4]):
        hdfs.write(f"{home}/draft/{path.name}", path.read_bytes())
    hdfs.call("PUT", f"{home}/draft", "RENAME", destination=f"{home}/t=10%3A00")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf))
    assert run("millrace", "inspect", f"hdfs://{home}", "--json").json()["records"] == 9


def test_a_folder_of_over_a_thousand_entries(hdfs, home, store):
    names = [f"part-{number:04}" for number in range(1050)]
    for name in names:
        hdfs.call("PUT", f"{home}/{name}", "MKDIRS")
    assert store.ok("list", f"hdfs://{home}") == [f"{name}/" for name in names]
    assert len(store.ok("list", f"hdfs://{home}", "part-104")) == 10


def test_a_file_replaced_under_a_reader_is_an_error(hdfs, home, store):
    hdfs.write(f"{home}/file", b"before")
    store.ok("examine", f"hdfs://{home}/file")
    hdfs.write(f"{home}/file", b"after!")
    assert "was changed" in store.error("half", f"hdfs://{home}/file")


def test_denied_access_names_the_user(hdfs, store, local):
    message = store.error("upload", "hdfs:///top", local)
    assert "access denied" in message and "user=reader" in message
    assert local.exists() and "top" not in hdfs.names("/")


def test_the_rpc_port_is_recognised(hdfs, store):
    assert "RPC port" in store.error("examine", f"webhdfs://127.0.0.1:{hdfs.rpc_ports[0]}/a")


def test_a_delegation_token_is_sent_and_never_shown(hdfs, processes, environment, tmp_path):
    token = json.loads(hdfs.call("GET", "/", "GETDELEGATIONTOKEN"))["Token"]["urlString"]
    (tmp_path / "token").write_text(f"\ufeff{token} \r\n")
    store = StoreCalls(processes, **environment, MILLRACE_HDFS_TOKEN_FILE=str(tmp_path / "token"))
    assert store.ok("examine", "hdfs:///") == ["/"]
    assert token not in store.error("examine", "hdfs:///missing")


def test_safe_mode_stops_writing_but_not_reading(hdfs, home, store, local):
    url = f"hdfs://{home}/file"
    hdfs.write(f"{home}/file", b"old text")
    hdfs.safe_mode("enter")
    try:
        assert "in safe mode" in store.error("upload", url, local)
        store.ok("examine", url)
        assert store.ok("half", url) == ["text"]
    finally:
        hdfs.safe_mode("leave")


def test_a_failover_is_followed(hdfs, home, store, local):
    url = f"hdfs://{home}/file"
    store.ok("upload", url, local)
    store.ok("examine", url)
    former = hdfs.url(home)
    hdfs.fail_over()
    assert store.ok("half", url) == ["56789"]
    store.ok("upload", url, local)
    assert "standby" in store.error("examine", former)
