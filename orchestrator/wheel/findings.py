"""What an audit can find, and how a finding is waived."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

CODES = (
    "prebuilt-code",
    "no-device-code",
    "missing-target",
    "missing-kernel",
    "empty-kernel",
    "kernel-arguments",
    "library-lacks-target",
    "unsupported-device-code",
    "unchecked-target",
    "unreadable-device-code",
    "external-device-code",
    "fake-device-code",
    "lfs-pointer",
    "module-suffix",
    "module-init",
    "unstable-abi",
    "bad-entry-point",
    "vendored-rocm",
    "vendored-loader",
    "missing-library",
    "rocm-mismatch",
    "wrong-vendor",
    "second-llvm",
    "second-openmp",
    "build-path",
    "platform-tag",
    "native-cpu",
    "executable-stack",
    "not-executable",
    "damaged-elf",
    "bad-record",
    "bad-metadata",
    "duplicate-library",
    "debug-data",
    "too-large",
)

Severity = Literal["error", "warning", "waived"]


@dataclass(frozen=True)
class Waiver:
    code: str
    path: str = "*"
    reason: str = ""

    def __str__(self) -> str:
        text = f"{self.code}:{self.path}"
        return f"{text} ({self.reason})" if self.reason else text

    def covers(self, finding: "Finding") -> bool:
        paths_match = self.path == finding.path or fnmatchcase(finding.path, self.path)
        return self.code == finding.code and paths_match


@dataclass(frozen=True)
class Finding:
    """`path` is a member, or the wheel's file name. `cause` completes a sentence that starts with it."""

    code: str
    path: str
    cause: str
    fix: str
    severity: Severity = "error"
    waiver: Waiver | None = None

    @property
    def message(self) -> str:
        return f"{self.path} {self.cause}. {self.fix}"

    def to_json(self) -> dict[str, object]:
        fields = {"code": self.code, "severity": self.severity, "path": self.path, "message": self.message}
        waiver = {"waiver": {"path": self.waiver.path, "reason": self.waiver.reason}} if self.waiver else {}
        return {**fields, **waiver}


def waive(finding: Finding, waivers: Iterable[Waiver]) -> Finding:
    for waiver in waivers:
        if waiver.covers(finding):
            return replace(finding, severity="waived", waiver=waiver)
    return finding


def error_if(is_proven: bool) -> Severity:
    """Return "error" if it is proven that the wheel cannot work as labelled, and otherwise "warning"."""
    return "error" if is_proven else "warning"


def some(names: Iterable[str], most: int = 4) -> str:
    """Return a shortened list of names, such as `a, b, c, d and 7 more`."""
    listed = list(names)
    if len(listed) <= most:
        return ", ".join(listed)
    return f"{', '.join(listed[:most])} and {len(listed) - most} more"
