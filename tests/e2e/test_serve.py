"""`millrace serve` on one host."""

import os
import re
import shutil
import signal
import socket
import time

import pytest

from tests.harness import records
from tests.harness.paths import program
from tests.harness.ports import is_free, knock
from tests.harness.serve import children, is_gone, wait_gone, wait_serving
from tests.harness.tier import Tier
from tests.harness.waiting import wait_until

NO_HOST = {"SM_CURRENT_HOST": ""}


@pytest.fixture
def share(processes, free_port):
    """The ports of a tier that serve will run: its workers' follow the dispatcher's."""
    return Tier(processes, free_port(4), free_port(), data_roots=[])


@pytest.fixture
def serve(start, share):
    def launch(*flags, command="millrace", env=NO_HOST):
        ports = [f"--port={share.port}", f"--shutdown_port={share.shutdown_port}"]
        usual = ["--bind=127.0.0.1", "--shutdown_linger=0", "--data_root=."]
        return start(command, "serve", *ports, *usual, *flags, env=env)

    return launch


def test_runs_a_tier_that_serves_records(serve, share, tmp_path):
    records.write_shards(tmp_path / "data", [30, 12])
    server = wait_serving(serve("--num_of_data_workers=3"))
    assert server.stdout == (
        f"serving: dispatcher on port {share.port}; workers on ports {share.port + 1}-"
        f"{share.port + 3}; shutdown port {share.shutdown_port}\n"
    )
    share.wait_for_workers(3)
    ports = sorted(int(w["address"].rsplit(":")[-1]) for w in share.status()["workers"])
    assert ports == [share.port + 1, share.port + 2, share.port + 3]
    assert share.read("data", "--epochs=1", "--json").json()["records"] == 42


@pytest.mark.parametrize(
    ("flags", "environment", "has_dispatcher"),
    [
        (["--dispatcher_host", "Algo-1", "--current_host", "algo-1."], "", True),
        (["--dispatcher-host", '"algo-1"', '--num-of-data-workers="1"'], "algo-1", True),
        (["--dispatcher_host=algo-1", "--current_host=algo-1"], "algo-2", True),
        (["--dispatcher_host=localhost"], "", True),
        (["--dispatcher_host=localhost"], "algo-2", False),
        (["--dispatcher_host=127.0.0.1", "--current_host=127.0.0.10"], "", False),
    ],
)
def test_the_dispatcher_runs_where_the_hosts_agree(
    serve, share, flags, environment, has_dispatcher
):
    server = wait_serving(serve(*flags, env={"SM_CURRENT_HOST": environment}))
    expected = {share.port, share.port + 1} if has_dispatcher else {share.port + 1}
    assert set(children(server)) == expected


def test_a_port_written_with_the_host_is_the_dispatchers(start, share):
    hosts = [f"--dispatcher_host=grpc://here:{share.port}", "--current_host=here"]
    server = start("millrace", "serve", *hosts, "--bind=127.0.0.1", "--shutdown_port=0")
    assert set(children(wait_serving(server))) == {share.port, share.port + 1}


def test_unknown_arguments_earn_a_warning(serve):
    server = wait_serving(serve("--tf_data_mode", "service", "--mixed=True", "train"))
    warned = re.findall(r"warning: ignoring unknown argument (\S+)", server.stderr)
    assert warned == ["--tf_data_mode", "--mixed", "'train'"]


