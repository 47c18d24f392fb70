"""Tries everything in a wheel, first with the least help, and then with each help that a user could have.

An ordinary wheel needs only the first attempt.
"""

from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.build.smoke.contents import Check, Contents
from orchestrator.build.smoke.judge import Judge, Verdict
from orchestrator.build.smoke.probe import Outcome, Probe
from orchestrator.support.errors import WorkError
from orchestrator.wheel.findings import some
from orchestrator.wheelhouse.manifest import SmokeRecord

_OTHERS_NAMED = 5


@dataclass
class Trial:
    contents: Contents
    probe: Probe
    judge: Judge
    scratch: Path
    """It holds the folders of all builds, and also `own_folder`."""
    own_folder: Path
    _outcomes: dict[Check, Outcome] = field(default_factory=dict)
    _record: SmokeRecord = field(default_factory=lambda: SmokeRecord(ran=True))

    def run(self) -> SmokeRecord:
        """Return what was loaded. Raise a WorkError if something fails by the wheel's own fault."""
        # Repair writes no run paths to CUDA.
        is_cuda = self.judge.accelerator == "cuda"
        self._outcomes = self._attempt(self.contents.checks, with_library_path=is_cuda)
        self._retry_after_the_package(with_library_path=is_cuda)
        if not is_cuda and self.probe.rocm_folders:
            self._retry_with_library_path()
        self._retry_imports_after_torch()
        self._refuse_failures()
        self._refuse_libraries_of_the_build()
        self._warn_of_absent_modules()
        return self._finished_record()

    def _attempt(self, checks: list[Check], *, with_library_path: bool) -> dict[Check, Outcome]:
        """Try the checks. Those that need torch come after it, so that they use its HIP runtime."""
        alone, after_torch = [], []
        for check in checks:
            if check.kind != "program" and self.contents.needs(check, "torch"):
                after_torch.append(check)
            else:
                alone.append(check)
        outcomes = self.probe.run(alone, with_library_path=with_library_path)
        outcomes |= self.probe.run(after_torch, first=["torch"], with_library_path=with_library_path)
        return {check: outcomes[check] for check in checks}

    def _retry_after_the_package(self, *, with_library_path: bool) -> None:
        """Retry libraries after importing the package, which may load them in an order of its own."""
        first = []
        for check, outcome in self._outcomes.items():
            if check.kind == "import" and not outcome.error:
                first.append(check.name)
        failed = [check for check in self._worth_retrying() if check.kind == "library"]
        if not first or not failed:
            return
        if self.contents.any_file_needs("torch"):
            first.insert(0, "torch")
        # A library that the package has loaded lazily would otherwise pass with its symbols unbound.
        again = self.probe.run(failed, first=first, with_library_path=with_library_path, bind_now=True)
        self._keep_improvements(again)

    def _retry_with_library_path(self) -> None:
        """Retry with ROCm on the loader's path, where AMD tells users to put it."""
        retried = []
        for check in self._worth_retrying():
            if not self._file_without_a_way_to_rocm(check):
                retried.append(check)
        if not retried:
            return
        self._keep_improvements(self._attempt(retried, with_library_path=True))
        self._retry_after_the_package(with_library_path=True)
        for check in retried:
            if not self._outcomes[check].error:
                reason = "it loaded only with ROCm on LD_LIBRARY_PATH"
                self._record.not_tried[f"how {check} finds ROCm"] = reason

    def _retry_imports_after_torch(self) -> None:
        if not self.judge.installation.has_torch or not self.contents.any_file_needs("torch"):
            return
        failed = [check for check in self._worth_retrying() if check.kind == "import"]
        for check, outcome in self.probe.run(failed, first=["torch"]).items():
            if not outcome.error:
                self._outcomes[check] = outcome
                self._record.warnings.append(
                    f"`{check}` works only after `import torch`. "
                    "Put `import torch` at the top of the package's __init__.py."
                )

    def _keep_improvements(self, outcomes: dict[Check, Outcome]) -> None:
        """Keep each new outcome that is a success, or that got past a library which was missing."""
        for check, outcome in outcomes.items():
            found_now = set(self._outcomes[check].missing_libraries) - set(outcome.missing_libraries)
            if found_now or not outcome.error:
                self._outcomes[check] = outcome

    def _verdict(self, check: Check, outcome: Outcome) -> Verdict:
        return self.judge.verdict(check, outcome, self.probe.in_rocm)

    def _failed(self) -> list[Check]:
        failed = []
        for check, outcome in self._outcomes.items():
            if outcome.error and not self._verdict(check, outcome).is_excused:
                failed.append(check)
        return failed

    def _worth_retrying(self) -> list[Check]:
        return [check for check in self._failed() if not self._outcomes[check].has_hung]

    def _file_without_a_way_to_rocm(self, check: Check) -> str | None:
        for soname in self._outcomes[check].missing_libraries:
            path = self.contents.file_without_a_way_to_rocm(check, soname)
            if path and soname in self.probe.in_rocm:
                return path
        return None

    def _refuse_failures(self) -> None:
        if not self._failed():
            return
        check, *others = self._failed()
        outcome = self._outcomes[check]
        cause = f"{check} cannot be loaded in a clean environment."
        if check.kind == "import":
            cause = f"`{check}` fails in a clean environment."
        hint = self._verdict(check, outcome).text
        if path := self._file_without_a_way_to_rocm(check):
            hint = f"{path} has no run path to ROCm. Let no `build.after` command undo or bypass the repair."
        if others:
            named = ", ".join(map(str, others[:_OTHERS_NAMED]))
            hint += (
                f"\n{len(others)} more failed, such as {named}. The whole log is {self.probe.shell.log.path}"
            )
        raise WorkError(cause, hint, output=outcome.error)

    def _refuse_libraries_of_the_build(self) -> None:
        """Fail if a library came from the build's folder, which an unsealed test can still see."""
        for check, outcome in self._outcomes.items():
            for path in map(Path, outcome.loaded):
                if path.is_relative_to(self.scratch) and not path.is_relative_to(self.own_folder):
                    raise WorkError(
                        f"`{check}` loads {path.name} from the build's folder, which users do not have.",
                        "Put the library into the wheel, and open it by a path from `__file__`.",
                        output=str(path),
                    )

    def _warn_of_absent_modules(self) -> None:
        """Warn of those that do not import either. A dependency, or the package's own code, may add one."""
        checks = [Check("import", module) for module in sorted(self.contents.absent)]
        for check, outcome in self.probe.run(checks, with_library_path=True).items():
            if outcome.error:
                self._record.warnings.append(
                    f"The wheel has no {check.name}, which {some(self.contents.absent[check.name])} imports. "
                    "Check the project's list of packages, and that the build makes it and packs it."
                )

    def _finished_record(self) -> SmokeRecord:
        record = self._record
        for check, outcome in self._outcomes.items():
            if outcome.error:
                record.not_loaded[str(check)] = self._verdict(check, outcome).text
            else:
                record.loaded.append(str(check))
        if stand_ins := self._loaded_stand_ins():
            record.not_tried[f"calls into {', '.join(stand_ins)}"] = (
                "only stand-ins with their symbols are here"
            )
        if self.contents.any_file_needs("rocm") and not self.probe.has_rocm_in_its_usual_place:
            record.not_tried["the run paths to /opt/rocm"] = "this environment has ROCm elsewhere"
        return record

    def _loaded_stand_ins(self) -> list[str]:
        names: set[str] = set()
        for outcome in self._outcomes.values():
            names.update(Path(path).name for path in outcome.loaded)
        return sorted(names.intersection(self.judge.stand_ins))


def has_loaded_nothing(record: SmokeRecord) -> bool:
    """Return whether no native file could be loaded. An import alone then proves little."""
    if not record.loaded:
        return True
    loaded_files = [name for name in record.loaded if not name.startswith("import ")]
    other_files = [name for name in record.not_loaded if not name.startswith("import ")]
    return bool(other_files) and not loaded_files
