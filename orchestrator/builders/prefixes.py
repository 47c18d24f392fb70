"""Installs conda-forge packages into cached folders."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.builders.packages import Package, fetch_all, read_packages, solve
from orchestrator.cache import Cache
from orchestrator.support import console, files
from orchestrator.support.errors import MachineError
from orchestrator.support.machine import require_disk
from orchestrator.support.resources import code_digest

# An installed package takes about this many times its archive.
_GROWTH = 5
_RECIPE = "builders/prefixes.py"
_COMMON_TERMINALS = ("xterm", "screen", "tmux", "linux", "vt100", "dumb")


def install(packages: Sequence[Package], folder: Path, cache: Cache, title: str, *, seen_at: str) -> None:
    """Install the packages into `folder`. Their scripts and configuration files will name `seen_at`."""
    import asyncio

    import rattler

    async def link(archives: list[Path], unpacked: Path) -> None:
        records = await asyncio.gather(*map(rattler.RepoDataRecord.from_package_archive, archives))
        await rattler.install(
            records,
            target_prefix=folder,
            cache_dir=unpacked,
            show_progress=False,
            execute_link_scripts=False,
            alternative_target_prefix=seen_at,
        )

    size = sum(package.size for package in packages)
    require_disk(folder.parent, size * (_GROWTH + 1), title)
    with console.step(f"install {title}") as step, tempfile.TemporaryDirectory(dir=folder.parent) as unpacked:
        step.note = console.size_text(size)
        archives = fetch_all(packages, cache, step)
        try:
            asyncio.run(link(archives, Path(unpacked)))
        except rattler.exceptions.InstallerError as failure:
            hint = "Check the free disk space, then run the command again."
            raise MachineError(f"Could not install {title}.", hint, output=str(failure)) from None
        _keep_licences(packages, Path(unpacked), folder)


def _keep_licences(packages: Sequence[Package], unpacked: Path, folder: Path) -> None:
    """Install each package's licences, which conda does not. Repair puts them beside what it vendors."""
    for package in packages:
        stem = package.file_name.removesuffix(".conda").removesuffix(".tar.bz2")
        for licences in unpacked.glob(f"{stem}*/info/licenses"):
            shutil.copytree(licences, folder / "share" / "licenses" / package.name, dirs_exist_ok=True)


def remove_unread_files(prefix: Path) -> None:
    """Remove the manuals and the rare terminals. They are half of the files, and each run checks all."""
    for manuals in ("man", "doc", "info"):
        files.remove(prefix / "share" / manuals)
    for terminal in prefix.glob("share/terminfo/*/*"):
        if not terminal.name.startswith(_COMMON_TERMINALS):
            terminal.unlink()


def toolchain_entry(cache: Cache, name: str, inputs: object, fill: Callable[[Path], object]) -> Path:
    """Return a read-only tree. `inputs` must include the digest of any code that changes its files."""
    return _read_only_entry(cache, f"{name}-{files.digest_of(inputs, code_digest(_RECIPE))}", fill)


def _read_only_entry(cache: Cache, key: str, fill: Callable[[Path], object]) -> Path:
    def fill_and_make_readable(folder: Path) -> None:
        fill(folder)
        files.make_readable(folder)

    return cache.entry("toolchains", key, fill_and_make_readable, by_content=False)


def resolved(specs: Sequence[str], cache: Cache, *, refresh: bool = False) -> list[Package]:
    """Return the packages for the user's `conda` list, which is solved once and again on `--refresh`."""

    def fill(folder: Path) -> None:
        with console.step(f"resolve {', '.join(specs)}"):
            (folder / "packages.txt").write_text("".join(f"{package}\n" for package in solve(specs, cache)))

    entry = cache.entry("projects", f"conda-{files.digest_of(sorted(specs))}", fill, fresh=refresh)
    return read_packages((entry / "packages.txt").read_text())


def user_prefix(packages: Sequence[Package], cache: Cache, *, seen_at: str | None) -> Path:
    """Install the user's packages. `seen_at` is where a container mounts them, or None without one."""
    key = f"conda-{files.digest_of(packages, seen_at or cache.root, code_digest(_RECIPE))}"

    def fill(folder: Path) -> None:
        prefix = folder / "prefix"
        title = f"{len(packages)} conda-forge packages"
        final_path = seen_at or str(cache.path("toolchains", key) / "prefix")
        install(packages, prefix, cache, title, seen_at=final_path)
        # With these on a link line, a wheel would need a newer C++ runtime than manylinux promises.
        for library in (prefix / "lib").glob("*.so"):
            if re.fullmatch(r"lib(stdc\+\+|gcc_s)\.so", library.name):
                library.unlink()

    return _read_only_entry(cache, key, fill) / "prefix"
