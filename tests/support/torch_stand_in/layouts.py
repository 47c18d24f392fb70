"""The two ways in which PyTorch's scripts in .ci/manywheel give torch its ROCm."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.builders.tools import patchelf
from orchestrator.rocm.libraries import stem
from orchestrator.support import files
from tests.support.torch_stand_in.binaries import linkage_of
from tests.support.torch_stand_in.versions import ROCM
from tests.support.torch_stand_in.wheels import describe, pack

_CORE = ("libamdhip64", "libhsa-runtime64", "libamd_comgr", "libhiprtc", "librocm-core", "libroctx64")
_MATH = (
    *("libMIOpen", "libhipblas", "libhipblaslt", "libhipfft", "libhiprand", "libhipsolver", "libhipsparse"),
    *("librccl", "librocblas", "librocfft", "librocrand", "librocsolver", "librocsparse"),
)
_SYSTEM = ("libnuma", "libelf", "libtinfo", "libdrm", "libdrm_amdgpu")
_NEEDS = {"libc10_hip.so": ("libamdhip64",), "libtorch_hip.so": ("libamdhip64", "libhiprtc", *_MATH)}

_SDK_VERSION = f"{ROCM}.0"
_SDK_FOLDERS = ("_rocm_sdk_core/lib", "_rocm_sdk_core/lib/rocm_sysdeps/lib", "_rocm_sdk_libraries/lib")
_SDK_REQUIREMENT = f"Requires-Dist: rocm[libraries]=={ROCM}.*\n"
_BACKEND = """\
import glob, shutil

def build_wheel(folder, *_, **__):
    [name] = glob.glob("*.whl")
    shutil.copy(name, folder)
    return name
"""
_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def write_for_pip_sdk(tree: Path, rocm: Path, folder: Path) -> None:
    """Write a torch that holds no ROCm, and the packages of AMD's that it requires."""
    _write_sdk_wheel("rocm_sdk_core", _find(_CORE, rocm), folder)
    _write_sdk_wheel("rocm_sdk_libraries", _find(_MATH, rocm), folder)
    _write_rocm_source_archive(folder)

    for name, stems in _NEEDS.items():
        options = []
        for needed in _find(stems, rocm):
            options += ["--add-needed", needed.name]
        patchelf(*options, tree / "torch" / "lib" / name)
    for library in tree.glob("torch/lib/*.so*"):
        _set_run_path(library, [f"$ORIGIN/../../{each}" for each in _SDK_FOLDERS] + ["$ORIGIN"])
    for module in tree.glob("torch/*.so"):
        _set_run_path(module, ["$ORIGIN", "$ORIGIN/lib"])
    [metadata] = tree.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("Requires-Dist", _SDK_REQUIREMENT + "Requires-Dist", 1))
    pack(tree, folder)


def write_with_rocm_inside(tree: Path, rocm: Path, system: Path, folder: Path) -> None:
    """Turn what `write_for_pip_sdk` left in `tree` into a torch that has ROCm's libraries in torch/lib.

    Each copy keeps its soname, and loses the version in its file name. So no run path of an extension
    finds it, and the extension shares it only if torch was loaded first.
    """
    new_names = {}
    for library in [*_find(_CORE + _MATH, rocm), *_find(_SYSTEM, system)]:
        new_names[library.name] = f"{stem(library.name)}.so"
        shutil.copyfile(library, tree / "torch" / "lib" / new_names[library.name])
    for library in tree.glob("torch/lib/*.so*"):
        _replace_needs(library, new_names)
        _set_run_path(library, ["$ORIGIN"])
    [metadata] = tree.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace(_SDK_REQUIREMENT, ""))
    pack(tree, folder)


def _find(stems: Sequence[str], folder: Path) -> list[Path]:
    """Return each library under its soname, which is the shortest of its names that have a version."""
    return [min(folder.glob(f"{each}.so.*")) for each in stems]


def _set_run_path(library: Path, folders: Sequence[str]) -> None:
    patchelf("--force-rpath", "--set-rpath", ":".join(folders), library)


def _replace_needs(library: Path, new_names: Mapping[str, str]) -> None:
    options = []
    for soname in linkage_of(library).needed:
        if soname in new_names:
            options += ["--replace-needed", soname, new_names[soname]]
    if options:
        patchelf(*options, library)


def _write_sdk_wheel(name: str, libraries: Sequence[Path], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        files.write_text(tree / f"_{name}" / "__init__.py", "")
        (tree / f"_{name}" / "lib").mkdir()
        for library in libraries:
            copy = shutil.copyfile(library, tree / f"_{name}" / "lib" / library.name)
            _set_run_path(copy, ["$ORIGIN", "$ORIGIN/../../_rocm_sdk_core/lib"])
        describe(tree, name, _SDK_VERSION, "py3-none-linux_x86_64")
        pack(tree, folder)


def _write_rocm_source_archive(folder: Path) -> None:
    """AMD publishes the package that requires the others only as a source archive."""
    name = f"rocm-{_SDK_VERSION}"
    requirements = [
        f"Requires-Dist: rocm-sdk-core=={_SDK_VERSION}",
        "Provides-Extra: libraries",
        f'Requires-Dist: rocm-sdk-libraries=={_SDK_VERSION}; extra == "libraries"',
    ]
    with tempfile.TemporaryDirectory() as scratch:
        tree, source = Path(scratch, "tree"), Path(scratch, name)
        describe(tree, "rocm", _SDK_VERSION, "py3-none-any", requirements)
        pack(tree, source)
        files.write_text(source / "backend.py", _BACKEND)
        files.write_text(source / "pyproject.toml", _PYPROJECT)
        shutil.make_archive(str(folder / name), "gztar", scratch, name)
