"""Shows the host how many compilers of a cell are at work, by one empty file for each."""

import os
from contextlib import suppress

from .paths import cell_folders

FOLDER = "compiling"


class Mark:
    """The compiler's script makes the file, so that a step which comes from the cache has none."""

    def __enter__(self) -> str:
        """Return the file's path."""
        self._path = ""
        for cell in cell_folders()[:1]:
            os.makedirs(f"{cell}/{FOLDER}", exist_ok=True)
            self._path = f"{cell}/{FOLDER}/{os.getpid()}-{os.urandom(4).hex()}"
        return self._path or os.devnull

    def __exit__(self, *_failure: object) -> None:
        with suppress(FileNotFoundError):
            os.remove(self._path)


def count(cell: str) -> tuple[int, int]:
    """Return how many of the build's calls are compiling, and with how many compilers in all."""
    try:
        names = os.listdir(f"{cell}/{FOLDER}")
    except FileNotFoundError:
        return 0, 0
    return len({name.partition("-")[0] for name in names}), len(names)
