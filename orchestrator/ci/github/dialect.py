"""GitHub's expressions, variables and limits."""

from collections.abc import Sequence

from orchestrator.ci.dialects import Dialect


def _all_of(terms: Sequence[str]) -> str:
    if len(terms) == 1:
        return terms[0]
    operands = []
    for term in terms:
        operand = f"({term})" if "||" in term else term
        operands.append(operand)
    return " && ".join(operands)


DIALECT = Dialect(
    service="github",
    title="GitHub Actions",
    folder=".github/workflows",
    max_bytes=512_000,
    max_text=21_000,
    max_own_minutes=5 * 24 * 60,
    hosted_disk_gb=14,
    all_of=_all_of,
    any_of=" || ".join,
    # This reads the payload and not the event's name, because a caller may use pull_request_target.
    not_a_fork=(
        "github.event.pull_request == null"
        " || github.event.pull_request.head.repo.full_name == github.repository"
    ),
    not_a_pull_request="github.event_name != 'pull_request'",
    is_push="github.event_name == 'push'",
    is_scheduled="github.event_name == 'schedule'",
    is_asked_to_publish="inputs.publish == true && github.event.pull_request == null",
    ref_is="github.ref == '{}'",
    ref_starts_with="startsWith(github.ref, '{}')",
    value_of="${{{{ {} }}}}",
    result_of="needs.{}.result",
    has_succeeded="needs.{}.result == 'success'",
    not_cancelled="cancelled() == false",
    has_relevant_changes="needs.changes.outputs.relevant != 'false'",
    preamble=(),
    temporary="$RUNNER_TEMP",
    event="$GITHUB_EVENT_NAME",
    ref="$GITHUB_REF",
    pull_request="pull_request",
    schedule="schedule",
    true="true",
    false="false",
    success="success",
    skipped="skipped",
    set_variable='echo "{name}={value}" >> "$GITHUB_ENV"',
    set_output='echo "{name}={value}" >> "$GITHUB_OUTPUT"',
    add_to_path='echo "{value}" >> "$GITHUB_PATH"',
)
