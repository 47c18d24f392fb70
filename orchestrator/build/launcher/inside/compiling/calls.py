"""The ways to carry out a call that compiles something."""

import os
import time

from . import compilers, sharing
from .command import DEPENDENCY_OPTIONS, Command, parse
from .journal import Journal, Outcome, is_configure_check
from .objects import compile_object, default_options
from .processes import Output, read, run, scratch_file, show, write
from .slots import LENT_SLOT, Slot
from .unit_id import chooses_unit_id, unit_id

_MAKES_NO_OBJECT = ("-S", "-E", "-M", "-MM", "-fsyntax-only")
_ONE_SIDE_ONLY = ("--cuda-device-only", "--offload-device-only", "--cuda-host-only", "--offload-host-only")
_SHOWS_ITS_WORK = ("-v", "--verbose", "-###", "-H")
_FOR_THE_LINKER = (
    *("-l", "-L", "-Wl,", "-Xlinker", "-Xoffload-linker"),
    *("-shared", "-static", "--hip-link", "-z"),
)
_LONGEST_COMMAND = 100_000
_ADDED_OPTIONS = "ROCWHEEL_ADDED_OPTIONS"
# Clang includes the header with this guard in every HIP source.
_WITHOUT_HIP_HEADERS = "-D__CLANG_HIP_RUNTIME_WRAPPER_H__"
_HIP_PROBES_OF_CMAKE = {
    # CMake only searches this one's result for text, so no GPU code need be made, and nothing linked.
    "CMakeHIPCompilerId.hip": (_WITHOUT_HIP_HEADERS, "-fgpu-rdc", "-c"),
    "CMakeHIPCompilerABI.hip": (_WITHOUT_HIP_HEADERS,),
}


def call_compiler(command: Command) -> int:
    command = _as_the_project_wrote_it(command)
    if not command.sources:
        return _link(command)
    if "ROCWHEEL_TRIAL" in os.environ:
        from .trial import note

        note(command)
    if shortcuts := _HIP_PROBES_OF_CMAKE.get(os.path.basename(command.source)):
        return _run_hip_probe(command, shortcuts)
    if command.has(*_MAKES_NO_OBJECT, *_SHOWS_ITS_WORK):
        return _run_as_it_is(command)
    # Without HIP's headers, such a check takes less time than finding it in the cache.
    if is_configure_check(command) and not command.is_one_hip_source:
        return _run_as_it_is(command)
    if command.has("-c") and len(command.sources) == 1:
        return compile_object(command, command.output)
    if not any(source.language == "hip" for source in command.sources):
        if (status := _link_a_placeholder(command)) is not None:
            return status
        return _run_as_it_is(command)
    if command.has("-c") and not command.values("-o"):
        return max(compile_object(each, each.output) for each in _one_for_each_source(command))
    is_unusual = command.has("-c", *_ONE_SIDE_ONLY) or command.starting_with("@", "-save", "--save")
    if is_unusual or command.starting_with(*DEPENDENCY_OPTIONS) or is_configure_check(command):
        return _run_as_it_is(command)
    return _compile_then_link(command)


def call_wrapper(command: Command, expanded: Command) -> int:
    """Run a wrapper, since nothing shows what it reads. The compiler that it calls is cached.

    That compiler meets the launcher again, unless the wrapper names it by its path. For that case the wrapper
    gets the options that make an object reproducible.
    """
    added = _reproducible_options(expanded)
    lent_slot = scratch_file(".slot")
    variables = {LENT_SLOT: lent_slot, _ADDED_OPTIONS: "\n".join(added)}
    words = _as_the_project_wrote_it(command).with_defaults(*added).words
    with Slot():
        started = time.monotonic()
        status = run(words, os.environ | variables)
    if not read(lent_slot) and not expanded.has(*_MAKES_NO_OBJECT):
        reason = f"the compiler behind {os.path.basename(command.compiler)} does not meet rocwheel's launcher"
        Journal(expanded).add("", time.monotonic() - started, Outcome(status, reason=reason))
    return status


