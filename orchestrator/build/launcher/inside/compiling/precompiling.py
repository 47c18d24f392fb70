"""Compiles the headers of `build.precompile` once for each set of options, and has jobs use the result.

A precompiled header lasts only for one cell's build, and is made when a step first misses the cache.
"""

import os
from itertools import pairwise

from . import activity, device_variables, hoisting
from .command import MACRO_OPTIONS, SEARCH_OPTIONS
from .digests import bytes_digest, digest_of
from .hoisting import Headers, Piece
from .inputs import Inputs
from .jobs import FOR_THE_DEPENDENCY_FILE, LABELS, Job, Jobs
from .preprocessing import ACTIONS
from .processes import Output, read, run, scratch_file, script_of
from .slots import Slot, Turn, without_a_slot

_STUB = "headers.h"
_TRIED = "tried"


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
    source, text = inputs.headers[0], "".join(f'#include "{name}"\n' for name in included)
    search = _search_options(included)
    plain = _without_own_files(inputs.job)
    with activity.marked(activity.COMPILER):
        headers = _headers_that_may_come_first(inputs, included, text)
    if device_variables.may_declare_one(headers.code):
        raise UnusableError("the header declares a variable on the GPU")

    maker = _without_unmentioned_macros(plain, headers).without_words(source).plus(*search)
    # The output shows which files the search has found, so sources with other folders to search can share.
    options = maker.without(*SEARCH_OPTIONS).words
    key = digest_of(options, text, os.getcwd(), bytes_digest(headers.text), headers.output_digest)
    folder = f"{os.environ['ROCWHEEL_PRECOMPILED']}/{key}"
    stub = f"{folder}/{_STUB}"
    with without_a_slot(), Turn(key):
        if not os.path.exists(f"{folder}/{_TRIED}"):
            with Slot(), activity.marked(activity.COMPILER):
                _precompile(maker, text, headers, folder)
            _write(f"{folder}/{_TRIED}", "")
    if not os.path.exists(f"{stub}.gch"):
        raise FailedError("the header cannot be precompiled")
    job = job.without(*FOR_THE_DEPENDENCY_FILE).without_words("-MP").plus(f"-fdebug-prefix-map={folder}=.")
    if job.is_clang:
        return job.plus("-include-pch", f"{stub}.gch")
    return job.plus(*search, "-include", stub)


def _headers_that_may_come_first(inputs: Inputs, included: dict[str, str], text: str) -> Headers:
    """`text` is that of a stub which includes them."""
    plain, paths = _without_own_files(inputs.job), list(included.values())
    as_it_is = hoisting.pieces_of(inputs.fresh_output) or _preprocessed(plain)
    headers, change = hoisting.headers_if_already_first(paths, as_it_is), ""
    if headers is None:
        stub = scratch_file(".h")
        _write(stub, text)
        hoisted = _preprocessed(plain.plus(*_search_options(included), "-include", stub))
        headers = hoisting.headers_of_stub(stub, hoisted)
        change = hoisting.why_the_code_changes(headers, as_it_is, hoisted)
    if reason := hoisting.why_the_project_comes_first(headers, paths, as_it_is) or change:
        raise UnusableError(reason)
    return headers


def _search_options(included: dict[str, str]) -> list[str]:
    """Let the stub find a header of the project's, which may just lie beside the file that includes it."""
    options = []
    for name, path in included.items():
        if hoisting.is_the_projects(path):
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
            last_for_each_name[definition.partition("=")[0].partition("(")[0]] = (option, definition)
    job = job.without(*MACRO_OPTIONS)
    for name, words in sorted(last_for_each_name.items()):
        if headers.mention(os.fsencode(name)):
            job = job.plus(*words)
    return job


def _preprocessed(job: Job) -> list[Piece]:
    output = Output()
    if run(job.plus("-E", "-dD").words, output=output) != 0:
        raise UnusableError("the header cannot be read before the source")
    return hoisting.pieces_of(read(output.stdout))


def _precompile(maker: Job, text: str, headers: Headers, folder: str) -> None:
    """Leave the result beside the stub, where GCC looks for it. Leave none after a failure."""
    os.makedirs(folder, exist_ok=True)
    stub, empty = f"{folder}/{_STUB}", scratch_file(".h")
    _write(stub, text)
    # A macro can have an effect without being mentioned, if its name is pasted together.
    alone = hoisting.headers_of_stub(stub, _preprocessed(maker.plus("-include", stub, empty)))
    if alone.output_digest != headers.output_digest:
        return
    maker = maker.plus(stub, f"-fdebug-prefix-map={folder}=.")
    if not maker.starting_with("-Werror", "-pedantic-errors"):
        # Nobody sees these warnings, and looking for them takes time.
        maker = maker.plus("-w")
    unfinished = f"{folder}/unfinished"
    if maker.is_clang:
        # A scout's copies of the headers have other times than those of the real build.
        maker = maker.plus("-emit-pch", "-fpch-instantiate-templates", "-fno-pch-timestamp", "-o", unfinished)
    else:
        maker = maker.plus("-o", scratch_file(".s"), f"--output-pch={unfinished}")
    if run(maker.words, output=Output()) == 0:
        os.replace(unfinished, f"{stub}.gch")


def _write(path: str, text: str) -> None:
    with open(path, "wb") as stream:
        stream.write(os.fsencode(text))
