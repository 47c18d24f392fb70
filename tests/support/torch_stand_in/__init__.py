"""A stand-in for ROCm's torch, made from PyPI's CUDA build and the portable builder's ROCm 7.2.

Extensions compile, link, load and compute on the CPU with it. It has no kernels for AMD's GPUs and never
sees a GPU. Like the portable builder's HIP runtime, it loads only in that builder's Pythons.
"""

from pathlib import Path
from typing import Literal

from orchestrator.builders.portable.compiler import compiler_prefix
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.stand_ins import runtime_with_stand_ins
from orchestrator.builders.portable.system import system_folder
from orchestrator.builders.prefixes import toolchain_entry
from orchestrator.cache import Cache
from orchestrator.support import console, files
from tests.support.torch_stand_in import binaries, layouts, texts
from tests.support.torch_stand_in.versions import ROCM, TORCH, TORCH_SHA256
from tests.support.torch_stand_in.wheels import unpack_from_pypi

Layout = Literal["bundled", "sdk"]


def torch_stand_in(cache: Cache, layout: Layout = "bundled") -> Path:
    """Return a folder for `torch.find-links`, with torch 2.11 for CPython 3.12 and ROCm 7.2.

    `bundled` is PyTorch's layout through ROCm 7.2, with ROCm's libraries in torch/lib. `sdk` is the later
    one, in which torch requires AMD's pip packages. The folder stays for as long as `cache` is open.
    """
    release = Release(ROCM)
    assert release.debian
    rocm = runtime_with_stand_ins(cache, release, list(release.debian.libraries)) / "lib"
    system = system_folder(cache, release.debian)

    def fill(folder: Path) -> None:
        with console.step("make a stand-in for ROCm's torch"), cache.scratch() as tree:
            unpack_from_pypi(f"torch=={TORCH}", TORCH_SHA256, tree)
            texts.translate(tree)
            binaries.translate(tree / "torch", compiler_prefix(cache, release))
            layouts.write_for_pip_sdk(tree, rocm, folder / "sdk")
            layouts.write_with_rocm_inside(tree, rocm, system, folder / "bundled")

    recipe = [files.sha256_of(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    inputs = [recipe, rocm.parents[1].name, system.parent.name]
    return toolchain_entry(cache, "torch-stand-in", inputs, fill) / layout
