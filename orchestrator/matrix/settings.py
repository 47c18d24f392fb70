"""The settings of one cell and of one test job, after overrides and placeholders."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orchestrator.matrix.ci import Runner
from orchestrator.matrix.hipify import HipifyChoice
from orchestrator.matrix.images import ImagesChoice
from orchestrator.matrix.inputs import Checkout, Download, check_inputs
from orchestrator.matrix.model import (
    Condition,
    Many,
    Off,
    Section,
    Size,
    Text,
    VariableName,
    Variables,
    Word,
    also_typed_as,
    as_value_error,
    is_off,
    key,
    listed,
    shorthand,
)
from orchestrator.matrix.smoke import SmokeChoice, SmokeSettings
from orchestrator.matrix.torch import TorchChoice
from orchestrator.rocm import catalogue
from orchestrator.rocm.targets import parse_targets
from orchestrator.support.errors import InputError, did_you_mean
from orchestrator.support.redact import without_credentials

BUILDER_NAMES = ("manylinux", "portable", "host")
JobKind = Literal["build", "test", "publish"]


def _targets(value: object) -> object:
    items = listed(value)
    if not all(isinstance(item, str) for item in items):
        return items
    if [item.lower() for item in items] == ["none"]:
        return ()
    if not any(item.strip() for item in items):
        raise ValueError("no target is named", "Name some, such as [gfx90a, gfx942], or write `none`.")
    try:
        return parse_targets(items)
    except InputError as failure:
        raise as_value_error(failure) from None


def _header_name(text: str) -> str:
    """Take a header also with the brackets or quotes that an #include has around it."""
    name = text.strip().strip('<>"')
    if not re.fullmatch(r'[^\n"/][^\n"]*', name):
        raise ValueError("it is no header's name", "Write it as an #include does: torch/extension.h.")
    return name


def _local_version(text: object) -> object:
    if is_off(text):
        return False
    if not isinstance(text, str):
        raise ValueError("it must be text or false", 'Put quotes around it: "rocm{rocm}".')
    if not re.fullmatch(r"\+?[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", text):
        raise ValueError(
            f"`{text}` is not a local version", "Use letters, digits and dots, as in rocm{rocm}.debug."
        )
    parts = []
    for part in re.split(r"[._-]", text.removeprefix("+").lower()):
        if part.isdigit():
            part = str(int(part))
        parts.append(part)
    return ".".join(parts)


def _platform(tag: str) -> str:
    if not re.fullmatch(r"(manylinux(_2_\d+|2014)|linux)_x86_64", tag):
        hint = "Write it as manylinux_2_28_x86_64, or linux_x86_64 for a wheel that stays on this machine."
        raise ValueError(f"`{tag}` is not a platform that ROCm runs on", hint)
    return tag


def _finding_code(code: str) -> str:
    from orchestrator.wheel.findings import CODES

    if code not in CODES:
        raise ValueError(f"there is no finding `{code}`", did_you_mean(code, CODES))
    return code


def _requirement(text: str) -> str:
    if text.lstrip().startswith("-") and not re.match(r"-r\s+\S", text):
        hint = "List requirements, or `-r FILE`; set an index with PIP_INDEX_URL under `env`."
        raise ValueError(f"`{text}` is an option, not a requirement", hint)
    return text


def _mount_from_text(text: str) -> dict[str, object]:
    source, *rest = text.split(":")
    mode = rest.pop() if rest and rest[-1] in ("ro", "rw") else "ro"
    return {"source": source, "target": ":".join(rest) or source, "writable": mode == "rw"}


def _absolute(path: str) -> str:
    if not PurePosixPath(path).is_absolute():
        raise ValueError(f"`{path}` is not an absolute path", "Start it with /.")
    return path


Targets = Annotated[tuple[str, ...], also_typed_as(str | None, _targets)]


def _known_library(name: str) -> str:
    if not catalogue.is_known(name):
        raise ValueError(
            f"`{name}` is not a ROCm library that rocwheel knows", catalogue.suggestion_for(name)
        )
    return name


RocmLibrary = Annotated[Text, AfterValidator(_known_library)]


class Command(Section):
    run: Text = key("The script, for bash with `-euo pipefail`.")
    when: Condition = key("Run it only where these axes match.", dict)


Commands = Many[Annotated[Command, shorthand(lambda text: {"run": text})]]


