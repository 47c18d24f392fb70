"""What a user's machine has: ROCm's runtime libraries, without the toolchain."""

from collections.abc import Collection
from pathlib import Path

from orchestrator.builders.debian.packages import DebianPackage
from orchestrator.builders.debian.pins import DebianPins
from orchestrator.builders.portable import from_debian
from orchestrator.builders.portable.from_conda import ROCM_LIBRARIES
from orchestrator.builders.portable.links import link
from orchestrator.builders.portable.releases import QUICKSTART, Release
from orchestrator.builders.portable.toolchain import MOUNT_POINT
from orchestrator.builders.prefixes import install, toolchain_entry
from orchestrator.cache import Cache
from orchestrator.support import files
from orchestrator.support.resources import code_digest


def runtime_root(cache: Cache, release: Release = QUICKSTART, to_load: Collection[str] = ()) -> Path:
    """Return a ROCm folder with the HIP runtime, and the math libraries among the sonames in `to_load`."""

    def fill(folder: Path) -> None:
        root = folder / "rocm"
        if pins := release.debian:
            from_debian.install(_debian_packages(pins, to_load), root, release, cache, "the HIP runtime")
            # Projects that load HIP by themselves ask for this name, which Debian keeps for developers.
            link(root / "lib" / "libamdhip64.so", min(root.glob("lib/libamdhip64.so.*")))
        else:
            _install_from_conda(root, release, cache)
        files.write_text(root / ".info" / "version", f"{release.version}\n")

    recipe = code_digest("builders/portable/runtime.py")
    inputs: list[object]
    if release.debian:
        inputs = [_debian_packages(release.debian, to_load), recipe, code_digest(*from_debian.RECIPE)]
    else:
        inputs = [release.conda_packages("runtime"), recipe, ROCM_LIBRARIES]
    return toolchain_entry(cache, f"portable-runtime-{release.name}", inputs, fill) / "rocm"


def _debian_packages(pins: DebianPins, to_load: Collection[str]) -> list[DebianPackage]:
    return pins.named([*pins.runtime, *pins.to_load(to_load)])


def _install_from_conda(root: Path, release: Release, cache: Cache) -> None:
    """Install the runtime, and keep only ROCm's libraries and those that they need."""
    conda, libraries = root.with_name("conda"), root / "lib"
    install(release.conda_packages("runtime"), conda, cache, "the HIP runtime", seen_at=MOUNT_POINT)
    libraries.mkdir(parents=True)
    waiting: list[Path] = []
    for glob in ROCM_LIBRARIES:
        waiting += conda.glob(f"lib/{glob.removesuffix('*')}.?")
    while waiting:
        library = waiting.pop()
        if library.exists() and not (libraries / library.name).exists():
            (libraries / library.name).hardlink_to(library.resolve())
            waiting += [library.with_name(name) for name in _needed_by(library)]
    files.remove(conda)


def _needed_by(library: Path) -> list[str]:
    from elftools.elf.elffile import ELFFile

    with library.open("rb") as stream:
        dynamic = ELFFile(stream).get_section_by_name(".dynamic")
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]  # type: ignore[union-attr]
