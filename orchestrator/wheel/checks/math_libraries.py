"""Audits whether the math libraries that the wheel needs have kernels for its GPUs."""

from collections.abc import Iterator, Sequence

from orchestrator.rocm import libraries, targets
from orchestrator.wheel.checks.label import Label
from orchestrator.wheel.checks.libraries import Host
from orchestrator.wheel.findings import Finding, some


def check_math_libraries(host: Host, label: Label, claimed: Sequence[str]) -> Iterator[Finding]:
    """`claimed` are the targets that were asked for, or else those that the wheel runs on."""
    processors: set[str] = set()
    for target in claimed:
        if target.startswith("gfx"):
            processors.update(targets.members(target))
    for path, elf in host.files.items():
        claim = label.oldest_claim(elf)
        if not claim:
            continue
        needed = host.links.outside.get(path, set())
        for library, served in libraries.processors_with_kernels(needed, claim.release).items():
            if lacking := sorted(processors - served, key=targets.sort_key):
                yield Finding(
                    "library-lacks-target",
                    path,
                    f"needs {library}, which has no kernels for {some(lacking, 16)} in ROCm {claim.release}",
                    "Drop those targets, or build for a newer ROCm. Waive this if the wheel does not call "
                    f"{library} on those GPUs, or if its users have a build of it for them.",
                    "warning",
                )
