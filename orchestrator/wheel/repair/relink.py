"""The native half of a repair: what is vendored, what is left out, and where each file looks for it."""

import posixpath
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.rocm import libraries
from orchestrator.support.errors import InputError, WorkError
from orchestrator.wheel import loader
from orchestrator.wheel.checks.libraries import Host, check_vendored
from orchestrator.wheel.checks.neighbours import check_neighbours
from orchestrator.wheel.findings import Finding, some
from orchestrator.wheel.formats.elf import Linkage
from orchestrator.wheel.formats.metadata import WheelName
from orchestrator.wheel.platforms import Platform
from orchestrator.wheel.repair import planning, programs, tagging
from orchestrator.wheel.repair.graft import Graft, Grafted, Request, graft
from orchestrator.wheel.repair.options import RepairOptions
from orchestrator.wheel.repair.workspace import Item
from orchestrator.wheel.tools import Tools


@dataclass(frozen=True)
class Relinked:
    """Each item has its planned linkage. None is patched yet."""

    items: dict[str, Item]
    tags: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    grafts: tuple[Graft, ...] = ()
    warnings: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class _Dependencies:
    """The libraries that the wheel's files need, and where each will come from.

    `linkages` are the files as they are now. `linked` and `links` describe them once they find each other.
    `from_machine` are the sonames that the user's machine provides, so they are not vendored.
    """

    host: Host
    linkages: dict[str, Linkage]
    linked: dict[str, Linkage]
    links: loader.Links
    from_machine: frozenset[str]

    @classmethod
    def of(cls, host: Host, platform: Platform, exclude: Sequence[str]) -> "_Dependencies":
        linkages = {path: elf.linkage for path, elf in host.files.items()}
        from_machine = frozenset(
            soname
            for soname in host.links.sonames
            if platform.provides(soname) or host.is_expected(soname, exclude) or loader.is_libpython(soname)
        )
        linked = planning.reaching_each_other(linkages, from_machine)
        return cls(host, linkages, linked, loader.trace(linked), from_machine)

    @property
    def missing(self) -> frozenset[str]:
        """Return the sonames that must be vendored."""
        return self.links.sonames - self.from_machine


def relink(
    items: dict[str, Item],
    name: WheelName,
    asked: Platform | None,
    options: RepairOptions,
    tools: Tools,
    folder: Path,
) -> Relinked:
    asked_name = replace(name, platforms=asked.tags) if asked else name
    host = _host(items, asked_name)
    if not host.platform or not host.files:
        return Relinked(items, name.platforms)
    lenient = tagging.most_lenient(host.files, host.platform.architecture)
    platform = asked or lenient
    tagging.refuse_breaches(host.files, platform)
    dependency_folders = _dependency_folders(options, platform)

    needs = _Dependencies.of(host, platform, options.exclude)
    from_torch = filter(libraries.is_torch_library, needs.from_machine)
    in_site_packages = {*needs.missing, *dependency_folders, *from_torch}
    if commands := programs.commands_to_move(needs.linkages, needs.links, in_site_packages, name):
        for command in commands:
            items = programs.moved_behind_shim(command, items, name.project)
        needs = _Dependencies.of(_host(items, host.name), platform, options.exclude)

    grafted = Grafted({})
    if needs.missing:
        # The tag tells auditwheel the libc, which a small library need not name.
        tagged = replace(name, platforms=(lenient.name,))
        plat = asked.name if asked and asked.libc else None
        grafted = graft(_request(tagged, items, needs, options.exclude, plat), tools, folder)
        items = items | grafted.items
        needs = _Dependencies.of(_host(items, host.name), platform, options.exclude)
        tagging.refuse_breaches(needs.host.files, platform, {each.path for each in grafted.grafts})

    from_system = frozenset(filter(platform.provides, needs.links.sonames))
    left_out = sorted(each for each in needs.links.sonames - from_system if not loader.is_libpython(each))
    tags = tagging.earned_tags(needs.host.files, from_system, platform, name.platforms)
    machine = planning.UserMachine(
        sonames=needs.from_machine,
        system=from_system,
        rocm=_from_rocm(left_out, grafted.rocm_files),
        rocm_release=_release_with_minor(name),
        dependency_folders=dependency_folders,
    )
    planned = planning.plan(programs.with_libpython_in_programs_only(needs.linkages, needs.linked), machine)
    items = items | {path: replace(items[path], planned=linkage) for path, linkage in planned.items()}
    warnings = _warnings(needs.host, planned, grafted)
    findings = tuple(
        check_neighbours(replace(needs.host, name=replace(name, platforms=tags), links=needs.links))
    )
    return Relinked(items, tags, tuple(left_out), grafted.grafts, warnings, findings)


