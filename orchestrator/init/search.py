"""Tries a project's likely switches, and keeps those with which its build would compile HIP."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestrator.build.trial import switches as likely
from orchestrator.build.trial.options import Option
from orchestrator.build.trial.outcome import Outcome
from orchestrator.build.trial.switches import Switch
from orchestrator.init.findings import Findings
from orchestrator.init.needs import Needs

_MOST_ATTEMPTS = 12


@dataclass(frozen=True)
class Attempt:
    switches: tuple[Switch, ...]
    needs: Needs
    outcome: Outcome

    @property
    def ignored(self) -> list[Switch]:
        """Return the switches that are not in CMake's cache, as when a setup.py does not read CMAKE_ARGS."""
        held = {Switch(option.kind, option.name, option.value) for option in self.outcome.options}
        return [switch for switch in self.switches if switch.kind == "cmake" and switch not in held]

    @property
    def merit(self) -> tuple[int, ...]:
        outcome = self.outcome
        return (
            bool(outcome.gpu_compiles),
            outcome.uses_rocm,
            not outcome.tried_the_network,
            not outcome.failure,
            not outcome.is_native,
            sum(each.uses_rocm for each in outcome.compiles),
            -len(self.switches),
        )


class Search:
    def __init__(self, found: Findings) -> None:
        self._found = found
        self._attempts: list[Attempt] = []

    def run(self, attempt: Callable[[tuple[Switch, ...], Needs], Attempt]) -> None:
        """Add one switch at a time to the best attempt so far. A switch may only work with a second one."""
        self._attempts.append(attempt((), Needs()))
        while len(self._attempts) < _MOST_ATTEMPTS and (untried := next(self._untried(), None)):
            self._attempts.append(attempt(*untried))

    @property
    def best(self) -> Attempt | None:
        """Return the best attempt, but none whose switches merely get a build without ROCm to pass."""
        kept = []
        for each in self._attempts:
            is_only_for_the_cpu = all("native" in switch.name.lower() for switch in each.switches)
            if each.outcome.uses_rocm or is_only_for_the_cpu or not self._found.sources.has_gpu_code:
                kept.append(each)
        return max(kept, key=lambda each: each.merit, default=None)

    @property
    def ignored(self) -> tuple[Switch, ...]:
        """Return the options that CMake has declared, but did not take."""
        declared = {option.name for option in self._attempts[0].outcome.options} if self._attempts else set()
        found = [switch for each in self._attempts for switch in each.ignored if switch.name in declared]
        return tuple(dict.fromkeys(found))

    def _untried(self) -> Iterator[tuple[tuple[Switch, ...], Needs]]:
        bases = [each for each in self._attempts if not each.ignored or each.outcome.uses_rocm]
        bases.sort(key=lambda each: each.merit, reverse=True)
        if self._is_on_rocm(bases[0].outcome):
            bases = bases[:1]
        tried = [set(each.switches) for each in self._attempts]
        defaults = {Switch(each.kind, each.name, each.value) for each in self._attempts[0].outcome.options}
        for base in bases:
            for switch in self._ideas(base.outcome):
                others = [
                    each for each in base.switches if (each.kind, each.name) != (switch.kind, switch.name)
                ]
                if {*others, switch} not in tried and switch not in defaults:
                    yield (*others, switch), base.needs

    def _is_on_rocm(self, outcome: Outcome) -> bool:
        if self._found.sources.has_kernels:
            return bool(outcome.gpu_compiles)
        return outcome.uses_rocm or not self._found.sources.has_gpu_code

    def _ideas(self, outcome: Outcome) -> Iterator[Switch]:
        """Yield what could make the outcome better, the likeliest first."""
        options = outcome.options
        if outcome.tried_the_network:
            yield from likely.against_a_download(options)
        if outcome.is_native:
            yield from likely.against_the_native_cpu(options)
        yield from likely.for_rocm(options)
        if outcome.failure:
            yield from likely.against_cuda(options)
        if not self._is_on_rocm(outcome):
            yield from likely.for_any_gpu(options)
            yield from likely.for_an_unknown_choice(options)
            yield from likely.for_rocm(self._undeclared(options))
            if self._found.sources.needs_hipify:
                yield from likely.for_cuda(options)

    def _undeclared(self, options: tuple[Option, ...]) -> Iterator[Option]:
        """Yield the options that only the scripts' text shows. Make, for one, declares none."""
        declared = {option.name for option in options}
        for name in self._found.likely_switches:
            if name not in declared:
                if any(option.kind == "cmake" for option in options):
                    yield Option("cmake", name, "")
                yield Option("variable", name, "")
