"""--http_port: what it serves, where, and to whom."""

import base64
import json
import os
import socket
import ssl
from contextlib import ExitStack
from http.client import HTTPException

import psutil
import pytest

from tests.harness import records
from tests.harness.certificates import Authority
from tests.harness.serve import wait_serving
from tests.harness.waiting import wait_until
from tests.harness.web import fetch, metrics

PRIVATE_PATHS = ["/", "/page.json", "/metrics"]


def listening(process):
    found = psutil.Process(process.pid).net_connections()
    return {
        (c.laddr.ip.removeprefix("::ffff:"), c.laddr.port) for c in found if c.status == "LISTEN"
    }


def test_it_is_off_and_unloaded_until_asked_for_and_then_keeps_to_bind(new_tier, free_port):
    port = free_port()
    tier = new_tier().start(worker_flags=[f"--http_port={port}"])
    assert len(listening(tier.dispatcher)) == 2
    assert listening(tier.workers[0]) == {
        ("127.0.0.1", port),
        ("127.0.0.1", tier.workers[0].wait_listening()),
    }
    maps = [str(psutil.Process(daemon.pid).memory_maps()) for daemon in tier.daemons]
    assert ["microhttpd" in text for text in maps] == [False, True]


def test_serve_gives_each_daemon_a_port_and_each_has_metrics(start, run, free_port, tmp_path):
    port, http = free_port(3), free_port(3)
    flags = ["--bind=127.0.0.1", f"--port={port}", "--shutdown_port=0", f"--http_port={http}"]
    flags.append("--data_root=.")
    serve = wait_serving(start("millrace", "serve", *flags, "--num_of_data_workers=2"))
    assert [fetch(http + i, "/healthz").text for i in range(3)] == ["ok\n"] * 3
    records.write_shards(tmp_path / "data", [30, 20])
    run("millrace", "read", f"--service=127.0.0.1:{port}", "--images_labels=data")
    served = "millrace_worker_served_records_total"
    wait_until(lambda: metrics(http + 1)[served] + metrics(http + 2)[served] == 50)
    wait_until(lambda: metrics(http)["millrace_tier_served_records_total"] == 50)
    assert metrics(http)["millrace_tier_taken_records_total"] == 50
    wait_until(lambda: json.loads(fetch(http + 1, "/page.json").text).get("trend"), "a trend")
    assert serve.stop() == 0


def test_serve_refuses_ports_that_clash(run, free_port):
    port, shutdown = free_port(3) + 1, free_port(2) + 1
    flags = ["--bind=127.0.0.1", f"--port={port}", f"--shutdown_port={shutdown}"]
    for first, cause in [
        (port - 1, f"port {port},"),
        (shutdown - 1, f"port {shutdown},"),
        (65535, "would pass"),
    ]:
        refused = run("millrace", "serve", *flags, f"--http_port={first}", expect=2, timeout=30)
        assert cause in refused.stderr


@pytest.mark.parametrize("daemon", ["millrace-dispatcher", "millrace-worker"])
def test_a_taken_port_is_named(run, free_port, daemon):
    own = f"--dispatcher=127.0.0.1:{free_port()}" if "worker" in daemon else "--shutdown_port=0"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = run(daemon, own, "--bind=127.0.0.1", "--port=0", f"--http_port={port}", expect=1)
    assert f"--http_port {port}: the port is already in use" in failed.stderr and not failed.stdout


def test_jobs_have_a_bounded_number_of_series_with_names_as_text(new_tier, free_port, tmp_path):
    port = free_port()
    tier = new_tier().start(workers=0, dispatcher_flags=[f"--http_port={port}"])
    odd = tmp_path / os.fsdecode(b'a"} 7\n\\\xff')
    records.write_records(odd, [records.numbered_example(0)])
    for rank in range(3):
        tier.start_read(odd, f"--rank={rank}", "--world_size=3")
    wait_until(lambda: metrics(port)["millrace_tier_ranks"] == 3)
    job = tier.status()["jobs"][0]["job"]
    of_job = {name: value for name, value in metrics(port).items() if job in name}
    label = rf"{tmp_path}/a\"}} 7\\x0a\\\\xff"
    assert of_job[f'millrace_job_info{{job_id="{job}",data="{label}"}}'] == 1
    assert of_job[f'millrace_job_ranks{{job_id="{job}"}}'] == 3 and len(of_job) == 9


def test_odd_slow_and_silent_callers_hurt_nobody(new_tier, free_port, tmp_path):
    port = free_port()
    tier = new_tier().start(dispatcher_flags=[f"--http_port={port}"])
    records.write_shards(tmp_path / "data", [10])
    assert fetch(port, "/other").code == 404
    assert fetch(port, "/metrics", "POST", body="x").headers["Allow"] == "GET, HEAD"
    assert (fetch(port, "/", "HEAD").code, fetch(port, "/", "HEAD").text) == (200, "")
    with ExitStack() as held:
        for sent in [b"", b"GET /metr", b"\x16\x03\x01\n\n", b"GET / HTTP/1.1\r\n\r\n" * 200] * 80:
            caller = socket.create_connection(("127.0.0.1", port), source_address=("127.0.0.2", 0))
            held.enter_context(caller).send(sent)
        assert fetch(port, "/healthz").code == fetch(port, "/metrics").code == 200
        assert tier.read("data", "--json").json()["records"] == 10
        assert tier.dispatcher.stop() == 0


def basic(user_and_password):
    return {"Authorization": "Basic " + base64.b64encode(user_and_password.encode()).decode()}


@pytest.mark.parametrize("start_daemon", ["start_dispatcher", "start_worker"])
def test_a_token_guards_all_but_health(new_tier, free_port, tmp_path, start_daemon):
    port, token = free_port(), "a-token:of-some-length-0123456789"
    (tmp_path / "token").write_text(token)
    (tmp_path / "token").chmod(0o600)
    daemon = getattr(new_tier(), start_daemon)(f"--http_port={port}", "--token_file=token")
    assert fetch(port, "/healthz").code == 200
    wrong = [{}, {"Authorization": f"Bearer {token}x"}, {"Authorization": "Basic !"}]
    for path in PRIVATE_PATHS:
        for headers in [*wrong, basic(f"{token}:"), basic("me"), basic(f"me:{token[:-1]}")]:
            refusal = fetch(port, path, headers=headers)
            assert refusal.code == 401 and refusal.headers["WWW-Authenticate"].startswith("Basic")
        for headers in [
            {"Authorization": f"Bearer {token}"},
            basic(f"me:{token}"),
            basic(f":{token}"),
        ]:
            assert fetch(port, path, headers=headers).code == 200
    assert token not in daemon.stderr


def test_it_keeps_to_the_daemons_mutual_tls(new_tier, free_port, tmp_path):
    port, ours = free_port(), Authority(tmp_path)
    flags = [ours.trust, "--tls_mutual", *ours.issue("tier", "IP:127.0.0.1")]
    ours.issue("friend", "DNS:friend")
    Authority(tmp_path, "other").issue("stranger", "DNS:stranger")
    new_tier().start_dispatcher(f"--http_port={port}", *flags)

    def code(path, name=None):
        tls = ssl.create_default_context(cafile=ours.pem)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if name:
            tls.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        return fetch(port, path, tls=tls).code

    assert code("/healthz") == 200
    for path in PRIVATE_PATHS:
        assert [code(path, name) for name in ("friend", "stranger", None)] == [200, 403, 403]
    with pytest.raises((OSError, HTTPException)):
        fetch(port, "/metrics")
