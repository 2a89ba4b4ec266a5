"""A tier across several hosts, each a network namespace, on the real default ports."""

import pytest

from tests.harness import records
from tests.harness.serve import children, wait_gone, wait_serving
from tests.harness.waiting import wait_until

NAMES = ["algo-1", "algo-2", "algo-3"]
SERVICE = ["--service", "algo-1:6000"]


def serve(host, *flags):
    command = ["millrace", "serve", "--dispatcher_host=algo-1", "--num_of_data_workers=2"]
    return wait_serving(
        host.start(*command, "--data_root=.", *flags, env={"SM_CURRENT_HOST": host.name})
    )


def wait_for_workers(host, count):
    def addresses():
        workers = host.run("millrace", "status", *SERVICE, "--json").json()["workers"]
        return len(workers) == count and {worker["address"] for worker in workers}

    return wait_until(addresses, f"{count} workers")


def test_a_connection_to_a_worker_host_stops_every_host(network, tmp_path):
    records.write_shards(tmp_path / "data", [20] * 8)
    *hosts, trainer = network.add_hosts([*NAMES, "trainer"])
    servers = [serve(host) for host in reversed(hosts)]
    wait_for_workers(trainer, 6)
    read = ["millrace", "read", *SERVICE, "--images_labels=data"]
    assert trainer.run(*read, "--epochs=1", "--json").json()["records"] == 160

    reader = trainer.start(*read, "--epochs=1000000000", "--print=label")
    reader.wait_for(r"\d \d")
    trainer.knock("algo-3", 16000)
    assert [server.wait() for server in servers] == [0, 0, 0]
    assert reader.wait() == 1
    assert f"a connection from {trainer.address} to port 16000" in reader.stderr


def test_a_launcher_that_comes_to_each_host_in_turn_is_never_refused(network):
    *hosts, launcher = network.add_hosts([*NAMES, "launcher"])
    servers = [serve(host, "--shutdown_linger=3600") for host in hosts]
    daemons = [daemon for server in servers for daemon in children(server).values()]
    wait_for_workers(launcher, 6)
    for host in hosts:
        launcher.knock(host.name, 16000)
        wait_gone(daemons)
    assert [server.stop() for server in servers] == [0, 0, 0]


def test_hosts_wait_for_a_name_that_resolves_only_later(network):
    first = network.add_host("algo-1", "10.9.0.1", resolvable=False)
    second = network.add_host("algo-2", "10.9.0.2")
    serve(first)
    serve(second).wait_for(r"millrace-worker.*algo-1:6000")
    network.publish(first)
    assert {"10.9.0.2:6001", "10.9.0.2:6002"} < wait_for_workers(second, 4)


def test_a_public_address_may_not_stop_the_tier(network):
    host = network.add_host("algo-1", "10.9.0.1")
    outsider = network.add_host("outsider", "203.0.113.9")
    server = serve(host)
    assert "--shutdown_allow" in outsider.run("millrace", "shutdown", "algo-1", expect=1).stderr
    server.wait_for("refused a connection from 203.0.113.9 to shutdown port 16000")
    wait_for_workers(host, 2)
    assert "shutting down" not in server.stderr


@pytest.mark.parametrize(
    ("entrance", "allowed"), [("algo-1", "203.0.113.9"), ("algo-2", "203.0.113.9,10.9.0.2")]
)
def test_an_allowed_public_address_stops_every_host(network, entrance, allowed):
    hosts = network.add_hosts(NAMES[:2])
    launcher = network.add_host("launcher", "203.0.113.9")
    servers = [serve(host, f"--shutdown_allow={allowed}", "--shutdown_linger=0") for host in hosts]
    wait_for_workers(hosts[0], 4)
    hosts[0].run("millrace", "shutdown", "algo-2", expect=1)
    launcher.run("millrace", "shutdown", entrance)
    assert [server.wait() for server in servers] == [0, 0]
