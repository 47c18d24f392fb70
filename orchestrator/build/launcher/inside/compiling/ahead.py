"""Runs the compiles that a scout's build has put off, side by side, to fill the compiler cache.

They run only once that build has ended. Until then it could change a file between the making of a key and
the compile, and the cache would keep a wrong object.
"""

import marshal
import os
from contextlib import suppress

from . import processes
from .command import Command, parse
from .objects import compile_object
from .sharing import CALLS
from .slots import LENT_SLOT


def compile_noted_calls(folder: str, at_once: int) -> int:
    """Run the calls in the build's order. The real build will report any that fail."""
    running = 0
    for name in sorted(os.listdir(f"{folder}/{CALLS}")):
        if running == at_once:
            os.wait()
            running -= 1
        if os.fork() == 0:
            try:
                _compile(f"{folder}/{CALLS}/{name}")
            finally:
                processes.clean_up()
                os._exit(0)
        running += 1
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return 0


def _compile(path: str) -> None:
    working_folder, variables, words, product = marshal.loads(processes.read(path))
    os.remove(path)
    del variables["ROCWHEEL_SCOUT"]
    variables.pop(LENT_SLOT, None)
    os.environ.clear()
    os.environ.update(variables)
    # A backend may have removed its build folder by now.
    os.makedirs(working_folder, exist_ok=True)
    os.chdir(working_folder)
    command = Command(words[0], parse(words[1:]))
    for output in (command.output, *command.values("-MF")):
        os.makedirs(os.path.dirname(os.path.abspath(output)), exist_ok=True)
    compile_object(command, product)
