"""What a tier with no token gives away, to whom, and what its log says of that."""

import os
import re
import sys

import pytest

import millrace
from tests.harness import records
from tests.harness.serve import wait_serving

PUBLIC, OTHER_PUBLIC = "203.0.113.9", "198.51.100.7"
FETCH = """import http.client, sys
page = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))
page.request("GET", sys.argv[3])
print(page.getresponse().status)"""
USER = rf" \(uid {os.getuid()}\)"


def read(host, *flags, expect=0):
    job = ["--service=data:6000", "--images_labels=data", "--print=id"]
    return host.run("millrace", "read", *job, *flags, expect=expect)


def page(host, port, path):
    return int(host.run(sys.executable, "-IS", "-c", FETCH, "data", port, path).stdout)


def test_only_private_addresses_and_its_own_may_read(network, tmp_path):
    records.write_shards(tmp_path / "data", [5])
    (tmp_path / "token").write_text("made-up")
    home, outsider = network.add_host("data", OTHER_PUBLIC), network.add_host("far", PUBLIC)
    neighbour = network.add_host("near", "10.9.0.2")
    serve = ["millrace", "serve", "--data_root=data", "--http_port=9600"]

    server = wait_serving(home.start(*serve))
    assert [len(read(host).stdout.split()) for host in (home, neighbour)] == [5, 5]
    assert f"--read_allow {PUBLIC}" in read(outsider, expect=1).stderr
    for port in (6000, 6001):
        status = outsider.run("millrace", "status", f"--service=data:{port}", expect=1)
        assert "--read_allow" in status.stderr
    outsider.run("millrace-worker", "--dispatcher=data", expect=2)
    assert [page(outsider, port, "/page.json") for port in (9600, 9601)] == [403, 403]
    assert (page(outsider, 9600, "/healthz"), page(neighbour, 9600, "/metrics")) == (200, 200)
    server.stop()
    assert server.stderr.count(f"refused a call from {PUBLIC}") == 2
    assert f"10.9.0.2 opened {tmp_path}/data\n" in server.stderr

    for flag in ("--read_allow=203.0.113.0/24", "--trust_network", "--token_file=token"):
        server = wait_serving(home.start(*serve, flag))
        for host in (outsider, neighbour):
            assert len(read(host, *[flag] * ("token" in flag)).stdout.split()) == 5
        server.stop()

    wait_serving(home.start(*serve, "--token_file=token", "--read_allow=192.0.2.0/24"))
    assert "--read_allow" in read(outsider, "--token_file=token", expect=1).stderr


def test_the_log_says_once_who_opened_what(new_tier, tmp_path):
    records.write_shards(tmp_path / "data", [3] * 200)
    secret = records.write_records(tmp_path / ".ssh/key", [b"made up"])
    tier = new_tier([tmp_path]).start()
    for _ in range(3):
        tier.read("data", "--epochs=2")
        assert "is hidden" in tier.read(secret, expect=1).stderr

    def lines(daemon, event):
        return len(re.findall(rf"127\.0\.0\.1{USER} {event}", daemon.stderr))

    assert lines(tier.dispatcher, f"opened {tmp_path}/data\n") == 1
    assert lines(tier.dispatcher, f"was refused {secret}: ") == 1
    assert lines(tier.workers[0], f"opened {tmp_path}/data/part") == 1


def test_one_caller_cannot_flood_the_log(new_tier, tmp_path):
    for folder in range(150):
        records.write_shards(tmp_path / f"data/{folder}", [1])
    tier = new_tier().start()
    tier.read("data/*")
    assert tier.workers[0].stderr.count(f" opened {tmp_path}") == 100
    assert tier.workers[0].stderr.count("opened more, which goes unlogged") == 1


@pytest.mark.parametrize("store", [".cache/hub/blobs", ".cache/hub/snapshots/main/.git/objects"])
def test_a_cache_of_symlinks_in_a_hidden_folder_is_read(new_tier, tmp_path, store):
    snapshot = tmp_path / ".cache/hub/snapshots/main"
    records.write_shards(tmp_path / store, [1] * 70)
    snapshot.mkdir(parents=True, exist_ok=True)
    for blob in (tmp_path / store).glob("part*"):
        (snapshot / blob.name).symlink_to(os.path.relpath(blob, snapshot))
    with millrace.Dataset(snapshot, batch_size=100) as dataset:
        assert sorted(next(iter(dataset))["id"].ravel()) == list(range(70))

    assert "is hidden" in new_tier([tmp_path]).start().read(snapshot, expect=1).stderr
    tier = new_tier([tmp_path, snapshot, tmp_path / store]).start()
    assert tier.read(snapshot, "--json").json()["records"] == 70
