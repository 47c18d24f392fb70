"""Reads which torch a venv has, and holds it against the one that the cell wants."""

import ast
import json
import re
from collections.abc import Mapping

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.python.torch.choice import CellTorch
from orchestrator.python.venv import Venv
from orchestrator.support import console, files
from orchestrator.support.errors import WorkError
from orchestrator.wheelhouse.manifest import TorchRecord

_FIND_TORCH = """
import importlib.metadata as metadata, importlib.util, json, sys
spec = importlib.util.find_spec("torch")
folders = list(spec.submodule_search_locations or ()) if spec and spec.origin else []
text = open(folders[0] + "/version.py").read() if folders else ""
versions = {each.metadata["Name"]: each.version for each in reversed(list(metadata.distributions()))}
with open(sys.argv[1], "w") as answer:
    json.dump({"version.py": text, "versions": versions}, answer)
"""


def installed_torch(venv: Venv, torch: CellTorch) -> TorchRecord | None:
    """Read without importing torch, which takes seconds and may need libraries that are not here."""
    text, versions = look_for_torch(venv)
    if not text:
        return None
    facts = _constants_in(text)
    kept = (line for line in venv.kept if canonicalize_name(line.partition("==")[0]) in versions)
    return TorchRecord(
        version=versions.get("torch") or facts.get("__version__") or "0",
        source=torch.source,
        hip=facts.get("hip"),
        cuda=facts.get("cuda"),
        packages=sorted(kept),
    )


def checked_torch(venv: Venv, torch: CellTorch, cell_id: str) -> TorchRecord | None:
    """Return the torch that a build has just installed. Refuse one for another kind of GPU or ROCm.

    The compiles against it will note which version of its stable ABI they target.
    """
    settings, source = torch.settings, torch.source
    if not settings:
        return None
    record = installed_torch(venv, torch)
    if record is None:
        raise WorkError(f"The package `torch` from {source} is not PyTorch.", "Check `torch.index`.")
    hint = f"Point `torch.index` at torch for {torch.accelerator}{torch.accelerator_version}, or remove it."
    found = f"torch {record.version} from {source}"
    kind = "rocm" if record.hip else "cuda"
    if not record.hip and not record.cuda:
        console.warn(f"{found} is a CPU build, so torch's own extension builder compiles no kernels.")
    elif kind != torch.accelerator:
        raise WorkError(f"{found} is a {kind} build, and {cell_id} is a {torch.accelerator} cell.", hint)
    elif not _is_for_release(record, torch.accelerator_version):
        raise WorkError(f"{found} is for another version of {kind} than {cell_id}.", hint)
    if settings.version and not _satisfies(record.version, settings.version):
        raise WorkError(f"{found} is not torch{settings.version}.", "Change `torch.version`, or the builder.")
    _have_stable_abi_target_noted(venv, Version(record.version))
    return record


def _have_stable_abi_target_noted(venv: Venv, version: Version) -> None:
    from orchestrator.wheel.torch_abi import header_addition

    header = venv.site_packages / "torch" / "include" / "torch" / "csrc" / "stable" / "version.h"
    if header.exists():
        # This makes a new file, since the old one may be a hard link into uv's cache.
        files.write_text(header, header.read_text() + header_addition((version.major, version.minor)))


def _is_for_release(record: TorchRecord, wanted: str) -> bool:
    """Compare ROCm's major and minor version, or CUDA's major one. A torch that names neither passes."""
    major, minor, *_ = [*wanted.split("."), "0"]
    if label := re.match(r"rocm(\d+)\.(\d+)", Version(record.version).local or ""):
        return (label[1], label[2]) == (major, minor)
    if record.cuda:
        return record.cuda.split(".")[0] == major
    return True


def check_unchanged(venv: Venv, torch: CellTorch, record: TorchRecord, where: str) -> None:
    now = installed_torch(venv, torch)
    if now is None:
        found = "no torch"
    elif now.version != record.version:
        found = f"torch {now.version}"
    elif (now.hip, now.cuda) != (record.hip, record.cuda):
        found = f"another build of torch {now.version}"
    else:
        return
    raise WorkError(
        f"{where} has {found}, and the build began with torch {record.version}.",
        "Let no command install or remove torch; choose it with the `torch` key.",
    )


def check_after_build(venv: Venv, torch: CellTorch, record: TorchRecord | None, cell_id: str) -> None:
    """Fail if the user's commands have replaced torch, or installed a CUDA build for a ROCm cell."""
    if record:
        check_unchanged(venv, torch, record, f"After its build, {cell_id}'s environment")
    for module in venv.folder.glob("lib/python*/site-packages/torch/version.py"):
        if torch.accelerator == "rocm" and _constants_in(module.read_text(errors="replace")).get("cuda"):
            cause = f"{cell_id} was built with a CUDA build of torch, such as PyPI's."
            raise WorkError(cause, "Set `torch: true` to take ROCm's.")


def look_for_torch(venv: Venv) -> tuple[str, Mapping[str, str]]:
    listing = venv.folder / "torch.json"
    venv.shell.run([venv.python, "-IBc", _FIND_TORCH, listing], "Looking for torch", shown="look for torch")
    found = json.loads(listing.read_text())
    return found["version.py"], {canonicalize_name(name): each for name, each in found["versions"].items()}


def _constants_in(module: str) -> dict[str, str]:
    assignments = re.findall(r"^(\w+)(?::[^=\n]+)? *= *(['\"].*['\"]) *$", module, re.MULTILINE)
    return {name: ast.literal_eval(value) for name, value in assignments}


def _satisfies(version: str, specifier: str) -> bool:
    return SpecifierSet(specifier).contains(version, prereleases=True)