class Builder(Section):
    name: Word[Literal["manylinux", "portable", "host"]] | None = key("One of rocwheel's own builders.", None)
    image: Text | None = key("An image of your own, by name.", None)
    dockerfile: Text | None = key("A Dockerfile of your own.", None)
    context: Text | None = key("The Dockerfile's context. Default: its folder.", None)
    args: Variables = key("Build arguments, for `dockerfile` or `name: manylinux`.", dict)
    base: "BuilderChoice | None" = key("The builder whose image `dockerfile` gets as BASE_IMAGE.", None)

    def __str__(self) -> str:
        return self.name or self.image or self.dockerfile or ""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.name, self.image, self.dockerfile)) != 1:
            raise ValueError(
                "it needs exactly one of name, image and dockerfile", "Write `builder: portable`."
            )
        if self.context and not self.dockerfile:
            raise ValueError("`context` goes with `dockerfile`", "Remove it, or name the Dockerfile.")
        if self.args and not self.dockerfile and self.name != "manylinux":
            raise ValueError("`args` go with `dockerfile` or `name: manylinux`", "Remove them.")
        if self.base and (not self.dockerfile or self.base.name in ("portable", "host")):
            raise ValueError("`base` goes with `dockerfile`, and is an image", "Write `base: manylinux`.")
        if any(without_credentials(value) != value for value in self.args.values()):
            raise ValueError("`args` hold credentials, which an image would keep", "Use `downloads` instead.")
        return self


def _builder_from_text(text: str) -> dict[str, str]:
    return {"image": text} if re.search(r"[/:@]", text) else {"name": text}


BuilderChoice = Annotated[Builder, shorthand(_builder_from_text)]


class DataMount(Section):
    source: Text = key("The file or folder on the host.")
    target: Annotated[str, AfterValidator(_absolute)] = key("Where it appears in the container.")
    writable: bool = key("Whether the job may write to it.", False)


class Container(Section):
    network: Text | None = key(
        "`host`, `none` or a Docker network. Default: Docker's bridge, or `host` under bubblewrap.", None
    )
    ipc: Word[Literal["private", "host"]] = key("`host` shares the host's IPC namespace.", "private")
    shm_size: Size | None = key("The size of /dev/shm, such as `8g`.", None)
    capabilities: Many[Text] = key("Linux capabilities to add, such as `SYS_PTRACE`.", ())
    seccomp: Word[Literal["default", "unconfined"]] = key("`unconfined` turns the filter off.", "default")
    devices: Many[Annotated[str, AfterValidator(_absolute)]] = key("Further device nodes to map.", ())
    mounts: Many[Annotated[DataMount, shorthand(_mount_from_text)]] = key(
        "Host data, as `SOURCE:TARGET`; read-only unless `:rw` follows.", ()
    )


class JobSettings(Section):
    env: Variables = key("Variables for every command.", dict)
    pass_env: Many[VariableName] = key("Variables to hand on from the caller's environment.", ())
    requires: Many[Annotated[Text, AfterValidator(_requirement)]] = key(
        "Python packages to install, or `-r FILE`.", ()
    )
    conda: Many[Text] = key("conda-forge packages to provide, such as native libraries.", ())
    setup: Commands = key("Runs once a job; as root in a container.", ())
    before: Commands = key("Runs for each cell, before `command`.", ())
    command: Commands = key(
        "A build: leaves one wheel in `{out}`, in place of PEP 517. A test: the tests.", ()
    )
    after: Commands = key("Runs after `command`. In a build it sees the repaired `{wheel}`.", ())
    artifacts: Many[Text] = key("Globs of files to keep.", ())
    container: Container = key("What the container may reach.", Container)
    runner: Runner = key("Where CI runs the job.", None)
    timeout_minutes: float = key("The job's time limit.", 360, gt=0, allow_inf_nan=False)


def _config_value(value: object) -> object:
    if not all(isinstance(each, str) for each in listed(value)):
        raise ValueError(
            "it must be text, or a list of texts",
            'Join nested keys with dots, as in `cmake.define.USE_ROCM: "ON"`. Quote text that starts with {.',
        )
    return "" if value is None else value


ConfigValue = Annotated[str | tuple[str, ...], also_typed_as(None, _config_value)]


class BuildSettings(JobSettings):
    isolation: bool | None = key(
        "`false` leaves `build-system.requires` to you. Default: true, unless `torch` is set.", None
    )
    config_settings: dict[str, ConfigValue] = key(
        "Settings for the PEP 517 backend, as pip's `--config-settings`. A value may be a list.", dict
    )
    precompile: Many[Annotated[Text, AfterValidator(_header_name)]] = key(
        "Headers to compile once for all sources that include them, such as `torch/extension.h`.", ()
    )
    alone: bool = key("Give each cell a job of its own, instead of one job for all Pythons.", False)
    shards: int = key(
        "How many CI runners share the job's compiles, before one more makes the wheels.", 1, ge=1
    )


