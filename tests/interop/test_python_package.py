"""Installing the Python package, as a wheel and from a git URL, into a new environment."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness import hdf5, installed, mpi, records
from tests.harness.order import epoch_order
from tests.harness.paths import BUILD, ROOT

# What the manylinux standard counts on every host to have.
EVERY_HOST = r"(ld-linux.*|lib(c|m|dl|rt|resolv|z|gcc_s|pthread|stdc\+\+|expat|atomic))\.so.*"
READ = """
import millrace
print([int(n) for batch in millrace.Dataset("train") for n in batch["id"]])
"""


@pytest.fixture
def install(run, tmp_path):
    def into_new_environment(*requirements):
        run(sys.executable, "-m", "venv", tmp_path / "env", timeout=300)
        python = tmp_path / "env/bin/python"
        run(python, "-m", "pip", "install", *requirements, timeout=1200)
        records.write_shards(tmp_path / "train", [70, 30], pixels=1)
        return python

    return into_new_environment


@pytest.fixture(scope="module")
def wheel(module_processes):
    installed.make(module_processes, "wheel", f"BUILD={BUILD}")
    (built,) = (BUILD / "wheel").glob("*-py3-none-manylinux*.whl")
    return built


def test_the_wheel_needs_only_numpy(install, wheel, run, tmp_path):
    python = install(wheel)
    assert run(python, "-c", READ).json() == epoch_order([70, 30])
    assert run(python, "-m", "millrace", "inspect", "train", "--json").json()["records"] == 100
    packages = {each["name"] for each in run(python, "-m", "pip", "list", "--format=json").json()}
    assert packages - {"pip", "setuptools"} == {"millrace", "numpy"}

    native = list(tmp_path.glob("env/lib/*/site-packages/millrace/_native/*/*"))
    linked = [Path(path) for path in re.findall(r"=> (\S+)", run("ldd", *native).stdout)]
    outside = {path.name for path in linked if not path.resolve().is_relative_to(tmp_path)}
    assert len(native) == 5 and [n for n in outside if not re.fullmatch(EVERY_HOST, n)] == []


def test_the_wheel_reads_hdf5(install, wheel, run, tmp_path):
    python = install(wheel)
    shutil.rmtree(tmp_path / "train")
    hdf5.write(tmp_path / "train/a.h5", {"id": range(70)}, compression="gzip")
    hdf5.write(tmp_path / "train/b.h5", {"id": range(70, 100)}, compression="szip")
    assert run(python, "-c", READ).json() == epoch_order([70, 30])
    assert run(python, "-m", "millrace", "inspect", "train", "--json").json()["records"] == 100


def test_type_checkers_see_the_installed_package(install, wheel, run, tmp_path):
    python = install(wheel)
    (tmp_path / "use.py").write_text(
        "import millrace\n"
        "steps = [millrace.transforms.decode_image(), millrace.transforms.resize(8, 8)]\n"
        "data = millrace.Dataset('a', {'x': millrace.Fixed(bytes)}, transforms={'x': steps})\n"
        "count: int = next(iter(data)).count\n"
        "millrace.transforms.flip('sideways')\n"
    )
    checked = run(sys.executable, "-m", "mypy", "--python-executable", python, "use.py", expect=1)
    assert re.findall(r"(?m)^use.py:(\d+): error", checked.stdout) == ["5"]


def test_ranks_come_from_mpi(install, wheel, run):
    python = install(wheel, "mpi4py==4.1.2")
    forget = "from mpi4py import MPI; import os; del os.environ['OMPI_COMM_WORLD_SIZE']\n"
    save = "import millrace; d = millrace.Dataset('train', batch_size=10)\n"
    save += "open(f'rank-{d.rank}', 'w').write(f'{len(d)} {d.peek()[\"id\"][0]}')"
    order = epoch_order([70, 30])
    for script in (save, forget + save):
        run("sh", "-c", "rm -f rank-*")
        run(*mpi.MPIRUN, "-n", 2, python, "-c", script)
        assert run("paste", "rank-0", "rank-1").stdout == f"5 {order[0]}\t5 {order[10]}\n"


def test_it_installs_from_a_git_url(install, run, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    run("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MILLRACE_BUILD", raising=False)
        python = install(f"git+{(tmp_path / 'clone').as_uri()}")
    shutil.rmtree(tmp_path / "clone")
    assert run(python, "-c", READ).json() == epoch_order([70, 30])
