"""Runs trial builds of the project in the builder's sandbox, to learn what its matrix file needs."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from orchestrator.build.trial.outcome import Outcome
from orchestrator.build.trial.run import Trials
from orchestrator.build.trial.switches import Switch
from orchestrator.cache import Cache
from orchestrator.init.needs import Needs, libraries_of
from orchestrator.init.proposal import Probed, Proposal
from orchestrator.init.search import Attempt, Search
from orchestrator.inputs.pyproject import static_dependencies
from orchestrator.matrix.loading import load_plan
from orchestrator.matrix.plan import BuildJob
from orchestrator.rocm import catalogue
from orchestrator.run.jobs import build_tools
from orchestrator.run.options import RunOptions
from orchestrator.support import console, files
from orchestrator.support.cancellation import CancelledError
from orchestrator.support.errors import RocwheelError

# Most projects, and most builds of torch, have this one.
_USUAL_PYTHON = "3.12"
_MINUTES_FOR_A_SANDBOX = 30
_PARTS_OF_CUDA = ("nvidia-cuda-", "cuda-bindings", "cuda-toolkit")


def probe(proposal: Proposal, project: Path) -> Probed:
    """Return what the trials show. Whatever stops them is part of the result, and no error."""
    search, obstacle = Search(proposal.found), ""
    with Cache() as cache, ExitStack() as cleanup:
        folder = cache.folder("projects", f"probe-{files.digest_of(project)}")
        files.remove(folder / "logs")
        prober = _Prober(proposal, project, folder, cleanup)
        libraries, cuda_packages = None, list[str]()
        try:
            search.run(prober.attempt)
            if search.best:
                libraries = prober.included_libraries(search.best)
            cuda_packages = prober.cuda_packages()
        except CancelledError:
            raise
        except RocwheelError as failure:
            obstacle = failure.cause
            console.info(f"{failure.cause} {failure.hint}")
    if best := search.best:
        return Probed(
            switches=best.switches,
            needs=best.needs,
            outcome=best.outcome,
            included_libraries=libraries,
            obstacle=obstacle,
            logs=prober.log,
            ignored=search.ignored,
            cuda_packages=tuple(cuda_packages),
        )
    return Probed(obstacle=obstacle)


class _Prober:
    def __init__(self, proposal: Proposal, project: Path, folder: Path, cleanup: ExitStack) -> None:
        self.log = folder / "logs"
        self._proposal, self._project, self._folder, self._cleanup = proposal, project, folder, cleanup
        self._trials: dict[str, Trials] = {}

    def attempt(self, switches: tuple[Switch, ...], needs: Needs) -> Attempt:
        """Run a trial, and run it again for as long as it misses something that the builder can get."""
        while True:
            matrix = self._matrix(needs)
            outcome = self._run(matrix, switches)
            needs = needs.with_what_was_missed(outcome)
            if self._matrix(needs) == matrix:
                return Attempt(switches, needs, outcome)

    def included_libraries(self, attempt: Attempt) -> frozenset[str] | None:
        """Ask the compiler which of the libraries that the sources name are really included."""
        if attempt.outcome.failure or not attempt.outcome.uses_rocm:
            return None
        named = self._proposal.found.named_libraries
        present = catalogue.with_dependencies(self._with_only(attempt.needs).rocm_libraries)
        in_doubt = named - {library.key for library in present}
        if not in_doubt:
            return named
        outcome = self._run(self._matrix(attempt.needs), attempt.switches, lists_headers=True)
        return in_doubt & libraries_of(outcome.headers)

    def cuda_packages(self) -> list[str]:
        """Return the parts of CUDA that the dependencies would bring, as a CUDA build of one of them does."""
        dependencies = static_dependencies(self._project)
        if not dependencies:
            return []
        *_, trials = self._trials.values()
        return [name for name in trials.packages_needed_by(dependencies) if name.startswith(_PARTS_OF_CUDA)]

    def _run(self, matrix: str, switches: tuple[Switch, ...], *, lists_headers: bool = False) -> Outcome:
        if matrix not in self._trials:
            self._trials[matrix] = self._open(matrix)
        title = f"try {' '.join(map(str, switches)) or 'the defaults'}"
        with console.step("list the headers" if lists_headers else title) as step:
            outcome = self._trials[matrix].run(switches, lists_headers=lists_headers)
            step.note = _summary(outcome)
            step.has_checked_nothing = bool(outcome.failure)
        return outcome

    def _open(self, matrix: str) -> Trials:
        file = self._folder / "probe.yaml"
        files.write_text(file, matrix)
        plan = load_plan(file)
        [job] = [each for each in plan.jobs if isinstance(each, BuildJob)]
        output = self.log / str(len(self._trials) + 1)
        options = RunOptions(output=output, engine=self._proposal.options.engine)
        tools = self._cleanup.enter_context(build_tools(plan, job, options))
        return Trials(tools.workspaces[job.cells[0]])

    def _with_only(self, needs: Needs) -> Proposal:
        """Return the proposal with no more libraries than were missed, since each takes a download."""
        probed = Probed(needs=needs, included_libraries=frozenset())
        return replace(self._proposal, folder=self._folder, probed=probed)

    def _matrix(self, needs: Needs) -> str:
        """Return a matrix file with one cell of the proposal."""
        proposal, pythons = self._with_only(needs), self._proposal.found.pythons
        settings = {
            "project": str(self._project),
            "matrix": {
                "python": _USUAL_PYTHON if _USUAL_PYTHON in pythons else pythons[0],
                "rocm": proposal.builder.rocms[-1],
            },
            "gpu-targets": proposal.given_targets or "none",
            "builder": proposal.builder.name,
            "platform": proposal.builder.platform,
            "rocm-libraries": proposal.rocm_libraries,
            "torch": proposal.torch,
            "hipify": proposal.hipify,
            "build": proposal.build | {"timeout-minutes": _MINUTES_FOR_A_SANDBOX},
        }
        return json.dumps({key: value for key, value in settings.items() if value}, ensure_ascii=False)


def _summary(outcome: Outcome) -> str:
    facts = [f"{len(outcome.gpu_compiles)} of {len(outcome.compiles)} compiles are HIP"]
    if outcome.tried_the_network:
        facts.append("wants the network")
    if outcome.failure:
        facts.append("stops with an error")
    return ", ".join(facts)
