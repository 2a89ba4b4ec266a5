"""Where the checkout, the built programs and the optional public data are."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MILLRACE_BUILD", "build")
SHARED = ROOT.parent / "shared"


def is_sanitized() -> bool:
    """Whether the programs are. The library beside them never is, so that Python can load it."""
    return re.search(rb"__[at]san_init", program("millrace-worker").read_bytes()) is not None


def program(name: str) -> Path:
    path = ROOT / "tools/launch" / name if name == "millrace-launch" else BUILD / "bin" / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built: run make")
    return path