def _host(items: Mapping[str, Item], name: WheelName) -> Host:
    elves = {}
    for path, item in items.items():
        if item.elf and item.linkage:
            elves[path] = replace(item.elf, linkage=item.linkage)
    host = Host.of(name, elves)
    if host.foreign and not host.files:
        path, elf = next(iter(host.foreign.items()))
        raise InputError(
            f"{path} is for {elf.architecture}, so the wheel cannot be {name.platforms[0]}.",
            f"Ask for a platform that ends in _{elf.architecture}.",
        )
    return host


def _dependency_folders(options: RepairOptions, platform: Platform) -> dict[str, str]:
    """Return the installed folder of each excluded library that another wheel provides.

    A wheel's private copy of a system library, or of one of ROCm's, must not take the place of the real one.
    """
    folders: dict[str, str] = {}
    for path in options.dependency_libraries:
        folder, soname = posixpath.split(posixpath.normpath(posixpath.join(loader.SITE, path)))
        is_excluded = libraries.matches_any(options.exclude, soname)
        has_its_own_place = platform.provides(soname) or libraries.family(soname) not in (None, "cuda")
        if is_excluded and not has_its_own_place and loader.is_in_environment(folder):
            folders.setdefault(soname, folder)
    return folders


def _request(
    name: WheelName, items: Mapping[str, Item], needs: _Dependencies, exclude: Sequence[str], plat: str | None
) -> Request:
    wanted = {}
    for path, sonames in sorted(needs.links.outside.items()):
        if missing := sonames & needs.missing:
            wanted[path] = missing
        if missing and not loader.is_in_site_packages(path):
            raise WorkError(
                f"{path} needs {some(sorted(missing))}, but is installed outside site-packages, "
                "from where no run path reaches the wheel's libraries or a vendored one.",
                "Install it inside the package, or leave the library out with --exclude (repair.exclude).",
            )
    # Whole families are left out, because a vendored library may need more of ROCm than the wheel names.
    families: set[libraries.Family] = {"rocm", "rdma", "cuda", *needs.links.families}
    globs: list[str] = []
    for family in sorted(families):
        globs += libraries.family_globs(family)
    for glob in exclude:
        version_ending = ".*" if ".so" in glob else ".so*"
        globs += [glob, glob + version_ending]
    own = {file for file in needs.links.by_name if libraries.stem(file)}
    for linkage in needs.linkages.values():
        own.update(linkage.needed)
    own -= needs.links.sonames
    declared = {soname for soname in needs.from_machine if libraries.matches_any(exclude, soname)}
    return Request(name, items, wanted, globs, own | declared, plat)


def _warnings(host: Host, planned: Mapping[str, Linkage], grafted: Grafted) -> tuple[str, ...]:
    warnings = []
    for path, elf in host.files.items():
        warnings += [finding.message for finding in check_vendored(path, elf, host)]
    warnings += [f"{file} is part of ROCm, so it was left out." for file in grafted.rocm_files]
    return (*warnings, *programs.libpython_warnings(planned))


def _release_with_minor(name: WheelName) -> str | None:
    # ROCm's folders are named after a major and a minor, so a bare major names none.
    if name.rocm_label and "." in name.rocm_label:
        return name.rocm_label
    return None


def _from_rocm(left_out: Sequence[str], rocm_files: Sequence[str]) -> Set[str]:
    stems = {libraries.stem(file) for file in rocm_files}
    # AMD's compiler brings libomp, which needs ROCm's run path even when it was excluded by name.
    if any(map(libraries.is_rocm_library, left_out)):
        stems.add("libomp")
    return {each for each in left_out if libraries.is_rocm_library(each) or libraries.stem(each) in stems}
