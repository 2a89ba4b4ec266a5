"""millrace.torch, alone and under PyTorch's DataLoader, against a real tier."""

import copy
import gc
import inspect
import io
import itertools
import os
import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import millrace
import millrace.torch
from tests.harness import order, records
from tests.harness.paths import ROOT

LENGTHS = [61, 0, 30, 12]
BATCH = 4

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def folder(tmp_path):
    records.write_shards(tmp_path / "data", LENGTHS, pixels=4)
    return tmp_path / "data"


@pytest.fixture
def open_data(tier, folder):
    datasets = []

    def create(files=folder, **options):
        options = {"batch_size": BATCH, "service": tier.address, **options}
        datasets.append(millrace.Dataset(files, **options))
        return millrace.torch.IterableDataset(datasets[-1])

    yield create
    for dataset in datasets:
        dataset.close()


def loader(data, workers, **options):
    return DataLoader(data, batch_size=None, num_workers=workers, **options)


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def expected(epoch, rank=0, world=1, start=0, batch_size=BATCH):
    return order.steps(order.epoch_order(LENGTHS, epoch)[start:], batch_size, rank, world)


def described(batch):
    arrays = {name: (tensor.dtype, tensor.shape, tensor.tolist()) for name, tensor in batch.items()}
    return arrays, batch.epoch, batch.step, batch.first, batch.count, batch.global_count


def test_tensors_share_the_arrays_memory_and_outlive_the_dataset(open_data, monkeypatch):
    addresses = []
    read = millrace.Dataset.__iter__

    def spy(dataset):
        for batch in read(dataset):
            addresses.append(batch["image"].ctypes.data)
            yield batch

    monkeypatch.setattr(millrace.Dataset, "__iter__", spy)
    batches = list(loader(open_data(), 0))
    gc.collect()
    assert [batch["image"].data_ptr() for batch in batches] == addresses
    assert ids(batches) == expected(0)
    for batch in batches:
        assert torch.equal(batch["image"], (batch["id"][:, None] + torch.arange(4)) % 256)


@pytest.mark.parametrize("last_step", ["short", "pad", "drop"])
@pytest.mark.parametrize(("batch_size", "world"), [(4, 1), (4, 3), (17, 2), (103, 1), (200, 2)])
def test_workers_change_nothing(open_data, last_step, batch_size, world):
    options = {"last_step": last_step, "batch_size": batch_size, "world_size": world}
    for rank in {0, world - 1}:
        with_workers = loader(open_data(rank=rank, **options), 3)
        got = list(map(described, with_workers))
        assert len(got) == len(with_workers)
        alone = open_data(rank=rank, **options)
        assert got == list(map(described, alone))


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"workers": 2},
        {"workers": 2, "persistent_workers": True},
        {"workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"},
        {"workers": 1, "persistent_workers": True, "multiprocessing_context": "forkserver"},
    ],
    ids=str,
)
def test_each_loop_is_the_next_epoch_unless_told_otherwise(open_data, options):
    data = open_data()
    batches = loader(data, **options)
    for epoch in range(3):
        torch.manual_seed(0)  # makes every pass's workers look alike
        assert data.epoch == epoch
        assert ids(batches) == expected(epoch)
    data.set_epoch(1)
    assert ids(batches) == expected(1)
    assert ids(batches) == expected(2)


@pytest.mark.parametrize("workers", [0, 2])
def test_one_look_leaves_a_rank_in_the_epoch_of_the_others(open_data, workers):
    batches = loader(open_data(rank=0, world_size=2), workers)
    for epoch in range(2):
        next(iter(batches))
        assert ids(batches) == expected(epoch, 0, 2)
    looks = ids(next(iter(batches)) for _ in range(4))
    assert looks == [expected(epoch, 0, 2)[0] for epoch in (2, 2, 3, 4)]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_loop_with_workers_that_stops_early_gives_up_its_epoch(open_data, persistent):
    data = open_data()
    batches = loader(data, 3, persistent_workers=persistent)
    for epoch in range(5):
        assert ids([next(iter(batches))]) == expected(epoch)[:1]
    assert ids(batches) == expected(5)
    assert ids(loader(data, 1)) == expected(6)
    assert ids(loader(data, 0)) == expected(7)
    assert ids([next(iter(data)), *batches]) == expected(8)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("steps", [1, 5, 12, 13])
def test_a_state_resumes_on_other_ranks_and_workers(open_data, workers, steps):
    data = open_data(rank=1, world_size=2)
    *_, last = itertools.islice(loader(data, workers), steps)
    saved = io.BytesIO()
    torch.save(data.state_dict(after=last), saved)

    start = steps * 2 * BATCH
    for rank in range(3):
        resumed = open_data(rank=rank, world_size=3, batch_size=2)
        resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
        batches = loader(resumed, 2)
        assert ids(batches) == expected(0, rank, 3, start, batch_size=2)
        assert ids(batches) == expected(1, rank, 3, batch_size=2)


def as_pair(batch):
    return batch["id"], batch["image"]


def as_dict(batch):
    return {"id": batch["id"]}


