"""Audit reports, for people."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from orchestrator.rocm import libraries, targets
from orchestrator.support import console
from orchestrator.support.console import size_text
from orchestrator.wheel.findings import Finding, some
from orchestrator.wheel.report import Library, WheelReport

_MOST_LIBRARIES = 10
_SOURCES = {
    "rocm": "ROCm",
    "driver": "ROCm's system libraries",
    "rdma": "RDMA",
    "cuda": "CUDA",
    "torch": "PyTorch",
    None: "other",
}


def show_report(report: WheelReport) -> None:
    console.result(f"{report.file} ({size_text(report.size)})")
    show_table(["target", "runs", "device code", "GPUs"], _target_rows(report))
    show_table(["library", "size", "device code", "bundles", "targets"], _library_rows(report.libraries))
    show_table(["the user's machine must provide", ""], _requirement_rows(report))
    show_table(["vendored"], [[path] for path in report.vendored])
    for text in finding_texts(report.findings):
        console.result("\n" + text)
    for waiver in report.unused_waivers:
        console.warn(f"The waiver {waiver} matches nothing in {report.file}.")
    console.result("\n" + verdict(report))


def finding_texts(findings: Iterable[Finding]) -> list[str]:
    """Return a paragraph for each finding. Files whose findings read the same share one paragraph."""
    groups: dict[tuple[str, str, str, str, str], list[str]] = {}
    for each in findings:
        last_line = f"waived by {each.waiver}" if each.waiver else f"fix: {each.fix}"
        groups.setdefault((each.severity, each.code, each.cause, last_line, each.fix), []).append(each.path)
    texts = []
    for (severity, code, cause, last_line, _), paths in groups.items():
        text = f"{severity} [{code}] {paths[0]} {cause}."
        if len(paths) > 1:
            text += f"\n  also: {some(paths[1:], 3)}"
        texts.append(f"{text}\n  {last_line}")
    return texts


def verdict(report: WheelReport) -> str:
    severities: list[str] = [finding.severity for finding in report.findings]
    counts = []
    for severity, plural in (("error", "errors"), ("warning", "warnings"), ("waived", "waived")):
        if count := severities.count(severity):
            noun = severity if count == 1 else plural
            counts.append(f"{count} {noun}")
    text = "Passed" if report.ok else "Failed"
    if counts:
        text += ": " + ", ".join(counts)
    if report.ok and not any(library.gpu_targets for library in report.libraries):
        return f"{text}. It has no AMD device code."
    return f"{text}."


def show_table(header: list[str], rows: Iterable[list[str]]) -> None:
    if listed := list(rows):
        console.result("")
        console.table(header, listed)


def _target_rows(report: WheelReport) -> Iterator[list[str]]:
    sizes = report.target_bytes
    found: set[str] = set()
    for library in report.libraries:
        found.update(library.gpu_targets)
    for target in sorted(found, key=targets.sort_key):
        runs = "yes" if target in report.runs_on else "partly"
        size = size_text(sizes[target]) if target in sizes else ""
        if target == targets.SPIRV:
            yield [target, runs, size, "any that ROCm supports, compiled on loading"]
        else:
            yield [target, runs, size, ", ".join(targets.products(target))]


def _library_rows(found: Iterable[Library]) -> Iterator[list[str]]:
    ordered = sorted(found, key=lambda library: (not library.gpu_targets, -library.size))
    shown, rest = ordered[:_MOST_LIBRARIES], ordered[_MOST_LIBRARIES:]
    for library in shown:
        device_bytes = sum(library.target_bytes.values())
        yield [
            library.path,
            size_text(library.size),
            size_text(device_bytes) if device_bytes else "",
            str(library.bundles or ""),
            str(len(library.gpu_targets) or ""),
        ]
    if rest:
        size = sum(library.size for library in rest)
        yield [f"{len(rest)} more (--json lists them)", size_text(size), "", "", ""]


def _requirement_rows(report: WheelReport) -> Iterator[list[str]]:
    if report.platform:
        yield ["system", report.platform]
    yield from rows_by_source(report.requires)


def rows_by_source(sonames: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(sonames, key=lambda soname: list(_SOURCES).index(libraries.family(soname)))
    for family, members in groupby(ordered, key=libraries.family):
        yield [_SOURCES[family], ", ".join(members)]