def _as_the_project_wrote_it(command: Command) -> Command:
    """Remove the options that the launcher around a wrapper has added, and tell it of this call.

    The outer launcher then leaves the journal to this one.
    """
    if os.path.exists(lent_slot := os.environ.get(LENT_SLOT, "")):
        write(lent_slot, "taken over")
    return command.without_exactly(*os.environ.get(_ADDED_OPTIONS, "").splitlines())


def _reproducible_options(command: Command) -> list[str]:
    """Return the options that make an object reproducible, for a call that is neither cached nor split."""
    command = command.without_exactly(*os.environ.get(_ADDED_OPTIONS, "").splitlines())
    options = default_options(command)
    if command.is_one_hip_source and not chooses_unit_id(command):
        options.append(f"-cuid={unit_id(command, command.output, '')}")
    return options


def _run_as_it_is(command: Command) -> int:
    words = _within_the_limit(command.with_defaults(*_reproducible_options(command)).words)
    if is_configure_check(command):
        # These are tiny, and one Python can then configure while another's compiles hold every slot.
        return run(words)
    with Slot():
        if command.has("-E", "-M", "-MM", "-###"):
            return run(words)
        reason = "one call compiles several sources, or also links"
        if options := [option for option in (*_MAKES_NO_OBJECT, *_SHOWS_ITS_WORK) if command.has(option)]:
            reason = f"the option {options[0]} is given"
        return Journal(command).run("", lambda: Outcome(run(words), reason=reason))


def _run_hip_probe(command: Command, shortcuts: tuple[str, ...]) -> int:
    """Compile one of the sources by which CMake detects the HIP compiler, without HIP's headers.

    They use nothing of those headers, which would take over half of CMake's time to configure. The search
    path that CMake reads from the compiler stays the same.
    """
    output = Output()
    status = run(command.plus(*shortcuts).words, output=output)
    if status != 0:
        # The project's options may include a header that needs them.
        return _run_as_it_is(command)
    show(read(output.stdout), read(output.stderr))
    return 0


def _one_for_each_source(command: Command) -> list[Command]:
    options = [argument for argument in command.without("-x").arguments if argument.language is None]
    commands = []
    for source in command.sources:
        commands.append(Command(command.compiler, options + parse(["-x", str(source.language), source.text])))
    return commands


def _compile_then_link(command: Command) -> int:
    """Run a call such as `hipcc -shared a.hip b.hip` in steps, since ccache takes only one source."""
    compiles = iter(_one_for_each_source(command.without("-o", *_FOR_THE_LINKER)))
    link = [command.compiler, "-Qunused-arguments", "--hip-link"]
    for argument in command.without("-x").arguments:
        if not argument.language:
            link += argument.words
            continue
        link.append(scratch_file(".o"))
        step = next(compiles).plus("-Qunused-arguments", "-c", "-o", link[-1])
        if status := compile_object(step, command.output):
            return status
    with Slot():
        return _link(Command(command.compiler, parse(link[1:])))


def _link(command: Command) -> int:
    if (status := _link_a_placeholder(command)) is not None:
        return status
    return run(_within_the_limit(command.words))


def _link_a_placeholder(command: Command) -> int | None:
    """Return None unless this is a shard or a scout, and some of the link's objects are placeholders."""
    may_have_placeholders = sharing.is_in_a_shard() or sharing.is_in_a_scout()
    if not may_have_placeholders or command.has("-c") or compilers.is_nvcc(command.compiler):
        return None
    from .placeholders import link_if_inputs_are_missing

    return link_if_inputs_are_missing(command)


def _within_the_limit(words: list[str]) -> list[str]:
    """Put a long command's arguments into a response file, as the build may have done before."""
    if sum(map(len, words)) < _LONGEST_COMMAND:
        return words
    path = scratch_file(".rsp")
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words[1:])
    write(path, "".join(f'"{word}"\n' for word in escaped))
    return [words[0], f"@{path}"]
