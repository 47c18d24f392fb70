"""GCC and gfortran, which are installed when a command first calls one of them.

Most builds never do, and GCC would add a quarter to their download. So a sandbox starts with only a small
script under each program's name. The script asks rocwheel through a named pipe, and waits until the real
program appears beside it. This also works in a sandbox that has no network.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.builders.packages import pinned
from orchestrator.builders.portable.compiler import compiler_inputs, compiler_prefix, gcc_folder
from orchestrator.builders.portable.links import hard_link_tree, link
from orchestrator.builders.portable.llvm import SYSROOT
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.prefixes import install, toolchain_entry
from orchestrator.cache import Cache
from orchestrator.support import files
from orchestrator.support.errors import RocwheelError
from orchestrator.support.machine import machine_error
from orchestrator.support.resources import code_digest

MOUNT_POINT = "/opt/gnu"
_SCRIPT = Path(__file__).with_name("overlay") / "gnu" / "install-and-run"
_PROGRAMS = ("gcc", "g++", "cpp", "gcc-ar", "gcc-nm", "gcc-ranlib", "gfortran")
_PINNED_SETS = ("gcc", "gfortran")
_STOP = "stop"
_UNUSED = ("include", "share", "lib/*.a", "lib/*.so", "lib/gcc/*/*/plugin", "lib/gcc/*/*/lib*san*")


def gnu_inputs() -> object:
    recipe = code_digest("builders/portable/gnu.py", "builders/portable/overlay/gnu")
    return [[pinned(name) for name in _PINNED_SETS], recipe]


@dataclass(frozen=True)
class GnuCompilers:
    folder: Path
    """A sandbox mounts this. Its `bin` has the scripts."""
    cache: Cache
    release: Release
    failures: list[RocwheelError] = field(default_factory=list)

    def answer_requests(self, pipe: int) -> None:
        with open(pipe, errors="replace", closefd=False) as requests:
            for line in requests:
                name = line.strip()
                if name == _STOP:
                    return
                if name in _PINNED_SETS and not any(self.folder.glob(f"{name}*")):
                    self._provide(name)

    def _provide(self, name: str) -> None:
        try:
            partial = self.folder.with_name(name)
            hard_link_tree(_gnu_prefix(name, self.cache, self.release), partial)
            partial.rename(self.folder / name)
        except (RocwheelError, OSError) as raised:
            self.failures.append(machine_error(raised) if isinstance(raised, OSError) else raised)
        finally:
            # This ends the scripts' wait, also after a failure.
            (self.folder / f"{name}.answered").touch()


@contextmanager
def gnu_compilers(cache: Cache, release: Release) -> Iterator[GnuCompilers]:
    """Yield a new folder with the scripts, and answer their requests until the block ends."""
    with cache.scratch() as scratch:
        compilers = GnuCompilers(scratch / "gnu", cache, release)
        link(scratch / "compiler", compiler_prefix(cache, release))
        script = compilers.folder / _SCRIPT.name
        files.write_text(script, _SCRIPT.read_text(), executable=True)
        for program in _PROGRAMS:
            link(compilers.folder / "bin" / program, script)
        requests = compilers.folder / "requests"
        os.mkfifo(requests)
        requests.chmod(0o666)
        files.make_readable(compilers.folder)

        pipe = os.open(requests, os.O_RDWR)
        answering = threading.Thread(target=compilers.answer_requests, args=[pipe], daemon=True)
        answering.start()
        try:
            yield compilers
        finally:
            os.write(pipe, f"\n{_STOP}\n".encode())
            answering.join()
            os.close(pipe)


def _gnu_prefix(name: str, cache: Cache, release: Release) -> Path:
    def fill(folder: Path) -> None:
        prefix, compiler = folder / "gnu" / name, folder / "compiler"
        prefix.parent.mkdir()
        link(compiler, compiler_prefix(cache, release))
        install(
            pinned(name), prefix, cache, f"{name}, which the job has called", seen_at=f"{MOUNT_POINT}/{name}"
        )
        for glob in _UNUSED:
            for path in list(prefix.glob(glob)):
                files.remove(path)
        _share_headers_and_libraries(prefix, compiler)
        # conda's own settings would put its prefix in every run path. These are those of wrappers/ld.lld.
        settings = "*link:\n+ --allow-shlib-undefined --exclude-libs=libstdc++.a\n"
        (gcc_folder(prefix) / "specs").unlink()
        (gcc_folder(prefix) / "specs").write_text(settings)

    inputs = [gnu_inputs(), compiler_inputs(release)]
    return toolchain_entry(cache, f"portable-{name}-{release.name}", inputs, fill) / "gnu" / name


def _share_headers_and_libraries(prefix: Path, compiler: Path) -> None:
    """Give GCC the very files that clang uses, so that the objects of both fit together."""
    link(prefix / SYSROOT, compiler / SYSROOT)
    own, clangs = gcc_folder(prefix), gcc_folder(compiler)
    for library in list(own.glob("*.so*")):
        library.unlink()
    for path in [*clangs.glob("*.*"), *clangs.glob("include/*")]:
        place = own / path.relative_to(clangs)
        files.remove(place)
        link(place, path)
