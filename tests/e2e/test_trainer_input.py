"""The trainer takes all the data that it is given, and takes it as it is."""

import json
import shutil

import numpy as np
import pytest

from tests.harness.records import example, write_records
from tests.harness.training import CLASSES, SIDE, checkpoints, results, write_set
from tests.harness.trials import write_file

PIXELS = np.random.default_rng(0).integers(256, size=(40, SIDE * SIDE))
LABELS = np.arange(40) % CLASSES
FLOATS = (PIXELS / 255).astype("float32")
RAW = ["--image_type=bytes", "--image_raw_type=float32"]


def write_images(path, images):
    pairs = zip(images, LABELS.tolist(), strict=True)
    write_records(path, (example({"image": image, "label": [label]}) for image, label in pairs))
    return path


def folders(name):
    return [f"--model_dir={name}", f"--export_dir={name}", "--epochs=1", "--learning_rate=0.1"]


@pytest.mark.parametrize("flags", [[], ["--check_file"], ["--cluster_size=2"]])
def test_repeated_data_flags_add_up(flags, train, tmp_path):
    a, b, c = (
        write_set(tmp_path / name, [size]) for name, size in zip("abc", [30, 7, 2], strict=True)
    )
    more = ["--images_labels", b, "--validation", b, "--validation", c]
    said = train(*more, *flags, "--epochs=1", images=a).stdout
    assert " 37 examples " in said and "on 9 examples" in said
    assert "on 32 examples" in train("--evaluate", "--images_labels", c, *flags, images=a).stdout


def test_check_file_never_drops_a_folder_for_one_file(train, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    write_images(a / "t-0-of-2", PIXELS.tolist())
    write_images(b / "t-1-of-2", PIXELS.tolist())
    (b / "unwritten.gz").touch()
    flags = ["--images_labels", b, "--images_labels=gone", "--check_file", "--epochs=1", "--fresh"]
    job = train(*flags, images=a)
    assert " 80 examples " in job.stdout and f"dropping {b}/unwritten.gz: has 0 bytes" in job.stderr
    (b / "link").symlink_to("nowhere")
    assert f"{b}/link: is a symlink" in train(*flags, images=a, expect=1).stderr
    (b / "link").unlink()
    write_images(b / "more-0-of-2", PIXELS.tolist())
    assert "more-1-of-2: is missing" in train(*flags, images=a, expect=1).stderr


def test_read_and_preview_take_all_their_data(tier, run, tmp_path):
    a, b = write_set(tmp_path / "a", [30]), write_set(tmp_path / "b", [7])
    shape = f"--image_shape={SIDE}x{SIDE}"
    assert tier.read(a, "--images_labels", b, shape, "--json").json()["records"] == 37
    for data in ([a, b], ["--images_labels", a, "--images_labels", b]):
        assert "37 images" in run("millrace", "preview", *data, shape).stdout


def test_a_transform_that_is_replaced_is_named(train):
    log = train("--transform=flip", "--transform=random_flip", "--check_flags").stderr
    assert "--transform takes one value, so 'random_flip' replaces 'flip'" in log


@pytest.mark.parametrize("flags", [[], ["--cluster_size=2"], ["--cluster_size=2", "--easgd"]])
def test_nothing_is_exported_after_no_examples(flags, train, tmp_path):
    bad = write_images(tmp_path / "bad", [[1, 2, 3]] * 40)
    log = train("--skip_corrupt=100", "--image_type=int64", *flags, images=bad, expect=1).stderr
    assert "no example was read" in log
    assert not checkpoints(tmp_path / "mnist_model") and not list(tmp_path.glob("mnist_export/*"))


def test_no_examples_is_no_score(train, tier, tmp_path):
    bad = write_images(tmp_path / "bad", [[1, 2, 3]] * 40)
    train("--epochs=1")
    for flag in ("--epochs=2", "--evaluate", "--predict=p.jsonl"):
        job = train("--skip_corrupt=100", "--validation", bad, flag, expect=1)
        assert "no example was read" in job.stderr and job.stdout == ""
    assert "nothing was read" in tier.read(bad, "--skip_corrupt=100", expect=1).stderr


def test_floats_are_not_divided(train, tmp_path):
    train(*folders("whole"), images=write_images(tmp_path / "pixels", PIXELS.tolist()))
    lists = write_images(tmp_path / "lists", FLOATS.tolist())
    raw = write_images(tmp_path / "raw", [[row.tobytes()] for row in FLOATS])
    ways = [(lists, ["--image_type=float"]), (lists, ["--check_file"]), (raw, RAW)]
    for index, (images, flags) in enumerate([*ways, (raw, [*RAW, "--check_file"])]):
        train(*folders(index), *flags, images=images)
        loss = results(tmp_path / str(index))["loss"]
        assert loss == pytest.approx(results(tmp_path / "whole")["loss"], rel=1e-5)


def test_hdf5_floats_are_known_by_content(train, run, tmp_path):
    write_file(tmp_path / "floats.data", {"image": FLOATS, "label": LABELS})
    write_file(tmp_path / "pixels.h5", {"image": PIXELS.astype("uint8"), "label": LABELS})
    sheets = []
    for name in ("floats.data", "pixels.h5"):
        train(*folders(f"{name}-run"), images=name)
        run("millrace", "preview", name, f"--image_shape={SIDE}x{SIDE}", "--output=sheet.png")
        sheets.append((tmp_path / "sheet.png").read_bytes())
    loss = results(tmp_path / "pixels.h5-run")["loss"]
    assert results(tmp_path / "floats.data-run")["loss"] == pytest.approx(loss, rel=1e-5)
    assert sheets[0] == sheets[1]


@pytest.mark.parametrize("flag", ["--image_type=float", "--check_file"])
def test_a_stored_run_that_divided_its_floats_goes_on_so(flag, train, tmp_path):
    images = write_images(tmp_path / "floats", PIXELS.astype(float).tolist())
    train(*folders("a"), flag, "--divisor=255", images=images)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for epochs in ("--epochs=2", "--epochs=3"):
        train(*folders("a"), flag, epochs, "--validation", images, images=images)
        train(*folders("b"), flag, epochs, "--validation", images, "--divisor=255", images=images)
    assert results(tmp_path / "a") == results(tmp_path / "b")


def test_floats_beside_integers_need_a_divisor(train, tmp_path):
    for index in range(40):
        images = FLOATS if index == 33 else PIXELS.astype("uint8")
        write_file(tmp_path / f"{index:02}.h5", {"image": images, "label": LABELS})
    assert "33.h5: 'image' holds floats" in train(images="*.h5", expect=1).stderr
    refusal = "--validation: its images are floats"
    assert refusal in train("--validation=33.h5", images="00.h5", expect=1).stderr

    train("--epochs=1", images="00.h5")
    assert refusal in train("--predict=-", "--validation=33.h5", expect=1).stderr
    rows = [
        [json.loads(line)["probabilities"] for line in job.stdout.splitlines()]
        for job in (
            train("--predict=-", images="00.h5"),
            train("--predict=-", "--divisor=1", images="33.h5"),
        )
    ]
    np.testing.assert_allclose(*rows, rtol=1e-5)
