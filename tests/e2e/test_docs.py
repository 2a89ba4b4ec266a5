"""The manual stays true to the programs."""

import re
import shlex

import numpy as np
import pytest

from tests.harness import png, records
from tests.harness.paths import BUILD, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SUBCOMMANDS = ["serve", "shutdown", "status", "read", "convert", "inspect", "cat", "hosts", "unit"]
SUBCOMMANDS += ["train", "preview"]
COMMANDS = ["millrace-dispatcher", "millrace-worker", "millrace-trainer", "millrace-launch"]
COMMANDS += [f"millrace {name}" for name in SUBCOMMANDS]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual(run, command):
    manual = "".join(page.read_text() for page in PAGES)
    flags = re.findall(r"(?m)^  (--\w+)", run(*command.split(), "--help").stdout)
    assert flags and [flag for flag in flags if not re.search(rf"{flag}\b", manual)] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def compile_example(run, tmp_path, source):
    """Builds ./sum with the manual's command."""
    page = (ROOT / "docs/library.md").read_text()
    (tmp_path / "sum.c").write_text(source)
    command = re.search(r"(?m)^cc .*", page)[0].replace("-Iclient", f"-I'{ROOT}/client'")
    words = [re.sub(r"(\$PWD/)?build/lib", str(BUILD / "lib"), w) for w in shlex.split(command)]
    run(*words, "-Wall", "-Werror")


def test_the_library_examples_run(tier, run, tmp_path):
    adding, describing = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "docs/library.md").read_text())
    records.write_shards(tmp_path / "train", [70, 30], pixels=3)
    compile_example(run, tmp_path, adding)
    assert run("./sum", tier.address).stdout == "the labels add up to 450\n"
    compile_example(run, tmp_path, describing)
    assert run("./sum", tier.address).stdout == "id: 1\nimage: 3\nlabel: 1\n"


def test_the_headers_example_runs(tier, run, tmp_path):
    lines = re.findall(r"(?m)^ \*     (.*\n)", (ROOT / "client/millrace.h").read_text())
    compile_example(run, tmp_path, "".join(lines))
    images = [png.encode(np.full((20 + i, 30, 3), 2 * i, np.uint8)) for i in range(70)]
    examples = (records.example({"image": [image], "label": [i]}) for i, image in enumerate(images))
    records.write_records(tmp_path / "train/a", examples)
    expected = [f"label {i}, first pixel's red {2 * i}" for i in range(70)]
    assert sorted(run("./sum", tier.address).stdout.splitlines()) == sorted(expected)
