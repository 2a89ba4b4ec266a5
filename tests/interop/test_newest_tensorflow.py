"""The tests of TensorFlow's client, at length and with the newest TensorFlow."""

import os
import sys

import pytest

from tests.harness.paths import ROOT

NEWEST = ROOT / os.environ.get("MILLRACE_VENV_NEWEST", ".venv-newest")


def check_passes(run, python, tmp_path, *tests, **environment):
    command = [python, "-m", "pytest", "--tb=short", f"--basetemp={tmp_path}/tests", *tests]
    ended = run(*command, cwd=ROOT, env=environment, timeout=1500, expect=None)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.parametrize(
    "part", ["service_datasets", "service_jobs", "service_faults", "image_pipelines"]
)
def test_the_newest_client_is_served(part, run, tmp_path):
    requirements = ROOT / "tests/interop/requirements-newest.txt"
    run(ROOT / "tools/scripts/make-venv.sh", NEWEST, requirements, timeout=1200)
    check_passes(run, NEWEST / "bin/python", tmp_path, f"tests/tensorflow/test_{part}.py")


def test_many_random_pipelines_and_a_large_array(run, tmp_path):
    tests = ["tests/tensorflow/test_service_datasets.py", "-k", "random or large", "--timeout=1400"]
    sizes = {"MILLRACE_TF_PIPELINES": "1500", "MILLRACE_TF_ARRAY_MB": "100"}
    check_passes(run, sys.executable, tmp_path, *tests, **sizes)
