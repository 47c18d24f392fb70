"""GPU target ids: `gfx942`, `gfx90a:xnack-`, `gfx11-generic`, `amdgcnspirv` and CUDA's `sm_90`."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from orchestrator.rocm.data import facts
from orchestrator.support.errors import InputError, did_you_mean

SPIRV = "amdgcnspirv"
FEATURES = ("sramecc", "xnack")

# Any list of names lags behind the compilers, so a name of this form is for the builder's to judge.
_AMD = re.compile(
    r"gfx[1-9][0-9]?[0-9][0-9a-f](?P<variant>(-[a-z][a-z0-9]*)*)|gfx[1-9][0-9]?(-[0-9])?-generic"
)
_CUDA = re.compile(r"(sm|compute)_([1-9][0-9]{0,2})([0-9])([af]?)")
_SEPARATORS = re.compile(r"[;,\s]+")
# How alike two words must be, from 0 to 1, for one to be taken for a slip of the other.
_NEAR = 0.75
_EXAMPLES = "Targets look like gfx942, gfx90a:xnack-, gfx11-generic or sm_90."


def parse_targets(text_or_items: str | Iterable[str]) -> tuple[str, ...]:
    """Read targets as people type them. Return them in canonical spelling and in order, without repeats."""
    items = [text_or_items] if isinstance(text_or_items, str) else text_or_items
    words = _SEPARATORS.split(" ".join(items))
    targets = tuple(dict.fromkeys(_parse(word) for word in words if word))
    _refuse_mixed_features(targets)
    return targets


def processor(target: str) -> str:
    return target.partition(":")[0]


def base_processor(target: str) -> str:
    """Return `gfx1250` for `gfx1250-strict`. The driver calls both so, but neither runs the other's code."""
    name = processor(target)
    found = _AMD.fullmatch(name)
    return name.removesuffix(found["variant"] or "") if found else name


def features(target: str) -> dict[str, str]:
    """Return the target's features, such as `{"xnack": "-"}` for `gfx90a:xnack-`."""
    return {part[:-1]: part[-1] for part in target.split(":")[1:] if part}


def canonical(target: str) -> str:
    name, *settings = target.split(":")
    return ":".join([name, *sorted(settings)])


def is_cuda(target: str) -> bool:
    return target.startswith(("sm_", "compute_"))


def members(target: str) -> tuple[str, ...]:
    """Return the processors that a generic target stands for. Any other target stands for itself."""
    name = processor(target)
    return tuple(facts("processors")["generic"].get(name, [name]))


def covers(code_target: str, asked_or_device_target: str) -> bool:
    """Return whether code built for the first target runs on every GPU that the second describes.

    Code for `gfx90a:xnack-` does not cover a bare `gfx90a`, which may be in either mode.
    """
    asked = asked_or_device_target
    if is_cuda(code_target) or is_cuda(asked):
        return _cuda_covers(code_target, asked)
    if code_target == SPIRV:
        return True
    if processor(asked) != processor(code_target) and processor(asked) not in members(code_target):
        return False
    return features(code_target).items() <= features(asked).items()


def covered_by(code_targets: Iterable[str], asked: str) -> bool:
    """Return whether the targets cover `asked` together, as `xnack+` and `xnack-` do a bare processor."""
    code = tuple(code_targets)
    if any(covers(target, asked) for target in code):
        return True
    related = [target for target in code if covers(processor(target), processor(asked))]
    for name in FEATURES:
        if name not in features(asked) and any(name in features(target) for target in related):
            return covered_by(related, f"{asked}:{name}+") and covered_by(related, f"{asked}:{name}-")
    return False


def products(target: str) -> tuple[str, ...]:
    """Return the names that the GPUs of this target are sold under."""
    names = []
    for member in members(target):
        names += _processors().get(member, {}).get("products", [])
    return tuple(names)


def known_processors() -> tuple[str, ...]:
    """Return AMD's processors, without the generic ones."""
    return tuple(name for name in _processors() if _AMD.fullmatch(name) and "generic" not in name)


def hint_if_unknown(target: str) -> str:
    """Return a suggestion and a space for a well-formed name that may be a slip, or else nothing."""
    name = processor(target)
    if name in _processors() or not _AMD.fullmatch(name):
        return ""
    hint = did_you_mean(name, _processors())
    return f"{hint} " if hint.startswith("Did you mean") else ""


def processor_of_machine(number: int) -> str | None:
    """Return the processor that a code object's ELF flags name by this number."""
    for name, about in _processors().items():
        if about.get("machine") == f"{number:#04x}":
            return name
    return None


def machine_of_processor(name: str) -> int | None:
    number = _processors().get(name, {}).get("machine")
    return int(number, 16) if number else None


def sort_key(target: str) -> tuple[bool, list[int], str]:
    """Return a key that orders by generation: gfx90a, gfx942, gfx1030, then CUDA's."""
    name = base_processor(target)
    if found := re.fullmatch(r"gfx([0-9]{1,2})([0-9])([0-9a-f])", name):
        return False, [int(found[1]), int(found[2]), int(found[3], 16)], target
    numbers = [int(number) for number in re.findall("[0-9]{1,4}", name)]
    if not numbers:
        # SPIR-V has no generation, and comes after AMD's processors.
        numbers = [1000]
    return is_cuda(name), numbers, target


