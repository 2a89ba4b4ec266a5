"""The harness sees sanitizer reports that no exit status shows, and unexpected skips."""

import signal
import sys
from contextlib import closing

import pytest

from tests.harness.paths import ROOT
from tests.harness.processes import Processes, sanitizer_environment


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        ("static void *volatile p; for (int i = 0; i < 9; i++) p = __builtin_malloc(8);", "leaks"),
        ("volatile int most = __INT_MAX__; return most + 1 == most + most;", "integer overflow"),
    ],
)
def test_a_grandchilds_report_is_found(run, tmp_path, body, finding):
    (tmp_path / "faulty.c").write_text(f"int main(void) {{ {body} }}")
    run("cc", "-w", "-fno-builtin", "-fsanitize=address,undefined", "faulty.c", "-o", "faulty")
    with closing(Processes(logs=tmp_path, cwd=tmp_path)) as processes:
        processes.run("sh", "-c", "./faulty; exit 0", env=sanitizer_environment(tmp_path))
    assert finding in "".join(processes.sanitizer_reports())


SKIPS = {
    "test_body.py": """
def test_expected(): pytest.skip("cannot mount with FUSE")
def test_body(): pytest.skip("lazy")
def test_subtest(subtests):
    with subtests.test(): pytest.skip("test_x: a_case")
@pytest.mark.skip(reason="marked")
def test_mark(): pass""",
    "test_module.py": 'pytest.skip("all of it", allow_module_level=True)',
}


def test_ci_fails_on_just_the_skips_that_it_does_not_expect(run, tmp_path):
    for name, text in SKIPS.items():
        (tmp_path / name).write_text(f"import pytest\n{text}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", f"--basetemp={tmp_path}/t"]
    env = {"PYTHONPATH": str(ROOT), "EXPECTED_SKIPS": str(ROOT / ".ci/expected-skips.txt")}
    run(*command, "test_body.py::test_expected", env=env)
    listed = run(*command, "--numprocesses=1", env=env, expect=1).stdout.split("FAILED: skips")[1]
    reasons = [line.split(": ", 1)[1] for line in listed.splitlines() if line.startswith("test_")]
    assert sorted(reasons) == ["all of it", "lazy", "marked", "test_x: a_case"]


def test_a_frozen_program_is_still_asked_to_stop(start):
    frozen = start("sleep", 1000)
    frozen.send_signal(signal.SIGSTOP)
    frozen.close()
    assert frozen.returncode == -signal.SIGTERM
