"""From what was found to the settings that the matrix file gets."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.build.trial.outcome import Outcome
from orchestrator.build.trial.switches import Switch, with_switches
from orchestrator.init.builder import BuilderChoice
from orchestrator.init.findings import Findings
from orchestrator.init.needs import Needs
from orchestrator.init.options import InitOptions
from orchestrator.matrix.addresses import is_web
from orchestrator.matrix.torch import FROM_BUILDER
from orchestrator.rocm import catalogue, libraries
from orchestrator.rocm.targets import sort_key
from orchestrator.support.errors import InputError

# Each with the first ROCm whose compiler has it.
_USUAL_TARGETS = {"gfx90a": "0", "gfx942": "6.0", "gfx950": "7.0", "gfx1100": "0", "gfx1201": "6.3"}
_FIRST_ROCM_WITH_COMPRESSION = "6.2"


@dataclass(frozen=True)
class Probed:
    """What the trial builds have shown. The defaults say that none has run."""

    switches: tuple[Switch, ...] = ()
    needs: Needs = field(default_factory=Needs)
    outcome: Outcome | None = None
    """That of the trial with these switches."""
    included_libraries: frozenset[str] | None = None
    """It is None if the compiler could not be asked."""
    obstacle: str = ""
    """What ended the trials early."""
    logs: Path | None = None
    ignored: tuple[Switch, ...] = ()
    """The likely switches that did not reach CMake."""
    cuda_packages: tuple[str, ...] = ()
    """The parts of CUDA that the project's dependencies would bring from the index."""


@dataclass(frozen=True)
class Proposal:
    found: Findings
    builder: BuilderChoice
    options: InitOptions
    folder: Path
    """The matrix file's, where its paths start."""
    probed: Probed = field(default_factory=Probed)

    def __post_init__(self) -> None:
        for target in self.options.targets or ():
            if not self.builder.has_target(target):
                rocms = " and ".join(self.builder.rocms)
                cause = f"The {self.builder.name} builder cannot compile for {target} with ROCm {rocms}."
                raise InputError(cause, "Drop it from --gpu-targets, or name a newer ROCm with --rocm.")

    @property
    def given_targets(self) -> list[str]:
        """Return the targets that the trials ask for."""
        if self.options.targets is not None:
            return list(self.options.targets)
        return [target for target, since in _USUAL_TARGETS.items() if self.builder.is_at_least(since)]

    @property
    def compiled_targets(self) -> set[str]:
        """Return the targets that every HIP compile of the trial has named, as far as they name any."""
        compiles = self.probed.outcome.gpu_compiles if self.probed.outcome else []
        named = [set(each.targets) for each in compiles if each.targets]
        if not named:
            return set()
        return set.intersection(*named) or set.union(*named)

    @property
    def own_targets(self) -> list[str]:
        """Return the targets that the build fixes by itself, if it leaves out some that it was given."""
        if self.compiled_targets.issuperset(self.given_targets):
            return []
        return sorted(filter(self.builder.has_target, self.compiled_targets - {"native"}), key=sort_key)

    @property
    def has_kernels(self) -> bool:
        """HIP that is compiled from no source of the project's was generated, or comes from elsewhere."""
        sources, outcome = self.found.sources, self.probed.outcome
        own = {Path(name).name for name in sources.own_code}
        compiles = outcome.gpu_compiles if outcome else []
        return sources.has_kernels or any(Path(each.source).name not in own for each in compiles)

    @property
    def targets(self) -> list[str]:
        if self.options.targets is not None:
            return self.given_targets
        if not self.has_kernels:
            return []
        return self.own_targets or self.given_targets

    @property
    def builds_against_torch(self) -> bool:
        return self.found.builds_against_torch or self.probed.needs.torch

    @property
    def torch(self) -> dict[str, str] | bool:
        place = self.options.torch
        if not place:
            return self.builds_against_torch
        if place == FROM_BUILDER or is_web(place):
            return {"index": place}
        return {"find-links": place if Path(place).is_absolute() else os.path.relpath(place, self.folder)}

    @property
    def needed_libraries(self) -> set[str]:
        included = self.probed.included_libraries
        names = {
            *self.probed.needs.rocm_libraries,
            *(self.found.named_libraries if included is None else included),
        }
        if self.builds_against_torch and self.found.sources.has_gpu_code:
            names.update(libraries.INCLUDED_BY_TORCH)
        return names

    @property
    def rocm_libraries(self) -> list[str]:
        """Without those that come with another of them."""
        names = {name for name in self.needed_libraries if catalogue.is_known(name)}
        for name in sorted(names):
            names -= {library.key for library in catalogue.with_dependencies([name])} - {name}
        return sorted(name for name in names if self.builder.has_library(name))

    @property
    def hipify(self) -> dict[str, Any] | bool:
        sources = self.found.sources
        # torch's own hipify translates an extension's sources, with names that only it knows.
        if not sources.needs_hipify or self.builds_against_torch:
            return False
        settings: dict[str, Any] = {}
        if sources.root != ".":
            settings["root"] = sources.root
        if sources.hip_files:
            settings["exclude"] = [f"/{name}" for name in sources.hip_files]
        return settings or True

    @property
    def build(self) -> dict[str, Any]:
        settings = dict(self.found.carried.build)
        settings["conda"] = sorted(self.probed.needs.conda)
        env, config = with_switches(
            self.probed.switches, settings.get("env", {}), settings.get("config-settings", {})
        )
        settings |= {"env": env, "config-settings": config}
        return {name: value for name, value in settings.items() if value}

    @property
    def compresses(self) -> bool:
        return bool(self.targets) and self.builder.is_at_least(_FIRST_ROCM_WITH_COMPRESSION)

    @property
    def excluded(self) -> dict[str, str]:
        """The libraries that repair leaves out, each with the reason."""
        reasons = {}
        if self.found.sources.scripts_match("(?i)openmp") and self.builder.has_amds_openmp:
            reasons["libomp"] = "OpenMP's runtime comes with the user's ROCm"
        if self.probed.needs.mpi:
            reasons["libmpi*"] = "a cluster has its own MPI"
        return reasons

    @property
    def test(self) -> dict[str, Any]:
        settings, tests = dict(self.found.carried.test), self.found.tests
        if "command" not in settings:
            if tests is None:
                return {}
            requires = dict.fromkeys([*tests.requires, *settings.get("requires", [])])
            settings |= {"requires": list(requires), "command": tests.command}
        if self.probed.needs.mpi:
            settings["conda"] = ["mpich"]
        return settings
