"""Whether the installed torch is the one that a wheel needs. It is read and not imported, which can crash."""

import re

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.doctor.check import Check
from orchestrator.doctor.needs import Needs
from orchestrator.doctor.python import Python
from orchestrator.python.torch.choice import PYTORCH_INDEXES


def uses_torch(needs: Needs, python: Python) -> bool:
    return "torch" in needs.code.links.families or _versions_required(needs, python) is not None


def check_torch(needs: Needs, python: Python) -> Check:
    required = _versions_required(needs, python) or SpecifierSet()
    fix = _how_to_install(needs, python, required)
    described = python.find("torch/version.py")
    if not described:
        return Check("torch", "problem", f"The wheel needs torch{required}, which is not installed.", fix)
    text = described[0].read_text(encoding="utf-8", errors="replace")
    version, hip = _assigned("__version__", text), _assigned("hip", text)
    # From ROCm 10 on, the release's number need not be HIP's.
    rocm = _assigned("rocm", text) or version.partition("+rocm")[2] or hip
    if needs.is_for_rocm and not hip:
        return Check("torch", "problem", f"torch {version} is not a ROCm build.", fix)
    if not required.contains(version or "0", prereleases=True):
        return Check("torch", "problem", f"The wheel needs torch{required}, and {version} is installed.", fix)
    if needs.rocm and _major(needs.rocm) not in (_major(rocm), _major(hip)):
        cause = f"The wheel is for ROCm {needs.rocm}, and torch {version} is for ROCm {_major(rocm)}."
        return Check("torch", "problem", cause, fix)
    if "torch" in needs.code.links.families and not required:
        detail = f"torch {version}. The wheel does not say which version it was compiled against."
        return Check("torch", "note", detail, "If importing it ends in an undefined symbol, ask its makers.")
    return Check("torch", "ok", f"torch {version}")


def _versions_required(needs: Needs, python: Python) -> SpecifierSet | None:
    required = None
    for requirement in needs.requirements:
        if canonicalize_name(requirement.name) == "torch" and python.would_install(requirement):
            required = (required or SpecifierSet()) & requirement.specifier
    return required


def _how_to_install(needs: Needs, python: Python, required: SpecifierSet) -> str:
    # pip would keep a torch of the right version that is for other GPUs.
    command = f"pip install {'--force-reinstall ' if python.has_package('torch') else ''}'torch{required}'"
    if not needs.is_for_rocm:
        return f"Run `{command}`."
    if needs.rocm and "." in needs.rocm:
        return f"Run `{command} --index-url {PYTORCH_INDEXES}/rocm{needs.rocm}`."
    return f"Run `{command} --index-url {PYTORCH_INDEXES}/rocmX.Y`, with the ROCm that the wheel is for."


def _assigned(name: str, text: str) -> str:
    found = re.search(rf"(?m)^{name}\b[^=\n]*=\s*['\"]([^'\"]+)", text)
    return found[1] if found else ""


def _major(release: str) -> str:
    return release.partition(".")[0]
