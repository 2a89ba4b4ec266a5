"""`python -m millrace ...` runs the `millrace` command that came with the package."""

import os
import sys

from ._library import native_folder

if __name__ == "__main__":
    os.execv(native_folder() / "bin/millrace", ["millrace", *sys.argv[1:]])
