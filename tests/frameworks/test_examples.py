"""The programs in examples/, run as their users would run them."""

import json
import random
import re
import signal
import struct
import sys
import zlib

import pytest
import torch

from tests.harness import records
from tests.harness.paths import ROOT

# One more than a multiple of the global batch, so the second rank's last batch is empty.
LENGTHS = [250, 0, 130, 5]
RECORDS, GLOBAL_BATCH, EPOCHS = sum(LENGTHS), 32, 3
ENVIRONMENT = {
    "PYTHONPATH": f"{ROOT}:{ROOT / 'client/python'}",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "JAX_PLATFORMS": "cpu",
}


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + bytes(pixels[y * 28 : y * 28 + 28]) for y in range(28))
    header = b"IHDR" + struct.pack(">IIBBBBB", 28, 28, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


def write_squares(folder, encoded=False):
    """Noise, with a bright square in the corner that the label names."""
    rng, numbers = random.Random(0), iter(range(RECORDS))

    def square():
        label = rng.randrange(4)
        corners = (y // 14 * 2 + x // 14 for y in range(28) for x in range(28))
        pixels = [rng.randrange(64) + 191 * (corner == label) for corner in corners]
        image = [png(pixels)] if encoded else pixels
        return records.example({"image": image, "label": [label], "id": [next(numbers)]})

    for part, length in enumerate(LENGTHS):
        records.write_records(folder / f"part-{part}.gz", (square() for _ in range(length)))
    return folder


def steps_of(process):
    return [json.loads(line) for line in process.stdout.splitlines() if line.startswith("[")]


def test_ddp_killed_on_two_ranks_and_resumed_on_one(tier, start, free_port, tmp_path):
    job = [write_squares(tmp_path / "data"), "--service", tier.address, f"--epochs={EPOCHS}"]
    job += [f"--global_batch={GLOBAL_BATCH}", "--checkpoint_steps=5"]

    def launch(checkpoint, **environment):
        command = [sys.executable, "-m", "tests.frameworks.watched_ddp", *job]
        return start(*command, "--checkpoint", checkpoint, env={**ENVIRONMENT, **environment})

    def launch_two(checkpoint, **second):
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
        first = launch(checkpoint, RANK="0", **group)
        return first, launch(checkpoint, RANK="1", **group, **second)

    whole = launch_two("whole.pt")
    assert [rank.wait(200) for rank in whole] == [0, 0]
    assert steps_of(whole[1])[-1] == [EPOCHS - 1, RECORDS // GLOBAL_BATCH, []]
    losses = re.findall(rf"loss (\S+) on {RECORDS} records", whole[0].stdout)
    assert len(losses) == EPOCHS and float(losses[-1]) < float(losses[0]) / 10

    killed = launch_two("resumed.pt", DIE_AT="1:7")
    assert [rank.wait(200) != 0 for rank in killed] == [True, True]
    assert killed[1].returncode == -signal.SIGKILL
    resumed = launch("resumed.pt")
    assert resumed.wait(200) == 0

    assert steps_of(resumed)[0][:2] == [1, 5]
    kept = [step for rank in killed for step in steps_of(rank) if step[:2] < [1, 5]]
    for epoch in range(EPOCHS):
        ids = [i for e, _, batch in kept + steps_of(resumed) if e == epoch for i in batch]
        assert sorted(ids) == list(range(RECORDS))
    weights = [torch.load(tmp_path / name)["model"] for name in ("whole.pt", "resumed.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)


def test_ddp_under_torchrun_from_pngs_on_private_tiers(run, free_port, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = [write_squares(tmp_path / "data", encoded=True), "--encoded", "--epochs=2"]
    ended = run(*torchrun, ROOT / "examples/torch_ddp.py", *job, env=ENVIRONMENT, timeout=200)
    assert re.findall(r"on (\d+) records", ended.stdout) == [str(RECORDS)] * 2


@pytest.mark.parametrize("encoded", [False, True])
def test_jax_compiles_its_step_once_and_counts_no_padding(run, tmp_path, encoded):
    job = [write_squares(tmp_path / "data", encoded), "--batch_size=32", *["--encoded"] * encoded]
    environment = {**ENVIRONMENT, "JAX_LOG_COMPILES": "1"}
    ended = run(sys.executable, ROOT / "examples/jax_mlp.py", *job, env=environment)
    assert ended.stdout.endswith(f"{RECORDS} of {RECORDS} right\n")
    assert len(re.findall(r"Finished XLA compilation of jit\(train_step\)", ended.stderr)) == 1
