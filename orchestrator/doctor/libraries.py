"""Says which of a wheel's libraries this machine lacks, and how to get them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.doctor.check import Check
from orchestrator.doctor.loading import Loader
from orchestrator.doctor.needs import Needs
from orchestrator.doctor.python import Python
from orchestrator.rocm import libraries, runtimes
from orchestrator.wheel.findings import some

_HIP = "libamdhip64"
_ROCM_FOLDERS = ("/opt/rocm*/lib", "/opt/rocm*/core*/lib", "/usr/lib/*-linux-gnu", "/usr/lib64")


def check_libraries(needs: Needs, python: Python, loader: Loader) -> Iterator[Check]:
    of_rocm = [name for name in loader.missing if libraries.is_rocm_library(name)]
    faults = list(_too_old(needs, loader))
    if of_rocm:
        faults.append(_missing_rocm(of_rocm, needs, python, loader))
    if others := [name for name in loader.missing if name not in of_rocm]:
        faults.append(_missing_others(others, needs, python, loader))
    yield from faults
    if needs.is_for_rocm and not any(fault.name == "rocm" for fault in faults):
        yield _rocm_in_use(needs, python, loader)
    if unread := [loader.host.shown(each.path) for each in loader.found.values() if not each.elf]:
        detail = f"Not checked, because these cannot be read as libraries: {some(unread)}"
        yield Check("libraries", "note", detail, "If importing the wheel fails, install them again.")
    elif not loader.missing and not loader.too_old and loader.found:
        yield Check("libraries", "ok", f"All {len(loader.found)} that the wheel loads are there")


def rocm_release(loader: Loader) -> str | None:
    """Return the release of the HIP runtime that the wheel would load, if its files tell."""
    for soname, library in loader.found.items():
        if libraries.stem(soname) == _HIP:
            return _release_of(library.path)
    return None


def _release_of(runtime: Path) -> str | None:
    file = runtime.resolve()
    try:
        text = (file.parent.parent / ".info" / "version").read_text(errors="replace")
    except OSError:
        text = file.name.partition(".so.")[2]
    found = re.match(r"[0-9]+\.[0-9]+", text)
    return found[0] if found else None


def _rocm_folders(python: Python, loader: Loader) -> list[Path]:
    """Return the places where a ROCm may be installed, whether or not the wheel looks there."""
    folders = [root / "lib" for root in loader.host.folders_in("ROCM_PATH")] + loader.host.folders_in(
        "LD_LIBRARY_PATH"
    )
    folders += python.find("_rocm_sdk_*/lib")
    for pattern in _ROCM_FOLDERS:
        folders += map(loader.host.path, loader.host.glob(pattern))
    return folders


def _installed(pattern: str, python: Python, loader: Loader) -> list[Path]:
    paths: list[Path] = []
    for folder in _rocm_folders(python, loader):
        paths += sorted(folder.glob(pattern))
    return paths


def _described(runtime: Path, loader: Loader) -> str:
    release = _release_of(runtime) or libraries.release_by_soname(runtime.name)
    return f"{f'ROCm {release}' if release else runtime.name} in {loader.host.shown(runtime.parent)}"


def _wanted(needs: Needs) -> str:
    if needs.rocm:
        return f"ROCm {needs.rocm}"
    for soname in sorted(needs.sonames):
        if libraries.stem(soname) == _HIP and (major := libraries.major_version(soname)):
            return f"ROCm {major} or later"
    return "the ROCm that the wheel was built for"


def _no_rocm(needs: Needs, cause: str) -> Check:
    fix = f"Install {_wanted(needs)}. If it is in an unusual place, add its lib folder to LD_LIBRARY_PATH."
    return Check("rocm", "problem", f"{cause}, and this machine has no ROCm.", fix)


def _missing_rocm(sonames: Sequence[str], needs: Needs, python: Python, loader: Loader) -> Check:
    cause = f"The wheel needs {some(sonames, 8)}"
    elsewhere = [_installed(soname, python, loader) for soname in sonames]
    if all(elsewhere):
        folders = ":".join(dict.fromkeys(loader.host.shown(paths[0].parent) for paths in elsewhere))
        fix = f'Run `export LD_LIBRARY_PATH={shlex.quote(folders)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"`.'
        return Check("rocm", "problem", f"{cause}, and does not look in {folders}.", fix)
    hips = [each.path for name, each in loader.found.items() if libraries.stem(name) == _HIP]
    hips += _installed(f"{_HIP}.so.*", python, loader)
    if not hips:
        return _no_rocm(needs, cause)
    absent = [soname for soname, paths in zip(sonames, elsewhere, strict=True) if not paths]
    ours = _described(hips[0], loader)
    if any(_installed(f"{libraries.stem(soname)}.so.*", python, loader) for soname in absent):
        fix = f"Get the wheel for this machine's ROCm, or install {_wanted(needs)} beside it."
        return Check("rocm", "problem", f"{cause}, and this machine has {ours}.", fix)
    packages = [(libraries.stem(soname) or soname).removeprefix("lib") for soname in absent]
    fix = f"Install the packages of {_wanted(needs)} that hold {some(packages, 8)}."
    return Check("rocm", "problem", f"The wheel needs {some(absent, 8)}, which {ours} lacks.", fix)


def _missing_others(sonames: Sequence[str], needs: Needs, python: Python, loader: Loader) -> Check:
    required = [each.name for each in needs.requirements if python.would_install(each)]
    of_requirements = python.file_names_of(required)
    unfound = [soname for soname in sonames if soname not in of_requirements]
    if not unfound:
        detail = f"The wheel's requirements hold {some(sonames, 8)}, where no run path leads."
        return Check(
            "libraries", "note", detail, "If importing the wheel fails, import those packages first."
        )
    listed = some([f"{soname} (for {loader.missing[soname]})" for soname in unfound], 8)
    fix = "Install them with your distribution's package manager, or add their folder to LD_LIBRARY_PATH."
    if absent := [name for name in required if not python.has_package(name)]:
        fix = f"Install the wheel's requirements, which may hold them: {some(absent, 8)}. Then check again."
    return Check("libraries", "problem", f"These libraries are not found: {listed}.", fix)


def _too_old(needs: Needs, loader: Loader) -> Iterator[Check]:
    for soname, lacking in loader.too_old.items():
        versions = some(dict.fromkeys(need.version for need in lacking))
        cause = f"{loader.host.shown(loader.found[soname].path)} is too old: it lacks {versions}."
        if libraries.is_rocm_library(soname):
            fix = f"Get the wheel for this machine's ROCm, or upgrade to {_wanted(needs)}."
            yield Check("rocm", "problem", cause, fix)
        else:
            yield Check(
                "libraries", "problem", cause, "Upgrade it, or use a newer distribution or container."
            )


def _rocm_in_use(needs: Needs, python: Python, loader: Loader) -> Check:
    linked = [library for soname, library in loader.found.items() if libraries.is_rocm_library(soname)]
    if not linked:
        return _rocm_that_is_not_linked(needs, python, loader)
    place, release = loader.host.shown(linked[0].path.parent), rocm_release(loader)
    detail = f"ROCm {release} in {place}" if release else f"ROCm in {place}"
    if release and needs.rocm and "." in needs.rocm and not runtimes.is_at_least(release, needs.rocm):
        detail += f" has all that the wheel links to, but is older than the wheel's ROCm {needs.rocm}."
        return Check("rocm", "note", detail, f"If a call fails, upgrade to ROCm {needs.rocm}.")
    return Check("rocm", "ok", detail)


def _rocm_that_is_not_linked(needs: Needs, python: Python, loader: Loader) -> Check:
    hips = _installed(f"{_HIP}.so*", python, loader) + python.find(
        f"{libraries.TORCH_LIBRARY_FOLDER}/{_HIP}*"
    )
    if not hips:
        return _no_rocm(needs, "The wheel is for ROCm")
    detail = (
        f"This machine has {_described(hips[0], loader)}. What the wheel opens at run time is not checked."
    )
    return Check("rocm", "note", detail)
