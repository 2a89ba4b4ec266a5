"""Bad files name themselves on the reader's terminal, and leave the daemons serving."""

import os
import re
import zlib

import pytest

from tests.harness import records
from tests.harness.ports import Ports
from tests.harness.tier import Tier

GOOD = [records.numbered_example(n) for n in range(12)]
CONTENT = records.frame(GOOD)
OFFSET = len(records.frame(GOOD[:7]))
AT_7 = f"record 7 at offset {OFFSET}: "


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


def with_record_7(**features):
    return records.frame([*GOOD[:7], records.example(features), *GOOD[8:]])


def gzipped(content):
    return records.compress(content, "GZIP")


def never_closed(content):
    stream = zlib.compressobj(wbits=31)
    return stream.compress(content) + stream.flush(zlib.Z_SYNC_FLUSH)


CASES = {
    "data bit": (gzipped(flipped(CONTENT, OFFSET + 40)), AT_7 + "the CRC of the record's data"),
    "length bit": (flipped(CONTENT, OFFSET), AT_7 + ".*CRC"),
    "gzip bit": (flipped(gzipped(CONTENT), 200), r"record \d+ at offset \d+: "),
    "gzip trailer": (flipped(gzipped(CONTENT), -6), "record 12 at offset .*(CRC|checksum)"),
    "cut": (CONTENT[: OFFSET + 100], AT_7 + ".*cut short"),
    "cut gzip": (gzipped(CONTENT)[:-30], r"record \d+ at offset .*cut short"),
    "never closed": (never_closed(CONTENT), "record 12 at offset .*never closed"),
    "no label": (with_record_7(image=[0] * 784), AT_7 + ".*'label'"),
    "length": (with_record_7(image=[0] * 783, label=[1]), AT_7 + ".*783 values, expected 784"),
    "kind": (with_record_7(image=[0.5] * 784, label=[1]), AT_7 + ".*'image' is of type float"),
    "label": (with_record_7(image=[0] * 784, label=[10]), AT_7 + ".*value 10, out of the range"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
    "snappy": (b"\xff\x06\x00\x00sNaPpY" + bytes(30), "[Ss]nappy"),
    "zstd": (b"\x28\xb5\x2f\xfd" + bytes(30), "[Zz]st"),
    "huge": (CONTENT[:OFFSET] + records.header(1 << 40), AT_7 + ".*256 MiB.*--max_record_mb"),
}


@pytest.fixture(scope="module")
def one_tier(module_processes):
    ports = Ports()
    yield Tier(module_processes, ports.take(), ports.take(), [module_processes.cwd]).start()
    ports.close()


@pytest.fixture
def folder(one_tier, request):
    folder = one_tier.processes.cwd / re.sub(r"\W", "_", request.node.name)
    records.write_records(folder / "good.gz", GOOD)
    yield folder
    assert one_tier.read(folder / "good.gz", "--json").json()["records"] == len(GOOD)


@pytest.mark.parametrize("case", CASES)
def test_a_bad_file(one_tier, folder, case):
    content, said = CASES[case]
    (folder / "part").write_bytes(content)
    assert re.search(f"{folder}/part: .*{said}", one_tier.read(folder, expect=1).stderr)


def test_a_pattern_that_matches_nothing(one_tier, folder):
    for data in (folder / "*.tfrecord", folder / "absent", f"@{folder}/absent"):
        assert str(data).lstrip("@") in one_tier.read(data, expect=1).stderr


def test_steps_before_the_damage_are_delivered(one_tier, folder):
    content = records.frame(records.numbered_example(n, pixels=1) for n in range(3000))
    (folder / "part").write_bytes(content[:-3])
    reader = one_tier.read(folder / "part", "--print=id", "--shuffle=none", expect=1)
    delivered = [int(word) for word in reader.stdout.split()]
    assert delivered == list(range(len(delivered))) and "record 2999" in reader.stderr


def test_paths_outside_the_roots(one_tier, folder, tmp_path):
    secret = records.write_records(tmp_path / "secret.gz", GOOD)
    (folder / "link.gz").symlink_to(secret)
    climbing = f"{folder}/{os.path.relpath(secret, folder)}"
    for data in (secret, tmp_path / "*", climbing, folder / "link.gz", folder):
        assert "--data_root" in one_tier.read(data, expect=1).stderr


def test_a_worker_keeps_to_its_own_roots(new_tier, tmp_path):
    path = records.write_records(tmp_path / "data/part.gz", GOOD)
    (tmp_path / "other").mkdir()
    tier = new_tier(data_roots=[tmp_path / "other"])
    tier.start(dispatcher_flags=[f"--data_root={path.parent}"])
    assert re.search(r"--data_root.*\(worker ", tier.read(path, expect=1).stderr)


def test_no_root_is_implied_and_the_refusal_shows_the_flag(new_tier, tmp_path):
    records.write_records(tmp_path / "data/part.gz", GOOD)
    said = new_tier(data_roots=[]).start().read("data", expect=1).stderr
    (root,) = re.findall(r"workers --data_root (\S+),", said)
    assert root == str(tmp_path / "data")
    new_tier(data_roots=[root]).start().read("data")
