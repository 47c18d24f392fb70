"""Compiles one source into an object: from the cache, in one part for each GPU target, or whole."""

import os

from . import activity, ccache, compilers, sharing
from .caching import Step, why_never_cached
from .command import Command
from .inputs import Inputs
from .jobs import Jobs, jobs_of
from .journal import Journal, Outcome, is_configure_check
from .paths import prefix_maps, with_relative_paths
from .processes import run
from .slots import NEW, Slot, turn
from .unit_id import unit_id, with_unit_id

# The unit id depends on the code, which is known only after the jobs are.
_ID_TO_COME = "rocwheel-id-to-come"


def default_options(command: Command) -> list[str]:
    if compilers.is_nvcc(command.compiler):
        return []
    options = prefix_maps()
    # Generic targets need this version, which became the default only in clang 20.
    if command.is_one_hip_source and "-generic" in "".join(command.values("--offload-arch=")):
        options.append("-mcode-object-version=6")
    return options


@activity.marked(activity.CALL)
def compile_object(command: Command, product: str) -> int:
    """Compile one source. `product` is what the build asked for: this object, or a library with it."""
    name = sharing.name_of(command, product)
    if sharing.falls_to_another_shard(command, product) or sharing.put_off_in_a_scout(command, product):
        return _stand_in_for_object(command, name, product)
    journal = Journal(command, name)
    if compilers.is_nvcc(command.compiler):
        return _compile_with_nvcc(command, journal)
    command = with_relative_paths(command)
    command = command.with_defaults(*default_options(command))
    with Slot(NEW):
        jobs, reason = _jobs_or_reason(command)
        if jobs is None:
            return _run_uncached(with_unit_id(command, unit_id(command, product, "")), reason, journal)
        last_inputs = Inputs(jobs.front_ends(command.source)[-1], command.source)
    if command.is_one_hip_source:
        unit = unit_id(command, product, last_inputs.code_digest)
        command, jobs = with_unit_id(command, unit), jobs.replacing({_ID_TO_COME: unit})
    step = Step(command, jobs.all, [last_inputs], warnings="".join(jobs.warnings))
    with turn(step.key if ccache.is_available() else ""):
        if len(jobs.front_ends(command.source)) > 1:
            return _compile_for_several_sides(command, jobs, last_inputs, journal)
        with Slot():
            return journal.run("", step.run_command)


def _stand_in_for_object(command: Command, name: str, product: str) -> int:
    """Stand in for an object that is compiled elsewhere or later. It is never cached, and has no kernels."""
    from .placeholders import write_object
    from .plan import plan_for

    if not sharing.is_host_code_needed(name):
        return write_object(command, name)
    command = with_unit_id(command, unit_id(command, product, ""))
    with Slot():
        if command.is_one_hip_source and (jobs := jobs_of(command)) and (plan := plan_for(jobs)):
            # The file of device code that this job embeds is still empty.
            return run(plan.host.words)
        return run(command.words)


def _jobs_or_reason(command: Command) -> tuple[Jobs | None, str]:
    """Return the command's jobs, or None and the reason why it cannot be cached."""
    # A HIP source is preprocessed also without a cache, since its unit id must stay the same.
    if not ccache.is_available() and not command.is_one_hip_source:
        return None, ccache.IS_OFF
    if reason := why_never_cached(command, []):
        return None, reason
    jobs = jobs_of(with_unit_id(command, _ID_TO_COME))
    if jobs is None or not jobs.front_ends(command.source):
        return None, "the compiler does not name its jobs"
    if reason := why_never_cached(command, jobs.all):
        return None, reason
    return jobs, ""


def _compile_for_several_sides(command: Command, jobs: Jobs, last_inputs: Inputs, journal: Journal) -> int:
    """Compile a source that is read once for the host and once for each GPU target."""
    from .parts import compile_in_parts
    from .plan import plan_for

    if os.environ.get("ROCWHEEL_SPLIT_TARGETS") != "0" and not is_configure_check(command):
        plan = plan_for(jobs)
        if plan and command.output != "-":
            status = compile_in_parts(command, plan, jobs.warnings, last_inputs, journal)
            if status is not None:
                return status

    def compile_whole() -> Outcome:
        inputs = [Inputs(job, command.source) for job in jobs.front_ends(command.source)[:-1]]
        step = Step(command, jobs.all, [*inputs, last_inputs], warnings="".join(jobs.warnings))
        return step.run_command()

    with Slot():
        return journal.run("", compile_whole)


def _compile_with_nvcc(command: Command, journal: Journal) -> int:
    reason = why_never_cached(command, [])
    with Slot():
        if not ccache.is_available():
            return _run_uncached(command, ccache.IS_OFF, journal)
        if reason:
            return _run_uncached(command, reason, journal)
        return journal.run("", lambda: ccache.run_nvcc(command))


def _run_uncached(command: Command, reason: str, journal: Journal) -> int:
    return journal.run("", lambda: Outcome(run(command.words), reason=reason))
