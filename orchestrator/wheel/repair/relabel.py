"""Changes a wheel's name, version, tags and requirements in all the places that state them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.support.errors import InputError
from orchestrator.wheel.formats.metadata import Fields, WheelName, parse_version, rocm_in

_REQUIRED_PROJECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def relabelled(name: WheelName, metadata: Fields, local_version: str | None, suffix: str | None) -> WheelName:
    """Return the new name. The file name's local version overrules METADATA's, as after a plain rename."""
    version, stated = Version(name.version), parse_version(metadata.first("Version"))
    is_same_project = canonicalize_name(metadata.first("Name")) == canonicalize_name(name.project)
    if not is_same_project or stated is None or Version(stated.public) != Version(version.public):
        raise InputError(
            f"{name.file_name} holds {metadata.first('Name')!a} {metadata.first('Version')!a}.",
            "Give the file back the name that it was built with, then use --local-version or --name-suffix.",
        )
    local = version.local or stated.local
    if local_version:
        local = _merged(_normal_local_version(local_version), local)
    project = _suffixed(name.project, suffix) if suffix else name.project
    if (project, local) == (name.project, version.local):
        return name
    new_version = f"{version.public}+{local}" if local else version.public
    return replace(name, project=canonicalize_name(project).replace("-", "_"), version=new_version)


def update_metadata(metadata: Fields, name: WheelName, suffix: str | None, requires: Sequence[str]) -> None:
    old_name = metadata.first("Name")
    new_name = _suffixed(old_name, suffix) if suffix else old_name
    metadata.set("Name", new_name)
    if parse_version(metadata.first("Version")) != Version(name.version):
        metadata.set("Version", name.version)
    lines = metadata.all("Requires-Dist")
    for number, line in enumerate(lines):
        # An extra may require the project itself, which must not pull in the wheel of the old name.
        if suffix and required_project(line) == required_project(old_name):
            lines[number] = _REQUIRED_PROJECT.sub(new_name, line, count=1)
    for requirement in requires:
        is_pinned = any(_pins(line, required_project(requirement)) for line in lines)
        if not is_pinned and requirement not in lines:
            lines.append(requirement)
    metadata.set("Requires-Dist", *lines)


def update_wheel_file(wheel: Fields, name: WheelName) -> None:
    wheel.set("Tag", *name.tags)
    builds = [name.build] if name.build else []
    wheel.set("Build", *builds)
    if name.platforms != ("any",) and wheel.first("Root-Is-Purelib").lower() != "false":
        wheel.set("Root-Is-Purelib", "false")


def _normal_local_version(text: str) -> str:
    version = parse_version("0+" + text.removeprefix("+"))
    if version is None or not version.local:
        raise InputError(f"`{text}` is not a local version.", "Use letters, digits and dots, as in rocm7.2.")
    return version.local


def _merged(label: str, own: str | None) -> str:
    """Join the label and the project's own local version, such as a commit, without repeating a part."""
    if not own:
        return label
    if f".{label}." in f".{own}.":
        return own
    ours, theirs = rocm_in(label), rocm_in(own)
    if ours and theirs and any(a != b for a, b in zip(ours.split("."), theirs.split("."), strict=False)):
        raise InputError(
            f"The wheel is already labelled +{own}, which contradicts +{label}.",
            "Repair the wheel as it was built, or keep the project from adding a ROCm label of its own.",
        )
    parts = label.split(".")
    rest = own
    for length in range(len(parts), 0, -1):
        beginning = ".".join(parts[:length])
        if f".{beginning}." in f".{own}.":
            rest = f".{own}.".replace(f".{beginning}.", ".", 1).strip(".")
            break
    return f"{label}.{rest}" if rest else label


def _suffixed(project: str, suffix: str) -> str:
    if not re.fullmatch(r"[-_.]?[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*", suffix):
        raise InputError(
            f"`{suffix}` cannot end a project's name.", "Use letters, digits and hyphens, as in rocm7."
        )
    ending = canonicalize_name("-" + suffix)
    return project if canonicalize_name(project).endswith(ending) else project + ending


def required_project(requirement: str) -> str:
    found = _REQUIRED_PROJECT.match(requirement.strip())
    return canonicalize_name(found[0]) if found else ""


def _pins(requirement: str, project: str) -> bool:
    """Return whether it holds the project to one minor version. `torch>=2.1` does not, nor does an extra."""
    wanted, _, marker = requirement.partition(";")
    is_exact = bool(re.search(r"==\s*\d+\.\d|@", wanted))
    return required_project(wanted) == project and is_exact and "extra" not in marker
