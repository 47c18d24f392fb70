"""Azure's expressions, variables and limits."""

from collections.abc import Sequence
from functools import partial

from orchestrator.ci.dialects import Dialect


def _call(function: str, terms: Sequence[str]) -> str:
    if len(terms) > 1:
        return f"{function}({', '.join(terms)})"
    return "".join(terms)


DIALECT = Dialect(
    service="azure",
    title="Azure Pipelines",
    folder=".azure-pipelines",
    # Azure limits its parser's memory. This is the smallest file that is reported to reach that limit.
    max_bytes=600_000,
    max_text=None,
    max_own_minutes=None,
    hosted_disk_gb=10,
    all_of=partial(_call, "and"),
    any_of=partial(_call, "or"),
    not_a_fork="ne(variables['System.PullRequest.IsFork'], 'True')",
    not_a_pull_request="ne(variables['Build.Reason'], 'PullRequest')",
    is_push="in(variables['Build.Reason'], 'IndividualCI', 'BatchedCI')",
    is_scheduled="eq(variables['Build.Reason'], 'Schedule')",
    is_asked_to_publish=(
        "and(eq('${{ parameters.publish }}', 'True'), ne(variables['Build.Reason'], 'PullRequest'))"
    ),
    ref_is="eq(variables['Build.SourceBranch'], '{}')",
    ref_starts_with="startsWith(variables['Build.SourceBranch'], '{}')",
    value_of="$[ {} ]",
    result_of="dependencies.{}.result",
    has_succeeded="in(dependencies.{}.result, 'Succeeded', 'SucceededWithIssues')",
    not_cancelled="not(canceled())",
    has_relevant_changes="ne(dependencies.changes.outputs['paths.relevant'], 'false')",
    preamble=("set -euo pipefail",),
    temporary="$AGENT_TEMPDIRECTORY",
    event="$BUILD_REASON",
    ref="$BUILD_SOURCEBRANCH",
    pull_request="PullRequest",
    schedule="Schedule",
    true="True",
    false="False",
    success="Succeeded*",
    skipped="Skipped",
    set_variable='echo "##vso[task.setvariable variable={name}]{value}"',
    set_output='echo "##vso[task.setvariable variable={name};isOutput=true]{value}"',
    add_to_path='echo "##vso[task.prependpath]{value}"',
)
