"""The ranks of a run agree or stop, and a run keeps its files while others land beside them."""

import json
import os
import pickle
import shutil
from itertools import chain

import pytest

from millrace import DataError, Dataset, Fixed, InvalidArgumentError
from tests.harness import records
from tests.harness.python_client import ids, python
from tests.harness.waiting import wait_until

ID = {"id": Fixed("int64")}
DISAGREE = "the ranks of this run disagree"

# Takes a batch, says so, and goes on when its standard input ends.
RANK = """
import json, millrace
from itertools import islice
dataset = millrace.Dataset(**{"files": "data", "batch_size": 10} | json.loads(sys.argv[1]))
if len(sys.argv) > 2:
    exec(sys.argv[2])
steps = [batch["id"].tolist() for batch in islice(dataset, 1)]
print("under way", file=sys.stderr)
sys.stdin.read()
steps += [batch["id"].tolist() for batch in dataset]
print(json.dumps({"steps": steps, "length": len(dataset)}))
"""


@pytest.fixture
def data(tmp_path):
    records.write_shards(tmp_path / "data", [40, 25, 35], pixels=1)
    return tmp_path / "data"


def land(folder, name="part-new.gz", first=100, count=30):
    numbers = range(first, first + count)
    return records.write_records(folder / name, (records.numbered_example(n, 1) for n in numbers))


def flat(*step_lists):
    return sorted(chain.from_iterable(chain.from_iterable(step_lists)))


@pytest.fixture(params=["one home", "one tier"])
def start_rank(request, start, data, tmp_path, new_tier):
    """Ranks that have only a home folder in common, or only a tier."""
    service = {"service": new_tier().start().address} if request.param == "one tier" else {}

    def start_one(index, code="", size=2, **arguments):
        home = tmp_path / f"home-{index if service else 0}"
        env = {"RANK": str(index), "WORLD_SIZE": str(size), "XDG_CACHE_HOME": str(home)}
        env |= {"MASTER_ADDR": "node-1", "MASTER_PORT": "29500"}
        return python(start, RANK, json.dumps(service | arguments), code, env=env)

    return start_one


def go_on(rank):
    os.write(rank.popen.stdin.fileno(), b"\n")


def finish(*ranks):
    for rank in ranks:
        rank.popen.stdin.close()
    assert [rank.wait() for rank in ranks] == [0] * len(ranks), ranks
    return [rank.json() for rank in ranks]


def test_a_file_that_lands_between_two_starts_waits(start_rank, data):
    first = start_rank(0)
    first.wait_for("under way")
    land(data, "a-first-by-name.gz")
    second = start_rank(1)
    second.wait_for("1 new file is waiting")
    a, b = finish(first, second)
    assert a["length"] == b["length"] == len(a["steps"]) == len(b["steps"]) == 5
    assert flat(a["steps"], b["steps"]) == list(range(100))


@pytest.mark.parametrize(
    ("arguments", "code", "difference"),
    [
        ({"seed": 1}, "", "has seed 1, but rank 0 (reading"),
        ({"batch_size": 20}, "", "has batch_size 20, but"),
        ({"rank": 1, "world_size": 3}, "", "has world_size 3, but"),
        ({"rank": 0, "world_size": 2}, "", "are both rank 0"),
        ({"files": "data/part-r-00001.gz"}, "", "has 1 file, but"),
        ({"last_step": "drop"}, "", "has last_step drop, but"),
        ({}, "dataset.set_epoch(3)", "has its start at record 0 of epoch 3, but"),
    ],
)
def test_ranks_that_differ_stop_and_say_how(start_rank, arguments, code, difference):
    first = start_rank(0, "list(islice(dataset, 2))")
    first.wait_for("under way")
    second = start_rank(1, code, **arguments)
    second.popen.stdin.close()
    assert second.wait() == 1
    assert DISAGREE in second.stderr and difference in second.stderr


def test_the_rank_that_came_first_stops_too(start_rank):
    endless = start_rank(0, "while list(dataset): print('under way', file=sys.stderr)")
    endless.wait_for("under way")
    assert start_rank(1, seed=1).wait() == endless.wait() == 1
    assert "has seed 1, but" in endless.stderr


def test_a_name_is_free_again_once_its_run_has_ended(start_rank, data):
    finish(start_rank(0), start_rank(1))
    land(data)
    killed = start_rank(1, seed=5)
    killed.wait_for("under way")
    killed.kill()
    results = finish(*(start_rank(index, size=3, seed=1) for index in (2, 0, 1)))
    assert flat(*(result["steps"] for result in results)) == list(range(130))


def test_ranks_that_run_one_after_another_are_one_run(start_rank, data):
    [a] = finish(start_rank(0))
    land(data)
    [b] = finish(start_rank(1))
    assert flat(a["steps"], b["steps"]) == list(range(100))


def test_separate_jobs_and_extra_looks_are_legal(start_rank):
    looks = "dataset.replace(batch_size=3).peek(); list(dataset.replace(world_size=1))"
    looks += "; next(iter(dataset.replace(files='data/part-r-00000.gz')))"
    together = [start_rank(0, looks), start_rank(1)]
    apart = [start_rank(0, seed=1, run="other"), start_rank(0, seed=2, run=False)]
    a, b, *_ = finish(*together, *apart)
    assert flat(a["steps"], b["steps"]) == list(range(100))


