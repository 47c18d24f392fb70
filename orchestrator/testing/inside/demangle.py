"""Demangles names as the HIP runtime does for its log. Demanglers differ, so this one is the runtime's own.

Usage: demangle.py LIBRARY NAMES RESULT. Both files have one name in each line. Runs on Python 3.8 or later.
"""

import ctypes
import sys
from pathlib import Path


def main(library: str, names: str, result: str) -> None:
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    process = ctypes.CDLL(None)
    demangle = getattr(process, "__cxa_demangle", None) or ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    spellings = []
    for name in Path(names).read_bytes().splitlines():
        spellings.append(demangle(name, None, None, None) or name)
    Path(result).write_bytes(b"\n".join(spellings))


if __name__ == "__main__":
    main(*sys.argv[1:])
