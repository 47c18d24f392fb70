"""Gives torch's libraries the names, symbols and needs of a ROCm build, and cuts them off from NVIDIA's."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.builders.portable.llvm import compile_c, run_tool
from orchestrator.builders.tools import patchelf
from orchestrator.rocm.libraries import family
from orchestrator.wheel.formats.blob import open_blob
from orchestrator.wheel.formats.elf import Linkage, read_elf

NO_DEVICE = "libstand_in_no_device.so"
"""It answers every call that torch makes to NVIDIA's libraries with CUDA's error for "no device"."""

_ONLY_FOR_NVIDIA = ("bin/ptxas", "lib/libtorch_cuda_linalg.so", "lib/libcaffe2_nvrtc.so")
_RENAMED = {"libc10_cuda.so": "libc10_hip.so", "libtorch_cuda.so": "libtorch_hip.so"}
_NVIDIA_FUNCTION = re.compile(r"(__)?(cu|p?nccl|nv)\w+")
# A C++ symbol holds the types of its parameters, each after its length.
_HIP_TYPES = {
    "11CUstream_st": "12ihipStream_t",
    "10CUevent_st": "11ihipEvent_t",
    "9cudaError": "10hipError_t",
    "14cudaMemcpyKind": "13hipMemcpyKind",
    "21cudaStreamCaptureMode": "20hipStreamCaptureMode",
}
_CUDA_TYPE = re.compile("|".join(_HIP_TYPES))


def linkage_of(library: Path) -> Linkage:
    with open_blob(library) as blob:
        return read_elf(blob).linkage


def translate(torch: Path, compiler: Path) -> None:
    for name in _ONLY_FOR_NVIDIA:
        (torch / name).unlink()
    for old, new in _RENAMED.items():
        (torch / "lib" / old).rename(torch / "lib" / new)
    libraries = sorted(torch.glob("lib/*.so"))
    with tempfile.TemporaryDirectory() as scratch:
        _write_no_device(torch / "lib" / NO_DEVICE, libraries, compiler, Path(scratch))
        for library in libraries:
            _rename_symbols(library, compiler, Path(scratch))
            _rename_needs(library)


def _symbols(library: Path, compiler: Path, *options: str) -> list[str]:
    return run_tool(compiler, "llvm-nm", "--dynamic", "--just-symbol-name", *options, library).split()


def _is_nvidias(soname: str) -> bool:
    return family(soname) == "cuda" or soname.startswith(("libcu", "libnv"))


def _write_no_device(path: Path, users: Sequence[Path], compiler: Path, scratch: Path) -> None:
    functions, versions = set(), set()
    for user in users:
        for symbol in _symbols(user, compiler, "--undefined-only", "--no-weak"):
            name = symbol.partition("@")[0]
            if _NVIDIA_FUNCTION.fullmatch(name):
                functions.add(name)
        versions |= {need.version for need in linkage_of(user).versions if _is_nvidias(need.library)}
    source = "".join(f"long {name}(void) {{ return 100; }}\n" for name in sorted(functions))
    # The loader wants each version to exist, and then accepts a function that has none.
    script = scratch / "versions.map"
    script.write_text("".join(f"{version} {{}};\n" for version in sorted(versions)))
    options = ("-shared", f"--soname={path.name}", f"--version-script={script}")
    run_tool(compiler, "ld.lld", *options, compile_c(compiler, source, scratch), "-o", path)


def _rename_symbols(library: Path, compiler: Path, scratch: Path) -> None:
    lines = []
    for symbol in _symbols(library, compiler):
        renamed = _CUDA_TYPE.sub(lambda found: _HIP_TYPES[found[0]], symbol)
        if renamed != symbol:
            lines.append(f"{symbol} {renamed}\n")
    if lines:
        (scratch / "symbols.txt").write_text("".join(lines))
        patchelf("--rename-dynamic-symbols", scratch / "symbols.txt", library)


def _rename_needs(library: Path) -> None:
    options = ["--set-soname", library.name]
    for soname in linkage_of(library).needed:
        if _is_nvidias(soname):
            options += ["--replace-needed", soname, NO_DEVICE]
        elif soname in _RENAMED:
            options += ["--replace-needed", soname, _RENAMED[soname]]
    patchelf(*options, library)
