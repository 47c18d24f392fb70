"""Tells whether preprocessed code may declare a variable that lies on the GPU.

A precompiled header does not record which of these its host code uses, and clang then leaves them out of the
device code. Only a second compile of the header could show that, so its text is searched. In doubt, a
declaration counts as a variable's.
"""

import re

_ON_THE_GPU = re.compile(rb"__attribute__\s*\(\(\s*_*(?:device|constant|managed)_*\s*\)\)")
_LONGEST_BEGINNING = 1000
# Each of these can stand before the declared name, and hold brackets that say nothing about it.
_INNERMOST_GROUP = re.compile(
    rb"\b(?:__attribute__|alignas|decltype|__typeof__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    rb"|\[\[[^\]]*\]\]|<[^<>;{]*>"
)
_FUNCTION = re.compile(rb"[^(;=\[{]*(?:\boperator\b|\(\s*[A-Za-z_:.)\[])")


def may_declare_one(code: bytes) -> bool:
    for attribute in _ON_THE_GPU.finditer(code):
        beginning, removed = code[attribute.end() : attribute.end() + _LONGEST_BEGINNING], 1
        while removed:
            beginning, removed = _INNERMOST_GROUP.subn(b" ", beginning)
        if not _FUNCTION.match(beginning):
            return True
    return False
