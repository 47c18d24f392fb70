"""Notices that a project's HIP sources have left no trace in its ROCm wheel, and names the likely switch."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.inputs.source import Source
from orchestrator.rocm import libraries
from orchestrator.rocm.data import facts
from orchestrator.support.errors import InputError
from orchestrator.wheel.findings import Finding, error_if, some, waive
from orchestrator.wheel.formats.archive import Archive, Member, open_archive
from orchestrator.wheel.policy import AuditPolicy
from orchestrator.wheel.report import WheelReport

_CODE = "no-device-code"
_LONGEST_TRACE = 64


@dataclass(frozen=True)
class UnusedHip:
    sources: tuple[str, ...]
    switches: tuple[str, ...]
    """Each as the setting of the matrix file that turns it on."""
    is_shipped: bool
    """The wheel holds GPU sources, which it may compile on the user's machine."""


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
    from orchestrator.inputs.gpu_code.sources import read_sources
    from orchestrator.inputs.gpu_code.switches import find_switches

    sources = read_sources(source)
    names = list(sources.hip_files)
    if is_hipified:
        names += sources.cuda_files
    if not names:
        return None
    found = find_switches(sources, {})
    switches = [f"{name}={value} under `build.env`" for name, value in found.variables.items()]
    switches += [f"-D{name}={value} in `build.env.CMAKE_ARGS`" for name, value in found.cmake.items()]
    switches += [f"-D{name}={value} in Meson's `setup-args`" for name, value in found.meson.items()]
    shipped = {Path(member.path).name for member in members}
    is_shipped = all(Path(name).name in shipped for name in names)
    return UnusedHip(tuple(names), tuple(switches), is_shipped)


def with_finding(report: WheelReport, unused: UnusedHip, policy: AuditPolicy) -> WheelReport:
    """Add the finding to the audit of the finished wheel, unless that is not for ROCm or has gained some."""
    needs_rocm = "ROCm" in map(libraries.vendor, report.requires)
    is_labelled = "rocm" in report.file.lower() or bool(policy.gpu_targets)
    if needs_rocm or report.target_bytes or not is_labelled:
        return report
    switch = "Turn on the project's switch for HIP; the build's log may say why it was off."
    if unused.switches:
        switch = f"The project's switch for HIP is likely off: set {', and '.join(unused.switches)}."
    finding = Finding(
        _CODE,
        report.file,
        f"holds nothing of ROCm, although the project has HIP sources ({some(unused.sources)})",
        switch,
        error_if(bool(policy.gpu_targets) or not unused.is_shipped),
    )
    others = [each for each in report.findings if each.code != _CODE]
    return replace(
        report,
        findings=(waive(finding, policy.waivers), *others),
        unused_waivers=tuple(waiver for waiver in report.unused_waivers if not waiver.covers(finding)),
    )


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
