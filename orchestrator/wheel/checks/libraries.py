"""Audits whether the wheel's host code would load on a user's machine."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from orchestrator.rocm import libraries
from orchestrator.wheel import loader, platforms, run_paths
from orchestrator.wheel.contents import Binary
from orchestrator.wheel.findings import Finding, error_if, some
from orchestrator.wheel.formats import segments
from orchestrator.wheel.formats.archive import Archive
from orchestrator.wheel.formats.elf import PT_GNU_STACK, Elf
from orchestrator.wheel.formats.metadata import WheelName
from orchestrator.wheel.platforms import Platform


@dataclass(frozen=True)
class Host:
    """The files that the wheel's platform can load, and how they find each other."""

    name: WheelName
    platform: Platform | None
    files: Mapping[str, Elf]
    foreign: Mapping[str, Elf]
    links: loader.Links

    @classmethod
    def of(cls, name: WheelName, elves: Mapping[str, Elf]) -> "Host":
        loadable = {path: elf for path, elf in elves.items() if elf.kind != "object"}
        claimed = filter(None, map(platforms.platform_of, name.platforms))
        platform = min(claimed, key=lambda each: each.libc_version, default=None)
        architectures = [elf.architecture for elf in loadable.values() if elf.architecture]
        if platform is None and architectures:
            platform = platforms.plain_linux(max(sorted(architectures), key=architectures.count))
        files, foreign = {}, {}
        for path, elf in loadable.items():
            if platform and elf.architecture == platform.architecture:
                files[path] = elf
            else:
                foreign[path] = elf
        links = loader.trace({path: elf.linkage for path, elf in files.items()})
        return cls(name, platform, files, foreign, links)

    @property
    def is_windows(self) -> bool:
        return all(tag.startswith("win") for tag in self.name.platforms)

    def beyond_platform(self) -> list[str]:
        """Return the sonames that neither the wheel nor every machine of its platform has."""
        if not self.platform:
            return []
        return sorted(soname for soname in self.links.sonames if not self.platform.provides(soname))

    def is_expected(self, soname: str, provided: Sequence[str]) -> bool:
        is_declared = libraries.matches_any(provided, soname)
        is_findable = libraries.is_name_on_users_machine(soname)
        return is_declared or (is_findable and libraries.family(soname) in self.links.families)

    def missing(self, provided: Sequence[str]) -> set[str]:
        """Return the sonames that some file can find neither in the wheel nor on a user's machine."""
        return {soname for soname in self.beyond_platform() if not self.is_expected(soname, provided)}


def check_lookups(host: Host, missing: Set[str], providers: Mapping[str, str]) -> Iterator[Finding]:
    """Audit where each file looks for libraries. `providers` says how some `missing` ones may be there."""
    for path, elf in host.files.items():
        outside = host.links.outside.get(path, set())
        yield from _check_run_path(path, elf, has_a_provider=not outside.isdisjoint(providers))
        for soname in sorted(outside & missing):
            if soname in providers:
                cause = f"needs {soname}, and so loads only if {providers[soname]}"
                fix = f"If that is so, say it with --exclude {soname} (repair.exclude)."
                yield Finding("missing-library", path, cause, fix, "warning")
            else:
                yield _missing_library(path, elf, soname, host.links)


def check_libraries(host: Host) -> Iterator[Finding]:
    yield from _check_tags(host)
    for path, elf in host.files.items():
        yield from check_vendored(path, elf, host)
        yield from _check_symbols(path, elf, host)
        yield from _check_stack(path, elf)


def check_windows_files(binaries: Sequence[Binary], host: Host) -> Iterator[Finding]:
    for binary in binaries:
        if binary.is_for_windows and not host.is_windows:
            tags = some(host.name.platforms)
            cause = f"is for Windows, but the wheel is tagged {tags}, so its device code does not count"
            yield Finding(
                "platform-tag", binary.path, cause, "Remove the file, or correct the tag.", "warning"
            )


def check_modes(archive: Archive, host: Host) -> Iterator[Finding]:
    for member in archive.members:
        elf = host.files.get(member.path)
        if elf and lacks_executable_bit(member.path, member.mode, elf):
            cause = "is a program without its executable bit, so it cannot be started as it is installed"
            yield Finding("not-executable", member.path, cause, "`rocwheel repair` sets the bit.", "warning")


def lacks_executable_bit(path: str, mode: int, elf: Elf) -> bool:
    # Installers make every script executable, whatever its mode in the archive.
    is_a_script = bool(re.match(r"[^/]+\.data/scripts/", path))
    return elf.kind == "executable" and not mode & 0o111 and not is_a_script and not libraries.stem(path)


def check_damage(binary: Binary) -> Iterator[Finding]:
    if binary.damage:
        yield Finding(
            "damaged-elf",
            binary.path,
            f"is damaged: {binary.damage}",
            "Build it again. Do not strip a file after patching it, or use patchelf 0.18 or older.",
        )


def check_native_cpu(wheel_name: str, sources: Sequence[str]) -> Iterator[Finding]:
    if sources:
        yield Finding(
            "native-cpu",
            wheel_name,
            f"has code that was compiled with -march=native or the like ({some(sorted(sources))}), "
            "so it may crash on any CPU that differs from the build machine's",
            "Turn the project's option for it off, such as GGML_NATIVE=OFF, or name a fixed -march.",
            "warning",
        )


