"""Checks the layers of docs/architecture.md. Run it in the root of the tree, with the build folder.

Each line of its output names an include or a library that breaks a rule.
"""

import graphlib
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The other top folders that each may include. Any may include the code generated from proto/.
MAY_USE = {
    "common": [],
    "dispatcher": ["common"],
    "worker": ["common"],
    "client": ["common"],
    "trainer": ["common", "client"],
    "tools": ["common", "client"],
}

# The parts of each top folder, lowest first. A part may include only those before it.
# "*" is the folder's other files.
LAYERS = {
    "common": "base array order storage program format net rpc daemon",
    "dispatcher": "core rpc tensorflow status *",
    "worker": "engine read health tensorflow *",
    "client": "core millrace.h job batch transport run *",
    "trainer": "model backend keras export ranks settings report checkpoint model_dir setup modes "
    "run *",
    "tools": "* cluster files hdf5 preview sagemaker serve",
}

# Other projects' headers that only one folder may include.
CONFINED = {r"grpc(pp)?/.*": "common/rpc", r"mpi(-ext)?\.h": "trainer/ranks"}

IMAGE_CODECS = "jpeg|turbojpeg|png|gif|webp"
MPI_AND_CUDA = "mpi|cuda|cudnn|cublas|nccl"
MAY_NOT_LINK = {
    "bin/millrace-dispatcher": f"{IMAGE_CODECS}|{MPI_AND_CUDA}",
    "bin/millrace-worker": MPI_AND_CUDA,
    "lib/libmillrace.so": f"{IMAGE_CODECS}|{MPI_AND_CUDA}",
}

SOURCE_ENDINGS = {".c", ".h", ".cc", ".cu"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.*?)[">]')


class Include(NamedTuple):
    source: Path
    line: int
    header: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.header}"


def read_includes(source: Path) -> Iterator[Include]:
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = source.parent / match[1]
            header = beside if '"' in match[0] and beside.exists() else match[1]
            yield Include(source, number, Path(os.path.normpath(header)))


def layer_of(path: Path) -> int | None:
    top, part, *deeper = path.parts
    layers = LAYERS[top].split()
    name = part if deeper or part in layers else "*"
    return layers.index(name) if name in layers else None


def broken_rule(include: Include) -> str | None:
    source, header = include.source, include.header
    for pattern, folder in CONFINED.items():
        if re.fullmatch(pattern, str(header)) and not source.is_relative_to(folder):
            return f"only {folder} may"
    top, other = source.parts[0], header.parts[0]
    if other not in [*MAY_USE, "tests"]:
        return None
    if other != top:
        return None if other in MAY_USE[top] else f"{top}/ may not use {other}/"
    if (layer_of(header) or 0) > (layer_of(source) or 0):
        return f"that is a higher layer of {top}/ ({LAYERS[top]})"
    return None


def circles(includes: list[Include]) -> Iterator[str]:
    """Between folders that lie side by side. A folder and its subfolders may include each other,
    as an interface and its implementations do."""
    uses: dict[Path, dict[Path, Include]] = defaultdict(dict)
    for include in includes:
        folders = include.source.parent, include.header.parent
        for depth, (one, other) in enumerate(zip(*(f.parts for f in folders), strict=False)):
            if one != other:
                parent = Path(*folders[0].parts[:depth])
                uses[parent / one].setdefault(parent / other, include)
                break
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        for used, user in zip(circle, circle[1:], strict=False):
            yield f"{uses[user][used]}: {user} and {used} are in a circle"


def source_faults() -> Iterator[str]:
    allowed = []
    for top in MAY_USE:
        for source in sorted(p for p in Path(top).rglob("*") if p.suffix in SOURCE_ENDINGS):
            if layer_of(source) is None:
                yield f"{source}: it is in no layer; see LAYERS in {sys.argv[0]}"
                continue
            for include in read_includes(source):
                if rule := broken_rule(include):
                    yield f"{include}: {rule}"
                else:
                    allowed.append(include)
    yield from circles(allowed)


def link_faults(build: Path) -> Iterator[str]:
    for name, libraries in MAY_NOT_LINK.items():
        headers = subprocess.check_output(["objdump", "-p", build / name], text=True)
        for library in re.findall(rf"NEEDED\s+(lib(?:{libraries})\S*)", headers):
            yield f"{build / name}: it may not link {library}"


def main() -> int:
    faults = [*source_faults(), *link_faults(Path(sys.argv[1]))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
