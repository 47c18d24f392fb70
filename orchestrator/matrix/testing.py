"""The `test` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import model_validator

from orchestrator.matrix.model import Condition, Many, Section, Text, Word, also_typed_as, key, shorthand
from orchestrator.matrix.settings import BUILDER_NAMES, Builder, BuilderChoice, JobSettings, Targets
from orchestrator.rocm.targets import is_cuda


class Demand(Section):
    name: Text | None = key("A glob on a test's name, class, file or whole pytest id.", None)
    marker: Text | None = key("A pytest marker that the tests carry.", None)
    min_passed: int | None = key("How many of these tests must pass. Default: all of them.", None, ge=1)

    def __str__(self) -> str:
        parts = []
        if self.name:
            parts.append(f"named `{self.name}`")
        if self.marker:
            parts.append(f"marked `{self.marker}`")
        return " and ".join(parts)

    @model_validator(mode="after")
    def _chooses_tests(self) -> Self:
        if not self.name and not self.marker:
            raise ValueError("it has neither `name` nor `marker`", "Write it as `{marker: gpu}`.")
        if self.marker and not self.marker.isidentifier():
            raise ValueError(
                f"`{self.marker}` is not one marker's name", "Give each marker an item of its own."
            )
        return self


def _image_choice(value: object) -> object:
    if value is None or value == "builder":
        return value
    if isinstance(value, str):
        kind = "name" if value.lower() in BUILDER_NAMES else "image"
        value = {kind: value}
    return Builder.model_validate(value)


def _count_or_percentage(value: object) -> object:
    if value is None:
        return None
    text = str(value).replace(" ", "")
    is_percentage = re.fullmatch(r"[0-9]+(\.[0-9]+)?%", text) and float(text[:-1]) <= 100
    if not is_percentage and not re.fullmatch("[0-9]+", text):
        raise ValueError(f"`{value}` is neither a count nor a percentage", "Write it as `12` or as `80%`.")
    return text


class TestSettings(JobSettings):
    when: Condition = key("Test only the cells that match.", dict)
    matrix: dict[str, object] = key("Further axes, with `exclude`: one test job for each combination.", dict)
    image: Annotated[Literal["builder"] | BuilderChoice | None, also_typed_as(str, _image_choice)] = key(
        "Where tests run: as `builder`, or the word `builder`. Default: a runtime image.", None
    )
    gpu: Word[Literal["required", "optional", "none", "emulated"]] = key(
        "Whether the job needs a GPU. `emulated` gives it one of AMD's emulator.", "required"
    )
    gpu_target: Targets = key("The GPU that the runner must hold, or that is emulated.", ())
    extras: Many[Text] = key("Extras of the wheel to install with it.", ())
    groups: Many[Text] = key(
        "Groups under `[dependency-groups]` in the project's pyproject.toml to install.", ()
    )
    min_passed: int = key("Fail if fewer tests passed.", 1, ge=1)
    min_kernels: Annotated[str | None, also_typed_as(int, _count_or_percentage)] = key(
        "Fail if fewer of the wheel's kernels were launched: `12`, or `80%`. Default: 1 if it has any.", None
    )
    must_pass: Many[Annotated[Demand, shorthand(lambda name: {"name": name})]] = key(
        "pytest tests that must be there and pass: a name, or `{marker: gpu}`.", ()
    )
    as_root: bool = key("Run as root in the container, as most `container.capabilities` need.", False)
    timeout_minutes: float = key("The job's time limit.", 60, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_a_command(self) -> Self:
        if not self.command:
            raise ValueError("it has no `command`", 'Add one, such as `command: "pytest {project}/tests"`.')
        if self.gpu == "none" and self.gpu_target:
            raise ValueError("`gpu-target` asks for a GPU, and `gpu` is none", "Remove one of them.")
        if self.gpu == "emulated" and any(map(is_cuda, self.gpu_target)):
            raise ValueError("only AMD's GPUs can be emulated", "Give `gpu-target` one such as gfx942.")
        return self
