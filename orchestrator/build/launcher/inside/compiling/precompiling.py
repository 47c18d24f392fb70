"""Has a compile's jobs start from the headers of `build.precompile`, where that changes no code."""

import os
from itertools import pairwise

from . import activity, device_variables, hoisting
from .command import MACRO_OPTIONS
from .hoisting import Headers, Piece
from .inputs import Inputs
from .jobs import FOR_THE_DEPENDENCY_FILE, LABELS, Job, Jobs
from .paths import is_of_the_project
from .precompiled import precompiled_stub
from .preprocessing import ACTIONS
from .processes import scratch_file, script_of, write


class UnusableError(Exception):
    """The source must be compiled without the precompiled header. The text says why."""


class FailedError(UnusableError):
    """The compiler has failed, which it might not do on a machine with more memory or disk."""


def script_for(jobs: list[Job], all_inputs: list[Inputs]) -> str:
    """Return a script of the jobs, in which each that reads the source starts from precompiled headers."""
    commands, remaining = [], iter(all_inputs)
    for job in Jobs(jobs, []).with_own_files().all:
        if job.reads(all_inputs[0].headers[0]):
            inputs = next(remaining)
            if included := inputs.to_precompile():
                job = _with_precompiled_headers(job, inputs, included)
        commands.append(job.words)
    return script_of(commands)


def _with_precompiled_headers(job: Job, inputs: Inputs, included: dict[str, str]) -> Job:
    """`included` has the path by which the source gets each of the headers."""
    text = "".join(f'#include "{name}"\n' for name in included)
    plain, search = _without_own_files(inputs.job), _search_options(included)
    with activity.marked(activity.COMPILER):
        as_it_is = hoisting.pieces_of(inputs.fresh_output) or _preprocessed(plain)
        headers = _headers_that_may_come_first(list(included.values()), as_it_is, plain.plus(*search), text)
    if device_variables.may_declare_one(headers.code):
        raise UnusableError("the header declares a variable on the GPU")

    maker = _without_unmentioned_macros(plain, headers).without_words(inputs.headers[0]).plus(*search)
    stub = precompiled_stub(maker, text, headers)
    if stub is None:
        raise FailedError("the header cannot be precompiled")
    job = job.without(*FOR_THE_DEPENDENCY_FILE).without_words("-MP")
    job = job.plus(f"-fdebug-prefix-map={os.path.dirname(stub)}=.")
    if job.is_clang:
        return job.plus("-include-pch", f"{stub}.gch")
    return job.plus(*search, "-include", stub)


def _headers_that_may_come_first(paths: list[str], as_it_is: list[Piece], job: Job, text: str) -> Headers:
    """`text` includes them, and `job` reads the source."""
    headers, change = hoisting.headers_if_already_first(paths, as_it_is), ""
    if headers is None:
        stub = scratch_file(".h")
        write(stub, text)
        hoisted = _preprocessed(job.plus("-include", stub))
        headers = hoisting.headers_of_stub(stub, hoisted)
        change = hoisting.why_the_code_changes(headers, as_it_is, hoisted)
    if reason := hoisting.why_the_project_comes_first(headers, paths, as_it_is) or change:
        raise UnusableError(reason)
    return headers


def _search_options(included: dict[str, str]) -> list[str]:
    """Let the stub find a header of the project's, which may just lie beside the file that includes it."""
    options = []
    for name, path in included.items():
        if is_of_the_project(path):
            options += ["-iquote", path.removesuffix(name) or "."]
    return options


def _without_own_files(job: Job) -> Job:
    """Leave out what the job would make, and what tells it from another source's."""
    job = job.without("-o", "-serialize-diagnostic-file", *FOR_THE_DEPENDENCY_FILE, *LABELS)
    return job.without_words("-MP", *ACTIONS, *job.starting_with("-cuid="))


def _without_unmentioned_macros(job: Job, headers: Headers) -> Job:
    """Let sources share the header although each has a macro of its own, such as the extension's name."""
    last_for_each_name = {}
    for option, definition in pairwise(job.words):
        if option == "-D" and "=" not in definition:
            definition += "=1"
        if option in MACRO_OPTIONS:
            name = os.fsencode(definition.partition("=")[0].partition("(")[0])
            last_for_each_name[name] = (option, definition)
    job = job.without(*MACRO_OPTIONS)
    for name in sorted(headers.mentioned(last_for_each_name)):
        job = job.plus(*last_for_each_name[name])
    return job


def _preprocessed(job: Job) -> list[Piece]:
    if pieces := hoisting.preprocessed(job):
        return pieces
    raise UnusableError("the header cannot be read before the source")