def test_each_rank_may_be_several_processes_of_a_larger_launch(start_rank):
    ranks = [start_rank(index, size=4, rank=index // 2, world_size=2) for index in range(3)]
    for rank in ranks:
        rank.wait_for("under way")
    third_zero = start_rank(3, size=4, rank=0, world_size=2)
    assert third_zero.wait() == 1 and "are both rank 0" in third_zero.stderr


def test_ranks_take_new_files_in_together(start_rank, data):
    refresh = "list(dataset); print('ready', file=sys.stderr); input(); dataset.refresh()"
    first, second = start_rank(0, refresh), start_rank(1, refresh)
    first.wait_for("ready"), second.wait_for("ready")
    land(data)
    go_on(first)
    first.wait_for("under way")
    land(data, "part-too-late.gz", 130)
    go_on(second)
    a, b = finish(first, second)
    assert flat(a["steps"], b["steps"]) == list(range(130))


def test_millrace_read_joins_a_named_run(tier, data):
    flags = ["--print=id", "--world_size=2"]
    tier.read(data, *flags, "--rank=0", "--run=nightly")
    tier.read(data, *flags, "--rank=1", "--seed=1")
    refused = tier.read(data, *flags, "--rank=1", "--seed=1", "--run=nightly", expect=None)
    assert refused.returncode != 0 and "has seed 1, but" in refused.stderr


def test_a_dataset_keeps_its_files_until_it_is_refreshed(data, caplog):
    dataset = Dataset(data, ID, batch_size=10)
    seen = ids([next(iter(dataset))])
    land(data)
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(InvalidArgumentError, match="only between epochs"):
        dataset.refresh()
    assert flat(seen, ids(dataset)) == list(range(100))
    assert "1 new file is waiting" in caplog.text and "Dataset.refresh()" in caplog.text
    dataset.close()
    dataset.set_epoch(7)
    resumed = Dataset(data, ID, batch_size=10)
    resumed.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    for each in (pickle.loads(pickle.dumps(dataset)), dataset.replace(seed=3), resumed, dataset):
        assert len(each) == 10 and flat(ids(each)) == list(range(100))
    assert dataset.refresh() == 1
    assert (dataset.epoch, len(dataset)) == (8, 13) and flat(ids(dataset)) == list(range(130))


def test_new_files_are_noticed_between_epochs(data, caplog):
    dataset = Dataset(data, ID)
    ids(dataset)
    land(data), land(data, "part-newer.gz")
    wait_until(lambda: ids(dataset) and "2 new files are waiting" in caplog.text, "the notice")


def arrives_with_old_times(data):
    old = land(data.parent / "elsewhere")
    os.utime(old, (1, 1))
    (data / "a-link.gz").symlink_to(old)
    for part in data.glob("part-*"):
        part.touch()


def is_being_written(data):
    (data / "part-r-00003.gz").touch()
    land(data / "_temporary/0")
    land(data / "logs", "train-0-of-8")


def is_copied_with_the_rest(data):
    land(data, "part-r-00001b.gz")
    shutil.copytree(data.rename(data.with_name("old")), data, copy_function=shutil.copy)


@pytest.mark.parametrize(
    "arrival", [land, arrives_with_old_times, is_being_written, is_copied_with_the_rest]
)
def test_a_state_resumes_on_its_own_files_whatever_has_landed(data, arrival):
    dataset = Dataset(data, ID, batch_size=10)
    next(iter(dataset))
    state, rest = dataset.state_dict(), ids(dataset)
    arrival(data)
    resumed = Dataset(data, batch_size=10)
    resumed.load_state_dict(state)
    assert ids(resumed) == rest


def test_a_state_is_refused_when_its_files_are_gone(data):
    dataset = Dataset(data, ID)
    len(dataset)
    dataset.set_epoch(1)
    state = dataset.state_dict()
    (data / "part-r-00001.gz").unlink()
    resumed = Dataset(data, ID)
    resumed.load_state_dict(state)
    with pytest.raises(InvalidArgumentError, match="its 3 files are not among the 2"):
        ids(resumed)
    assert resumed.refresh() == -1 and len(flat(ids(resumed))) == 75


def test_a_list_that_grows_is_taken_in(data, tmp_path):
    (tmp_path / "list").write_text(f"{data}\n")
    dataset = Dataset(f"@{tmp_path}/list", ID)
    ids(dataset)
    (tmp_path / "list").write_text(f"{data}\n{land(tmp_path / 'more')}\n")
    dataset.set_epoch(5)
    assert flat(ids(dataset)) == list(range(100))
    assert dataset.refresh() == 1 and flat(ids(dataset)) == list(range(130))


def test_no_records_at_all_is_an_error(tier, tmp_path):
    records.write_shards(tmp_path / "none", [0, 0])
    assert "holds no records" in tier.read("none", expect=1).stderr
    for use in (ids, len, Dataset.peek):
        for features in (None, ID):
            with pytest.raises(DataError, match="holds no records"):
                use(Dataset(tmp_path / "none", features, service=tier.address))


def test_arguments_are_not_misread(data):
    assert ids(Dataset(data, ID, batch_size=100, shuffle="none")) == [list(range(100))]
    for wrong in [{"files": {data: 1.0}}, {"shuffle": "false"}, {"augment": "no"}]:
        with pytest.raises(InvalidArgumentError):
            Dataset(**{"files": data} | wrong)
