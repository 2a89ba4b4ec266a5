"""Outputs at URLs, in a bucket that fails on request. tests/interop has the real servers."""

import re
import struct
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness.memory_bucket import MemoryBucket
from tests.harness.training import DATA_SUFFIX, FOREVER, SMALL, checkpoints, contents, exported
from tests.harness.waiting import wait_until

MODEL = "--model_dir=s3://bucket/model"
ALL = [MODEL, "--export_dir=s3://bucket/export/", "--output_path=s3://bucket/out"]


@pytest.fixture
def staging(tmp_path):
    return tmp_path / "staging"


@pytest.fixture
def bucket(monkeypatch):
    with closing(MemoryBucket()) as bucket:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("MILLRACE_STORAGE_RETRY_SECONDS", "0")
        yield bucket


@pytest.fixture
def job(small_data, staging):
    return ["millrace-trainer", "--images_labels", small_data, *SMALL, "--staging_dir", staging]


def saved(bucket):
    """Oldest first."""
    return sorted(Path(name).stem for name in bucket.names("model") if name.endswith(".index"))


def deny(ending):
    return lambda method, key: 403 if method == "PUT" and key.endswith(ending) else None


def test_a_run_arrives_in_a_safe_order_and_resumes_from_the_url(
    bucket, job, run, staging, tmp_path
):
    flags = ["--checkpoint_steps=4", "--keep_checkpoints=1", "--optimizer=adam"]
    bucket.files["model/weights-notes.txt"] = b"mine"
    run(*job, *ALL, *flags, "--epochs=1")
    assert "from s3://bucket/model/weights-0001" in run(*job, *ALL, *flags, "--epochs=2").stderr
    run(*job, *flags, "--epochs=2", f"--export_dir=file://{tmp_path}/whole")
    assert bucket.files["export/saved_model.pb"] == exported(tmp_path / "whole")
    assert bucket.names("out") == ["model.tar.gz"]
    assert [re.sub(r"\d{10}.*", "", name) for name in bucket.names("model")] == [
        *[".millrace-writer", "checkpoint", *["events.out.tfevents."] * 2, "exported.txt"],
        *[
            "history.json",
            "local-rank-0-rank-0",
            f"weights-0002{DATA_SUFFIX}",
            "weights-0002.index",
        ],
        "weights-notes.txt",
    ]
    assert b"weights-0002" in bucket.files["model/checkpoint"]
    assert not list(staging.iterdir())

    present, begun = set(), False
    for key, exists in bucket.changes:
        present = present | {key} if exists else present - {key}
        indexes = [name for name in present if name.endswith(".index")]
        assert all(name.replace(".index", DATA_SUFFIX) in present for name in indexes)
        assert indexes or not begun
        begun = bool(indexes)

    local = run(*job, "--predict=-").stdout_bytes
    run(*job, "--checkpoint=s3://bucket/model", "--predict=s3://bucket/p/all.jsonl")
    assert bucket.files["p/all.jsonl"] == local
    refused = run(*job, MODEL, "--predict=s3://bucket/model/weights-notes.txt", expect=1)
    assert "something other than predictions" in refused.stderr

    run(*job, *ALL, "--fresh", "--epochs=1")
    assert saved(bucket) == ["weights-0001"]
    assert sum("tfevents" in name for name in bucket.names("model")) == 1
    assert bucket.files["model/weights-notes.txt"] == b"mine"
    assert not list(staging.iterdir())


def test_a_damaged_remote_checkpoint_is_set_aside(bucket, job, run):
    run(*job, MODEL, "--epochs=2")
    bucket.files[f"model/weights-0002{DATA_SUFFIX}"] = b"cut"
    assert "resuming from s3://bucket/model/weights-0001" in run(*job, MODEL, "--epochs=2").stderr
    assert bucket.files[f"model/weights-0002{DATA_SUFFIX}.damaged"] == b"cut"
    assert len(bucket.files[f"model/weights-0002{DATA_SUFFIX}"]) > 1000


def test_a_checkpoint_that_is_listed_but_absent_is_passed_over(bucket, job, run):
    run(*job, MODEL, "--epochs=2")
    bucket.fault = lambda _method, key: 404 if key.endswith("0002.index") else None
    scored = run(*job, MODEL, "--evaluate", timeout=20)
    assert "passing over a damaged checkpoint" in scored.stderr
    assert "on 501 examples" in scored.stdout


@pytest.mark.parametrize("flag", ["--model_dir", "--export_dir", "--output_path"])
def test_a_place_that_takes_no_file_is_found_before_training(flag, bucket, job, run, staging):
    bucket.fault = deny("")
    for url, cause in [("s3://missing/x", "bucket"), ("s3://bucket/x", "denied")]:
        trainer = run(*job, f"{flag}={url}", expect=1)
        assert re.search(f"{flag}: .*{url}.*{cause}", trainer.stderr, re.IGNORECASE)
        assert trainer.stdout == ""
    assert not list(staging.iterdir())


