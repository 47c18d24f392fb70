"""Runs the preprocessor, and reads its output.

The compiler has dealt with comments, splices, digraphs and computed includes by then. What is left are
tokens, and lines of three kinds that it prints in one fixed form: line markers, macros and pragmas.
"""

import os
import re
from functools import cache

from . import activity
from .digests import bytes_digest
from .jobs import Job
from .paths import as_mapped, cell_folders, for_any_machine, machine_folders
from .processes import Output, read, run
from .watching import Question

# Clang's job takes only one action, and -P would leave out the line markers.
ACTIONS = ("-emit-obj", "-emit-llvm-bc", "-emit-llvm", "-S", "-E", "-P")
_RULE = "rocwheel-dependencies"

_MARKER = re.compile(rb'(\n# \d+ )(".*)')
_ENTERED_FILE = re.compile(rb'\n# \d+ "(.*)" 1')
_MACRO_NAME = re.compile(rb"\n#define ([^ (\n]+)")
# The compiler's pseudo files, such as <command line>, hold nothing but macros.
_MACRO_OR_PSEUDO_FILE = re.compile(rb'\n#(?:define |undef | \d+ "<).*')
_PRAGMA = re.compile(rb"#pragma .*")
_WORD = re.compile(rb"[\w$\x80-\xff]+")
_NUMERIC_ESCAPE = re.compile(rb"\\(?:x[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2})")
_WHITE_SPACE = b" \t\r\n"


class Preprocessed:
    """What the preprocessor said. Its fields are plain data, so that a note can hold them."""

    warnings: list[bytes]
    included_files: list[str]
    dependencies: str
    """Clang's dependency file, without the name of the object at its start."""
    digest: str
    """Covers the code, and the places that it comes from."""
    code_digest: str
    """Covers the code without its layout, and so is the same on each machine."""
    has_macro_in_a_pragma: bool
    """The compiler has still to expand such a macro, as in `#pragma unroll COUNT`."""
    why_files_are_unknown: str
    fresh_output: bytes = b""
    """All that it wrote. It is kept only for `build.precompile`, and never in a note."""


def preprocess(job: Job) -> Preprocessed | None:
    """Run only the preprocessor of a job. Return None if it fails; the compile then reports why."""
    job = job.without("-o", "-serialize-diagnostic-file")
    # -dD adds each macro's definition.
    job = job.without_words(*ACTIONS).plus("-E", "-dD")
    if job.is_clang:
        return _ask_clang(job)
    # GCC takes a file's time for `__TIMESTAMP__`, so its answers are never remembered.
    output = Output()
    if run(job.words, os.environ | {"LC_ALL": "C"}, output) != 0:
        return None
    return _summed_up(read(output.stdout), read(output.stderr), b"")


def _ask_clang(job: Job) -> Preprocessed | None:
    has_dependency_file = bool(job.values_after("-dependency-file"))
    job = job.without("-dependency-file", "-MT").without_words(*job.starting_with("-cuid="))
    job = job.plus("-MT", _RULE)
    if has_dependency_file:
        job = job.plus("-dependency-file", "-")
    question = Question(job)
    fields = question.earlier_answer()
    if isinstance(fields, dict):
        preprocessed = Preprocessed()
        vars(preprocessed).update(fields)
        return preprocessed
    with activity.marked(activity.COMPILER):
        output = question.ask()
    if output is None:
        return None
    text, dependencies = read(output.stdout), b""
    if has_dependency_file:
        text, _, dependencies = text.rpartition(_RULE.encode())
    preprocessed = _summed_up(text, read(output.stderr), dependencies)
    # Only with this option does the compiler take `__TIME__` and its kin from a variable, and not the clock.
    if "-source-date-epoch" in job.words:
        question.remember(vars(preprocessed) | {"fresh_output": b""})
    return preprocessed


def _summed_up(text: bytes, messages: bytes, dependencies: bytes) -> Preprocessed:
    output = b"\n" + text
    with_markers = _MACRO_OR_PSEUDO_FILE.sub(b"", output)
    code = _MARKER.sub(b"", with_markers)
    result = Preprocessed()
    if "ROCWHEEL_PRECOMPILE" in os.environ:
        result.fresh_output = text
    result.warnings = [line for line in as_mapped(messages).splitlines() if b"warning: " in line]
    result.included_files = [for_any_machine(path) for path in _included_files(output)]
    result.dependencies = for_any_machine(os.fsdecode(dependencies))
    result.digest = bytes_digest(_with_mapped_markers(with_markers))
    result.code_digest = bytes_digest(as_mapped(code).translate(None, _WHITE_SPACE))
    words_of_pragmas = set(_WORD.findall(b" ".join(_PRAGMA.findall(code))))
    result.has_macro_in_a_pragma = not words_of_pragmas.isdisjoint(_MACRO_NAME.findall(output))
    result.why_files_are_unknown = ""
    if code == with_markers:
        result.why_files_are_unknown = "an option keeps the preprocessor from naming the headers"
    elif _assembler_may_read_a_file(code):
        result.why_files_are_unknown = "the code has .incbin or .include, whose files no compiler names"
    return result


def _included_files(output: bytes) -> list[str]:
    names = dict.fromkeys(_ENTERED_FILE.findall(output))
    paths = [os.fsdecode(_unescaped(name)) for name in names]
    return [path for path in paths if os.path.isfile(path)]


def _with_mapped_markers(text: bytes) -> bytes:
    """Return the text with its files named as an object names them."""
    if not machine_folders() and not any(os.fsencode(folder) in text for folder in cell_folders()):
        return text
    # torch's headers give over 30,000 markers, which name each file many times.
    mapped = cache(as_mapped)
    return _MARKER.sub(lambda marker: marker[1] + mapped(marker[2]), text)


def _assembler_may_read_a_file(code: bytes) -> bool:
    """Tell whether the code spells `.incbin` or `.include`. No compiler reports the files of these."""
    spelled = _NUMERIC_ESCAPE.sub(lambda escape: _unescaped(escape[0]), code)
    joined = spelled.translate(None, _WHITE_SPACE).replace(b'""', b"").lower()
    return b"incbin" in joined or b'.include"' in joined or b".include\\" in joined


def _unescaped(text: bytes) -> bytes:
    """Return the bytes that the inside of a C string stands for."""
    return text.decode("unicode_escape").encode("latin-1")
