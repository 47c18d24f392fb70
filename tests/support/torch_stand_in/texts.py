"""Makes torch's headers, CMake package and metadata those of a ROCm build."""

import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tests.support.torch_stand_in.versions import HIP, LABELLED, ROCM, TORCH

# These are the headers that PyTorch's tools/amd_build/build_amd.py translates.
_TRANSLATED = ("c10/cuda", "ATen/cuda", "ATen/native/cuda", "ATen/native/*/cuda", "THC", "torch")
_HIPIFY = """
import sys
utils, include, *patterns = sys.argv[1:]
sys.path.append(utils)
from hipify.hipify_python import hipify
hipify(include, output_directory=include, includes=patterns, ignores=["*/hip/*"], hip_clang_launch=True)
"""
# PyTorch's cmake/Dependencies.cmake hands these on to whatever links to torch_hip.
_HIP_TARGETS = (
    "hip::amdhip64;MIOpen;hiprtc::hiprtc;roc::hipblas;roc::rocblas;hip::hipfft;hip::hiprand;"
    "roc::hipsparse;roc::hipsolver;roc::hipblaslt;roc::rocsolver"
)
_HIP_OPTIONS = (
    "-fPIC;-D__HIP_PLATFORM_AMD__=1;-DCUDA_HAS_FP16=1;-DUSE_ROCM;-D__HIP_NO_HALF_OPERATORS__=1;"
    "-D__HIP_NO_HALF_CONVERSIONS__=1;-DTORCH_HIP_VERSION=702;-DHIPBLAS_V2"
)


def translate(tree: Path) -> None:
    _translate_headers(tree / "torch")
    _translate_cmake_package(tree / "torch" / "share" / "cmake")
    _relabel(tree)


def _translate_headers(torch: Path) -> None:
    include = torch / "include"
    patterns = [include / folder / "*" for folder in _TRANSLATED]
    command: list[str | Path] = [sys.executable, "-IBc", _HIPIFY, torch / "utils", include, *patterns]
    subprocess.run(command, check=True, capture_output=True)
    settings = {
        r"(define AT_(CUDNN|CUSPARSELT)_ENABLED\(\)) 1": r"\1 0",
        r"(define AT_ROCM_ENABLED\(\)) 0": r"\1 1",
    }
    _edit(include / "ATen" / "hip" / "HIPConfig.h", settings)
    # CMake writes these two, and only for the kind of GPU that it builds for.
    (include / "ATen" / "cuda" / "CUDAConfig.h").unlink()
    (include / "c10" / "cuda" / "impl" / "cuda_cmake_macros.h").unlink()


def _translate_cmake_package(cmake: Path) -> None:
    switches = {
        r"if \(OFF\)(?=\n.*LoadHIP)": "if (ON)",
        r"if\(ON\)(?=\n.*public/cuda.cmake)": "if(OFF)",
    }
    _edit(cmake / "Caffe2" / "Caffe2Config.cmake", switches)
    _edit(cmake / "Torch" / "TorchConfig.cmake", {r"if\(ON\)(?=\n  if\(MSVC\))": "if(OFF)"})
    names = {"(c10|torch)_cuda": r"\1_hip"}
    links = {
        '"c10;torch::cudart"': '"c10;hip::amdhip64"',
        '"torch::cudart;(.*)"': rf'"\1;{_HIP_TARGETS}"',
        '"USE_NVSHMEM;USE_C10D_NCCL"': f'"USE_C10D_NCCL"\n  INTERFACE_COMPILE_OPTIONS "{_HIP_OPTIONS}"',
    }
    _edit(cmake / "Caffe2" / "Caffe2Targets.cmake", names | links)
    _edit(cmake / "Caffe2" / "Caffe2Targets-release.cmake", names)


def _relabel(tree: Path) -> None:
    versions = {
        "__version__ = .*": f"__version__ = '{LABELLED}'",
        "(cuda: .* = ).*": r"\1None",
        "(hip: .* = ).*": rf"\1'{HIP}'",
        "(rocm: .* = ).*": rf"\1'{ROCM}.0'",
    }
    _edit(tree / "torch" / "version.py", versions)
    info = (tree / f"torch-{TORCH}.dist-info").rename(tree / f"torch-{LABELLED}.dist-info")
    metadata = {
        "\nVersion: .*": f"\nVersion: {LABELLED}",
        "\nSummary: .*": "\nSummary: A stand-in for ROCm's torch, which can launch no kernel",
        "\nRequires-Dist: (cuda|nvidia|triton).*": "",
    }
    _edit(info / "METADATA", metadata)


def _edit(path: Path, replacements: Mapping[str, str]) -> None:
    text = path.read_text()
    for pattern, replacement in replacements.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{path} has no match for {pattern}"
    path.write_text(text)