def as_tensor(batch):
    return batch["id"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("collate", [None, as_pair, as_dict, as_tensor])
def test_a_state_is_after_the_batch_used_whatever_collate_fn_returns(open_data, workers, collate):
    data = open_data()
    batches = loader(data, workers, collate_fn=collate)
    taken = list(itertools.islice(batches, 5))
    states = [data.state_dict(after=batch) for batch in taken]
    assert [state["consumed"] for state in states] == [4, 8, 12, 16, 20]
    assert data.state_dict() == batches.state_dict() == states[-1]
    batches.load_state_dict(states[2])
    assert len([*iter(batches)]) == len(expected(0)) - 3


def test_a_loader_starts_a_whole_epoch_unless_it_was_resumed(open_data):
    batches = millrace.torch.loader(open_data())
    assert isinstance(batches, DataLoader) and len(batches) == len(expected(0))
    assert ids(itertools.islice(batches, 2)) == expected(0)[:2]
    state = batches.state_dict()
    assert ids(batches) == expected(1)
    assert ids(itertools.islice(batches, len(batches))) == expected(2)
    assert ids(batches) == expected(3)
    batches.load_state_dict(state)
    batches.set_epoch(0)
    assert ids(batches) == expected(0)[2:]
    assert ids(copy.deepcopy(batches)) == ids(batches) == expected(1)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loop_within_a_loop_takes_nothing_from_it(open_data, workers):
    batches, outer = loader(open_data(), workers), []
    for batch in batches:
        outer.append(batch)
        if batch.step == 3:
            assert ids(batches) == expected(1)
    assert ids(outer) == expected(0)


def test_a_loop_that_an_error_ended_goes_on_when_tried_again(open_data, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    batches, taken = millrace.torch.loader(open_data()), []
    with pytest.raises(KeyboardInterrupt):
        for batch in batches:
            taken.append(batch)
            monkeypatch.setattr("millrace._arrays.Batch", interrupt)
    assert ids([*taken, *iter(batches)]) == expected(0)


def test_a_loader_moves_batches_to_its_device(open_data):
    batch = next(iter(millrace.torch.loader(open_data(), device="meta")))
    assert {tensor.device.type for tensor in batch.values()} == {"meta"}
    assert (batch.step, batch.count, batch["id"].shape) == (0, BATCH, (BATCH,))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [1, 3])
def test_a_dataloaders_batch_size_groups_steps(open_data, workers, size):
    groups = list(DataLoader(open_data(), size, num_workers=workers, collate_fn=ids))
    assert groups == [expected(0)[at : at + size] for at in range(0, len(expected(0)), size)]


def test_other_dataloaders_are_as_they_were():
    assert type(DataLoader(range(3))) is type(DataLoader(dataset=[1])) is DataLoader
    assert list(inspect.signature(DataLoader).parameters)[:2] == ["dataset", "batch_size"]


def test_a_copy_goes_its_own_way(open_data):
    data = open_data()
    assert ids(loader(data, 1)) == expected(0)
    for other in (copy.deepcopy(data), pickle.loads(pickle.dumps(data))):
        assert ids(loader(other, 1)) == expected(1)
    assert data.epoch == 1


def note_children(batch):
    pid = os.getpid()
    batch["children"] = Path(f"/proc/{pid}/task/{pid}/children").read_text()
    return batch


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_one_private_tier(folder, method):
    with millrace.Dataset(folder, batch_size=BATCH) as dataset:
        data = millrace.torch.IterableDataset(dataset)
    batches = list(loader(data, 2, collate_fn=note_children, multiprocessing_context=method))
    assert ids(batches) == expected(0)
    assert {batch["children"] for batch in batches} == {""}


def test_workers_may_be_forked_while_another_dataset_is_being_read(open_data):
    validation = iter(open_data())
    first = next(validation)
    assert ids(loader(open_data(), 2)) == expected(0)
    assert ids([first, *validation]) == expected(0)


def test_an_error_in_a_worker_keeps_its_class_and_message(open_data, folder):
    (folder / "part-r-00002.gz").write_bytes((folder / "part-r-00002.gz").read_bytes()[:-30])
    with pytest.raises(millrace.DataError, match="part-r-00002.gz"):
        list(loader(open_data(), 2))


@pytest.mark.parametrize("workers", [0, 1])
def test_strings_are_lists_of_bytes(open_data, tmp_path, workers):
    names = [b"", b"a\0", "né".encode()]
    records.write_records(tmp_path / "names", (records.example({"name": [n]}) for n in names))
    [batch] = loader(open_data(tmp_path / "names", shuffle=False), workers)
    assert batch == {"name": names}


def test_pinning_keeps_a_batchs_numbers(open_data, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor.clone())  # no GPU
    batch = next(iter(open_data()))
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert pinned["id"].data_ptr() != batch["id"].data_ptr()
    assert described(pinned) == described(batch)


TRACE = """
import pickle, sys, millrace, millrace.tensorflow, tensorflow as tf
data = millrace.Dataset(sys.argv[1], ["id"], service=sys.argv[2], batch_size=4)
forms = [lambda r: {"id": r["id"]}, lambda r: (r["id"], tf.random.uniform([])), lambda r: r["id"]]
with open(sys.argv[3], "wb") as file:
    pickle.dump([millrace.tensorflow.map(data, form) for form in forms], file)
"""


def test_a_traced_function_needs_no_tensorflow_here(run, tier, folder, tmp_path):
    arguments = ["-c", TRACE, folder, tier.address, tmp_path / "traced"]
    run(ROOT / ".venv/bin/python", *arguments, env={"PYTHONPATH": str(ROOT / "client/python")})
    as_dict, as_tuple, alone = pickle.loads((tmp_path / "traced").read_bytes())
    assert ids(millrace.torch.loader(as_dict)) == expected(0)
    assert [batch.tolist() for batch in millrace.torch.loader(alone)] == expected(0)
    draws = [noise.tolist() for _, noise in as_tuple.replace()]
    batches = list(loader(millrace.torch.IterableDataset(as_tuple.replace()), 2))
    assert [batch[0].tolist() for batch in batches] == expected(0)
    assert [noise.tolist() for _, noise in batches] == draws
    assert batches[-1].global_count == sum(LENGTHS) % BATCH
    moved = next(iter(millrace.torch.loader(as_tuple, device="meta")))
    assert (moved[1].device.type, moved.count) == ("meta", BATCH)
