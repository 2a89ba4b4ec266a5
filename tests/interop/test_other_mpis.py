"""The tests of ranks again with conda-forge's Open MPI 5, and the trainer under MPICH's mpiexec."""

import os
import sys

import pytest

from tests.harness import conda
from tests.harness.paths import ROOT, program
from tests.harness.training import SMALL

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="mounting needs root")

# The loader's cache gets a folder with libmpi alone, which then turns into libmpi's own folder.
REPLACE_DEBIANS = """
mkdir bin lib && ln -s "$MPI"/lib/libmpi.so.40 lib/ && ln -s "$MPI"/bin/{mpirun,prted} bin/
ln -s /nowhere bin/orted && mount -t overlay -o "lowerdir=$PWD/bin:/usr/bin" mpi /usr/bin
ldconfig -X -i -C cache "$PWD/lib" && mount --bind cache /etc/ld.so.cache
rm -r lib && ln -s "$MPI"/lib lib
"""


@pytest.fixture(scope="module")
def open_mpi_5():
    return conda.install(conda.CACHE / "openmpi", "openmpi=5")


@pytest.fixture
def only_5(open_mpi_5, run):
    """Runs a command where Open MPI 5 is the system's, over ssh too."""

    def run_there(*command, **options):
        script = f'{REPLACE_DEBIANS} cd "{ROOT}"; exec "$@"'
        shell = ["unshare", "--mount", "bash", "-euc", script, "bash"]
        return run(*shell, *command, env={"MPI": str(open_mpi_5)}, **options)

    return run_there


@needs_root
def test_open_mpi_5_takes_the_place_of_debians(only_5, tmp_path):
    ask = 'mpirun --version; ldd "$0"; command -v orted || echo no orted'
    said = only_5("sh", "-c", ask, program("millrace-trainer")).stdout
    assert "(Open MPI) 5." in said and f"{tmp_path}/lib/libmpi.so.40" in said and "no orted" in said


@needs_root
@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    "tests",
    [
        "e2e/test_ranks.py",
        "e2e/test_ranks_hosts.py",
        "e2e/test_stopping.py",
        "e2e/test_python_launcher.py",
        "interop/test_launch_hosts.py",
        "interop/test_sagemaker.py -k one_group|sigterm|interface",
        "interop/test_spark.py -k cancelled|failure_is",
    ],
)
def test_open_mpi_5_passes(tests, only_5, tmp_path):
    words = [word.replace("|", " or ") for word in f"tests/{tests}".split()]
    command = [sys.executable, "-m", "pytest", "--tb=short", f"--basetemp={tmp_path}/t", *words]
    ended = only_5(*command, timeout=1400, expect=None)
    assert ended.returncode == 0, ended.stdout


def test_the_mpirun_of_5_joins_ranks_that_load_debians_library(open_mpi_5, train):
    path = {"PATH": f"{open_mpi_5}/bin:{os.environ['PATH']}"}
    assert "2 ranks on 1 host" in train("--cluster_size=2", "--epochs=1", env=path).stderr


def test_mpichs_tasks_do_not_each_train_a_model(run, small_data, tmp_path):
    mpiexec = conda.install(conda.CACHE / "mpich", "mpich") / "bin/mpiexec"
    job = [program("millrace-trainer"), "--images_labels", small_data, *SMALL]
    log = run(mpiexec, "-n", 2, *job, expect=1).stderr
    assert "PMI_SIZE says that 2 tasks were started" in log and "Open MPI's mpirun" in log
    assert not (tmp_path / "mnist_model").exists()
