"""A macro that the build defines still reaches the translated sources."""

import re
import runpy

import pytest

from orchestrator.build.hipify.macros import hide_macros
from orchestrator.build.hipify.sources import translate_sources
from orchestrator.build.hipify.translator import pinned_folder, pinned_translator
from orchestrator.cache import Cache
from orchestrator.matrix.hipify import Hipify

pytestmark = pytest.mark.slow

SOURCE = """\
#include "generated.h"
#ifdef USE_CUDA // USE_CUDA
ifdef
#endif
#  ifndef USE_CUDA
ifndef
#elif defined USE_CUDA && defined( USE_CUDA ) && \\
  USE_CUDA
value=USE_CUDA
#endif
#if CUDA_VERSION >= 700
recent
#endif
MAJOR_VERSION "USE_CUDA" HIP_CHECK(cufftGetProperty(PATCH_LEVEL)) __LINE__
"""
LAST_LINE = '"USE_CUDA" HIP_CHECK(hipfftGetProperty(hipLibraryPatchVersion)) 14'


@pytest.fixture(scope="module")
def translated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macros")
    (folder / "a.cpp").write_text(SOURCE)
    with Cache() as cache:
        translate_sources(folder, Hipify(), pinned_translator(cache))
        assert translate_sources(folder, Hipify(), pinned_translator(cache)).changed == []
    return folder


@pytest.mark.parametrize(
    ("options", "header", "wanted"),
    [
        ("", "", "ifndef MAJOR_VERSION"),
        ("-DUSE_CUDA -DCUDA_VERSION=12000 -DMAJOR_VERSION=3", "", "ifdef value=1 recent 3"),
        (
            "",
            "#define USE_CUDA 1\n#define CUDA_VERSION 12000\n#define MAJOR_VERSION 3",
            "ifdef value=1 recent 3",
        ),
        ("-DUSE_ROCM -DTORCH_HIP_VERSION=702", "", "ifdef value=1 recent MAJOR_VERSION"),
        ("-DUSE_CUDA=1 -DUSE_ROCM=0", "", "ifdef value=1 MAJOR_VERSION"),
        ("-DUSE_CUDA=0 -DUSE_ROCM=1", "", "ifdef value=1 MAJOR_VERSION"),
    ],
)
def test_either_name_takes_the_gpus_branch(translated, toolchain, options, header, wanted):
    (translated / "generated.h").write_text(f"{header}\n")
    output = toolchain.run("c++", "-Werror", "-E", "-P", *options.split(), "a.cpp", cwd=translated)
    assert " ".join(output.split()) == f"{wanted} {LAST_LINE}"


def test_every_other_macro_that_the_translator_renames_is_nvidias_or_torchs():
    with Cache() as cache:
        mappings = runpy.run_path(pinned_folder(cache) / "hipify/cuda_to_hip_mappings.py")
    names = [name for table in mappings["CUDA_TO_HIP_MAPPINGS"] for name in table]
    macros = [name for name in names if re.fullmatch("[A-Z_0-9]+", name) and hide_macros(name) == name]
    assert len(macros) > 100
    assert [name for name in macros if not name.startswith(("CU", "NV", "AT_"))] == []
