"""Audits the wheel's size, and says what would make it smaller."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.rocm import libraries, runtimes, targets
from orchestrator.support.console import size_text
from orchestrator.wheel.checks.label import Label
from orchestrator.wheel.contents import Binary, Contents
from orchestrator.wheel.findings import Finding, error_if, some
from orchestrator.wheel.formats.archive import Archive
from orchestrator.wheel.formats.elf import SHF_ALLOC, SHT_NOBITS

PYPI_SIZE_LIMIT = 100 * 2**20

_DEBUG_SECTIONS = (".debug_", ".zdebug_")
_SYMBOL_SECTIONS = (".symtab", ".strtab")
_LEAST_DEBUG_BYTES = 100_000
# An option is advised only if what it works on is this share of the unpacked wheel.
_LEAST_SHARE = 0.02


def check_size(
    archive: Archive, contents: Contents, label: Label, max_bytes: int | None
) -> Iterator[Finding]:
    unpacked = sum(member.size for member in archive.members)
    yield from _check_duplicates(contents)
    yield from _check_debug_data(archive.path.name, contents.binaries, unpacked)
    if max_bytes is None:
        limit, whose, otherwise = PYPI_SIZE_LIMIT, "PyPI's default limit", "state a budget of your own"
    else:
        limit, whose, otherwise = max_bytes, "its budget", "raise the budget"
    if archive.size <= limit:
        return
    largest = sorted(archive.members, key=lambda member: -member.packed.size)[:3]
    listed = ", ".join(f"{member.path} ({size_text(member.packed.size)})" for member in largest)
    options = [text for size, text in _savings(contents.binaries, label) if size > _LEAST_SHARE * unpacked]
    if options:
        fix = f"Of the {size_text(unpacked)} that it unpacks to, {'; '.join(options)}. Or {otherwise}."
    else:
        fix = f"No option of repair would help much. Leave files out, or {otherwise}."
    cause = f"is {archive.size:,} bytes, over {whose} of {limit:,}; the largest members are {listed}"
    yield Finding("too-large", archive.path.name, cause, fix, error_if(max_bytes is not None))


def _savings(binaries: Sequence[Binary], label: Label) -> list[tuple[int, str]]:
    """Return each option of repair with the bytes that it would work on, the largest first."""
    plain = sum(_compressible_bytes(binary, label) for binary in binaries)
    other_targets = sum(map(_bytes_beyond_one_gpu, binaries))
    strippable = sum(_section_bytes(binary, _DEBUG_SECTIONS + _SYMBOL_SECTIONS) for binary in binaries)
    savings = [
        (plain, f"`rocwheel repair --compress` shrinks {size_text(plain)} of uncompressed device code"),
        (
            other_targets,
            f"`rocwheel repair --gpu-targets` drops up to {size_text(other_targets)} of other GPUs' code",
        ),
        (strippable, f"`rocwheel repair --strip` drops {size_text(strippable)} of debug data and symbols"),
    ]
    return sorted(savings, reverse=True)


def _compressible_bytes(binary: Binary, label: Label) -> int:
    claim = label.oldest_claim(binary.elf)
    if claim and not runtimes.compressed_bundle_versions(claim.release):
        return 0
    return sum(bundle.size for bundle in binary.device.registered if not bundle.compression)


def _bytes_beyond_one_gpu(binary: Binary) -> int:
    total = 0
    for bundle in binary.device.registered:
        sizes = Counter[str]()
        for code in bundle.code:
            sizes[targets.processor(code.target)] += code.size
        total += sizes.total() - min(sizes.values(), default=0)
    return total


def _section_bytes(binary: Binary, prefixes: tuple[str, ...]) -> int:
    """Return the size of the unloaded sections with these prefixes, or 0 if the file cannot be stripped."""
    if not binary.elf or binary.elf.kind == "object":
        return 0
    total = 0
    for section in binary.elf.sections:
        if section.name.startswith(prefixes) and section.type != SHT_NOBITS and not section.flags & SHF_ALLOC:
            total += section.size
    return min(total, binary.size)


def _check_debug_data(wheel_name: str, binaries: Sequence[Binary], unpacked: int) -> Iterator[Finding]:
    sizes = {binary.path: _section_bytes(binary, _DEBUG_SECTIONS) for binary in binaries}
    total = sum(sizes.values())
    if total >= _LEAST_DEBUG_BYTES and 2 * total > unpacked:
        largest = max(sizes, key=lambda path: sizes[path])
        yield Finding(
            "debug-data",
            wheel_name,
            f"unpacks to {size_text(unpacked)}, of which {size_text(total)} is debug data; "
            f"{largest} has the most",
            "Build without -g, or drop it with `rocwheel repair --strip` (repair.strip).",
            "warning",
        )


def _check_duplicates(contents: Contents) -> Iterator[Finding]:
    # A wheel cannot hold links, so a backend packs libx.so, libx.so.1 and libx.so.1.2 as three copies.
    copies: dict[tuple[str, str], list[Binary]] = {}
    namesakes: dict[tuple[str, int | None], dict[str, Binary]] = {}
    for binary in contents.binaries:
        if binary.elf and binary.elf.kind == "shared":
            file_name = posixpath.basename(binary.path)
            name = binary.elf.linkage.soname or libraries.stem(file_name) or file_name
            copies.setdefault((name, contents.digests[binary.path]), []).append(binary)
            soname = binary.elf.linkage.soname or file_name
            library = (libraries.stem(soname) or soname, libraries.major_version(soname))
            namesakes.setdefault(library, {})[soname] = binary
    for by_soname in namesakes.values():
        yield from _check_grafted_again(by_soname)
    for first, *others in copies.values():
        if others:
            yield Finding(
                "duplicate-library",
                first.path,
                f"is also in the wheel as {some(each.path for each in others)}, which wastes "
                f"{size_text(first.size * len(others))}, and a process may load it twice",
                "Install only the file that is named like the soname. In CMake, drop VERSION and SOVERSION.",
                "warning",
            )


def _check_grafted_again(by_soname: Mapping[str, Binary]) -> Iterator[Finding]:
    """Name a library that a repair has vendored under a new name, although the wheel had it already."""
    if len(by_soname) > 1 and any(soname != libraries.without_hash(soname) for soname in by_soname):
        first, *others = (binary.path for binary in by_soname.values())
        yield Finding(
            "duplicate-library",
            first,
            f"is also in the wheel as {some(others)}, under another soname, so a process may load both",
            "Repair the wheel as it was built with `rocwheel repair`, which uses the wheel's own copy.",
            "warning",
        )
