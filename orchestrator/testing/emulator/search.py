"""Where rocjitsu is looked for. rocwheel neither builds nor ships one."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.builders.base import Builder
from orchestrator.cache import Cache
from orchestrator.environment.context import JobContext
from orchestrator.environment.job_environment import EnvironmentSpec, open_environment
from orchestrator.support import emulator_files, files
from orchestrator.support.errors import MachineError
from orchestrator.support.logs import Log
from orchestrator.support.resources import PACKAGE, code_digest
from orchestrator.testing.emulator.installation import WHERE_TO_GET_IT, Emulator

_SCRIPT = "support/emulator_files.py"


def emulator_for_job(builders: Sequence[Builder], context: JobContext, log: Log) -> Emulator:
    """Return the first emulator found: in ROCWHEEL_EMULATOR, in each builder's ROCm, or on this machine."""
    if emulator := _from_variable():
        return emulator
    for builder in builders:
        if builder.traits.is_this_machine:
            emulator = _emulator_at(emulator_files.in_rocm())
        elif builder.traits.needs_container and context.engine.images:
            emulator = _from_image(builder, context, log)
        if emulator:
            return emulator
    if emulator := _emulator_at(emulator_files.on_path() or emulator_files.in_rocm()):
        return emulator
    raise MachineError("There is no GPU emulator here, and the job needs one.", WHERE_TO_GET_IT)


def emulator_of_this_machine() -> Emulator | None:
    return _from_variable() or _emulator_at(emulator_files.in_rocm() or emulator_files.on_path())


def mountable(emulator: Emulator, cache: Cache) -> Emulator:
    """Return a copy in the cache. The original may be made of links, and lies inside a toolchain."""
    if emulator.root.is_relative_to(cache.root):
        return emulator
    stamps: list[object] = [emulator.version]
    for path in emulator_files.files_of(emulator.root):
        status = path.stat()
        stamps.append((path, status.st_size, status.st_mtime_ns))

    def fill(folder: Path) -> None:
        emulator_files.copy(emulator.root, folder)
        files.make_readable(folder)

    entry = cache.entry("toolchains", f"emulator-{files.digest_of(stamps)}", fill, by_content=False)
    return Emulator.read(entry, emulator.origin)


def _from_variable() -> Emulator | None:
    written = os.environ.get("ROCWHEEL_EMULATOR")
    if not written:
        return None
    root = emulator_files.root_of(files.with_home(written).absolute())
    if root is None:
        raise MachineError(f"ROCWHEEL_EMULATOR is {written}, where there is no rocjitsu.", WHERE_TO_GET_IT)
    return _emulator_at(root)


def _emulator_at(root: Path | None) -> Emulator | None:
    if root is None:
        return None
    return Emulator.read(root, f"at {root}")


def _from_image(builder: Builder, context: JobContext, log: Log) -> Emulator | None:
    """Return the image's emulator. It is copied into the cache once, so that any image can mount it."""

    def fill(folder: Path) -> None:
        environment = open_environment(context, builder.build_environment([]), EnvironmentSpec(), log)
        found = environment.folder / "emulator"
        found.mkdir()
        script = Path(shutil.copy(PACKAGE / _SCRIPT, environment.folder))
        with environment.shell.sandbox:
            command = [environment.tools.python, "-IB", script, found]
            environment.shell.run(
                command, "Looking for the emulator", shown=f"find rocjitsu in {builder.name}"
            )
        shutil.copytree(found, folder, dirs_exist_ok=True)
        files.make_readable(folder)

    key = f"emulator-{files.digest_of(builder.identity(), code_digest(_SCRIPT))}"
    root = context.cache.entry("toolchains", key, fill, by_content=False)
    if not emulator_files.library_in(root):
        return None
    return Emulator.read(root, f"in the image `{builder.name}`")
