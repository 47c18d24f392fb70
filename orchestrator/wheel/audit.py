"""Finds what would break on a user's machine, without running anything that is in the wheel."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from orchestrator.rocm import targets
from orchestrator.wheel import loader
from orchestrator.wheel.checks.archive import check_archive
from orchestrator.wheel.checks.cubins import read_cuda_targets
from orchestrator.wheel.checks.floors import check_runtime_floors
from orchestrator.wheel.checks.kernel_differences import check_kernel_differences
from orchestrator.wheel.checks.kernels import check_kernels
from orchestrator.wheel.checks.label import Label, check_label
from orchestrator.wheel.checks.libraries import (
    Host,
    check_damage,
    check_libraries,
    check_modes,
    check_native_cpu,
    check_prebuilt,
    check_windows_files,
)
from orchestrator.wheel.checks.math_libraries import check_math_libraries
from orchestrator.wheel.checks.neighbours import check_neighbours
from orchestrator.wheel.checks.placeholders import check_placeholders
from orchestrator.wheel.checks.python import check_python
from orchestrator.wheel.checks.size import check_size
from orchestrator.wheel.checks.targets import check_targets, check_unused_hip, runs_on, units_of
from orchestrator.wheel.contents import Binary, read_contents
from orchestrator.wheel.findings import CODES, waive
from orchestrator.wheel.formats.archive import open_archive
from orchestrator.wheel.formats.device_code import DeviceCode
from orchestrator.wheel.formats.elf import Linkage
from orchestrator.wheel.formats.metadata import WheelName
from orchestrator.wheel.policy import AuditPolicy
from orchestrator.wheel.report import Library, LibraryKind, WheelReport
from orchestrator.wheel.tools import LocalTools

__all__ = ["AuditPolicy", "audit_wheel"]


def audit_wheel(wheel: Path, policy: AuditPolicy, scratch: Path | None = None) -> WheelReport:
    """Audit a wheel, or raise InputError if it is unreadable. Files for cuobjdump go under `scratch`."""
    with open_archive(wheel) as archive:
        name = WheelName.parse(wheel.name)
        contents = read_contents(archive)
        host = Host.of(name, {binary.path: binary.elf for binary in contents.binaries if binary.elf})
        binaries = _with_loadable_device_code(contents.binaries, host)
        asked_cuda = [target for target in policy.gpu_targets if targets.is_cuda(target)]
        cuda_files = [binary.path for binary in binaries if binary.device.has_cuda and asked_cuda]
        cuda, findings = read_cuda_targets(
            archive, cuda_files, asked_cuda, policy.cuobjdump or LocalTools(), scratch
        )
        findings += check_archive(archive, name, contents.digests)
        label = Label.of(name, policy.rocm_version)
        findings += check_python(archive, host, contents, policy.provided)
        findings += check_modes(archive, host)
        findings += check_placeholders(archive, contents)
        findings += check_size(archive, contents, label, policy.max_bytes)
    units = units_of(binaries, cuda)
    usable_targets = runs_on(units, binaries)
    # Unused sources explain a wheel without kernels better than its missing targets do.
    unused_hip = list(check_unused_hip(wheel.name, binaries, host.beyond_platform(), policy))
    findings += unused_hip or check_targets(wheel.name, binaries, units, policy.gpu_targets)
    findings += check_kernels(binaries, policy.gpu_targets)
    findings += check_kernel_differences(binaries)
    findings += check_math_libraries(host, label, policy.gpu_targets or usable_targets)
    findings += check_runtime_floors(binaries, label, policy.gpu_targets)
    findings += check_libraries(host)
    findings += check_windows_files(contents.binaries, host)
    findings += check_neighbours(host)
    findings += check_label(host, label)
    for binary in binaries:
        findings += check_damage(binary)
    findings += check_prebuilt(policy.prebuilt)
    findings += check_native_cpu(wheel.name, policy.native_sources)
    findings.sort(key=lambda finding: (CODES.index(finding.code), finding.path))
    return WheelReport(
        file=wheel.name,
        size=archive.size,
        runs_on=usable_targets,
        libraries=tuple(_library(binary, host, cuda.get(binary.path, frozenset())) for binary in binaries),
        findings=tuple(waive(finding, policy.waivers) for finding in findings),
        requires=tuple(host.beyond_platform()),
        vendored=tuple(path for path in host.files if loader.is_grafted(path)),
        platform=host.platform.name if host.platform and host.files else None,
        unused_waivers=tuple(waiver for waiver in policy.waivers if not any(map(waiver.covers, findings))),
    )


def _with_loadable_device_code(binaries: list[Binary], host: Host) -> list[Binary]:
    """Drop the device code of the files that cannot be loaded on the wheel's platform. It proves nothing."""
    result = []
    for binary in binaries:
        if binary.elf and binary.path not in host.files:
            result.append(replace(binary, device=DeviceCode()))
        elif host.is_windows or not binary.is_for_windows:
            result.append(binary)
    return result


def _kind(binary: Binary, host: Host) -> LibraryKind:
    if binary.path in host.files:
        return host.files[binary.path].kind
    is_host_code = binary.elf or binary.damage or binary.device.registered
    return "object" if is_host_code else "code-object"


def _library(binary: Binary, host: Host, cuda_targets: frozenset[str]) -> Library:
    linkage = binary.elf.linkage if binary.elf else Linkage()
    sizes = Counter[str]()
    for code in binary.device.code:
        sizes[code.target] += code.size
    return Library(
        path=binary.path,
        kind=_kind(binary, host),
        size=binary.size,
        soname=linkage.soname,
        needed=linkage.needed,
        run_path=linkage.run_path,
        bundles=len(binary.device.registered) + len(binary.device.embedded),
        code_objects=len(binary.device.bare),
        gpu_targets=tuple(sorted(sizes.keys() | cuda_targets, key=targets.sort_key)),
        target_bytes={target: sizes[target] for target in sorted(sizes, key=targets.sort_key)},
    )