def test_a_near_miss_of_an_access_flag_is_fatal(run):
    misses = {
        "token_file": "--tokenfile --tokenFile --toekn_file --token --token_path --token_file_name "
        "-token_file \N{EM DASH}token_file token_file=t --auth-token --require_token",
        "tls_cert": "--tls_crt --tls_certificate --ssl-cert --tlscert",
        "tls_ca": "--tls --tls_ca_file --cacert --use_tls --enable-tls",
        "tls_key": "--tls-keyfile --keyfile",
        "tls_mutual": "--mtls --tls_mutal",
        "data_root": "--dataroot --data_roots",
        "bind": "--bnid --bind_address --listen-address",
        "read_allow": "--readallow --allow_cidrs --allowed-hosts",
        "shutdown_allow": "--shutdown_alow",
    }
    check = ["millrace", "serve", "--check_flags"]
    for flag, words in misses.items():
        for word in words.split():
            assert f"did you mean --{flag}?" in run(*check, word, "x", expect=2).stderr, word
    assert "--token_file?" in run(*check, "--verbose", "-token_file", "t", expect=2).stderr
    assert "--token_file?" in run(*check, "--token_file t", expect=2).stderr
    others = "tokenizer tokens token_dim max_tokens hf_token tokenizer_file data_dir kind bins "
    others += "ssl_weight binding_site allow_growth data_format use_tokens use_ssl token-file"
    run(*check, *(f"--{name}=token" for name in others.split()))


def test_flags_reach_the_daemons_that_take_them(serve, share, free_port, tmp_path):
    first = free_port(2)
    outside = [f"localhost:{first}", f"localhost:{first + 1}"]
    flags = ["--cache_mb=7", f"--state_dir={tmp_path}", f"--data_root={tmp_path}"]
    server = wait_serving(serve(*flags, f"--advertise={outside[0]}", "--num_of_data_workers=2"))
    dispatcher, _, worker = (set(child.cmdline()) for _, child in sorted(children(server).items()))
    assert dispatcher & set(flags) == {flags[1], flags[2]}
    assert worker & set(flags) == {flags[0], flags[2]}
    share.wait_for_workers(2)
    assert {w["address"] for w in share.status()["workers"]} == set(outside)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--current_host=a"], "--dispatcher_host is required"),
        (["--dispatcher_host=a"], "--current_host is required"),
        (["--dispatcher_host=a b", "--current_host=a"], "--dispatcher_host: address 'a b'"),
        (["--num_of_data_workers=-1"], "--num_of_data_workers takes"),
        (["--port=65535"], "would pass 65535"),
        (["--port=30000", "--shutdown_port=30001"], "also a daemon's port"),
        (["--port=30000", "--dispatcher_host=localhost:30001"], "also a worker's"),
        (["--shutdown_allow=10.0.0.0/40"], "--shutdown_allow: '10.0.0.0/40'"),
    ],
)
def test_wrong_usage_is_named(serve, flags, message):
    server = serve(*flags)
    assert server.wait() == 2
    assert message in server.stderr


@pytest.mark.parametrize("offset", [0, 1], ids=["dispatcher", "worker"])
def test_a_crashed_daemon_is_restarted_with_back_off(serve, share, tmp_path, offset):
    records.write_shards(tmp_path / "data", [10])
    server = wait_serving(serve())
    port = share.port + offset
    for delay in ("0.1", "0.2", "0.4"):
        victim = wait_until(lambda: children(server).get(port))
        victim.kill()
        server.wait_for(f"on port {port} was ended by signal 9 .*restarting it in {delay} s")
    assert share.read("data", "--epochs=1", "--json").json()["records"] == 10


def test_a_worker_that_was_stopped_on_purpose_stays_stopped(serve, share):
    server = wait_serving(serve("--num_of_data_workers=2"))
    children(server)[share.port + 1].terminate()
    server.wait_for(f"the worker on port {share.port + 1} has stopped")
    share.wait_for_workers(1)
    assert set(children(server)) == {share.port, share.port + 2}


@pytest.mark.parametrize("offset", [0, 2], ids=["dispatcher", "worker"])
def test_a_taken_port_ends_it(serve, share, offset):
    with socket.create_server(("127.0.0.1", share.port + offset)):
        server = serve("--num_of_data_workers=2")
        assert server.wait() == 1
    assert f"on port {share.port + offset} did not start" in server.stderr
    assert "in use" in server.stderr
    assert "restarting" not in server.stderr
    assert all(is_free(port) for port in range(share.port, share.port + 3))


