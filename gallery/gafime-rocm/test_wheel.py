"""The sdist has no tests, so this is the gallery's own."""

import ctypes
from pathlib import Path

import gafime_rocm


def test_the_library_finds_a_gpu_only_where_there_is_one():
    [path] = [path for path in gafime_rocm.library_candidates() if path.exists()]
    assert ctypes.CDLL(str(path)).gafime_rocm_available() == Path("/dev/kfd").exists()
