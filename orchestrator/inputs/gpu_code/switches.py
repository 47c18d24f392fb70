"""Finds the settings that turn on a project's ROCm build."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.inputs.gpu_code.cmake import Command, configure
from orchestrator.inputs.gpu_code.cmake_conditions import is_true
from orchestrator.inputs.gpu_code.sources import Sources

_VERB = r"\w*?(?:USE|WITH|ENABLE|BUILD)_"
_ROCM_SWITCH = rf"{_VERB}(?:HIP|ROCM)"
_ROCM_OPTION = re.compile(r"(\w+_)?(HIP|ROCM)(_(SUPPORT|ENABLED?|BACKEND))?", re.IGNORECASE)
_CUDA_OPTION = re.compile(rf"{_VERB}CUDA|[A-Z0-9]+_CUDA", re.IGNORECASE)
_GPU_SWITCH = rf"{_VERB}GPUS?"
_USES_ROCM = re.compile(r"(enable_language|project|find_package)\(.*\b(hip|rocm)\b", re.IGNORECASE)
_NATIVE_OPTION = re.compile(r"(\w+_)?NATIVE(_(ARCH|CPU|OPT\w*))?", re.IGNORECASE)
_FOR_SOMETHING_ELSE = re.compile(r"(^|_)(TESTS?|EXAMPLES?|BENCH\w*|NO|DISABLE|WITHOUT|SKIP)_", re.IGNORECASE)
_READS_VARIABLE = r"""(?:getenv\(|environ\.get\(|environ\[)\s*["']({name})["'][^\n)\]]*[)\]]"""
_EQUALS_ROCM = r"""(?:\.\w+\(\))*\s*(?:==|in\s*[(\[{][^)\]}]*?)\s*["']((?i:hip|rocm))["']"""
_MESON_OPTION = re.compile(r"option\s*\(\s*'((?:\w+[-_])?(?:hip|rocm))'[^)]*?type\s*:\s*'(boolean|feature)'")


@dataclass
class Switches:
    variables: dict[str, str] = field(default_factory=dict)
    cmake: dict[str, str] = field(default_factory=dict)
    meson: dict[str, str] = field(default_factory=dict)
    turn_on_rocm: bool = False
    native_options: list[str] = field(default_factory=list)
    """CMake's options that would tie the wheel to the processor of the machine that builds it."""


def find_switches(sources: Sources, definitions: Mapping[str, str]) -> Switches:
    """`definitions` are the -D options that the project gives to CMake by itself."""
    # A vendored library's options count only if the project is seen to add that library.
    commands = configure(sources.scripts, definitions).reached
    commands += configure(sources.own_scripts, definitions).elsewhere
    options = _options(commands, definitions)
    scripts = "\n".join(sources.own_scripts.values())
    found = Switches(variables=_variables(scripts))
    for name, kind in _MESON_OPTION.findall(scripts):
        found.meson[name] = {"boolean": "true", "feature": "enabled"}[kind]

    own_commands = configure(sources.own_scripts, definitions).running
    found.cmake = (
        _choices(own_commands, sources) or _rocm_options(options, scripts) or _choices(commands, sources)
    )
    for name in filter(re.compile(_GPU_SWITCH).fullmatch, options):
        if not options[name] and _hides_rocm(name, sources, {**definitions, **found.cmake}):
            found.cmake[name] = "ON"
    for name in re.findall(_READS_VARIABLE.format(name=_GPU_SWITCH), scripts):
        if _hides_rocm(name, sources, {**definitions, **found.variables}):
            found.variables[name] = "1"
    found.turn_on_rocm = bool(found.variables or found.cmake or found.meson)
    for name, is_on in options.items():
        if _CUDA_OPTION.fullmatch(name) and not _FOR_SOMETHING_ELSE.search(name):
            if is_on and found.turn_on_rocm and not sources.needs_hipify:
                found.cmake[name] = "OFF"
            # Without this, the wheel would be built with none of the kernels that hipify translates.
            if is_on is False and sources.needs_hipify and not found.turn_on_rocm:
                found.cmake[name] = "ON"
        if _NATIVE_OPTION.fullmatch(name) and is_on is not False and sources.mentions("-march=native"):
            found.native_options.append(name)
            found.cmake[name] = "OFF"
    return found


def _hides_rocm(switch: str, sources: Sources, definitions: Mapping[str, str]) -> bool:
    """A switch such as USE_GPU may stand in front of the ROCm build, or turn on another, such as OpenCL's."""

    def uses_of_rocm(value: str) -> int:
        commands = configure(sources.own_scripts, {**definitions, switch: value}).running
        return sum(1 for command in commands if _USES_ROCM.match(str(command)))

    return uses_of_rocm("ON") > uses_of_rocm("OFF")


def _options(commands: list[Command], definitions: Mapping[str, str]) -> dict[str, bool | None]:
    """Whether each is on by default. It is None where that is computed."""
    options: dict[str, bool | None] = {}
    for command in commands:
        match command.name, command.values:
            case ("option", [name, _, default, *_]) | ("set", [name, default, "CACHE", "BOOL", *_]):
                pass
            case "option", [name, *_]:
                default = "OFF"
            case _:
                continue
        default = definitions.get(name, default)
        options.setdefault(name, None if "$" in default else is_true(default))
    return options


def _rocm_options(options: Mapping[str, bool | None], scripts: str) -> dict[str, str]:
    names = [name for name, is_on in options.items() if _ROCM_OPTION.fullmatch(name) and not is_on]
    # A project may test a variable that it never declares.
    for name in re.findall(rf"(?m)^\s*(?i:(?:else)?if)\s*\(\s*({_ROCM_SWITCH})\s*\)", scripts):
        is_declared = re.search(rf"(?i:set|option)\s*\(\s*{name}\b", scripts)
        if not is_declared:
            names.append(name)
    return {name: "ON" for name in names if not _FOR_SOMETHING_ELSE.search(name)}


def _choices(commands: list[Command], sources: Sources) -> dict[str, str]:
    """The variables that choose a backend by its name, such as COMPUTE_BACKEND=hip."""
    scripts = "\n".join(sources.scripts.values())
    found = {}
    for command in commands:
        match command.name, command.values:
            case "set", [name, default, "CACHE", "STRING", *_] if name.isidentifier():
                choice = _choice_for_rocm(name, scripts)
                if choice and choice != default:
                    found[name] = choice
    return found


def _choice_for_rocm(variable: str, scripts: str) -> str | None:
    def spelling_of(words: str) -> str | None:
        offered = rf"\b{variable}\s+PROPERTY\s+STRINGS\b[^)]*?\b((?i:{words}))\b"
        compared = rf'\b{variable}(?:_[A-Z]+)?\b[}}"]*\s+(?:STREQUAL|MATCHES)\s+"?((?i:{words}))\b'
        match = re.search(offered, scripts) or re.search(compared, scripts)
        return match[1] if match else None

    if choice := spelling_of("hip|rocm"):
        return choice
    # Only beside NVIDIA does AMD name a GPU, and not a processor or a BLAS.
    if spelling_of("nvidia"):
        return spelling_of("amd")
    return None


def _variables(scripts: str) -> dict[str, str]:
    """The environment's variables that a Python script reads."""
    found = {}
    for name in re.findall(_READS_VARIABLE.format(name=_ROCM_SWITCH), scripts):
        if not _FOR_SOMETHING_ELSE.search(name):
            found[name] = "1"
    reads_any = _READS_VARIABLE.format(name=r"\w+")
    for name, value in re.findall(reads_any + _EQUALS_ROCM, scripts):
        found[name] = value
    for holder, name in re.findall(rf"\b(\w+)\s*=\s*(?:os\.)?{reads_any}", scripts):
        if compared := re.search(rf"\b{holder}{_EQUALS_ROCM}", scripts):
            found[name] = compared[1]
    return found