def test_a_missing_data_root_ends_it(serve):
    server = serve("--data_root=no such folder")
    assert server.wait() in (1, 2)
    assert "no such folder" in server.stderr
    assert "did not start" in server.stderr


def test_a_missing_daemon_is_named(serve, tmp_path):
    alone = shutil.copy(program("millrace"), tmp_path)
    server = serve(command=alone, env={**NO_HOST, "PATH": str(tmp_path)})
    assert server.wait() == 1
    assert "could not be run as millrace-dispatcher" in server.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["alone", "group"])
def test_a_signal_stops_it_cleanly_without_lingering(serve, number, send):
    server = wait_serving(serve("--shutdown_linger=3600"))
    daemons = children(server).values()
    send(server.pid, number)
    assert server.wait() == 0
    assert all(map(is_gone, daemons))
    assert "warning" not in server.stderr


def test_killing_it_leaves_no_orphan(serve):
    server = wait_serving(serve("--num_of_data_workers=2"))
    daemons = children(server).values()
    assert len(daemons) == 3
    server.kill()
    wait_gone(daemons)


def test_a_connection_stops_everything_and_a_reader_is_told_why(serve, share, tmp_path):
    records.write_shards(tmp_path / "data", [50])
    server = wait_serving(serve("--num_of_data_workers=2"))
    daemons = children(server).values()
    reader = share.start_read("data", "--epochs=1000000000", "--print=label")
    reader.wait_for(r"\d \d")
    share.knock()
    assert server.wait() == 0
    assert all(map(is_gone, daemons))
    assert reader.wait() == 1
    reason = f"a connection from 127.0.0.1 to port {share.shutdown_port}"
    assert reason in server.stderr
    assert reason in reader.stderr


def test_frozen_daemons_cannot_hold_up_a_shutdown(serve, share):
    server = wait_serving(serve())
    daemons = children(server).values()
    for daemon in daemons:
        daemon.suspend()
    share.knock()
    assert server.wait() == 0
    assert all(map(is_gone, daemons))
    assert f"killing the dispatcher on port {share.port}" in server.stderr


def test_it_stops_though_the_dispatcher_is_not_there(serve, share):
    server = wait_serving(serve("--dispatcher_host=127.0.0.1", "--current_host=another"))
    share.knock()
    assert server.wait() == 0
    assert "stopping this host's daemons all the same" in server.stderr


def test_the_port_outlives_the_daemons_and_a_signal_cuts_that_short(serve, share):
    server = wait_serving(serve("--shutdown_linger=3600"))
    daemons = children(server).values()
    share.knock()
    wait_gone(daemons)
    share.knock()
    assert server.running
    assert server.stop() == 0


def test_an_immediate_restart_waits_for_the_linger(serve, share):
    first = wait_serving(serve("--shutdown_linger=2"))
    knocked = time.monotonic()
    share.knock()
    second = wait_serving(serve())
    assert time.monotonic() - knocked > 1.8
    assert first.wait() == 0
    share.wait_for_workers(1)
    assert second.running


def test_a_second_tier_names_the_taken_port_and_leaves_the_first_alone(serve, share):
    first = wait_serving(serve())
    second = serve()
    assert second.wait() == 1
    assert f"shutdown port {share.shutdown_port} is already in use" in second.stderr
    share.wait_for_workers(1)
    assert "shutting down" not in first.stderr


def test_with_no_daemons_of_its_own_it_still_passes_a_request_on(start, tier, free_port):
    port = free_port()
    hosts = [f"--dispatcher_host={tier.address}", "--current_host=another", "--bind=127.0.0.1"]
    shutdown = [f"--shutdown_port={port}", "--shutdown_linger=0"]
    server = wait_serving(start("millrace", "serve", *hosts, *shutdown, "--num_of_data_workers=0"))
    knock(port)
    assert server.wait() == 0
    assert [worker.wait() for worker in tier.workers] == [0, 0]
    assert tier.dispatcher.wait() == 0
