"""With no features named, one that first appears late is read, or stops the job."""

import numpy as np
import pytest

import millrace
from tests.harness.records import example, sequence_example, write_records

USUAL = example({"a": [1]})


def batches(tier, data, features=None, **more):
    with millrace.Dataset(data, features, service=tier.address, batch_size=5000, **more) as dataset:
        return list(dataset)


@pytest.mark.parametrize("features", [None, ["a", "b"]])
@pytest.mark.parametrize("has_b", [range(2900, 3000), [*range(2900), *range(2901, 3000)]])
def test_a_small_data_set_is_read_right(tier, tmp_path, has_b, features):
    present = np.isin(np.arange(3000), has_b)
    records = [example({"a": [i]} | ({"b": [-i]} if present[i] else {})) for i in range(3000)]
    [batch] = batches(tier, write_records(tmp_path / "a", records), features, shuffle=False)
    assert batch["a"].tolist() == list(range(3000)) and batch["b"].tolist() == [-i for i in has_b]
    assert np.diff(batch["b_offsets"]).tolist() == present.tolist()


def test_every_rank_sees_the_last_record_of_the_last_file(tier, tmp_path):
    for part in range(100):
        late = [sequence_example({"a": [1]}, {"steps": [[2], [3]]})] * (part == 99)
        write_records(tmp_path / f"data/{part:02}", [USUAL] * 15 + late)
    ranks = [batches(tier, tmp_path / "data", rank=rank, world_size=2)[0] for rank in range(2)]
    assert [list(batch) for batch in ranks] == [["a", "steps", "steps_offsets"]] * 2
    assert [step for batch in ranks for step in batch["steps"].tolist()] == [2, 3]


@pytest.mark.parametrize(
    ("late", "name", "declared"),
    [
        (example({"b": [7]}), "feature 'b'", millrace.Ragged("int64")),
        (
            sequence_example({}, {"b": [[7]]}),
            "feature list 'b'",
            millrace.Ragged("int64", feature_list=True),
        ),
    ],
    ids=["feature", "list"],
)
def test_one_that_the_sample_missed_stops_the_job(tier, tmp_path, late, name, declared):
    data = write_records(tmp_path / "a", [USUAL] * 1999 + [USUAL + late])
    with open(data, "ab") as file:
        file.write(bytes(5 << 20))  # padding, which makes it too large to be looked at whole
    [batch] = batches(tier, data, ["a"])  # whose cached blocks must not hide it
    assert batch.count == 2000
    cause = f"{data}: record 1999 .*{name} was in none of the records sampled.* declare it"
    with pytest.raises(millrace.InvalidArgumentError, match=cause):
        batches(tier, data, skip_corrupt=5)
    [batch] = batches(tier, data, {"a": None, "b": declared})
    assert batch["b"].tolist() == [7]
