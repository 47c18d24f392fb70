"""Decides whether a failure is the wheel's fault.

It is not if the user's machine is meant to provide what was missing, and this environment really lacks it.
"""

import os
import posixpath
import re
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.build.smoke.contents import Check
from orchestrator.build.smoke.install import Installation
from orchestrator.build.smoke.probe import Outcome
from orchestrator.hints.explanations import explain
from orchestrator.python.torch.install import TORCH_PACKAGES
from orchestrator.rocm import libraries
from orchestrator.wheel import loader, platforms, run_paths
from orchestrator.wheel.importable import top_level_modules

_VENDORS = {"rocm": "ROCm", "cuda": "CUDA"}
_FROM_THE_LOADER = re.compile(r"undefined symbol|version `|executable stack")
_ABOUT_A_GPU = re.compile(r"\b(gpus?|devices?|kfd|driver)\b|hipError|cudaError|HSA_STATUS", re.IGNORECASE)
_OTHER_IMPORTS = "If importing needs a GPU, choose other modules with `smoke.imports`."
_FIX_THE_ERROR = (
    "Fix the error above. The installed package has neither the sources nor the build's variables."
)


@dataclass(frozen=True)
class Verdict:
    is_excused: bool
    text: str
    """What this environment lacks, or else the user's next step."""


