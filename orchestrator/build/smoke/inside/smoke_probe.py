"""Tries libraries, programs and imports, each in a process of its own. It only reports what happened.

Usage: smoke_probe.py REQUEST RESULT, both JSON files. Runs on the cell's Python, 3.8 or later.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import re
import signal
import struct
import sys
import sysconfig
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

SITE = Path(sysconfig.get_path("platlib"))
SECONDS = 300
PT_INTERP = 3
CANNOT_OPEN = re.compile(r"([^\s:'\"(\[]+\.so[\w.]*): cannot open shared object file")
NOT_FOUND = re.compile(r"^\s*(\S+) => not found", re.MULTILINE)
FOUND = re.compile(r" => (/.*) \(0x")
LOADERS_COMPLAINT = re.compile(r"not found|undefined symbol|error while loading")


class LoadError(Exception):
    """`missing` has every library that the loader did not find."""

    def __init__(self, text: str, missing: list[str]) -> None:
        super().__init__(text)
        self.missing = missing


def installed_at(member: str) -> Path:
    top, _, rest = member.partition("/")
    if not top.endswith(".data"):
        return SITE / member
    scheme, _, rest = rest.partition("/")
    return Path(sysconfig.get_path("include" if scheme == "headers" else scheme), rest)


def mapped_libraries() -> list[str]:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return sorted({line.split(None, 5)[-1] for line in lines if ".so" in line})


def trace(file: Path) -> tuple[int, str]:
    """Have this Python's loader find the file's libraries and bind its symbols. The file does not run."""
    import subprocess

    loader = next(path for path in mapped_libraries() if Path(path).name.startswith("ld-"))
    options = []
    # Where ROCm needs a newer glibc than the machine has, that glibc lies beside this script.
    if runner := os.environ.get("ROCWHEEL_RUN"):
        folders = [str(Path(runner).parent), os.environ.get("LD_LIBRARY_PATH", "")]
        options = ["--library-path", ":".join(filter(None, folders))]
    done = subprocess.run(
        [loader, *options, str(file)],
        env={**os.environ, "LD_TRACE_LOADED_OBJECTS": "1", "LD_BIND_NOW": "1", "LD_WARN": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    return done.returncode, done.stdout


def can_open(soname: str) -> bool:
    try:
        ctypes.CDLL(soname)
    except OSError:
        return False
    return True


def brought_in_by(action: Callable[[], object]) -> list[str]:
    before = mapped_libraries()
    action()
    return [path for path in mapped_libraries() if path not in before]


def load_library(member: str) -> list[str]:
    file = installed_at(member)
    try:
        return brought_in_by(partial(ctypes.CDLL, str(file), os.RTLD_NOW))
    except OSError as failure:
        missing = CANNOT_OPEN.findall(str(failure))
        if missing:
            # dlopen names only the first missing library. The trace names all of them, but also those
            # that this process has already loaded.
            missing += [soname for soname in NOT_FOUND.findall(trace(file)[1]) if not can_open(soname)]
        raise LoadError(str(failure), missing) from None


def interpreter_of(program: Path) -> str | None:
    """Return the loader that a 64-bit program names."""
    with program.open("rb") as stream:
        table_at, width, count = struct.unpack("32xQ14xHH", stream.read(58))
        for number in range(count):
            stream.seek(table_at + number * width)
            kind, offset, size = struct.unpack("I4xQ16xQ", stream.read(40))
            if kind == PT_INTERP:
                stream.seek(offset)
                return os.fsdecode(stream.read(size).partition(b"\0")[0])
    return None


def load_program(member: str) -> list[str]:
    file = installed_at(member)
    interpreter = interpreter_of(file)
    if interpreter and not (interpreter.startswith(("/lib", "/usr/lib")) and Path(interpreter).exists()):
        raise LoadError(f"It names the loader {interpreter}, which is not the system's.", [])
    status, output = trace(file)
    complaints = [line.strip() for line in output.splitlines() if LOADERS_COMPLAINT.search(line)]
    if missing := NOT_FOUND.findall(output):
        # The symbols of a missing library are undefined too, which says nothing more.
        complaints = [line for line in complaints if "undefined symbol" not in line]
    if complaints or status:
        raise LoadError("\n".join(complaints[:10]) or output, missing)
    return sorted(os.path.realpath(path) for path in FOUND.findall(output))


def import_module(name: str) -> list[str]:
    return brought_in_by(partial(importlib.import_module, name))


# Each returns the libraries that were loaded.
ACTIONS = {"library": load_library, "program": load_program, "import": import_module}


def missing_module(failure: BaseException | None) -> str | None:
    """Return the module that was not found, even if a package has raised another error for it."""
    seen = []
    while failure and failure not in seen:
        if isinstance(failure, ModuleNotFoundError) and failure.name:
            return failure.name
        seen.append(failure)
        failure = failure.__cause__ or failure.__context__
    return None


def traceback_of(failure: BaseException) -> str:
    """Return the last frames of each error in the chain, without this program's and `import`'s."""
    whole = traceback.TracebackException.from_exception(failure)
    part: traceback.TracebackException | None = whole
    while part:
        frames = [frame for frame in part.stack if not is_plumbing(frame.filename)]
        part.stack[:] = frames[-3:]
        part = part.__cause__ or part.__context__
    return "".join(whole.format())


def is_plumbing(file: str) -> bool:
    return file.startswith("<frozen ") or file in (__file__, importlib.__file__)


def described(failure: BaseException) -> dict[str, Any]:
    if isinstance(failure, LoadError):
        return {"error": str(failure), "missing_libraries": failure.missing}
    text = traceback_of(failure)
    return {
        "error": text,
        "missing_libraries": CANNOT_OPEN.findall(text),
        "missing_module": missing_module(failure),
    }


def outcome_of(action: Callable[[], object]) -> dict[str, Any]:
    signal.alarm(SECONDS)
    try:
        return {"loaded": action()}
    except BaseException as failure:
        return described(failure)
    finally:
        signal.alarm(0)


def outcome_in_a_child(action: Callable[[], object]) -> dict[str, Any]:
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        with os.fdopen(writing, "w") as stream:
            stream.write(json.dumps(outcome_of(action)) + "\n")
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as stream:
        answer = stream.readline()
    status = os.waitpid(pid, 0)[1]
    if answer.endswith("\n"):
        outcome: dict[str, Any] = json.loads(answer)
        return outcome
    if os.WIFSIGNALED(status):
        return {"status": 128 + os.WTERMSIG(status)}
    return {"status": os.WEXITSTATUS(status)}


def take_call_of_a_stand_in() -> str:
    """Return the soname that a stand-in has written, if any. Its message is lost if stderr is closed."""
    calls = Path(os.environ["ROCWHEEL_STAND_IN_CALLS"])
    soname = calls.read_text()
    calls.write_text("")
    return soname


def import_first(modules: list[str]) -> None:
    """Import those of the modules that are installed. A check that needs another one will name it."""
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as failure:
            if failure.name != name:
                raise


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text())
    for name in request["hidden"]:
        sys.modules[name] = None  # type: ignore[assignment]
    preparation = outcome_of(partial(import_first, request["first"]))
    outcomes = []
    for kind, name in request["checks"]:
        if "error" in preparation:
            outcomes.append(preparation)
        else:
            outcome = outcome_in_a_child(partial(ACTIONS[kind], name))
            outcomes.append({**outcome, "called": take_call_of_a_stand_in()})
    in_rocm = [path.name for folder in request["rocm_folders"] for path in Path(folder).glob("*.so*")]
    Path(sys.argv[2]).write_text(json.dumps({"outcomes": outcomes, "in_rocm": in_rocm}))
    # What was imported first may have started threads, for which Python would wait.
    os._exit(0)


if __name__ == "__main__":
    main()
