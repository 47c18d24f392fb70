"""Holds the version that a release's tag names against the version of its wheels."""

import os
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.publish.release import Problem, Wheel
from orchestrator.support import console
from orchestrator.support.host_commands import run_on_host

_TAG = re.compile(r"(?:(?P<prefix>\D.*?)[-_/@])??(?P<version>[vV]\d.*|\d+\.\d.*)")
_NEUTRAL_PREFIXES = ("", "rel", "release", "releases", "version")


def tag_problems(wheels: Sequence[Wheel], folders: set[Path]) -> list[Problem]:
    """Return a problem for each tag if none names a built version. `folders` hold the projects."""
    projects = {wheel.project for wheel in wheels}
    tags = _tags_of_this_run()
    if tags is None:
        # A nightly build of a commit that happens to have a tag is not that tag's release.
        commits = {wheel.commit for wheel in wheels if wheel.commit and not wheel.version.is_devrelease}
        tags = []
        for commit, folder in product(sorted(commits), sorted(folders)):
            tags += _tags_of_commit(commit, folder)
    named = {}
    for tag in dict.fromkeys(tags):
        if version := version_named_by(tag, projects):
            named[tag] = version
        else:
            console.info(f"The tag {tag} names no version of this project, so it is not checked.")
    built = {Version(wheel.version.public) for wheel in wheels}
    if not named or built.intersection(named.values()):
        return []
    versions = " and ".join(map(str, sorted(built)))
    hint = (
        "Set the project's version, move the tag to that commit, and build again. "
        "If your tags are not meant to match, set `publish.check-tag: false`."
    )
    return [
        Problem(f"The tag {tag} names version {version}, and the wheels are version {versions}.", hint)
        for tag, version in named.items()
    ]


def release_tags(wheels: Sequence[Wheel], folder: Path) -> list[str]:
    """Return the tag that started this CI run, or else the built commit's tags that name its version."""
    if (tags := _tags_of_this_run()) is not None:
        return tags
    wheel = wheels[0]
    tags = _tags_of_commit(wheel.commit, folder) if wheel.commit else []
    return [tag for tag in tags if version_named_by(tag, {wheel.project}) == Version(wheel.version.public)]


def version_named_by(tag: str, projects: set[str]) -> Version | None:
    """Return the tag's version, or None for unrelated tags such as `nightly` or `rocm-7.2.0`."""
    match = _TAG.fullmatch(tag)
    if not match or not _is_our_prefix(match["prefix"] or "", projects):
        return None
    # A tag may go on after the version, as in v1.3-rocm7.2.
    text = match["version"]
    while text:
        try:
            return Version(Version(text).public)
        except InvalidVersion:
            text = text.rpartition("-")[0]
    return None


def _is_our_prefix(prefix: str, projects: set[str]) -> bool:
    name = canonicalize_name(prefix.rpartition("/")[2])
    # A wheel's name may have a suffix, such as -rocm7, that the tag lacks.
    return name in _NEUTRAL_PREFIXES or any(f"{project}-".startswith(f"{name}-") for project in projects)


def _tags_of_this_run() -> list[str] | None:
    """Return the tag that started this CI run, if one did. Outside CI, return None."""
    if ref := os.environ.get("GITHUB_REF") or os.environ.get("BUILD_SOURCEBRANCH"):
        return [ref.removeprefix("refs/tags/")] if ref.startswith("refs/tags/") else []
    if tag := os.environ.get("CI_COMMIT_TAG"):
        return [tag]
    return [] if os.environ.get("GITLAB_CI") else None


def _tags_of_commit(commit: str, folder: Path) -> list[str]:
    """Return the commit's tags, or none without git or the repository, as beside a copied wheelhouse."""
    command = ["git", "for-each-ref", f"--points-at={commit}", "--format=%(refname)", "refs/tags"]
    try:
        done = run_on_host("Reading the tags", command, env=os.environ, cwd=folder, minutes=1)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return re.findall(r"(?m)^refs/tags/(.+)$", done.stdout)
