"""Runs a script as Python itself would, but with the same names for temporary files in each run.

Usage: backend_process.py SCRIPT ARGUMENT...

Backends build in temporary folders, and a project can write such a path into its wheel, as in a .pc file.
This runs in the cell's own Python, which may be as old as 3.8.
"""

import sys
import tempfile
from pathlib import Path


def main() -> None:
    del sys.argv[0]
    if not getattr(sys.flags, "safe_path", False):
        # Python has put this file's folder there.
        del sys.path[0]
    # tempfile has no public way to choose its names. It still passes over a name that is taken.
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    path = sys.argv[0]
    exec(compile(Path(path).read_bytes(), path, "exec"), {"__name__": "__main__", "__file__": path})


if __name__ == "__main__":
    main()
