"""The audit step: the same checks as `rocwheel audit`, held against the cell's settings."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from orchestrator.build.compile import BuildFacts, wheel_in
from orchestrator.build.workspace import Workspace
from orchestrator.cache.steps import Result, Work
from orchestrator.support.errors import InputError, WorkError
from orchestrator.wheel.policy import AuditPolicy


@dataclass(frozen=True)
class AuditInputs:
    step: ClassVar[str] = "audit"

    wheel: Result[Any]
    compiled: Result[BuildFacts]
    policy: AuditPolicy
    cuda_workspace: Workspace | None
    """CUDA's device code can only be read by cuobjdump, in the builder."""


def audit_wheel(inputs: AuditInputs, work: Work) -> dict[str, Any]:
    """Return the audit's JSON, with `notes` for the summary. Raise if the wheel fails."""
    from orchestrator.wheel import audit
    from orchestrator.wheel.show import finding_texts

    facts = inputs.compiled.value
    policy = replace(
        inputs.policy,
        native_sources=facts.native_sources,
        prebuilt=facts.prebuilt,
        unused_hip=facts.unused_hip,
    )
    scratch = None
    if inputs.cuda_workspace:
        tools = inputs.cuda_workspace.wheel_tools()
        policy, scratch = replace(policy, cuobjdump=tools), tools.scratch
    with work.running():
        try:
            report = audit.audit_wheel(wheel_in(inputs.wheel), policy, scratch)
        except InputError as failure:
            raise WorkError(failure.cause, failure.hint) from None
        if not report.ok:
            hint = "Fix the build. If a finding is wrong for this project, list it under `audit.waive`."
            output = "\n".join(finding_texts(report.errors))
            raise WorkError(f"{report.file} failed its audit.", hint, output=output)
    notes = finding_texts(report.findings)
    notes += [f"The waiver {waiver} matches nothing." for waiver in report.unused_waivers]
    return report.to_json() | {"notes": notes}
