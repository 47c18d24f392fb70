"""Audits what Python itself will load: extension modules, their libraries, and entry points."""

from collections.abc import Iterator, Sequence

from orchestrator.wheel.checks.libraries import Host, check_lookups
from orchestrator.wheel.checks.python.entry_points import check_entry_points
from orchestrator.wheel.checks.python.interpreters import admitted_pythons
from orchestrator.wheel.checks.python.modules import check_modules
from orchestrator.wheel.checks.python.preloading import possible_providers
from orchestrator.wheel.checks.python.site import Site
from orchestrator.wheel.checks.python.stable_abi import check_stable_abi
from orchestrator.wheel.contents import Contents
from orchestrator.wheel.findings import Finding
from orchestrator.wheel.formats.archive import Archive
from orchestrator.wheel.formats.blob import MalformedError
from orchestrator.wheel.formats.metadata import Fields, read_dist_info


def check_python(
    archive: Archive, host: Host, contents: Contents, provided: Sequence[str]
) -> Iterator[Finding]:
    missing = host.missing(provided)
    try:
        info = read_dist_info(archive)
    except MalformedError:
        # check_archive reports this.
        yield from check_lookups(host, missing, {})
        return
    metadata = info.metadata or Fields(b"")
    site = Site(archive)
    pythons = admitted_pythons(host.name, metadata.first("Requires-Python"))
    requirements = metadata.all("Requires-Dist")
    yield from check_lookups(host, missing, possible_providers(missing, site, host, requirements))
    yield from check_modules(site, host, pythons, contents)
    yield from check_stable_abi(site, host, pythons)
    yield from check_entry_points(site, f"{info.folder}/entry_points.txt", requirements)