@dataclass(frozen=True)
class Judge:
    wheel: Path
    installation: Installation
    accelerator: str
    accelerator_version: str
    excluded: tuple[str, ...]
    """The globs of `repair.exclude`."""
    audited: tuple[str, ...]
    """The sonames that the audit let the wheel's files expect of a machine."""
    accelerator_root: str | None
    """What ROCM_PATH or CUDA_HOME is here."""
    stand_ins: tuple[str, ...] = ()
    """The sonames for which this environment has only a file with the real library's symbols."""

    def verdict(self, check: Check, outcome: Outcome, in_rocm: Set[str]) -> Verdict:
        """Judge a failed check. `in_rocm` has the names of the libraries in this environment's ROCm."""
        if outcome.called_stand_in:
            return Verdict(True, f"calls {outcome.called_stand_in} as it loads, and only a stand-in is here")
        if outcome.missing_libraries:
            return self._on_libraries(check, outcome.missing_libraries, in_rocm)
        if outcome.missing_module:
            return self._on_module(check, outcome.missing_module)
        hint = _hint_for(check, outcome)
        return Verdict(False, self._with_hint_for_scripts(check, hint) if hint == _FIX_THE_ERROR else hint)

    def _with_hint_for_scripts(self, check: Check, hint: str) -> str:
        """Add advice for a wheel that holds a maintainer's scripts, which nobody is meant to import."""
        if check.kind != "import" or len(top_level_modules(self.wheel)) < 2:
            return hint
        return f"{hint} If {check.name} is only a script, name the modules to import in `smoke.imports`."

    def _on_libraries(self, check: Check, missing: tuple[str, ...], in_rocm: Set[str]) -> Verdict:
        objections = {name: self._objection(check, name, in_rocm) for name in missing}
        excused = [name for name in missing if not objections[name]]
        for name, objection in objections.items():
            # Python code may try several places, versions or vendors in turn, and needs only one of them.
            is_an_alternative = check.kind == "import" and excused and libraries.vendor(name)
            if objection and not (is_an_alternative and name not in in_rocm):
                return Verdict(False, objection)
        names = [posixpath.basename(name) for name in excused]
        if len(names) == 1:
            return Verdict(True, f"needs {names[0]}, which is not here")
        return Verdict(True, f"needs {', '.join(names)}, which are not here")

    def _objection(self, check: Check, name: str, in_rocm: Set[str]) -> str | None:
        """Return why the lack of this library is the wheel's fault, or None if it is not."""
        folder, soname = posixpath.split(name)
        if folder and not self._is_on_users_machines(folder):
            return (
                f"{name} is a path that users do not have. "
                "Open the library by its soname, or by a path from `__file__` to a file that the wheel has."
            )
        if not folder and soname in in_rocm:
            return f"ROCm has {soname} here, but the loader is not led to it."
        if installed := self._installed_copy(soname):
            return (
                f"{soname} is installed, as {installed}, but no run path leads there. Link with "
                "-Wl,-rpath to that folder, which repair makes relative, or load that library first."
            )
        if libraries.is_torch_library(soname) and self.installation.has_torch:
            return f"The installed torch has no {soname}. Build with the torch that users will have."
        # The audit has held the needs of each file against the label, with the user's waivers.
        is_audited = check.kind != "import" and soname in self.audited
        if not is_audited and (mismatch := self._mismatch(soname)):
            return mismatch
        if not self._is_the_users(check, soname):
            return (
                f"{soname} is neither in the wheel nor here. Link to it, so that repair vendors it; "
                "if users install it themselves, name it in `repair.exclude`."
            )
        return None

    def _is_on_users_machines(self, folder: str) -> bool:
        if self.accelerator_root and Path(folder).is_relative_to(self.accelerator_root):
            return True
        if named := re.match(r"/opt/rocm-(\d+\.\d+)", folder):
            return f"{self.accelerator_version}.".startswith(f"{named[1]}.")
        return folder.startswith("/") and not run_paths.is_build_path(folder, "")

    def _mismatch(self, soname: str) -> str | None:
        own, vendor = _VENDORS[self.accelerator], libraries.vendor(soname)
        if own == "ROCm" and libraries.contradicts(soname, self.accelerator_version):
            return f"ROCm {self.accelerator_version} has no {soname}. Load the soname of that release."
        if vendor not in (own, None) and not self._is_excluded(soname):
            return f"{soname} is {vendor}'s, and this wheel is for {own}. Load {own}'s library instead."
        return None

    def _is_the_users(self, check: Check, soname: str) -> bool:
        if libraries.family(soname) or self._is_excluded(soname):
            return True
        if check.kind == "program" and loader.is_libpython(soname):
            return True
        for tag in self.wheel.stem.rpartition("-")[2].split("."):
            platform = platforms.platform_of(tag)
            if platform and platform.provides(soname):
                return True
        return False

    def _is_excluded(self, soname: str) -> bool:
        return any(libraries.matches_library(glob, soname) for glob in self.excluded)

    def _installed_copy(self, soname: str) -> str | None:
        for path in self._installed_libraries.get(soname, ()):
            # torch's private copies of ROCm are not where other wheels are meant to find it.
            if libraries.is_torch_library(soname) or not path.startswith("torch/"):
                return path
        return None

    @cached_property
    def _installed_libraries(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for folder, _, names in os.walk(self.installation.prefix):
            for name in names:
                if ".so" in name:
                    path = os.path.relpath(Path(folder, name), self.installation.site_packages)
                    found.setdefault(name, []).append(path)
        return found

    def _on_module(self, check: Check, module: str) -> Verdict:
        installation, package = self.installation, module.partition(".")[0]
        if any(f"{module}.".startswith(f"{own}.") for own in top_level_modules(self.wheel)):
            return Verdict(False, f"The wheel has no {module}. Check that the build makes it and packs it.")
        if package in TORCH_PACKAGES and not installation.has_torch:
            return Verdict(True, f"needs {package}, which is installed only with the `torch` key")
        if f"{check.name}.".startswith(f"{module}."):
            return Verdict(
                False, f"Neither the wheel nor its dependencies have {module}. Fix `smoke.imports`."
            )
        if installation.lacks_dependencies and module == package:
            return Verdict(True, f"needs {module}, and `smoke.dependencies` is false")
        if module != package:
            return Verdict(
                False, f"The installed {package} has no {module}. Depend on a version that has it."
            )
        hint = (
            f"{module} is not installed. Add it to the project's dependencies, or to `smoke.requires` "
            "if it is optional. If it is the project's own, the wheel lacks it."
        )
        return Verdict(False, self._with_hint_for_scripts(check, hint))


def _hint_for(check: Check, outcome: Outcome) -> str:
    if _FROM_THE_LOADER.search(outcome.error) and (explanation := explain(outcome.error)):
        return explanation
    if check.kind == "program":
        return "Fix how the program is linked."
    if check.kind == "library":
        return (
            "Check how it is linked, and the code that runs when it is loaded, such as static constructors."
        )
    if outcome.signal_name:
        return f"Check the native code that runs on import. {_OTHER_IMPORTS}"
    last_line = outcome.error.splitlines()[-1]
    if _ABOUT_A_GPU.search(last_line) and "cannot import name" not in last_line:
        return _OTHER_IMPORTS
    return _FIX_THE_ERROR
