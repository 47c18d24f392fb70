"""Tells a compiler from a wrapper by asking it.

A program counts as a compiler if it names the jobs of a compile, and if those jobs alone give the object that
it gives. That holds for GCC and clang under any name, and for the small programs by which AMD's pip SDK
starts the real clang. Any other program that a build calls in a compiler's place is a wrapper.
"""

import os

from . import compilers, notes
from .command import Command, parse
from .digests import digest_of, file_digest
from .jobs import jobs_of
from .processes import Output, read, run, scratch_file


def is_compiler(program: str) -> bool:
    if not compilers.is_compiled_program(program):
        return False
    name = digest_of("program", program, file_digest(program), os.environ.get("ROCWHEEL_TOOLCHAIN"))
    known = notes.load(name)
    if known is None:
        known = _only_runs_its_jobs(program)
        notes.save(name, known)
    return bool(known)


def _only_runs_its_jobs(program: str) -> bool:
    source, result = scratch_file(".c"), scratch_file(".o")
    with open(source, "w") as stream:
        stream.write("int variable = 1;\n")
    command = Command(program, parse(["-c", source, "-o", result]))
    environment = os.environ | {compilers.IS_BEING_ASKED: "1"}
    jobs = jobs_of(command, environment)
    if jobs is None:
        return False
    if os.path.realpath(jobs.all[0].words[0]) == os.path.realpath(program):
        return True
    if run(command.words, environment, Output()) != 0:
        return False
    own_object = read(result)
    os.truncate(result, 0)
    for job in jobs.with_own_files().all:
        if run(job.words, environment, Output()) != 0:
            return False
    return read(result) == own_object
