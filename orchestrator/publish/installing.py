"""How to install a release, so that no installer takes the project from PyPI instead."""

import json
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.publish.facts import TorchFacts
from orchestrator.publish.release import Wheel


@dataclass(frozen=True)
class Installation:
    project: str
    version: Version
    label: str
    index: str | None
    """None for PyPI itself."""
    torch: TorchFacts | None = None

    @property
    def _requirement(self) -> str:
        return f"{self.project}=={self.version}"

    @property
    def pip_commands(self) -> str:
        """Return the commands. pip takes the highest version of all indexes, so they name an exact one."""
        lines = []
        if self.torch and self.torch.index:
            lines.append(_pip(f"torch=={self.torch.version}", "--index-url", self.torch.index))
        elif self.torch:
            lines.append(self._about_torch)
        if self.index is None:
            return "\n".join([*lines, _pip(self._requirement)])
        # PyPI has no local versions. It may have any other, so that one is first taken from our index alone.
        if not self.version.local:
            lines.append(_pip(self._requirement, "--no-deps", "--force-reinstall", "--index-url", self.index))
        lines.append(_pip(self._requirement, "--extra-index-url", self.index))
        return "\n".join(lines)

    @property
    def uv_snippet(self) -> str:
        """Return a part of pyproject.toml. With `sources`, uv looks for a package on one index alone."""
        requirements = [self._requirement]
        sources: dict[str, str] = {}
        indexes: dict[str, str] = {}
        if self.index:
            ours = canonicalize_name(f"{self.project}-{self.label}")
            sources[self.project], indexes[ours] = ours, self.index
        if self.torch and self.torch.index:
            # `sources` applies to direct dependencies only, so those of torch are named too.
            others = sorted({canonicalize_name(name) for name in self.torch.packages} - {"torch"})
            requirements += [f"torch=={self.torch.version}", *others]
            sources.update(dict.fromkeys(["torch", *others], "pytorch"))
            indexes["pytorch"] = self.torch.index

        lines = ["[project]", f"dependencies = {_toml(requirements)}"]
        if self.torch and not self.torch.index:
            lines.append(self._about_torch)
        if sources:
            lines += ["", "[tool.uv.sources]"]
            lines += [f'{package} = {{ index = "{name}" }}' for package, name in sources.items()]
        for name, url in indexes.items():
            lines += ["", "[[tool.uv.index]]", f'name = "{name}"', f"url = {_toml(url)}", "explicit = true"]
        return "\n".join(lines)

    @property
    def _about_torch(self) -> str:
        assert self.torch
        return f"# It needs torch {self.torch.version}. Take that from its maker, because PyPI has another."


def advice(wheels: Iterable[Wheel], index_of: Callable[[Wheel], str | None]) -> list[str]:
    """Return the paragraphs that tell how to install each project and label."""
    paragraphs = {}
    for wheel in wheels:
        each = Installation(wheel.project, wheel.version, wheel.label, index_of(wheel), wheel.facts.torch)
        paragraphs[wheel.project, wheel.label] = (
            f"Install {wheel.project} for {wheel.facts.runtime} with pip:\n\n{each.pip_commands}\n\n"
            f"Or with uv, in pyproject.toml:\n\n{each.uv_snippet}"
        )
    return list(paragraphs.values())


def advice_for_index(wheels: Iterable[Wheel], url: str, front_page: str) -> list[str]:
    paragraphs = advice(wheels, lambda wheel: f"{url}/{wheel.label}/")
    return [*paragraphs, f"Your users find the right command at {url}/{front_page}"]


def _pip(*arguments: str) -> str:
    return shlex.join(["pip", "install", *arguments])


def _toml(value: str | list[str]) -> str:
    """Return the value in TOML, whose strings and arrays include JSON's."""
    return json.dumps(value, ensure_ascii=False)
