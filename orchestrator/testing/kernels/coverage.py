"""Sets the launched kernels against the wheel's own."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from orchestrator.support.errors import WorkError
from orchestrator.wheel.formats.blob import printable
from orchestrator.wheelhouse.manifest import KernelsRecord

NOT_LAUNCHED_FILE = "kernels-not-launched.txt"

_LISTED = 8
# In the Itanium ABI each part of a name has its length before it, and an L if it is static.
_NAME_PART = re.compile(r"L?([0-9]+)")
_ANONYMOUS = "_GLOBAL__N_"


@dataclass
class Coverage:
    """A launch counts only for the very same instance, since PyTorch may launch others of one template."""

    kernels: Mapping[bytes, bytes]
    """The name of each of the wheel's kernels, by its spelling in the runtime's log."""
    launched: set[bytes] = field(default_factory=set)

    def add(self, logged: Iterable[bytes]) -> None:
        for spelling in logged:
            if spelling in self.kernels:
                self.launched.add(self.kernels[spelling])

    def not_launched(self) -> list[str]:
        return sorted(functions_of(self.kernels.values()) - functions_of(self.launched))

    def record(self) -> KernelsRecord:
        total = len(functions_of(self.kernels.values()))
        return KernelsRecord(launched=len(functions_of(self.launched)), total=total)

    def check(self, minimum: str | None) -> None:
        """Raise if fewer kernels were launched than `test.min-kernels` demands."""
        counts = self.record()
        demanded = _as_number(minimum, counts.total)
        if counts.launched >= demanded:
            return
        cause = f"The tests launched {counts.launched} of the wheel's {counts.total} kernels"
        hint = "Add tests for the others, or lower the demand."
        if not counts.launched:
            hint = (
                "They may skip, or fall back to the CPU. "
                "If this job is not meant to launch kernels, set `test.min-kernels: 0`."
            )
        names = self.not_launched()
        listing = [f"not launched: {name}" for name in names[:_LISTED]]
        if len(names) > _LISTED:
            listing.append(f"and {len(names) - _LISTED} more, in {NOT_LAUNCHED_FILE}")
        raise WorkError(
            f"{cause}, and `test.min-kernels` demands {demanded}.", hint, output="\n".join(listing)
        )


def _as_number(minimum: str | None, total: int) -> int:
    if minimum is None:
        return min(1, total)
    if minimum.endswith("%"):
        return math.ceil(Fraction(minimum.removesuffix("%")) * total / 100)
    return int(minimum)


def functions_of(kernels: Iterable[bytes]) -> set[str]:
    return {function_of(printable(kernel)) for kernel in kernels}


def function_of(symbol: str) -> str:
    """Return the name that all instances and overloads share, such as `ops::scale`.

    It is the start of the mangled name, whereas a demangled one hides it among types and expressions.
    """
    if not symbol.startswith("_Z"):
        return symbol
    is_nested = symbol.startswith("_ZN")
    rest = symbol.removeprefix("_Z").removeprefix("N")
    parts = []
    while length := _NAME_PART.match(rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
        if not is_nested:
            break
    return "::".join(part for part in parts if not part.startswith(_ANONYMOUS)) or symbol
