"""Audits for libraries that load well, but work badly beside others in the same process."""

import posixpath
from collections.abc import Iterator

from orchestrator.rocm import libraries
from orchestrator.wheel import loader
from orchestrator.wheel.checks.libraries import Host
from orchestrator.wheel.findings import Finding, some


def check_neighbours(host: Host) -> Iterator[Finding]:
    yield from _check_openmp(host)
    yield from _check_driver_loaders(host)


def _check_openmp(host: Host) -> Iterator[Finding]:
    """Warn of two runtimes. Files with the same soname count as one, since the loader takes only one."""
    runtimes = {}
    for path, elf in host.files.items():
        soname = elf.linkage.soname or posixpath.basename(path)
        if libraries.is_openmp_runtime(soname):
            runtimes[soname] = path
    for path, sonames in sorted(host.links.outside.items()):
        for soname in sorted(sonames):
            if libraries.is_openmp_runtime(soname):
                runtimes.setdefault(soname, f"the machine's {soname} for {path}")
    if len(runtimes) > 1:
        yield Finding(
            "second-openmp",
            host.name.file_name,
            f"uses {len(runtimes)} OpenMP runtimes ({some(runtimes.values())}), "
            "which in one process start too many threads, or hang",
            "Build every library that uses OpenMP with the same compiler, and link them to one runtime.",
            "warning",
        )


def _check_driver_loaders(host: Host) -> Iterator[Finding]:
    for path in host.files:
        if libraries.family(path) == "rdma":
            cause = "is a copy of one of the machine's RDMA libraries, and sees none of its devices"
            fix = "Repair the wheel as it was built with `rocwheel repair`, which leaves it out."
            yield Finding("vendored-loader", path, cause, fix, "warning")
        elif loader.is_grafted(path) and libraries.is_driver_loader(path):
            cause = "loads the machine's own drivers or plugins, which may not work with a copy of it"
            fix = f"Leave it to the user's machine with --exclude {libraries.stem(path)} (repair.exclude)."
            yield Finding("vendored-loader", path, cause, fix, "warning")
