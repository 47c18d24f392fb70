"""What a builder is. Nothing outside this folder looks at a builder's name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.builders.traits import traits_of
from orchestrator.matrix import settings
from orchestrator.matrix.document import MatrixError
from orchestrator.matrix.plan import Cell, Plan
from orchestrator.sandbox.base import Mount, Variables, Word
from orchestrator.sandbox.images.request import BuilderRequest
from orchestrator.support.errors import RocwheelError


@dataclass(frozen=True)
class BuilderEnvironment:
    """What a builder puts into a sandbox."""

    image: str | None
    """None exactly when the engine is not sealed."""
    mounts: tuple[Mount, ...]
    variables: Variables
    """PATH is among them."""
    pythons: Mapping[str, Word]
    """The interpreter for each version that was asked for."""
    image_reference: str | None = None
    """The image as the manifest records it."""
    failures: Sequence[RocwheelError] = ()
    """This grows when a command calls a tool that is installed on first use, and it cannot be installed."""


class Builder(ABC):
    def __init__(self, request: BuilderRequest) -> None:
        self.name = str(request.choice)
        self.traits = traits_of(request.choice)
        self._request = request

    @classmethod
    @abstractmethod
    def check(cls, cell: Cell, plan: Plan) -> None:
        """Refuse a cell that this builder cannot build, as far as that is known without installing it."""

    @classmethod
    def runtime_choice(cls, choice: settings.Builder) -> settings.Builder:
        """Return the builder in whose runtime environment a wheel of this one is tested by default."""
        return choice

    @abstractmethod
    def identity(self) -> object:
        """Return plain data that changes whenever the toolchain does. Every run asks, so be quick."""

    def compiler_identity(self) -> object:
        """Return the identity for the compiler cache, which itself hashes the compiler and the headers."""
        return self.identity()

    @abstractmethod
    def build_environment(self, pythons: Sequence[str], needed: Sequence[str] = ()) -> BuilderEnvironment:
        """Return the toolchain. This installs, pulls or builds whatever is not there yet.

        A test job that runs in the builder names what its wheel needs, as for `runtime_environment`.
        """

    @abstractmethod
    def runtime_environment(self, pythons: Sequence[str], needed: Sequence[str] = ()) -> BuilderEnvironment:
        """Return ROCm's runtime, and as little else as the builder can offer.

        `needed` has the sonames that a test job's wheel takes from the machine.
        """

    def smoke_environment(self, pythons: Sequence[str]) -> BuilderEnvironment:
        """Return the runtime environment, with the `stand_ins` in its ROCm."""
        return self.runtime_environment(pythons)

    def stand_ins(self) -> list[str]:
        """Return the sonames for which a smoke test gets only a file with the real library's symbols."""
        return []


def check_version(cell: Cell, found: str | None) -> None:
    """Refuse a cell whose ROCm or CUDA is not its builder's. A patch number counts if the cell has one."""
    if found and _same_release(found, cell.accelerator_version):
        return
    name = {"rocm": "ROCm", "cuda": "CUDA"}[cell.accelerator]
    has, hint = f"no {name}", "Choose"
    if found:
        short = ".".join(found.split(".")[:2])
        has, hint = f"{name} {found}", f'Write `{cell.accelerator}: "{short}"`, or choose'
    asked = f"{name} {cell.accelerator_version}"
    cause = f"{cell.id} asks for {asked}, and the builder `{cell.settings.builder}` has {has}."
    raise MatrixError(cell.line, cause, f"{hint} a builder with {asked}.")


def _same_release(found: str, wanted: str) -> bool:
    wanted_numbers = [int(number) for number in wanted.split(".")]
    found_parts = found.split(".")
    # A builder's 7.2 is also 7.2.0.
    found_parts.append("0")
    return [int(number) for number in found_parts[: len(wanted_numbers)]] == wanted_numbers
