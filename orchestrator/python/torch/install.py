"""PyTorch in a virtual environment: from the cell's own index, and the same in the build and its tests."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.matrix.addresses import is_web
from orchestrator.matrix.torch import FROM_BUILDER, Torch
from orchestrator.python.installer import DedicatedIndex
from orchestrator.python.requirements import Requirements
from orchestrator.python.torch.choice import CellTorch
from orchestrator.python.torch.installed import check_unchanged, look_for_torch
from orchestrator.python.venv import Venv
from orchestrator.support.errors import InputError
from orchestrator.wheelhouse.manifest import Provenance

# On PyPI these are CUDA builds, or placeholders.
_FAMILY = re.compile(r"torch(vision|audio)?|(pytorch-)?triton(-rocm)?|rocm(-sdk-.+)?|amd-torch.*")
# What torch, torchvision and torchaudio need from the usual index. A page of wheels has none of them.
_ORDINARY = (
    *("filelock", "fsspec", "jinja2", "networkx", "numpy", "pillow", "requests", "setuptools", "sympy"),
    *("typing-extensions", "optree", "pybind11", "importlib-metadata"),
)
# PyPI's builds of these cannot be imported beside another torch than PyPI's.
_COMPANIONS = ("torchvision", "torchaudio")
TORCH_PACKAGES = ("torch", *_COMPANIONS)
_NO_TORCH = "torch==0+unset.in.matrix"


def reserve_torch(venv: Venv, torch: CellTorch, requirements: Sequence[str] = ()) -> None:
    """Make `venv.install` take torch from the cell's source alone, or refuse to take it.

    `requirements` are the user's, who may have chosen a torch there instead of with the `torch` key.
    """
    settings = torch.settings
    if settings and settings.index != FROM_BUILDER:
        venv.dedicated_index = _dedicated_index(venv, torch, settings)
    elif settings:
        venv.see_system_packages()
        if not _keep_builders_torch(venv):
            hint = "Remove `torch.index`, or choose an image that has it. Tests need `test.image: builder`."
            raise InputError(
                f"`torch.index` is `builder`, and Python {venv.version} here has no torch.", hint
            )
    elif torch.accelerator == "rocm":
        has_one = venv.sees_system_packages and _keep_builders_torch(venv)
        if not has_one and not _has_chosen_torch(venv, torch, requirements):
            venv.keep([_NO_TORCH], in_scripts=False)


def install_torch(
    venv: Venv, torch: CellTorch, built_with: Provenance, requirements: Sequence[str] = ()
) -> None:
    """Install exactly the build's torch, if it had one. Later installs, by uv or pip, cannot replace it."""
    record = built_with.torch
    if not record and (pins := [each for each in built_with.requirements if each.startswith("torch==")]):
        venv.keep(pins)
        return
    reserve_torch(venv, torch, requirements)
    if not record:
        return
    if venv.dedicated_index:
        venv.keep(record.packages)
        exact = [f"torch=={record.version}"]
        venv.install(Requirements.of(venv.environment.context, exact, venv.version, record.model_dump()))
    check_unchanged(venv, torch, record, "This environment")


def leave_torch_to_the_user(venv: Venv, requested: Sequence[str]) -> None:
    """Keep a smoke test's dependencies from asking for torch where only PyPI's CUDA build could come.

    If the user has `requested` torch for the test, installing it fails with the advice to set `torch`.
    """
    if _NO_TORCH in venv.kept and _names(requested).isdisjoint(TORCH_PACKAGES):
        venv.leave_out(TORCH_PACKAGES)


def leave_torch_to_the_build(venv: Venv, requirements: Sequence[str]) -> None:
    """Keep a trial install from downloading torch, which is large, and whose version the build chooses."""
    if venv.dedicated_index:
        venv.leave_out(packages_of_torch(requirements))
        venv.dedicated_index = None
    if _NO_TORCH not in venv.kept:
        venv.leave_out(TORCH_PACKAGES)


def packages_of_torch(requirements: Sequence[str]) -> list[str]:
    """Return torch, its companions, and each other name among the requirements that torch's index serves."""
    return sorted({*TORCH_PACKAGES, *filter(_FAMILY.fullmatch, _names(requirements))})


def _names(requirements: Sequence[str]) -> set[str]:
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def _dedicated_index(venv: Venv, torch: CellTorch, settings: Torch) -> DedicatedIndex:
    source = torch.source
    place = source
    if not is_web(source):
        place = f"file://{venv.shell.sandbox.locate(venv.environment.context.paths.path(source))}"
    if token := venv.environment.context.secrets.get(settings.token or ""):
        credentials = ":".join(quote(part, safe="") for part in (settings.username, token))
        place = source.replace("://", f"://{credentials}@", 1)
    variables = {"UV_DEFAULT_INDEX": place}
    if settings.find_links:
        variables = {"UV_FIND_LINKS": place, "UV_NO_INDEX": "1"}
    if settings.channel != "stable":
        variables["UV_PRERELEASE"] = "allow"
    hint = (
        f"Check that it has this torch for Python {venv.version}; else change `torch.version`, "
        "`torch.channel` or `torch.index`. No other index is tried, since PyPI's torch is a CUDA build."
    )
    if settings.index or settings.find_links:
        refused = "If the index is private, `torch.token` must name a valid secret."
    else:
        refused = (
            "PyTorch's server answers 403 for an index that it does not have, so this channel may have no "
            f"torch for {torch.accelerator} {torch.accelerator_version}."
        )
    hints = {
        r"\b40[13]\b": f"{refused}\n{hint}",
        r"\b(5\d\d [A-Z]|dns error|connect error|timed out)": "Try again later, or set `torch.index`.",
        "": hint,
    }
    return DedicatedIndex(_FAMILY, _ORDINARY, _COMPANIONS, variables, source, hints)


def _keep_builders_torch(venv: Venv) -> bool:
    text, versions = look_for_torch(venv)
    family = {name: version for name, version in versions.items() if _FAMILY.fullmatch(name)}
    if text:
        venv.keep([f"{name}=={version}" for name, version in family.items()])
        # uv does not look beyond the environment's own folder.
        venv.leave_out([*family, "torch"])
    return bool(text)


def _has_chosen_torch(venv: Venv, torch: CellTorch, requirements: Sequence[str]) -> bool:
    if torch.has_own_index:
        return True
    for requirement in venv.named_in(requirements):
        is_torch = canonicalize_name(requirement.name) == "torch"
        if is_torch and (requirement.url or "+" in str(requirement.specifier)):
            return True
    return False
