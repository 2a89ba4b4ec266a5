"""The client's schemas, Python's bindings and the manual have exactly the ops of the table."""

from tests.harness import op_reference


def test_what_comes_from_the_op_table_is_current(run, build):
    listing = run(build / "tests/tensorflow/op_list").stdout
    for path, text in op_reference.generate(listing):
        assert path.read_text() == text, f"{path.name} is out of date: run `make op-list`"
