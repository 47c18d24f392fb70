"""The `torch` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from orchestrator.matrix.addresses import is_web, web_address
from orchestrator.matrix.model import (
    Off,
    Section,
    Text,
    VariableName,
    Word,
    also_typed_as,
    is_off,
    key,
    switch,
)

FROM_BUILDER = "builder"


def _specifier(text: str) -> str:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    written = text
    if re.fullmatch(r"\d+(\.\d+)?", text):
        written = f"=={text}.*"
    elif text[0].isdigit():
        written = f"=={text}"
    try:
        return str(SpecifierSet(written))
    except InvalidSpecifier:
        raise ValueError(f"`{text}` is not a version", 'Write it as 2.9, 2.9.1 or ">=2.8,<2.10".') from None


def _place(text: str) -> str:
    return web_address(text) if "://" in text else text


Place = Annotated[Text, AfterValidator(_place)]


class Torch(Section):
    version: Annotated[Text, AfterValidator(_specifier)] | None = key(
        "Such as `2.9`, `2.9.1` or `>=2.8`. Default: the newest.", None
    )
    channel: Word[Literal["stable", "test", "nightly"]] = key("Which of PyTorch's indexes.", "stable")
    index: Place | None = key(
        "Another index, or `builder` for the torch that the builder has. Default: PyTorch's for the cell.",
        None,
    )
    find_links: Place | None = key("A page or folder of wheels, in place of an index.", None)
    token: VariableName | None = key("The secret that gives access, where it is private.", None)
    username: Text = key("The user whose password `token` is.", "__token__")
    pin: Annotated[
        Word[Literal["minor", "exact", "none"]],
        also_typed_as(Off, lambda value: "none" if is_off(value) else value),
    ] = key(
        "How much of the build's torch version the wheel's Requires-Dist demands. "
        "With `minor`, a wheel for torch's stable ABI takes any torch from its target version on.",
        "minor",
    )

    @property
    def folder(self) -> str | None:
        if self.index == FROM_BUILDER:
            return None
        source = self.find_links or self.index
        return None if not source or is_web(source) else source

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.index and self.find_links:
            raise ValueError("it has both `index` and `find-links`", "Keep one.")
        if self.token and not is_web(self.index or self.find_links or ""):
            raise ValueError("`token` goes with an https:// address", "Give one as `index`.")
        return self


def _torch(value: object) -> object:
    value = switch(value)
    if not isinstance(value, str):
        return value
    return {"channel": value} if value.isalpha() else {"version": value}


TorchChoice = Annotated[Torch | None, also_typed_as(str, _torch)]
