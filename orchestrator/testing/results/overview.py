"""What the closing report says of a test job."""

from dataclasses import dataclass

from orchestrator.wheelhouse.manifest import KernelsRecord


@dataclass(frozen=True)
class TestResults:
    counts: str
    """Such as `40 passed, 2 skipped`."""
    ran_on: str
    """Empty if no GPU was used."""
    kernels: KernelsRecord | None
