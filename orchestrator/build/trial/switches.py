"""Picks, by their names and choices, the options that are worth a trial. Only a trial shows what they do."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.build.trial.options import Kind, Option

_ON = ("1", "on", "true", "yes", "y", "enabled")
_OFF = ("0", "off", "false", "no", "n", "disabled", "")
_ROCM = ("hip", "rocm", "amdgpu", "amd")
_VERBS = {"use", "with", "enable", "build"}
_ENDINGS = {"support", "enable", "enabled", "backend", "build"}
_FOR_SOMETHING_ELSE = {"test", "tests", "example", "examples", "bench", "no", "disable", "without", "skip"}
_NAMES_OF_A_CHOICE = {"backend", "device", "gpu", "accelerator", "platform", "runtime", "variant", "vendor"}
_WORDS_FOR_A_REAL_BUILD = {"force", "source", "prebuilt", "precompiled", "download"}


@dataclass(frozen=True)
class Switch:
    kind: Kind
    name: str
    value: str

    def __str__(self) -> str:
        prefix = "" if self.kind == "variable" else "-D"
        return f"{prefix}{self.name}={self.value}"

    @property
    def as_a_setting(self) -> str:
        places = {
            "variable": "under `build.env`",
            "cmake": "in `build.env.CMAKE_ARGS`",
            "meson": "in `build.config-settings.setup-args`",
        }
        return f"{self} {places[self.kind]}"


def with_switches(
    switches: Sequence[Switch], env: Mapping[str, Any], config_settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the variables and the backend's settings with the switches added."""
    env, config = dict(env), dict(config_settings)
    for switch in switches:
        if switch.kind == "variable":
            env[switch.name] = switch.value
        elif switch.kind == "cmake":
            env["CMAKE_ARGS"] = f"{env.get('CMAKE_ARGS', '')} {switch}".strip()
            config.pop(f"cmake.define.{switch.name}", None)
        else:
            earlier = config.get("setup-args", [])
            config["setup-args"] = [*([earlier] if isinstance(earlier, str) else earlier), str(switch)]
    return env, config


def for_rocm(options: Iterable[Option]) -> Iterator[Switch]:
    """Yield switches such as USE_HIP=ON, and BACKEND=rocm where the option offers or describes that value."""
    for option in _of_the_project(options):
        offered = list(option.choices)
        if not offered and _is_a_choice(option):
            offered = re.findall(r"\w+", option.description)
        values = [word for word in offered if word.lower() in _ROCM]
        if not values:
            yield from _turned_on([option], {"hip", "rocm", "amdgpu"})
        elif option.value.lower() not in _ROCM:
            yield Switch(option.kind, option.name, values[0])


def for_an_unknown_choice(options: Iterable[Option]) -> Iterator[Switch]:
    """Yield the usual spellings for each option that seems to choose a backend, and names no ROCm."""
    for option in _of_the_project(options):
        is_open = option.kind == "variable" or not option.choices
        is_known = any(word.lower() in _ROCM for word in (option.value, *option.choices))
        if _is_a_choice(option) and is_open and not is_known:
            for value in ("hip", "rocm"):
                yield Switch(option.kind, option.name, value.upper() if option.value.isupper() else value)


def for_any_gpu(options: Iterable[Option]) -> Iterator[Switch]:
    return _turned_on(_of_the_project(options), {"gpu", "gpus"})


def for_cuda(options: Iterable[Option]) -> Iterator[Switch]:
    return _turned_on(_of_the_project(options), {"cuda"})


def against_cuda(options: Iterable[Option]) -> Iterator[Switch]:
    for option in _of_the_project(options):
        if _subject_of(option) == "cuda" and option.value.lower() in (*_ON, "auto"):
            yield _switch(option, _OFF)


def against_the_native_cpu(options: Iterable[Option]) -> Iterator[Switch]:
    for option in _of_the_project(options):
        if "native" in _words_of(option) and option.value.lower() in _ON:
            yield _switch(option, _OFF)


def against_a_download(options: Iterable[Option]) -> Iterator[Switch]:
    """Yield the other value of each option such as FORCE_BUILD or USE_PREBUILT, those for a build first."""
    likely = [option for option in options if _WORDS_FOR_A_REAL_BUILD.intersection(_words_of(option))]
    for option in sorted(likely, key=lambda option: "build" not in _words_of(option)):
        if option.kind != "variable" and not option.is_boolean:
            continue
        if _is_on(option):
            yield _switch(option, _OFF)
        elif option.value.lower() in (*_OFF, *_ON):
            yield _switch(option, _ON)


def _of_the_project(options: Iterable[Option]) -> Iterator[Option]:
    for option in options:
        if not option.name.startswith("CMAKE_") and _FOR_SOMETHING_ELSE.isdisjoint(_words_of(option)):
            yield option


def _words_of(option: Option) -> list[str]:
    return re.split(r"[^a-z0-9]+", option.name.lower())


def _subject_of(option: Option) -> str:
    """Return `hip` for USE_HIP, X_HIP, HIP_ENABLED or WITH_HIP_KERNELS, but not for X_HIP_GRAPHS."""
    *before, last = _words_of(option)
    has_a_verb = len(before) > 1 and before[-2] in _VERBS
    if before and (last in _ENDINGS or (has_a_verb and last in ("kernels", "ext", "extension", "ops"))):
        return before[-1]
    return last


def _is_a_choice(option: Option) -> bool:
    if option.is_boolean or option.value.lower() in (*_ON, *filter(None, _OFF)):
        return False
    return option.value.lower() in ("cpu", "cuda") or _words_of(option)[-1] in _NAMES_OF_A_CHOICE


def _turned_on(options: Iterable[Option], subjects: set[str]) -> Iterator[Switch]:
    for option in options:
        is_a_switch = option.value.lower() in (*_OFF, *_ON, "auto")
        if _subject_of(option) in subjects and is_a_switch and not _is_on(option):
            yield _switch(option, _ON)


def _is_on(option: Option) -> bool:
    """A variable that holds 1 is still off if the project compares it with TRUE."""
    spellings = [choice.lower() for choice in option.choices if choice.lower() in _ON]
    return option.value.lower() in (spellings or _ON)


def _switch(option: Option, spellings: tuple[str, ...]) -> Switch:
    """Return the option as on or as off, in the spelling that the project uses."""
    for choice in option.choices:
        if choice.lower() in spellings:
            return Switch(option.kind, option.name, choice)
    is_in_words = option.kind == "cmake" or option.value in ("ON", "OFF")
    return Switch(option.kind, option.name, spellings[1].upper() if is_in_words else spellings[0])
