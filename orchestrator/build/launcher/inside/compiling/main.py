"""Looks at a call, and hands it on: straight to the program, or to calls.py if it compiles something."""

import gc
import os
import sys

from . import compilers
from .command import Command, expand_response_files, parse

# Set for all that a compiler starts: nvcc calls the host's compiler, which meets the launcher again.
_LAUNCHED = "ROCWHEEL_LAUNCHED"
_RUNNING_WRAPPERS = "ROCWHEEL_WRAPPERS"
COMPILE_AHEAD = "--compile-ahead"


def main(words: list[str]) -> int:
    if words[0] == COMPILE_AHEAD:
        from .ahead import compile_noted_calls

        return compile_noted_calls(words[1], int(words[2]))
    if os.environ.get(compilers.IS_BEING_ASKED):
        return 1
    if os.environ.get(_LAUNCHED):
        return _become(words)
    program = compilers.find(words[0])
    wrappers = os.environ.get(_RUNNING_WRAPPERS, "").splitlines()
    if program in wrappers:
        # This wrapper looked for a compiler on PATH, and found the launcher's stand-in for itself.
        os.environ[_LAUNCHED] = "1"
        return _become([program, *words[1:]])
    os.environ[_RUNNING_WRAPPERS] = "\n".join([*wrappers, program])
    is_nvcc = compilers.is_nvcc(program) and compilers.is_compiled_program(program)
    if is_nvcc or compilers.is_portable_clang(program):
        os.environ[_LAUNCHED] = "1"
    command = Command(program, parse(expand_response_files(words[1:])))
    has_placeholders = "ROCWHEEL_SHARD" in os.environ or "ROCWHEEL_SCOUT" in os.environ
    if not command.sources and not (has_placeholders and command.values("-o")):
        return _become([program, *words[1:]])

    from . import calls, paths, processes, recognition

    # The process is short, and a source's thousands of headers would set off one collection after another.
    gc.disable()
    os.environ["PWD"] = paths.working_folder_as_linked()
    processes.pass_on_stop_signals()
    try:
        if os.environ.get(_LAUNCHED) or recognition.is_compiler(program):
            os.environ[_LAUNCHED] = "1"
            return calls.call_compiler(command)
        if not command.sources:
            return processes.run([program, *words[1:]])
        return calls.call_wrapper(Command(program, parse(words[1:])), command)
    except OSError as failure:
        print(f"rocwheel: cannot make {command.output}: {failure}.", file=sys.stderr)
        return 1
    finally:
        processes.clean_up()


def _become(words: list[str]) -> int:
    try:
        os.execvp(words[0], words)
    except OSError as failure:
        print(f"rocwheel: cannot run {words[0]}: {failure.strerror}.", file=sys.stderr)
        return 127
