"""A model file on which libhdf5 spins. It takes the guard's five CPU-seconds."""

import re

from tests.harness import trials


def test_a_file_that_stalls_libhdf5_is_named(run, tmp_path):
    trials.write_damaged_model(tmp_path / "bad.h5", stalls=True)
    done = run("millrace-trainer", "--model=bad.h5", "--images_labels=unread", expect=1)
    assert re.search("error: .*bad.h5: .*(damaged|no model)", done.stderr)