def check_prebuilt(members: Sequence[str]) -> Iterator[Finding]:
    for path in members:
        yield Finding(
            "prebuilt-code",
            path,
            "holds native code that this build never compiled, so the backend has probably downloaded a "
            "prebuilt wheel",
            "Set the project's variable for a real build in `build.env`; it often ends in FORCE_BUILD. "
            "Waive this if the project ships the file on purpose.",
        )


def check_vendored(path: str, elf: Elf, host: Host) -> Iterator[Finding]:
    names = [name for name in (posixpath.basename(path), elf.linkage.soname) if name]
    fix = (
        "Leave it out: repair the wheel as it was built with `rocwheel repair`, and do not copy ROCm into it."
    )
    if rocm_names := [name for name in names if libraries.is_rocm_library(name)]:
        stem = libraries.stem(rocm_names[0])
        cause = f"is a copy of ROCm's {stem}, which would be loaded beside the user's own ROCm"
        yield Finding("vendored-rocm", path, cause, fix)
    elif any(libraries.family(name) == "driver" for name in names) and "rocm" in host.links.families:
        cause = "is a copy of a system library that ROCm also loads, and that should match the user's driver"
        yield Finding("vendored-rocm", path, cause, fix, "warning")


def _missing_library(path: str, elf: Elf, soname: str, links: loader.Links) -> Finding:
    if loader.is_libpython(soname) and elf.kind == "executable" and soname not in links.by_name:
        cause = f"is a program that needs {soname}, so it starts only where the loader finds that file"
        fix = "Tell users that they need a Python with a shared library, or link Python statically."
        return Finding("missing-library", path, cause, fix, "warning")
    cause = f"needs {soname}, which neither the wheel, its platform nor ROCm provides"
    fix = "Vendor it with `rocwheel repair`; if users install it themselves, use --exclude (repair.exclude)."
    if "/" in soname:
        cause = f"needs {soname} by its path on the build machine"
        fix = "Give that library a soname (-Wl,-soname) and link against it again."
    elif copies := links.by_name.get(soname):
        cause = f"needs {soname}, but no run path leads to {some(copies)}"
        fix = "`rocwheel repair` adds the run path."
        if not any(run_paths.can_reach(path, elf.linkage, copy) for copy in copies):
            fix = "Install both inside the package: no run path leads there from outside site-packages."
    elif loader.is_libpython(soname):
        cause = f"needs {soname}, which many Pythons lack"
        fix = "Do not link libpython; `rocwheel repair` removes the link."
    return Finding("missing-library", path, cause, fix)


def _check_run_path(path: str, elf: Elf, *, has_a_provider: bool) -> Iterator[Finding]:
    entries = []
    for entry in elf.linkage.run_path:
        if run_paths.is_build_path(entry, path):
            entries.append(entry or "the current folder")
    if entries:
        # The loader passes over a folder that users lack, but they all have a current one.
        searches_current_folder = "." in map(posixpath.normpath, elf.linkage.run_path)
        has_another_way = has_a_provider or len(entries) < len(elf.linkage.run_path)
        yield Finding(
            "build-path",
            path,
            f"looks for libraries in {some(dict.fromkeys(entries))}, and loads whatever a user has there",
            "`rocwheel repair` drops the build machine's paths.",
            error_if(searches_current_folder or not has_another_way),
        )


def _check_tags(host: Host) -> Iterator[Finding]:
    for path, elf in host.foreign.items():
        cause = f"is for {elf.architecture}, but the wheel is tagged {some(host.name.platforms)}"
        fix = "Remove the file, or correct the tag."
        yield Finding("platform-tag", path, cause, fix, error_if(not host.files))
    if not host.files or not host.platform:
        return
    fix = "`rocwheel repair` gives it the right tag."
    for tag in host.name.platforms:
        claimed = platforms.platform_of(tag)
        if not claimed or claimed.architecture != host.platform.architecture:
            cause = f"is native code for {host.platform.architecture} Linux, but the wheel is tagged {tag}"
            yield Finding("platform-tag", next(iter(host.files)), cause, fix)
        elif not host.platform.libc:
            cause = f"is tagged {tag}, which promises nothing about a user's system and which PyPI refuses"
            yield Finding("platform-tag", host.name.file_name, cause, fix, "warning")


def _check_symbols(path: str, elf: Elf, host: Host) -> Iterator[Finding]:
    if not host.platform:
        return
    breaches = host.platform.breaches(elf)
    if not breaches:
        return
    claimed = next(tag for tag in host.name.platforms if tag in host.platform.tags)
    fitting = platforms.oldest_fitting([elf], host.platform.architecture)
    if fitting:
        fix = f"Build it on an older system, or let `rocwheel repair` tag the wheel {fitting.name} or later."
    else:
        fix = "Build it in a manylinux image, for the baseline processor."
    yield Finding("platform-tag", path, f"needs {some(breaches)}, which {claimed} does not promise", fix)


def _check_stack(path: str, elf: Elf) -> Iterator[Finding]:
    if elf.kind == "shared" and elf.segments and segments.wants_executable_stack(elf):
        how = "asks for" if elf.segment(PT_GNU_STACK) else "has no GNU_STACK segment and so gets"
        yield Finding(
            "executable-stack",
            path,
            f"{how} an executable stack, so glibc 2.41 and later refuse to load it",
            "Link it with -Wl,-z,noexecstack; the usual cause is assembly without a .note.GNU-stack section.",
        )