def _processors() -> dict[str, Any]:
    known: dict[str, Any] = facts("processors")["processors"]
    return known


def _parse(word: str) -> str:
    name, *settings = word.lower().split(":")
    if not (_AMD.fullmatch(name) or _CUDA.fullmatch(name) or name == SPIRV):
        raise InputError(f"`{word}` is not a GPU target.", _suggestion(name))
    if hint := _mistake_in_variant(name):
        raise InputError(f"`{word}` is not a GPU target.", hint)
    for setting in settings:
        _check_feature(word, name, setting)
    if len({setting[:-1] for setting in settings}) < len(settings):
        raise InputError(
            f"`{word}` sets a feature twice.",
            f"For both modes, write the bare `{name}`, which runs in either.",
        )
    return canonical(":".join([name, *settings]))


def _mistake_in_variant(name: str) -> str | None:
    """Return a hint if what follows the processor's name is a slip, and not the name of a new variant."""
    base = base_processor(name)
    if base == name or name in _processors():
        return None
    variant = name.split("-")[1]
    if variant.startswith("gfx"):
        return f"Put a comma between targets: `{name.replace('-gfx', ',gfx')}`."
    for feature in get_close_matches(variant, FEATURES, cutoff=_NEAR):
        return f"Write `{base}:{feature}+` or `{base}:{feature}-`."
    if get_close_matches(variant, ["generic"], cutoff=_NEAR):
        families = [each for each in facts("processors")["generic"] if base in members(each)]
        return f"Did you mean `{min(families, default=base)}`?"
    for known in known_processors():
        if base_processor(known) == base and get_close_matches(variant, known.split("-")[1:], cutoff=_NEAR):
            return f"Did you mean `{known}`?"
    return None


def _check_feature(word: str, name: str, setting: str) -> None:
    if not _AMD.fullmatch(name):
        raise InputError(f"`{word}` has a feature, which only gfx targets take.", f"Write `{name}`.")
    if setting[:-1] not in FEATURES or setting[-1] not in "+-":
        spellings = [feature + sign for feature in FEATURES for sign in "+-"]
        hint = did_you_mean(setting, spellings)
        if setting in FEATURES:
            hint = f"Write `{setting}+` or `{setting}-`."
        raise InputError(f"`{setting}` in `{word}` is not a target feature.", hint)
    about = _processors().get(name)
    if about is not None and setting[:-1] not in about.get("features", []):
        raise InputError(f"{name} has no {setting[:-1]} mode, but `{word}` sets one.", f"Drop `:{setting}`.")


def _suggestion(name: str) -> str:
    if name in ("native", "all", "auto", "all-major"):
        return (
            f"What `{name}` means depends on the machine that builds, which may have no GPU. "
            "Name the targets, such as gfx90a, gfx942, gfx1100."
        )
    if _AMD.fullmatch(name.rstrip("+-")) and (hint := _mistake_in_variant(name.rstrip("+-"))):
        return hint
    if guess := _guess_target(name):
        return f"Did you mean `{guess}`?"
    # Where no name is near, the examples help more than a list of every processor.
    hint = did_you_mean(name, _processors())
    return hint if hint.startswith("Did you mean") else _EXAMPLES


def _guess_target(word: str) -> str | None:
    for repaired in (f"gfx{word}", word.replace("_", "-"), re.sub("^gfx[-_]", "gfx", word)):
        if _AMD.fullmatch(repaired):
            return repaired
    cuda = "sm_" + re.sub(r"^sm-?|\.|\+ptx$", "", word)
    if _CUDA.fullmatch(cuda):
        return cuda
    for name, about in _processors().items():
        if any(product.lower().replace(" ", "") == word for product in about.get("products", [])):
            return name
    return None


def _refuse_mixed_features(targets: tuple[str, ...]) -> None:
    first: dict[str, str] = {}
    for target in targets:
        other = first.setdefault(processor(target), target)
        if differing := features(target).keys() ^ features(other).keys():
            feature = min(differing)
            raise InputError(
                f"`{other}` and `{target}` cannot be built together: only one of them sets {feature}.",
                f"Set {feature} in every {processor(target)} target, or in none to run in either mode.",
            )


def _cuda_covers(code_target: str, asked: str) -> bool:
    code, device = _CUDA.fullmatch(code_target), _CUDA.fullmatch(asked)
    if not code or not device:
        return False
    built, wanted = (int(code[2]), int(code[3])), (int(device[2]), int(device[3]))
    if code[1] == "sm" and device[1] == "compute":
        return False
    if code[4] == "a" or device[4] == "a":
        return built == wanted and code[4] == "a"
    if code[1] == "compute" and not code[4]:
        return built <= wanted
    return built[0] == wanted[0] and built <= wanted
