"""Notices that a project's HIP sources have left no trace in its ROCm wheel, and names the likely switch."""

import re
from pathlib import Path

from orchestrator.build.workspace import Workspace
from orchestrator.inputs.source import Source
from orchestrator.rocm.data import facts
from orchestrator.support.errors import InputError
from orchestrator.wheel.formats.archive import Archive, Member, open_archive
from orchestrator.wheel.policy import UnusedHip

_LONGEST_TRACE = 64


def find_unused_hip(wheel: Path, source: Source, *, is_hipified: bool) -> UnusedHip | None:
    """Return None if the wheel has a trace of ROCm, or if the project has no HIP sources."""
    try:
        with open_archive(wheel) as archive:
            members = [member for member in archive.members if ".dist-info/" not in member.path]
            members.sort(key=lambda member: member.size, reverse=True)
            if any(_has_trace_of_rocm(archive, member) for member in members):
                return None
    except InputError:
        # Repair will say what is wrong with the wheel.
        return None

    # Imported late, since few builds come this far.
    from orchestrator.inputs.gpu_sources import read_sources

    sources = read_sources(source)
    names = list(sources.hip_files)
    if is_hipified:
        names += sources.cuda_files
    if not names:
        return None
    shipped = {Path(member.path).name for member in members}
    return UnusedHip(tuple(names), is_shipped=all(Path(name).name in shipped for name in names))


def likely_switches(workspace: Workspace) -> tuple[str, ...]:
    """Return the options for ROCm that are off. Backends delete CMake's cache, so a trial has to show it."""
    from orchestrator.build.trial import switches
    from orchestrator.build.trial.run import Trials

    options = Trials(workspace).run().options
    found = [*switches.for_rocm(options)] or [*switches.for_any_gpu(options)]
    return tuple(switch.as_a_setting for switch in found)


def _has_trace_of_rocm(archive: Archive, member: Member) -> bool:
    """Look for device code, and for the name of a ROCm library, be it linked or opened at run time."""
    names = [re.escape(glob.rstrip("*")) for glob in facts("libraries")["rocm"]]
    trace = re.compile("|".join(["amdgcn", "amdhip64", "hiprtc", "libc10_hip", *names]).encode())
    end_of_last = b""
    for chunk in archive.chunks(member):
        if trace.search(end_of_last + chunk):
            return True
        end_of_last = chunk[-_LONGEST_TRACE:]
    return False
