"""What people who install a wheel need to know of it. An index keeps this in the wheel's link."""

from pydantic import BaseModel, ConfigDict

from orchestrator.matrix.plan import Cell
from orchestrator.python.torch.choice import PYTORCH_INDEXES
from orchestrator.wheelhouse.evidence import evidence_rows
from orchestrator.wheelhouse.manifest import Manifest, TorchRecord, WheelRecord

ATTRIBUTE = "data-rocwheel"


class TorchFacts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: str
    index: str | None = None
    """Only one of PyTorch's own. Any other source may be private."""
    packages: list[str] = []
    """The names of all that comes from that index."""


class WheelFacts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    runtime: str
    """Such as `ROCm 7.2`."""
    evidence: dict[str, str]
    """For each GPU target, the best evidence that its code works."""
    torch: TorchFacts | None = None


def facts_of(cell: Cell, record: WheelRecord, manifest: Manifest) -> WheelFacts:
    evidence = {}
    for _, targets, text in evidence_rows(manifest, [cell.id]):
        evidence.update(dict.fromkeys(targets.split(", "), text))
    accelerator = "ROCm" if cell.accelerator == "rocm" else "CUDA"
    return WheelFacts(
        runtime=f"{accelerator} {cell.accelerator_version}",
        evidence=evidence,
        torch=_torch_facts(record.built_with.torch),
    )


def _torch_facts(torch: TorchRecord | None) -> TorchFacts | None:
    if torch is None or not (torch.hip or torch.cuda):
        return None
    if not torch.source.startswith(f"{PYTORCH_INDEXES}/"):
        return TorchFacts(version=torch.version)
    names = [pin.partition("==")[0] for pin in torch.packages]
    return TorchFacts(version=torch.version, index=torch.source, packages=names)
