"""Code shared by the tests and the benchmarks. tests/conftest.py offers it as fixtures."""

from tests.harness import aws

# On import, so that it holds for conftest.py, the benchmarks and all that they start.
aws.isolate()
