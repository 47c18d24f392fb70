"""Writes one line of JSON for each compile step, from which the host makes its summary."""

import os
import time
from collections.abc import Callable

from .command import Command
from .paths import within_cell

PRECOMPILED_WAS_USED = "used"
_FOLDERS_OF_CHECKS = ("/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp/", "/meson-private/")


def is_configure_check(command: Command) -> bool:
    """Return whether CMake or Meson only tries the compiler out."""
    places = f"{os.getcwd()}/ {os.path.abspath(command.source)}"
    is_identification = "/CMakeFiles/" in places and "/CompilerId" in places
    return is_identification or any(folder in places for folder in _FOLDERS_OF_CHECKS)


def is_native(command: Command) -> bool:
    """Return whether host code is made for this machine's CPU. The last option of each kind counts."""
    for option in ("-march=", "-mcpu="):
        chosen = command.starting_with(option, f"-Xarch_host{option}")
        if chosen and chosen[-1].partition("=")[2].partition("+")[0] == "native":
            return True
    return False


def is_for_gpu(command: Command) -> bool:
    is_hip = any(source.language in ("hip", "cuda") for source in command.sources)
    return is_hip or any("gfx" in word or "amdgcn" in word for word in command.starting_with("-"))


class Outcome:
    def __init__(self, status: int, cache: str = "", reason: str = "") -> None:
        self.status = status
        self.cache = cache
        """`hit` or `miss`. It is empty if the step failed or cannot be cached."""
        self.reason = reason if status == 0 else ""
        """Why the step cannot be cached."""
        self.precompiled = ""
        """With `build.precompile`, it says that the headers were used, or why not."""


class Journal:
    """The steps of one compiler call."""

    def __init__(self, command: Command, name: str = "") -> None:
        """`name` is that by which shards share the compile out."""
        self._command, self._name = command, name
        self._call = os.urandom(8).hex()

    def run(self, target: str, step: Callable[[], Outcome]) -> int:
        """Run the step, write it down, and return its status."""
        started = time.monotonic()
        outcome = step()
        self.add(target, time.monotonic() - started, outcome)
        return outcome.status

    def add(self, target: str, seconds: float, outcome: Outcome) -> None:
        path = os.environ.get("ROCWHEEL_COMPILES")
        if not path or is_configure_check(self._command):
            return
        lines = ""
        for source in self._command.sources:
            name = (within_cell(source.text) or source.text).removeprefix("src/")
            native = str(is_native(self._command)).lower()
            for_gpu = str(is_for_gpu(self._command)).lower()
            lines += (
                f'{{"call": "{self._call}", "source": {_json_text(name)}, "target": {_json_text(target)}, '
                f'"seconds": {seconds / len(self._command.sources):.3f}, "cache": "{outcome.cache}", '
                f'"reason": {_json_text(outcome.reason)}, "native": {native}, '
                f'"for_gpu": {for_gpu}, "name": "{self._name}", '
                f'"precompiled": {_json_text(outcome.precompiled)}}}\n'
            )
        # One write to a file in append mode, so that lines of different compilers do not mix.
        with open(path, "ab", buffering=0) as stream:
            stream.write(lines.encode())


def _json_text(text: str) -> str:
    if text.isascii() and text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    import json

    return json.dumps(text)
