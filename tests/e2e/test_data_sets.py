"""A folder or a glob must hold one whole data set, and each file is read once."""

import os

import pytest

from tests.harness import hdf5, records


def write(folder, *names, compressed=False):
    for name in names:
        compression = "GZIP" if compressed or name.endswith(".gz") else "NONE"
        records.write_records(folder / name, [records.numbered_example(1)], compression)


def shards(indexes, total, form="train-{:05}-of-{:05}"):
    return [form.format(index, total) for index in indexes]


@pytest.fixture
def count(run):
    return lambda *data: run("millrace", "inspect", *data, "--json").json()["records"]


@pytest.fixture
def refusal(run):
    return lambda *data: run("millrace", "inspect", *data, expect=1).stderr


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (shards([0, 1, 3], 4), "train-00002-of-00004"),
        (shards([0, 1, 2], 4), "train-00003-of-00004"),
        (shards([1, 2, 3], 4), "train-00000-of-00004"),
        (shards([1, 2, 4], 4, "train_{}_of_{}.gz"), "train_3_of_4.gz"),
        (shards([0, 2], 3, "train.tfrecord-{:03}-of-{:03}"), "train.tfrecord-001-of-003"),
        (shards([0, 2], 3, "train_part{}of{}.tfrecord"), "train_part1of3.tfrecord"),
        (shards([1, 3], 3, "train {} of {}"), "train 2 of 3"),
    ],
)
def test_a_missing_shard_is_named(tmp_path, count, refusal, names, missing):
    write(tmp_path / "d", *names)
    for data in ("d", "d/*", "d/train*", "d/**", "*/*of*"):
        assert f"d/{missing}: is missing" in refusal(data)
    (tmp_path / "list").write_text("\n".join(f"d/{name}" for name in names))
    assert count("@list") == count(*(f"d/{name}" for name in names)) == len(names)


def test_whole_sets_and_chosen_subsets_are_read(tmp_path, count, refusal):
    write(tmp_path / "from_1", *shards([1, 2, 3], 3), *shards([0], 1, "test-{}-of-{}"))
    write(tmp_path / "hashed", "t-0-of-2-a1f0", "t-1-of-2-77c3", "week-53-of-12", "x3of9k")
    write(tmp_path / "disks/a", *shards([0, 1], 4))
    write(tmp_path / "disks/b", *shards([2, 3], 4))
    assert (count("from_1"), count("hashed"), count("disks/*")) == (4, 4, 4)
    assert count("disks/a/train-0000[0-2]*") == 2
    write(tmp_path / "days/day=1", *shards([0, 1], 2))
    write(tmp_path / "days/day=2", *shards([1], 2))
    assert "day=2/train-00000-of-00002: is missing" in refusal("days")


def test_two_sets_of_one_name_are_refused(tmp_path, count, refusal):
    write(tmp_path / "d", *shards([0, 1], 2), *shards([0, 1, 2], 3))
    assert "two sets of one name" in refusal("d") and "-of-00003" in refusal("d/train-*")
    assert count("d/*-of-00003") == 3


@pytest.mark.parametrize(
    "more",
    [
        ["t-1-of-2.bak"],
        ["t-1-of-2 (1)"],
        ["t-00-of-02", "t-01-of-02"],
        ["t-0-of-2-a1f0", "t-1-of-2-77c3"],
    ],
)
def test_a_shard_that_is_there_twice_is_refused(tmp_path, count, refusal, more):
    write(tmp_path / "d", "t-0-of-2", "t-1-of-2", *more)
    assert "two sets of one name" in refusal("d") and more[0] in refusal("d")
    assert count("d/t-?-of-2") == 2


@pytest.mark.parametrize("total", [1, 2])
@pytest.mark.parametrize("old", ["-7c1f09ab33d2e845", "-9f2b1e0c44d6a735", ""])
def test_two_versions_of_a_hashed_set_are_refused(tmp_path, count, refusal, total, old):
    for ending in (old, "-3f5b8e7c10d9a462"):
        write(tmp_path / "d", *shards(range(total), total, "t-{:05}-of-{:05}" + ending + ".rec"))
    assert "two sets of one name" in refusal("d")
    assert count("d/*-3f5b8e7c10d9a462.rec") == total


def test_endings_may_name_whole_sets_or_number_pieces(tmp_path, count):
    write(tmp_path / "sets", *shards([0, 1], 2, "{}-of-{}.en"), *shards([0, 1], 2, "{}-of-{}.de"))
    write(tmp_path / "pieces", "r_0_of_2_p9.gz", "r_0_of_2_p10.gz", "r_1_of_2_p9.gz")
    assert (count("sets"), count("pieces")) == (4, 3)


def test_a_file_beside_its_compressed_copy_is_refused(tmp_path, count, refusal):
    write(tmp_path / "d", "a", "a-1", "a.gz", "b.gz")
    assert "d/a: lies beside a.gz" in refusal("d")
    assert count("d/*.gz") == count("d/a", "d/a.gz") == 2


@pytest.mark.parametrize("empty", ["part-0", "part-2", "part-4", "part-4.gz"])
def test_an_empty_file_is_refused_only_among_compressed_ones(tmp_path, count, refusal, empty):
    write(tmp_path / "packed", "part-1", "part-3", compressed=True)
    write(tmp_path / "plain", "part-1", "part-3")
    (tmp_path / "packed" / empty).touch()
    (tmp_path / "plain" / empty.removesuffix(".gz")).touch()
    assert f"packed/{empty}: has 0 bytes" in refusal("packed")
    assert count("plain") == count("packed/part-[13]", f"packed/{empty}") == 2


def test_an_empty_file_among_hdf5_files_is_refused(tmp_path, refusal):
    hdf5.write(tmp_path / "d/a", {"y": [1, 2]})
    (tmp_path / "d/b").touch()
    assert "d/b: has 0 bytes" in refusal("d")


@pytest.mark.parametrize("left", ["task_1/part-1", "_temporary/attempt_1/day=1/part-1"])
def test_parts_left_in_sparks_temporary_are_refused(tmp_path, count, refusal, left):
    write(tmp_path / "d", "part-0")
    (tmp_path / "d/_temporary/0/_temporary").mkdir(parents=True)
    assert count("d") == 1
    write(tmp_path / "d/_temporary/0", left)
    for data in ("d", "d/part-*", "d/**"):
        assert f"_temporary/0/{left}: is a part that was never committed" in refusal(data)
    assert count("d/part-0") == count("d/*-0") == 1


def test_one_file_under_several_names_is_read_once(tmp_path, run):
    write(tmp_path / "d", "part-0", "part-1")
    (tmp_path / "d/latest").symlink_to("part-1")
    os.link(tmp_path / "d/part-0", tmp_path / "d/spare")
    (tmp_path / "same").symlink_to("d")
    files = run("millrace", "inspect", "d", "same", "--json").json()["files"]
    assert [file["path"] for file in files] == [str(tmp_path / f"d/part-{i}") for i in (0, 1)]


def test_a_tier_refuses_the_same(tmp_path, tier):
    write(tmp_path / "d", *shards([0, 2], 3))
    assert "train-00001-of-00003: is missing" in tier.read("d", "--print=id", expect=1).stderr
