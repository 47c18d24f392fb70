"""Lets a shard's or a scout's build go on without the objects that are compiled elsewhere or later.

Such an object holds nothing but a mark with its compile's name. A program or library that would be linked
from marks holds only those marks too. If the build runs or loads it, it writes their names down and fails.
rocwheel then starts the build again, and this time those sources get their real host code.
"""

import os
import re
import struct

from . import sharing
from .command import Command, parse
from .processes import read, run, scratch_file

_MARK = "rocwheel_placeholder_"
_MARKED_NAME = re.compile(f"{_MARK}([0-9a-f]{{16}})".encode())
_ARCHIVES = (b"!<arch>\n", b"!<thin>\n")
_SHARED_LIBRARY = re.compile(r"\.so[.\d]*$")
# This is room for the marks of 400,000 objects.
_LARGEST_PLACEHOLDER_BYTES = 16_000_000
_PROGRAM = """\
extern int open(const char *, int, ...);
extern long write(int, const void *, unsigned long);
extern void _exit(int);
__attribute__((used)) static const char marks[] = "%s";
__attribute__((constructor)) static void tell_that_the_code_is_needed(void) {
    write(open("%s", %d), marks, sizeof marks - 1);
    _exit(1);
}
int main(void) { return 1; }
"""


def holds_a_mark(content: bytes) -> bool:
    return bool(_MARKED_NAME.search(content))


def write_object(command: Command, name: str) -> int:
    with open(command.output, "wb") as stream:
        stream.write(_object_that_defines(f"{_MARK}{name}".encode()))
    for path in command.values("-MF"):
        with open(path, "wb"):
            pass
    return 0


def _object_that_defines(symbol: bytes) -> bytes:
    """Return an x86-64 ELF object. An archive's index names its symbol, also if the archive is thin."""
    strings = (b"\0" + symbol).ljust(64, b"\0")
    weak, absolute = 0x20, 0xFFF1
    symbols = bytes(24) + struct.pack("<IBBHQQ", 1, weak, 0, absolute, 0, 0)
    strings_at, symbols_at, sections_at = 64, 128, 176
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 1, 62, 1, 0, 0, sections_at, 0, 64, 0, 0, 64, 3, 1)
    string_table = struct.pack("<IIQQQQIIQQ", 0, 3, 0, 0, strings_at, len(strings), 0, 0, 1, 0)
    symbol_table = struct.pack("<IIQQQQIIQQ", 0, 2, 0, 0, symbols_at, len(symbols), 1, 1, 8, 24)
    return header + strings + symbols + bytes(64) + string_table + symbol_table


def link_if_inputs_are_missing(link: Command) -> int | None:
    """Link a placeholder and return the status, or return None if no input holds a mark."""
    names: set[bytes] = set()
    kept = []
    for argument in link.without("-x").arguments:
        path = _file_of(argument.text, argument.language == "", link)
        content = read(path) if path and not _is_a_large_library(path) else b""
        names.update(_MARKED_NAME.findall(content))
        is_code = argument.language or path.endswith((".o", ".obj")) or content.startswith(_ARCHIVES)
        # A version script names symbols that a placeholder lacks.
        if not is_code and "version-script" not in argument.text:
            kept.append(argument)
    if not names:
        return None
    marks = "".join(f"{_MARK}{name.decode()}\\n" for name in sorted(names))
    needed = "".join(f"\\{byte:03o}" for byte in os.fsencode(sharing.path_of(sharing.NEEDED)))
    source, program = scratch_file(".c"), scratch_file(".o")
    with open(source, "w") as stream:
        stream.write(_PROGRAM % (marks, needed, os.O_WRONLY | os.O_APPEND))
    if status := run([link.compiler, "-w", "-fPIC", "-x", "c", "-c", source, "-o", program]):
        return status
    # Libraries that are real may use what this one should have had.
    return run(Command(link.compiler, parse([program, "-w", "-Wl,--allow-shlib-undefined"]) + kept).words)


def _is_a_large_library(path: str) -> bool:
    """Tell whether it is too large to be a placeholder. Reading torch's would take longer than the link."""
    return bool(_SHARED_LIBRARY.search(path)) and os.path.getsize(path) > _LARGEST_PLACEHOLDER_BYTES


def _file_of(argument: str, is_input: bool, link: Command) -> str:
    """Return the file that an argument brings into the link, or ""."""
    candidates = []
    if is_input:
        candidates = [argument]
    elif argument.startswith("-l"):
        for folder in link.values("-L"):
            candidates += [f"{folder}/lib{argument[2:]}.so", f"{folder}/lib{argument[2:]}.a"]
    return next(filter(os.path.isfile, candidates), "")
