"""Notices native code in a wheel that its build has not compiled. Often the backend has downloaded it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.build.network_use import has_used_the_network
from orchestrator.build.workspace import Workspace
from orchestrator.support import files
from orchestrator.support.errors import InputError
from orchestrator.wheel.formats.archive import open_archive

_SIGNS_OF_DEVICE_CODE = (b"\0.hip_fatbin\0", b"amdgcn-amd-amdhsa--")


def prebuilt_members(wheel: Path, steps: Sequence[CompileStep], workspace: Workspace) -> tuple[str, ...]:
    """Return the native files if nothing was compiled, and those with device code if none of that was."""
    if any(step.for_gpu or step.target for step in steps):
        return ()
    found = []
    try:
        with open_archive(wheel) as archive:
            for member in archive.members:
                if not next(archive.chunks(member), b"").startswith(b"\x7fELF"):
                    continue
                content = b"".join(archive.chunks(member))
                is_unexplained = not steps or any(sign in content for sign in _SIGNS_OF_DEVICE_CODE)
                if is_unexplained and not _may_be_from_an_unseen_compiler(content, workspace):
                    found.append(member.path)
    except InputError:
        # Repair will say what is wrong with the wheel.
        return ()
    return tuple(found)


def _may_be_from_an_unseen_compiler(content: bytes, workspace: Workspace) -> bool:
    """Tell whether a compiler that does not meet the launcher, such as Fortran's, may have made the file."""
    digest = hashlib.sha256(content).hexdigest()
    is_a_source = any(file.content == digest for file in workspace.sources.source.files.values())
    if is_a_source or has_used_the_network(workspace.folder):
        return False
    if workspace.open().sandbox.is_sealed and not workspace.settings.before:
        return True
    # Here a download would go unnoticed. A wheel that was only passed on leaves no such file behind.
    for path in workspace.folder.rglob("*"):
        if path.is_file() and path.stat().st_size == len(content) and files.sha256_of(path) == digest:
            return True
    return False
