"""Finds the files that jobs read besides the source and its headers."""

import glob
import os
import re

from . import compilers
from .command import MACRO_OPTIONS, PREFIX_MAPS
from .jobs import LABELS, Job


def tool_files(jobs: list[Job], headers: list[str]) -> list[str]:
    """Return the programs, and each file that an option names, such as a bitcode library."""
    words = []
    for job in jobs:
        words.append(compilers.on_path(job.words[0]))
        words += (
            job.without(*LABELS, *MACRO_OPTIONS).without_words(*job.starting_with(*PREFIX_MAPS)).words[1:]
        )
        if job.is_clang:
            words += _companions(job.words[0])
    candidates = []
    for word in dict.fromkeys(words):
        candidates += [word, *re.split("[=,@]", word)[1:]]
    files = [path for path in dict.fromkeys(candidates) if os.path.isfile(path)]
    known = {os.path.normpath(path) for path in headers}
    return [path for path in files if os.path.normpath(path) not in known]


def _companions(clang: str) -> list[str]:
    """Return the parts of clang that its jobs do not name. The portable builder's are pinned."""
    if compilers.belongs_to_the_portable_builder(clang):
        return []
    programs = os.path.dirname(os.path.realpath(clang))
    paths = []
    for pattern in ("lld", "../lib*/libclang-cpp.so*", "../lib*/libLLVM*.so*"):
        paths += sorted(map(os.path.realpath, glob.glob(f"{glob.escape(programs)}/{pattern}")))
    return paths
