"""Code shared by the tests and the benchmarks. tests/conftest.py offers it as fixtures."""

import sys

from tests.harness import aws, paths

# On import, so that it holds for conftest.py, the benchmarks and all that they start.
aws.isolate()
sys.path.append(str(paths.ROOT / "client/python"))
