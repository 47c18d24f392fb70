"""The index's page for people: which wheel suits their GPU, ROCm and Python, and how to install it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from packaging.version import Version

from orchestrator.matrix.axes import version_numbers
from orchestrator.publish.installing import Installation
from orchestrator.publish.published import PublishedWheel
from orchestrator.rocm import targets
from orchestrator.wheel.checks.python.interpreters import Python, admitted_pythons
from orchestrator.wheel.formats.metadata import WheelName, rocm_in

# A folder does not know the address at which it will be served. The page's script fills that in.
_UNKNOWN_ADDRESS = "INDEX_ADDRESS"
# Nightly builds would otherwise make the page grow without end.
_PRERELEASES_SHOWN = 5


@dataclass(frozen=True)
class _Target:
    name: str
    products: Sequence[str]
    gpus: list[str]
    """Those of the page's choices that run its code."""
    evidence: str


@dataclass(frozen=True)
class _File:
    name: str
    pythons: list[Python]
    targets: list[_Target] | None
    """None if the index does not know them."""


@dataclass(frozen=True)
class _Release:
    installation: Installation
    runtime: str
    files: list[_File]


def render(wheels: Sequence[PublishedWheel], address: str | None) -> bytes:
    gpus = _gpu_choices(wheels)
    grouped: dict[tuple[str, str, Version], list[PublishedWheel]] = {}
    for wheel in wheels:
        grouped.setdefault((wheel.project, wheel.label, wheel.version), []).append(wheel)
    releases = [_release(group, address or _UNKNOWN_ADDRESS, gpus) for group in grouped.values()]
    releases = _without_old_prereleases(sorted(releases, key=_age, reverse=True))

    pythons: set[Python] = set()
    for release in releases:
        for file in release.files:
            pythons.update(file.pythons)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("front_page_files")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("page.html").render(
        projects=sorted({wheel.project for wheel in wheels}),
        releases=releases,
        gpus=gpus,
        products=sorted((product, gpu) for gpu in gpus for product in targets.products(gpu)),
        runtimes=list(dict.fromkeys(release.runtime for release in releases)),
        has_cuda=any(release.runtime.startswith("CUDA") for release in releases),
        pythons=sorted(pythons),
        placeholder=None if address else _UNKNOWN_ADDRESS,
    )
    return page.encode()


def _gpu_choices(wheels: Iterable[PublishedWheel]) -> list[str]:
    """Return the wheels' GPUs and all that are sold, so that people also learn that theirs has no wheel."""
    gpus = {name for name in targets.known_processors() if targets.products(name)}
    for wheel in wheels:
        for target in wheel.facts.evidence if wheel.facts else ():
            gpus.update(targets.members(target))
    return sorted(gpus - {targets.SPIRV}, key=targets.sort_key)


def _release(wheels: Sequence[PublishedWheel], address: str, gpus: Sequence[str]) -> _Release:
    first = wheels[0]
    facts = next((wheel.facts for wheel in wheels if wheel.facts), None)
    if facts:
        runtime = facts.runtime
    elif rocm := rocm_in(first.label):
        runtime = f"ROCm {rocm}"
    else:
        runtime = first.label
    torch = facts.torch if facts else None
    installation = Installation(first.project, first.version, first.label, f"{address}/{first.label}/", torch)
    files = sorted((_file(wheel, gpus) for wheel in wheels), key=lambda file: (file.pythons, file.name))
    return _Release(installation, runtime, files)


def _file(wheel: PublishedWheel, gpus: Sequence[str]) -> _File:
    pythons = admitted_pythons(WheelName.parse(wheel.name), wheel.requires_python)
    if wheel.facts is None:
        return _File(wheel.name, pythons, None)
    rows = []
    for target in sorted(wheel.facts.evidence, key=targets.sort_key):
        covered = [gpu for gpu in gpus if targets.covers(targets.processor(target), gpu)]
        rows.append(_Target(target, targets.products(target), covered, wheel.facts.evidence[target]))
    return _File(wheel.name, pythons, rows)


def _age(release: _Release) -> tuple[bool, Version, Sequence[int], str]:
    """Return a key by which the release that most people want comes last."""
    version = Version(release.installation.version.public)
    runtime_version = version_numbers(release.runtime.rpartition(" ")[2])
    return not version.is_prerelease, version, runtime_version, release.installation.label


def _without_old_prereleases(newest_first: Iterable[_Release]) -> list[_Release]:
    kept = []
    prereleases: dict[tuple[str, str], int] = {}
    for release in newest_first:
        if release.installation.version.is_prerelease:
            key = release.installation.project, release.installation.label
            prereleases[key] = prereleases.get(key, 0) + 1
            if prereleases[key] > _PRERELEASES_SHOWN:
                continue
        kept.append(release)
    return kept