def test_a_failed_upload_keeps_the_local_copy_and_a_rerun_sends_it(bucket, job, run, staging):
    bucket.fault = deny((".index", ".keras"))
    failed = run(*job, *ALL, "--epochs=2", "--fresh", expect=1)
    assert "without --fresh, will send it" in failed.stderr
    model, export = map(Path, re.findall(r"local copy is in ([^\s,]+)", failed.stderr))
    assert checkpoints(model) == ["weights-0001", "weights-0002"]
    kept = (export / "model.keras").read_bytes()

    bucket.fault = deny(())
    assert "already finished" in run(*job, *ALL, "--epochs=2").stderr
    assert saved(bucket) == ["weights-0001", "weights-0002"]
    assert bucket.files["export/model.keras"] == kept
    assert not list(staging.iterdir())


def test_training_outlasts_an_outage_and_sigterm_uploads(bucket, job, start, staging):
    trainer = start(*job, MODEL, FOREVER)
    wait_until(lambda: saved(bucket))
    bucket.fault = lambda *_: 503
    trainer.wait_for("training goes on")
    bucket.fault = deny(())
    during = saved(bucket)
    wait_until(lambda: saved(bucket) != during)
    assert trainer.stop() == 1
    epochs = trainer.stdout.count("epoch ")
    last = re.search(r"saved \S+/(weights-\S+)", trainer.stderr)
    assert saved(bucket)[-1] == (last[1] if last else f"weights-{epochs:04}")
    assert not list(staging.iterdir())


def test_a_trainer_stops_when_another_takes_over(bucket, job, start, run):
    first = start(*job, *ALL, FOREVER)
    wait_until(lambda: saved(bucket))
    run(*job, MODEL, "--epochs=1", "--staging_dir=other-host")
    assert first.wait() == 1
    assert "another trainer has taken over s3://bucket/model" in first.stderr


def test_convert_writes_to_urls(bucket, run, staging, tmp_path):
    (tmp_path / "images").write_bytes(struct.pack(">4I", 0x803, 6, 2, 2) + bytes(range(24)))
    (tmp_path / "labels").write_bytes(struct.pack(">2I", 0x801, 6) + bytes(range(6)))
    convert = ["millrace", "convert", "--images=images", "--labels=labels"]
    convert += [f"--staging_dir={staging}"]
    run(*convert, "--parts=3", f"--output=file://{tmp_path}/local")
    bucket.fault = deny("1.gz")
    failed = run(*convert, "--parts=3", "--output=s3://bucket/data", expect=1)
    assert f"the local copy is in {staging}" in failed.stderr
    assert "part-r-00000.gz" in bucket.names("data")
    for data in ("s3://bucket/data", "s3://bucket/data/part-*"):
        assert "part-r-00002.gz" in run("millrace", "cat", data, expect=1).stderr
    bucket.fault = deny(())
    run(*convert, "--parts=3", "--output=s3://bucket/data")
    parts = {name: bucket.files[f"data/{name}"] for name in bucket.names("data")}
    assert parts == contents(tmp_path / "local")
    fewer = run(*convert, "--parts=2", "--output=s3://bucket/data", expect=1)
    assert "from an earlier run" in fewer.stderr
    assert not list(staging.iterdir())


def test_a_private_file_stays_private_when_it_is_replaced(run, tmp_path):
    (tmp_path / "images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 1) + bytes(2))
    (tmp_path / "labels").write_bytes(struct.pack(">2I", 0x801, 2) + bytes(2))
    convert = ["millrace", "convert", "--images=images", "--labels=labels", "--output=data"]
    run(*convert, "--parts=2")
    for part in (tmp_path / "data").iterdir():
        part.chmod(0o600)
    run(*convert, "--parts=2")
    assert [part.stat().st_mode & 0o777 for part in (tmp_path / "data").iterdir()] == [0o600] * 2


def test_another_runs_results_in_a_store_are_kept(bucket, job, run, small_validation):
    run(*job, *ALL, "--epochs=1")
    first = bucket.files["export/saved_model.pb"]
    log = run(*job, *ALL, "--model_dir=s3://bucket/other", "--seed=1", expect=1).stderr
    assert "s3://bucket/export/saved_model.pb is not from the run in this --model_dir" in log
    assert bucket.files["export/saved_model.pb"] == first

    for data in ([], ["--validation", small_validation]):
        run(*job, *ALL, *data, "--predict=s3://bucket/p")
    assert [bucket.files[name].count(b"\n") for name in ("p.~1~", "p")] == [501, 103]
