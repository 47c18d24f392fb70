"""What a wheel asks of the machine that is to run it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.rocm import libraries
from orchestrator.support.errors import InputError
from orchestrator.wheel.checks.label import Label
from orchestrator.wheel.checks.libraries import Host as HostCode
from orchestrator.wheel.contents import Binary, read_contents
from orchestrator.wheel.formats.archive import open_archive
from orchestrator.wheel.formats.elf import Elf
from orchestrator.wheel.formats.metadata import Fields, WheelName, read_wheel_metadata


@dataclass(frozen=True)
class Needs:
    name: WheelName
    metadata: Fields
    binaries: tuple[Binary, ...]

    @cached_property
    def code(self) -> HostCode:
        return HostCode.of(self.name, {binary.path: binary.elf for binary in self.binaries if binary.elf})

    @property
    def files(self) -> Mapping[str, Elf]:
        return self.code.files

    @property
    def sonames(self) -> frozenset[str]:
        """Return the libraries that it needs and does not hold."""
        return self.code.links.sonames

    @cached_property
    def is_for_rocm(self) -> bool:
        is_labelled = Label.of(self.name, None).vendor == "ROCm"
        has_kernels = any(binary.device.has_amd for binary in self.binaries)
        return is_labelled or has_kernels or "ROCm" in map(libraries.vendor, self.sonames)

    @property
    def rocm(self) -> str | None:
        """Return the release that it was built for, or only its major, as far as the wheel tells."""
        by_soname = filter(None, map(libraries.release_by_soname, sorted(self.sonames)))
        return self.name.rocm_label or next(by_soname, None)

    @cached_property
    def requirements(self) -> list[Requirement]:
        try:
            return [Requirement(text) for text in self.metadata.all("Requires-Dist")]
        except InvalidRequirement as failure:
            cause = f"{self.name.file_name} has a requirement that no installer can read."
            raise InputError(cause, "Ask for a corrected wheel.", output=str(failure)) from None

    def without(self, paths: Collection[str]) -> "Needs":
        return replace(self, binaries=tuple(binary for binary in self.binaries if binary.path not in paths))


def read_needs(wheel: Path) -> Needs:
    if not wheel.exists() and wheel.suffix != ".whl":
        hint = "Name a wheel's file. `pip download --no-deps NAME` fetches one, with your index's options."
        raise InputError(f"There is no file {wheel}.", hint)
    with open_archive(wheel) as archive:
        name, binaries = WheelName.parse(wheel.name), read_contents(archive).binaries
    needs = Needs(name, read_wheel_metadata(wheel), tuple(binaries))
    # The device code of a file that this platform cannot load says nothing about this machine.
    return needs.without([*needs.code.foreign, *(each.path for each in binaries if each.is_for_windows)])
