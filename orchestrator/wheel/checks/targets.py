"""Audits which GPUs the wheel's device code runs on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.rocm import libraries, targets
from orchestrator.wheel.checks.kernels import is_absent_on
from orchestrator.wheel.contents import Binary
from orchestrator.wheel.findings import Finding, error_if, some
from orchestrator.wheel.policy import AuditPolicy

_SET_TARGETS = "Pass every target to the compiler: GPU_TARGETS, CMAKE_HIP_ARCHITECTURES or PYTORCH_ROCM_ARCH."
_SET_CUDA_TARGETS = "Pass every target to nvcc: CMAKE_CUDA_ARCHITECTURES or TORCH_CUDA_ARCH_LIST."


@dataclass(frozen=True)
class Unit:
    """Code that must cover a GPU on its own, or some of the wheel's kernels fail there."""

    path: str
    kind: Literal["bundle", "embedded", "files", "cuda"]
    targets: frozenset[str]


def units_of(binaries: Sequence[Binary], cuda: Mapping[str, frozenset[str]]) -> list[Unit]:
    """Group the device code into units. Each bundle is one, unless it is a piece for a single processor.

    A program picks the piece that fits. So all such pieces in one library are one unit, and all that are
    files of their own are another.
    """
    units = [Unit(path, "cuda", found) for path, found in cuda.items() if found]
    loose_files: dict[str, set[str]] = {}
    for binary in binaries:
        whole = [frozenset(code.target for code in bundle.code) for bundle in binary.device.registered]
        loose = {code.target for code in binary.device.bare}
        for bundle in binary.device.embedded:
            found = frozenset(code.target for code in bundle.code)
            if len(set(map(targets.processor, found))) == 1:
                loose |= found
            else:
                whole.append(found)
        units += [Unit(binary.path, "bundle", found) for found in whole]
        if loose and binary.elf:
            units.append(Unit(binary.path, "embedded", frozenset(loose)))
        elif loose:
            loose_files[binary.path] = loose
    if loose_files:
        units.append(Unit(min(loose_files), "files", frozenset().union(*loose_files.values())))
    return units


def runs_on(units: Sequence[Unit], binaries: Sequence[Binary]) -> tuple[str, ...]:
    """Return the targets that all the code covers. If some AMD code is unreadable, no AMD target counts."""
    is_unknown = any(binary.device.unreadable or (binary.damage and not binary.elf) for binary in binaries)
    found: set[str] = set()
    cuda_sets = {unit.targets for unit in units if unit.kind == "cuda"}
    amd_sets = {unit.targets for unit in units if unit.kind != "cuda" and not is_unknown}
    for sets in (cuda_sets, amd_sets):
        candidates = frozenset[str]().union(*sets)
        found |= {target for target in candidates if all(targets.covered_by(each, target) for each in sets)}
    for binary in binaries:
        for kernel in binary.device.absent_kernels:
            found -= {target for target in found if is_absent_on(kernel, target)}
    return tuple(sorted(found, key=targets.sort_key))


def check_targets(
    wheel_name: str, binaries: Sequence[Binary], units: Sequence[Unit], asked: Sequence[str]
) -> Iterator[Finding]:
    amd = [target for target in asked if not targets.is_cuda(target)]
    cuda = [target for target in asked if targets.is_cuda(target)]
    for binary in binaries:
        yield from _check_readable(binary, is_needed=bool(amd))
    if amd and not any(binary.device.has_amd for binary in binaries):
        yield _no_device_code(wheel_name, amd)
    else:
        yield from _check_coverage([unit for unit in units if unit.kind != "cuda"], amd, _SET_TARGETS)
    if cuda and not any(binary.device.has_cuda for binary in binaries):
        yield _no_device_code(wheel_name, cuda)
    yield from _check_coverage([unit for unit in units if unit.kind == "cuda"], cuda, _SET_CUDA_TARGETS)


def check_unused_hip(
    wheel_name: str, binaries: Sequence[Binary], requires: Iterable[str], policy: AuditPolicy
) -> Iterator[Finding]:
    """Report the unused sources, unless the wheel is not for ROCm, or has gained some since it was built."""
    unused = policy.unused_hip
    has_rocm = "ROCm" in map(libraries.vendor, requires) or any(binary.device.code for binary in binaries)
    is_labelled = "rocm" in wheel_name.lower() or bool(policy.gpu_targets)
    if unused is None or has_rocm or not is_labelled:
        return
    fix = "Turn on the project's switch for HIP; the build's log may say why it was off."
    if unused.switches:
        fix = f"The project's switch for HIP is likely off: set {', or '.join(unused.switches)}."
    yield Finding(
        "no-device-code",
        wheel_name,
        f"holds nothing of ROCm, although the project has HIP sources ({some(unused.sources)})",
        fix,
        error_if(bool(policy.gpu_targets) or not unused.is_shipped),
    )


def _no_device_code(wheel_name: str, asked: Sequence[str]) -> Finding:
    return Finding(
        "no-device-code",
        wheel_name,
        f"should run on {', '.join(asked)}, but has no kernels for such a GPU at all",
        "The build fell back to the CPU: check its GPU switch and log. "
        "For a wheel that only calls GPU libraries, ask for no targets (gpu-targets: none).",
    )


def _check_readable(binary: Binary, *, is_needed: bool) -> Iterator[Finding]:
    if binary.device.unreadable:
        yield Finding(
            "unreadable-device-code",
            binary.path,
            f"has device code that cannot be read: {binary.device.unreadable}",
            "Build it again and check what changes it after linking. For a newer format, upgrade rocwheel.",
        )
    if binary.device.external is not None:
        where = some(binary.device.external) or "kpack archives"
        yield Finding(
            "external-device-code",
            binary.path,
            f"keeps its kernels outside itself, in {where}, so its targets cannot be checked",
            "Make the wheel depend on the package that holds them and waive this, or build without kpack.",
            error_if(is_needed),
        )


def _check_coverage(units: Sequence[Unit], asked: Sequence[str], fix: str) -> Iterator[Finding]:
    groups: dict[tuple[str, str], Counter[frozenset[str]]] = {}
    for unit in units:
        groups.setdefault((unit.path, unit.kind), Counter())[unit.targets] += 1
    for (path, kind), counts in groups.items():
        gaps = {found: [each for each in asked if not targets.covered_by(found, each)] for found in counts}
        if short := [found for found in counts if gaps[found]]:
            missing = [each for each in asked if any(each in gaps[found] for found in short)]
            common = sorted(frozenset.intersection(*short), key=targets.sort_key)
            where = _where(kind, sum(counts[found] for found in short), counts.total())
            cause = f"has no code for {', '.join(missing)}{where}"
            if common:
                cause += f"; there it has {some(common, 16)}"
            advice = "".join(map(targets.hint_if_unknown, missing)) + _mode_advice(missing, common)
            yield Finding("missing-target", path, cause, advice + fix)


def _where(kind: str, short: int, total: int) -> str:
    if kind == "bundle":
        return f" in {short} of its {total} bundles" if total > 1 else " in its bundle"
    return {
        "embedded": " among the code objects embedded in it",
        "files": ", nor has any other code object file in the wheel",
        "cuda": " among its cubins and PTX",
    }[kind]


def _mode_advice(missing: Sequence[str], found: Sequence[str]) -> str:
    if set(map(targets.processor, missing)) & set(map(targets.processor, found)):
        return "Code for one xnack or sramecc mode runs only in that mode. "
    return ""
