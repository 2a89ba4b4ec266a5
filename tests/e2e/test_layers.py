"""The check of the layers in `make lint`, on small trees that break each of its rules."""

import sys

import pytest

from tests.harness.paths import ROOT

CHECK = ROOT / "tools/scripts/check_layers.py"
LINKED = ("bin/millrace-dispatcher", "bin/millrace-worker", "lib/libmillrace.so")
SOUND = {
    "common/rpc/glue.c": ['"common/base/log.h"', "<grpc/grpc.h>", '"proto/millrace.pb-c.h"'],
    "client/job/spec.h": ['"client/millrace.h"'],
    "client/reader.c": ['"client/job/spec.h"'],
    "trainer/ranks/ranks.c": ["<mpi.h>", '"client/millrace.h"'],
    "trainer/backend/backend.c": ['"trainer/backend/cpu/cpu.h"'],
    "trainer/backend/cpu/cpu.h": ['"trainer/backend/backend.h"', '"trainer/backend/simd/simd.h"'],
    "trainer/backend/simd/simd.h": ['"trainer/backend/plain/plain.h"'],
    "worker/read/scan.h": [],
}


@pytest.fixture
def check(run, build, tmp_path):
    """Gives the faults of SOUND with `sources` added, and with real programs as `linked` says."""

    def check(sources, linked=None, expect=1):
        for name, headers in (SOUND | sources).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("".join(f"#include {header}\n" for header in headers))
        for name in LINKED:
            link = tmp_path / "out" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(build / (linked or {}).get(name, "lib/libmillrace.so"))
        return run(sys.executable, CHECK, "out", expect=expect).stdout.splitlines()

    return check


def test_a_sound_tree_passes(check):
    assert check({}, expect=0) == []


@pytest.mark.parametrize(
    ("source", "header", "rule"),
    [
        ("dispatcher/main.c", '"worker/read/scan.h"', "dispatcher/ may not use worker/"),
        ("dispatcher/main.c", "<worker/read/scan.h>", "dispatcher/ may not use worker/"),
        ("common/base/log.c", '"client/millrace.h"', "common/ may not use client/"),
        ("worker/main.c", '"tests/support/trial.h"', "worker/ may not use tests/"),
        ("common/net/tls/probe.c", '"common/rpc/glue.h"', "a higher layer of common/"),
        ("worker/engine/op.c", '"../read/scan.h"', "a higher layer of worker/"),
        ("client/job/spec.c", '"client/reader.h"', "a higher layer of client/"),
        ("worker/main.c", "<grpc/support/log.h>", "only common/rpc may"),
        ("trainer/backend/cuda/sum.cu", "<mpi.h>", "only trainer/ranks may"),
    ],
)
def test_an_include_against_the_layers(check, source, header, rule):
    (fault,) = check({source: ["<stdio.h>", header]})
    assert fault.startswith(f"{source}:2: includes ")
    assert rule in fault


def test_a_folder_in_no_layer(check):
    (fault,) = check({"worker/misc/util.c": []})
    assert fault.startswith("worker/misc/util.c: it is in no layer")


def test_a_circle_of_three_folders(check):
    faults = check({"trainer/backend/plain/plain.h": ['"trainer/backend/cpu/cpu.h"']})
    assert all(fault.endswith("are in a circle") for fault in faults)
    assert sorted(fault.split(": ")[0] for fault in faults) == [
        "trainer/backend/cpu/cpu.h:2",
        "trainer/backend/plain/plain.h:1",
        "trainer/backend/simd/simd.h:1",
    ]


@pytest.mark.parametrize(
    ("name", "stand_in", "library"),
    [
        ("bin/millrace-dispatcher", "bin/millrace-worker", "libjpeg"),
        ("lib/libmillrace.so", "bin/millrace-worker", "libpng"),
        ("bin/millrace-worker", "bin/millrace-trainer", "libmpi"),
    ],
)
def test_a_library_that_may_not_be_linked(check, name, stand_in, library):
    faults = check({}, {name: stand_in})
    assert any(fault.startswith(f"out/{name}: it may not link {library}") for fault in faults)