NameSuffix = Annotated[str, Field(pattern=r"^[\w.-]*\w$"), AfterValidator(lambda text: text.lstrip("-_"))]


class RepairSettings(Section):
    exclude: Many[Text] = key("Further libraries to leave out: globs on the soname.", ())
    strip: bool = key("Drop debug data, and the symbols that are not needed.", False)
    compress: bool = key("Compress the device code. ROCm reads that from 6.2 on.", False)
    python_tag: Word[Literal["py3"]] | None = key(
        "`py3` for a wheel that uses no Python API. That is checked, and the wheel is built once.", None
    )
    name_suffix: NameSuffix | None = key(
        "Added to the project's name, for PyPI, which refuses local versions.", None
    )


class Waiver(Section):
    code: Annotated[str, AfterValidator(_finding_code)] = key("The finding's code.")
    path: Text = key("A glob on the file in the wheel.", "*")
    reason: str = key("Why; the report shows it.", "")


class AuditSettings(Section):
    max_size: Size | None = key("The wheel's size budget, such as `7 MiB`.", None)
    waive: Many[Annotated[Waiver, shorthand(lambda code: {"code": code})]] = key("Findings to let pass.", ())


class Secret(Section):
    env: VariableName | None = key("The variable that holds it. Default: its own name.", None)
    command: Text | None = key("A command that prints it, run on the host.", None)
    stages: Many[Word[JobKind]] = key("The jobs that get it.", ("build", "test", "publish"))

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.env and self.command:
            raise ValueError("it has both `env` and `command`", "Keep one.")
        return self


def _secrets(value: object) -> object:
    if isinstance(value, dict):
        without_settings = [name for name, secret in value.items() if secret is None]
        return value | {name: {} for name in without_settings}
    names = listed(value)
    return {name: {} for name in names} if all(isinstance(name, str) for name in names) else value


Secrets = Annotated[dict[VariableName, Secret], also_typed_as(Many[str] | dict[str, Secret | None], _secrets)]


class CellSettings(Section):
    project: Text = key("The project's folder. The scratch copy is the repository that holds it.", ".")
    gpu_targets: Targets = key("What the wheel must hold code for; `none` if it has no kernels.")
    builder: BuilderChoice = key("Where the compiler comes from.", "manylinux", validate_default=True)
    platform: Annotated[str, AfterValidator(_platform)] = key("The wheel's tag.", "manylinux_2_28_x86_64")
    local_version: Annotated[str | Literal[False] | None, also_typed_as(Off, _local_version)] = key(
        "The label after `+` in the version, or `false`. Default: `rocm{rocm}` or `cuda{cuda}`.", None
    )
    rocm_libraries: Many[Word[RocmLibrary]] = key(
        "ROCm libraries to build and test with, by AMD's names, such as `[hipblas, hipcub]`.", ()
    )
    images: ImagesChoice = key("Where built images are shared.", dict, validate_default=True)
    torch: TorchChoice = key("Build against the PyTorch for the cell's ROCm: `true`, or settings.", None)
    hipify: HipifyChoice = key("Translate CUDA sources to HIP for ROCm cells: `true`, or settings.", None)
    downloads: Many[Download] = key("Files to fetch into the project's copy.", ())
    checkouts: Many[Checkout] = key("Further git repositories to lay into the project's copy.", ())
    patches: Many[Text] = key("Patch files to apply to the project's copy, in order, before hipify.", ())
    secrets: Secrets = key("Variables whose values are never logged or stored.", dict)
    build: BuildSettings = key("The build job.", BuildSettings)
    repair: RepairSettings = key("What repair leaves out, shrinks and renames.", RepairSettings)
    audit: AuditSettings = key("What the audit demands.", AuditSettings)
    smoke: SmokeChoice = key("What the smoke test installs and imports, or `false` for none.", SmokeSettings)

    @model_validator(mode="after")
    def _can_fetch_its_inputs(self) -> Self:
        of_builds = [name for name, secret in self.secrets.items() if "build" in secret.stages]
        check_inputs([*self.checkouts, *self.downloads], of_builds)
        if self.torch and self.torch.token and self.torch.token not in of_builds:
            raise ValueError(
                "`torch.token` is not among the build's `secrets`", "Declare it: `secrets: [NAME]`."
            )
        return self
