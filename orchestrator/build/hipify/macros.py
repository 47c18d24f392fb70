"""Keeps the translator from renaming the macros that a build defines.

Build files are not translated. If the sources asked only for a new name, `-DUSE_CUDA` would no longer reach
them, and they would take their CPU branch without a word. What a build defines is not known before it
runs, so the sources are made to accept either name, and the preprocessor decides.
"""

import re

from orchestrator.build.hipify.leftovers import COMMENT_OR_TEXT

# A build may define either of these names. torch's builds define the second.
_NEW_NAMES = {"USE_CUDA": "USE_ROCM", "CUDA_VERSION": "TORCH_HIP_VERSION", "__CUDACC__": "__HIPCC__"}
# The translator renames these too. They are nearly always the project's own.
_OWN_NAMES = ("MAJOR_VERSION", "MINOR_VERSION", "PATCH_LEVEL", "HIP_CHECK")
_PREFIX = "ROCWHEEL_"
# CUDA's libraries take MAJOR_VERSION and its like in such a call, and there it is CUDA's.
_TO_HIDE = re.compile(rf"(GetProperty\s*\(\s*)?\b({'|'.join([*_NEW_NAMES, *_OWN_NAMES])})\b")
_HIDDEN = rf"\b{_PREFIX}({'|'.join([*_NEW_NAMES, *_OWN_NAMES])})\b"
_SWITCH = rf"\b{_PREFIX}({'|'.join(_NEW_NAMES)})\b"
_CHOICE_OF_VALUE = """\
#undef {prefix}{old}
#if defined({new}) && (!defined({old}) || {new} + 0)
#define {prefix}{old} {new}
#else
#define {prefix}{old} {old}
#endif
"""


def hide_macros(text: str) -> str:
    """Give the macros names that the translator does not know."""
    return _TO_HIDE.sub(lambda found: found[0] if found[1] else _PREFIX + found[2], text)


def accept_either_name(text: str) -> tuple[str, str]:
    """Undo `hide_macros`. Return the lines to put in front of the text, and the text line for line."""
    if _PREFIX not in text:
        return "", text
    text = COMMENT_OR_TEXT.sub(lambda found: re.sub(_HIDDEN, r"\1", found[0]), text)
    text = re.sub(rf"\b{_PREFIX}({'|'.join(_OWN_NAMES)})\b", r"\1", text)
    text = re.sub(rf"(#[ \t]*(?:define|undef)[ \t]+){_SWITCH}", r"\1\2", text)
    text = re.sub(rf"(#[ \t]*(?:el)?if)def[ \t]+(?={_SWITCH})", r"\1 defined ", text)
    text = re.sub(rf"(#[ \t]*(?:el)?if)ndef[ \t]+(?={_SWITCH})", r"\1 !defined ", text)
    text = re.sub(rf"\bdefined(?:[ \t]*\([ \t]*{_SWITCH}[ \t]*\)|[ \t]+{_SWITCH})", _either_is_defined, text)
    # What is still hidden is used for its value.
    choices = ""
    for old in sorted(set(re.findall(_SWITCH, text))):
        choices += _CHOICE_OF_VALUE.format(prefix=_PREFIX, old=old, new=_NEW_NAMES[old])
    return choices, text


def _either_is_defined(found: re.Match[str]) -> str:
    old = found[1] or found[2]
    return f"(defined({old}) || defined({_NEW_NAMES[old]}))"
