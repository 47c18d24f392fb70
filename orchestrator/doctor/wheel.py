"""Whether this machine can run a wheel. Nothing is installed, and nothing of the wheel runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.doctor.check import Check
from orchestrator.doctor.devices import check_devices
from orchestrator.doctor.libraries import check_libraries, rocm_release
from orchestrator.doctor.loading import Loader
from orchestrator.doctor.needs import Needs, read_needs
from orchestrator.doctor.python import Python, check_platform, check_python, find_python
from orchestrator.doctor.torch import check_torch, uses_torch
from orchestrator.gpu.host import Host
from orchestrator.rocm import libraries
from orchestrator.wheel.findings import some

_GPU_RUNTIMES = ("libamdhip64", "libcudart", "libsycl")


def examine_for(wheel: Path, program: str | None) -> list[Check]:
    """`program` is the Python that would run the wheel."""
    needs, python, host = read_needs(wheel), find_python(program), Host.current()
    loader = Loader(needs, python, host)
    for_others = _files_for_other_runtimes(needs, loader)
    if for_others:
        needs = needs.without(for_others)
        loader = Loader(needs, python, host)
    checks = list(_checks(needs, python, loader, host))
    if for_others:
        detail = f"Not checked, because they are for another GPU runtime: {some(for_others)}"
        checks.append(Check("libraries", "note", detail))
    return checks


def _checks(needs: Needs, python: Python, loader: Loader, host: Host) -> Iterator[Check]:
    yield check_python(needs, python)
    yield check_platform(needs, python)
    torch = check_torch(needs, python) if uses_torch(needs, python) else None
    if torch:
        yield torch
    if torch and torch.status == "problem":
        yield Check("libraries", "note", "Not checked until torch is right, since it brings some of them.")
    else:
        yield from check_libraries(needs, python, loader)
    yield from check_devices(needs, host, rocm_release(loader))


def _files_for_other_runtimes(needs: Needs, loader: Loader) -> Sequence[str]:
    """Return the files that a wheel with one for each ROCm, or for other GPUs too, would not load here."""
    runtimes = {soname for soname in needs.sonames if libraries.stem(soname) in _GPU_RUNTIMES}
    of_rocm = set(filter(libraries.is_rocm_library, runtimes))
    usable = of_rocm.intersection(loader.found) or of_rocm or runtimes
    others = []
    for path, elf in needs.files.items():
        own = runtimes.intersection(elf.linkage.needed)
        if own and own.isdisjoint(usable):
            others.append(path)
    return others
