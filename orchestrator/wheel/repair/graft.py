"""Has auditwheel vendor the libraries that a wheel needs from the build machine.

auditwheel is slow in proportion to what it is given, so it gets a wheel of probes, not the real files.
"""

import glob
import hashlib
import json
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.rocm import libraries
from orchestrator.rocm.data import facts
from orchestrator.support.errors import MachineError, RocwheelError, WorkError
from orchestrator.wheel.findings import some
from orchestrator.wheel.formats.archive import Archive, open_archive
from orchestrator.wheel.formats.blob import write_sparsely
from orchestrator.wheel.formats.elf import Linkage
from orchestrator.wheel.formats.metadata import WheelName, render_record
from orchestrator.wheel.repair import workspace
from orchestrator.wheel.repair.probes import probe
from orchestrator.wheel.repair.workspace import Item
from orchestrator.wheel.tools import NOT_FOUND, Tools

# The error with which auditwheel ends.
_NOT_LOCATED = re.compile(r'required library "([^"{]+)" could not be located')


@dataclass(frozen=True)
class Graft:
    """`source` is the host file. `package` has its name, version and purl if a system package owns it."""

    path: str
    source: str
    package: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"{self.path} (from {self.source})"


@dataclass(frozen=True)
class Grafted:
    """`items` are the new and the changed ones. `rocm_files` were left out because they lay in a ROCm."""

    items: dict[str, Item]
    grafts: tuple[Graft, ...] = ()
    rocm_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """`wanted` has, for some of the `items`, the sonames to vendor.

    auditwheel must not look for what matches a glob of `left_out`, or for a soname of `in_wheel`.
    """

    name: WheelName
    items: Mapping[str, Item]
    wanted: Mapping[str, Set[str]]
    left_out: Sequence[str]
    in_wheel: Iterable[str]
    plat: str | None

    @property
    def linkages(self) -> dict[str, Linkage]:
        return {path: item.linkage for path, item in self.items.items() if item.linkage}

    @property
    def excluded_names(self) -> list[str]:
        return [*self.left_out, *map(glob.escape, sorted(self.in_wheel))]


# For each probe, the members that it stands for.
_Probes = dict[Linkage, list[str]]


def graft(request: Request, tools: Tools, folder: Path) -> Grafted:
    wheel, out = folder / request.name.file_name, folder / "grafted"
    probes = _probes(request, widely=False)
    wider_probes = _probes(request, widely=True)
    _write_probes(wheel, request, probes)
    status, log = _repair(wheel, request, tools, out)
    if status and _NOT_LOCATED.search(log) and wider_probes != probes:
        probes = wider_probes
        _write_probes(wheel, request, probes)
        status, log = _repair(wheel, request, tools, out)
    if status and _NOT_LOCATED.search(log):
        raise _not_on_this_machine(_all_missing(wheel, request, tools, out, log), request)
    results = list(out.glob("*.whl"))
    if status or len(results) != 1:
        raise _failure(status, log, request)
    with open_archive(results[0]) as archive:
        items = _read_back(archive, request.name, folder)
        packages = _packages(archive)

    still_needed: set[str] = set()
    for item in items.values():
        if item.linkage:
            still_needed.update(item.linkage.needed)

    changed = {}
    for number, (asked, members) in enumerate(probes.items()):
        answer = items.pop(_probe_path(number)).linkage
        assert answer
        renamed = {old: new for old, new in zip(asked.needed, answer.needed, strict=True) if old != new}
        for path in members:
            changed[path] = _with_new_names(request.items[path], renamed)

    located = {soname: file for soname, file in _locate(wheel, tools).items() if file}
    grafts = []
    for path in items:
        source = _source_of(path, located.values())
        source_hash = hashlib.sha256(source.encode(errors="ignore")).hexdigest()
        grafts.append(Graft(path, source, packages.get(source_hash, ())))
    return Grafted(items | changed, tuple(grafts), _left_in_rocm(still_needed, located, request))


def _probes(request: Request, *, widely: bool) -> _Probes:
    """Return the probes, each with the members that it stands for.

    A library may find its needs only through the files that load it, which auditwheel will not see.
    So its probe searches every DT_RPATH of the wheel too. `widely` adds every DT_RUNPATH, for a library that
    counts on another file to have loaded what it needs.
    """
    linkages = request.linkages
    shared_entries: list[str] = []
    needed_by_some: set[str] = set()
    for linkage in linkages.values():
        needed_by_some.update(linkage.needed)
        if linkage.inherited or widely:
            shared_entries += linkage.run_path

    probes: _Probes = {}
    for path, sonames in request.wanted.items():
        linkage = linkages[path]
        entries = list(linkage.run_path)
        if widely or posixpath.basename(path) in needed_by_some:
            entries += shared_entries
        asked = Linkage(
            # The C library tells auditwheel which folders the system's loader searches.
            needed=tuple(each for each in linkage.needed if each in sonames or each.startswith("libc.")),
            run_path=tuple(entry for entry in dict.fromkeys(entries) if not entry.startswith("$")),
            inherited=linkage.inherited,
        )
        probes.setdefault(asked, []).append(path)
    return probes


def _probe_path(number: int) -> str:
    return f"probes/{number}.so"


