"""Audits whether each target of a bundle has all of the bundle's kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.rocm import targets
from orchestrator.wheel.contents import Binary
from orchestrator.wheel.findings import Finding, error_if, some
from orchestrator.wheel.formats.demangling import listed_kernels
from orchestrator.wheel.formats.kernels import AbsentKernel

_FIX = (
    "Declare each kernel for every target, and put the #if inside its body. "
    "If the host never launches it on those GPUs, waive this."
)


@dataclass(frozen=True)
class _Gap:
    """The kernels of one file that the same targets lack."""

    path: str
    kernels: list[AbsentKernel]
    is_registered: bool

    @property
    def names(self) -> list[bytes]:
        return [kernel.name for kernel in self.kernels]

    def affects(self, target: str) -> bool:
        return any(is_absent_on(kernel, target) for kernel in self.kernels)


def check_kernels(binaries: Sequence[Binary], asked: Sequence[str]) -> Iterator[Finding]:
    gaps: list[_Gap] = []
    for binary in binaries:
        gaps += _gaps_of(binary.path, binary.device.absent_kernels, is_registered=True)
        gaps += _gaps_of(binary.path, binary.device.uneven_kernels, is_registered=False)
    for gap, listed in zip(gaps, listed_kernels([gap.names for gap in gaps]), strict=True):
        matters = not asked or any(gap.affects(target) for target in asked)
        severity = error_if(gap.is_registered and matters)
        yield Finding("missing-kernel", gap.path, _cause(gap, listed), _FIX, severity)


def is_absent_on(kernel: AbsentKernel, target: str) -> bool:
    """Return whether a GPU of this target would get code without the kernel. HIP picks generic code last."""
    if target in kernel.lacking:
        return True
    processor = targets.processor(target)
    own = [code for code in kernel.lacking | kernel.having if targets.processor(code) == processor]
    for code in kernel.lacking:
        if code in own:
            if targets.covers(code, target) or targets.covers(target, code):
                return True
        elif processor in targets.members(code) and not targets.covered_by(own, target):
            return True
    return False


def _gaps_of(path: str, kernels: Sequence[AbsentKernel], *, is_registered: bool) -> list[_Gap]:
    groups: dict[frozenset[str], list[AbsentKernel]] = {}
    for kernel in kernels:
        groups.setdefault(kernel.lacking, []).append(kernel)
    return [_Gap(path, group, is_registered) for group in groups.values()]


def _cause(gap: _Gap, listed: str) -> str:
    count = len(gap.kernels)
    lacking = some(sorted(gap.kernels[0].lacking, key=targets.sort_key), 16)
    what = "a kernel" if count == 1 else f"{count} kernels"
    why = "the host registers for launching" if gap.is_registered else "other targets of the bundle have"
    return f"has code for {lacking} that lacks {what} which {why}: {listed}"
