"""The read-only tools mount: what rocwheel brings into every sandbox, so that no image needs any of it."""

import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from orchestrator.builders.packages import pinned
from orchestrator.builders.prefixes import install, toolchain_entry
from orchestrator.builders.pythons import compile_bytecode, python_prefix
from orchestrator.cache import Cache
from orchestrator.sandbox.base import Mount, Word
from orchestrator.support import console
from orchestrator.support.errors import MachineError, WorkError
from orchestrator.support.once import Once
from orchestrator.support.resources import PACKAGE, code_digest

_LIBRARIES = ("auditwheel", "packaging", "pyelftools")
_PROGRAMS = ("uv", "patchelf")
SANDBOX_PYTHON = "3.12"
# A program for a sandbox lies in a folder named `inside`, beside the code that starts it.
_INSIDE = sorted(str(folder.relative_to(PACKAGE)) for folder in PACKAGE.rglob("inside"))
# Isolated from the builder's PYTHONPATH and site-packages, with only the tools' own libraries added.
_RUN_AUDITWHEEL = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module('auditwheel', run_name='__main__')"
)


@dataclass(frozen=True)
class Toolbox:
    folder: Path
    python: Word
    mounts: tuple[Mount, ...]

    @property
    def programs(self) -> Path:
        return self.folder / "bin"

    def file(self, name: str) -> Path:
        """Return the path of a program from one of the `inside` folders."""
        return self.folder / "site" / "inside" / name

    def program(self, name: str) -> list[Word]:
        """Return the command that runs such a program, with nothing but Python's own library."""
        return [self.python, "-ISB", self.file(name)]

    def auditwheel(self) -> list[Word]:
        return [self.python, "-ISBc", _RUN_AUDITWHEEL, self.folder / "site"]


@Once
def tool_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in (*_LIBRARIES, *_PROGRAMS)}


def toolbox(cache: Cache, *, in_container: bool) -> Toolbox:
    prefix, python = None, Path(sys.executable)
    version: object = sys.version_info[:2]
    if in_container:
        prefix = python_prefix(SANDBOX_PYTHON, cache)
        python, version = prefix / "bin" / "python", SANDBOX_PYTHON

    def fill(folder: Path) -> None:
        _copy_tools(folder)
        compile_bytecode(python, folder / "site")

    code = code_digest(*_INSIDE, "builders/tools.py")
    folder = toolchain_entry(cache, "tools", (tool_versions(), code, version), fill)
    mount = Mount(folder, "/rocwheel/tools")
    if prefix is None:
        return Toolbox(folder, sys.executable, (mount,))
    return Toolbox(folder, python, (mount, Mount(prefix, "/rocwheel/python")))


def _copy_tools(folder: Path) -> None:
    for name in _LIBRARIES:
        distribution = importlib.metadata.distribution(name)
        for file in distribution.files or ():
            if ".." not in file.parts and file.suffix != ".pyc":
                (folder / "site" / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(str(file.locate()), folder / "site" / file)
    no_bytecode = shutil.ignore_patterns("__pycache__")
    for programs in _INSIDE:
        shutil.copytree(
            PACKAGE / programs, folder / "site" / "inside", ignore=no_bytecode, dirs_exist_ok=True
        )
    (folder / "bin").mkdir()
    for name in _PROGRAMS:
        shutil.copy(_installed_program(name), folder / "bin" / name)


def _installed_program(name: str) -> str:
    listed = (str(file.locate()) for file in importlib.metadata.files(name) or () if file.name == name)
    beside = (f"{folder}/bin/{name}" for folder in sys.path)
    for path in (*listed, *beside, f"{sysconfig.get_path('scripts')}/{name}"):
        if Path(path).is_file():
            return path
    raise MachineError(
        f"The program {name} is missing from rocwheel's installation.", "Install rocwheel again."
    )


def patchelf(*arguments: str | Path) -> None:
    """Run patchelf on this machine, to set a toolchain up."""
    done = subprocess.run([_installed_program("patchelf"), *arguments], capture_output=True, text=True)
    if done.returncode:
        hint = "Check the free disk space and memory, then run the command again."
        raise MachineError(f"patchelf could not change {arguments[-1]}.", hint, output=done.stderr)


def ccache_prefix(cache: Cache, *, may_fetch: bool = True) -> Path | None:
    """Return ccache's prefix, or None if it cannot be fetched, as on a cluster without a network."""

    def fill(folder: Path) -> None:
        if not may_fetch:
            raise MachineError("The index settings say offline, so conda-forge is not asked for ccache.")
        install(pinned("ccache"), folder / "prefix", cache, "ccache", seen_at="/rocwheel/ccache")

    try:
        return toolchain_entry(cache, "ccache", pinned("ccache"), fill) / "prefix"
    except (MachineError, WorkError) as failure:
        console.warn(f"Building without a compiler cache. {failure.cause}")
        return None