def _repair(wheel: Path, request: Request, tools: Tools, out: Path) -> tuple[int, str]:
    # A run that fails can leave a wheel behind.
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    excluded = [*request.excluded_names, *facts("layouts")["roots"]]
    command: list[str | Path] = ["auditwheel", "repair", "--zip-compression-level=0", "--patcher=patchelf"]
    command += [*(f"--exclude={each}" for each in excluded), "--wheel-dir", out, wheel]
    status, log = tools.run([*command, f"--plat={request.plat or 'auto'}"])
    if status and request.plat and not _NOT_LOCATED.search(log):
        # auditwheel refuses a tag without naming the file or the symbol. So it vendors without the tag,
        # and our own check of the result names them.
        return tools.run([*command, "--plat=auto"])
    return status, log


def _all_missing(wheel: Path, request: Request, tools: Tools, out: Path, log: str) -> list[str]:
    """Return every soname that cannot be vendored. auditwheel stops at the first, so it runs again."""
    wanted = set[str]().union(*request.wanted.values())
    missing = {soname for soname, file in _locate(wheel, tools).items() if not file and soname in wanted}
    while True:
        missing.update(_NOT_LOCATED.findall(log))
        _, log = _repair(
            wheel, replace(request, in_wheel=[*request.in_wheel, *missing], plat=None), tools, out
        )
        if missing.issuperset(_NOT_LOCATED.findall(log)):
            return sorted(missing)


def _locate(wheel: Path, tools: Tools) -> dict[str, str | None]:
    """Ask auditwheel which file of the build machine it finds for each soname that the wheel needs.

    `show` takes no exclusions, so it can fail on a library that the repair never opened. The repair stands.
    """
    _, output = tools.run(["auditwheel", "show", "--json", "--disable-isa-ext-check", wheel])
    # Its standard error is mixed in, before and after the document.
    start = f"\n{output}".find("\n{\n")
    if start < 0:
        return {}
    document, _ = json.JSONDecoder().raw_decode(output, start)
    return dict(document.get("external_libs", {}))


def _source_of(vendored: str, files: Iterable[str]) -> str:
    for file in files:
        if libraries.without_hash(file) == libraries.without_hash(vendored):
            return file
    return "the build machine"


def _left_in_rocm(sonames: Set[str], located: Mapping[str, str], request: Request) -> tuple[str, ...]:
    """Return the files that were left out because they lie in a ROCm, and not because of their names."""
    files = set()
    for soname, file in located.items():
        is_in_rocm = any(fnmatchcase(file, root) for root in facts("layouts")["roots"])
        is_named = any(fnmatchcase(soname, name) for name in request.excluded_names)
        if soname in sonames and is_in_rocm and not is_named:
            files.add(file)
    return tuple(sorted(files))


def _write_probes(wheel: Path, request: Request, probes: _Probes) -> None:
    info = f"{request.name.stem}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        for number, (linkage, members) in enumerate(probes.items()):
            elf = request.items[members[0]].elf
            assert elf
            archive.writestr(_probe_path(number), probe(elf.header, linkage))
        record = render_record([(path, "", "") for path in archive.namelist()])
        archive.writestr(f"{info}/WHEEL", "".join(f"Tag: {tag}\n" for tag in request.name.tags))
        archive.writestr(f"{info}/RECORD", record)


def _read_back(archive: Archive, name: WheelName, folder: Path) -> dict[str, Item]:
    """Return the vendored libraries, and the probes, which now need those by their new names."""
    items = {}
    for member in archive.members:
        if member.path.startswith(f"{name.stem}.dist-info/"):
            continue
        file = workspace.new_file(folder)
        with file.open("wb") as stream:
            write_sparsely(stream, archive.chunks(member))
        item = Item(0o755, member.size, None)
        items[member.path] = workspace.changed(member.path, item, file, "auditwheel")
    return items


def _with_new_names(item: Item, renamed: Mapping[str, str]) -> Item:
    assert item.linkage
    needed = tuple(renamed.get(soname, soname) for soname in item.linkage.needed)
    return replace(item, planned=replace(item.linkage, needed=needed), renamed=renamed)


def _packages(archive: Archive) -> dict[str, tuple[tuple[str, str], ...]]:
    """Return each library's system package, under the hash of its host path that ends auditwheel's id."""
    packages = {}
    for member in archive.members:
        if member.path.endswith("/sboms/auditwheel.cdx.json"):
            for component in json.loads(archive.read_metadata(member))["components"]:
                source_hash = component["bom-ref"].rpartition("#")[2]
                packages[source_hash] = tuple((key, component[key]) for key in ("name", "version", "purl"))
    return packages


def _not_on_this_machine(missing: Sequence[str], request: Request) -> WorkError:
    lines = []
    for soname in missing:
        users = [path for path, sonames in request.wanted.items() if soname in sonames]
        lines.append(
            f"{some(users) or 'A library to be vendored'} needs {soname}, which is not on this machine."
        )
    options = " ".join(f"--exclude {soname}" for soname in missing)
    return WorkError(
        "\n".join(lines),
        "To vendor a library, install it or put its folder on LD_LIBRARY_PATH (in build.env). "
        f"If users install it themselves, leave it out with {options} (repair.exclude).",
    )


def _failure(status: int, log: str, request: Request) -> RocwheelError:
    if status == NOT_FOUND or "Cannot find required utility" in log:
        return MachineError(
            "auditwheel or patchelf is not installed.", "Install rocwheel again; it brings both."
        )
    lines = log.strip().splitlines()
    return WorkError(
        f"auditwheel could not vendor what {some(request.wanted)} needs.",
        "Fix what it says above, or leave the library out with --exclude (repair.exclude).",
        output=lines[-1] if lines else "",
    )
