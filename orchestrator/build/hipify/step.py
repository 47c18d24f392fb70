"""Translates a cell's copy of the sources from CUDA to HIP, before any command of the user's."""

import json
from collections.abc import Sequence
from pathlib import Path

from orchestrator.build.hipify.leftovers import Leftover
from orchestrator.build.hipify.sources import translate_sources
from orchestrator.build.hipify.translator import DRIVER, pinned_translator
from orchestrator.cache import Cache
from orchestrator.inputs.source import Source
from orchestrator.matrix.hipify import Hipify
from orchestrator.python.venv import Venv
from orchestrator.sandbox.shell import BASH, Shell
from orchestrator.support import console
from orchestrator.support.errors import InputError

_LEFTOVERS_SHOWN = 20
_NO_TORCH = 3
_ASSUME_UNCHANGED = 'cd "$0"; git ls-files -z --modified | git update-index -z --assume-unchanged --stdin'


class Hipifier:
    """A job's cells share one, so that no text is translated twice and no warning is given twice."""

    def __init__(self, cache: Cache) -> None:
        self._pinned_translator = pinned_translator(cache)
        self._already_told: set[Leftover] = set()

    def translate(self, settings: Hipify, source: Source, copy: Path, venv: Venv) -> None:
        root = (copy / source.project / settings.root).resolve()
        if not (root.is_dir() and root.is_relative_to(copy.resolve())):
            cause = f"`hipify.root`: {settings.root} is no folder of the project's repository."
            raise InputError(cause, "It starts at the project's folder.")

        def translate_texts(texts: list[str]) -> list[str]:
            file = copy.with_name("hipify.json")
            return _by_the_builds_torch(texts, venv, file) or self._pinned_translator(texts)

        result = translate_sources(root, settings, translate_texts)
        report = [f"translated {name}" for name in result.changed]
        report += [f"not translated: {leftover}" for leftover in result.leftovers]
        report += _reasons(result.leftovers)
        venv.shell.log.write("".join(f"hipify: {line}\n" for line in report).encode(errors="replace"))
        _keep_version(source, copy, venv.shell)
        self._warn(result.leftovers, venv.shell.log.path)

    def _warn(self, leftovers: Sequence[Leftover], log: Path) -> None:
        new = [leftover for leftover in leftovers if leftover not in self._already_told]
        if not new:
            return
        self._already_told.update(new)
        lines = [str(leftover) for leftover in new[:_LEFTOVERS_SHOWN]]
        if len(new) > len(lines):
            lines.append(f"and {len(new) - len(lines)} more, in {log}")
        heading = "hipify left these as they are. Port or guard each by hand:"
        console.warn("\n  ".join([heading, *lines, *_reasons(new)]))


def _reasons(leftovers: Sequence[Leftover]) -> list[str]:
    """Return each reason once, after the names that it is about."""
    names: dict[str, set[str]] = {}
    for leftover in leftovers:
        if leftover.reason:
            names.setdefault(leftover.reason, set()).add(leftover.name)
    return [f"{', '.join(sorted(names[reason]))}: {reason}" for reason in names]


def _keep_version(source: Source, copy: Path, shell: Shell) -> None:
    """Hide the translation from git, so that setuptools-scm does not call a clean release dirty."""
    for repository in source.repositories:
        if not repository.changed:
            folder = source.folder_of(repository, copy)
            # This fails only in a builder without git, where nothing can ask for the version either.
            command: list[str | Path] = [*BASH, _ASSUME_UNCHANGED, folder]
            shell.status_of(command, shown="git update-index --assume-unchanged")


def _by_the_builds_torch(texts: list[str], venv: Venv, file: Path) -> list[str] | None:
    """Translate with the build's own torch, because torch's C++ names differ between its releases.

    Returns None if the build has no torch. The texts go there and back in `file`.
    """
    file.write_text(json.dumps(texts))
    status = venv.shell.status_of(
        [venv.python, venv.environment.tools.file(DRIVER.name), file], shown="hipify"
    )
    if status == _NO_TORCH:
        return None
    if status:
        raise venv.shell.failure("The translator of the build's torch", status)
    return list(json.loads(file.read_bytes()))
