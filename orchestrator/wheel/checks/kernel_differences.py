"""Audits whether each kernel is the same thing for all of its targets."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from orchestrator.rocm import targets
from orchestrator.wheel.contents import Binary
from orchestrator.wheel.findings import Finding, error_if, some
from orchestrator.wheel.formats.demangling import listed_kernels
from orchestrator.wheel.formats.kernel_differences import ArgumentClash, IdleKernel


def check_kernel_differences(binaries: Sequence[Binary]) -> Iterator[Finding]:
    for binary in binaries:
        registered, embedded = binary.device.registered_differences, binary.device.embedded_differences
        yield from _check_idle(binary.path, (embedded.idle | registered.idle).values())
        if registered.clashes:
            yield _clash(binary.path, list(registered.clashes.values()), is_registered=True)
        if embedded.clashes:
            # The program packs these arguments itself, and may do that for each GPU in its own way.
            yield _clash(binary.path, list(embedded.clashes.values()), is_registered=False)


def _check_idle(path: str, kernels: Iterable[IdleKernel]) -> Iterator[Finding]:
    groups: dict[frozenset[str], list[bytes]] = {}
    for kernel in kernels:
        groups.setdefault(kernel.targets, []).append(kernel.name)
    texts = listed_kernels(list(groups.values()))
    for (idle_targets, names), listed in zip(groups.items(), texts, strict=True):
        what = "a kernel that is" if len(names) == 1 else f"{len(names)} kernels that are"
        yield Finding(
            "empty-kernel",
            path,
            f"has {what} empty or only a trap for {_listed(idle_targets)}, "
            f"and not for its other targets: {listed}",
            "Give it a body for those GPUs, or drop them. If the host never launches it there, waive this.",
            "warning",
        )


def _clash(path: str, clashes: Sequence[ArgumentClash], *, is_registered: bool) -> Finding:
    what = "a kernel" if len(clashes) == 1 else f"{len(clashes)} kernels"
    [listed] = listed_kernels([[clash.name for clash in clashes]])
    return Finding(
        "kernel-arguments",
        path,
        f"has {what} whose arguments differ between targets: {listed}. {_first_difference(clashes[0])}",
        "The host packs the arguments in one way for all GPUs. Let no argument's type depend on the "
        "target, as it does through the wavefront's size or an #if.",
        error_if(is_registered),
    )


def _first_difference(clash: ArgumentClash) -> str:
    (one, its_targets), (other, other_targets), *_ = clash.layouts.items()
    pairs = list(zip_longest(one, other))
    index = next(index for index, (first, second) in enumerate(pairs) if first != second)
    first, second = map(_place, pairs[index])
    return (
        f"Argument {index + 1} is {first} for {_listed(its_targets)}, "
        f"and {second} for {_listed(other_targets)}"
    )


def _place(argument: tuple[int, int] | None) -> str:
    if argument is None:
        return "absent"
    offset, size = argument
    return f"{size} bytes at offset {offset}"


def _listed(names: Iterable[str]) -> str:
    return some(sorted(names, key=targets.sort_key), 16)
