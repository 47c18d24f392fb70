"""What only GitHub's templates say."""

from collections.abc import Iterator

from orchestrator.ci import scripts
from orchestrator.ci.entry import Entry
from orchestrator.ci.github.service import GitHubService
from orchestrator.ci.workflow import Workflow
from orchestrator.matrix.ci import Ci, GitHub
from orchestrator.matrix.publishing import Publish

_SET_BY_THE_RUNNER = ("GITHUB_", "RUNNER_", "ACTIONS_")
_OWN_REGISTRY = "ghcr.io"
_NOT_A_FORKS_SCHEDULE = "github.event_name != 'schedule' || !github.event.repository.fork"


def _skips_schedules_in_forks(ci: Ci) -> bool:
    # An includable workflow leaves this decision to its caller, which has the schedule.
    return bool(ci.schedules) and not ci.includable and not (ci.github or GitHub()).schedules_in_forks


class GitHubEntry(Entry):
    leg_name = "${{ matrix.job }}"
    shard_number = "${{ matrix.shard }}"

    @property
    def conditions(self) -> dict[str, str]:
        conditions = super().conditions
        if _skips_schedules_in_forks(self._ci):
            conditions["NOT_A_FORKS_SCHEDULE"] = _NOT_A_FORKS_SCHEDULE
        return conditions

    @property
    def permissions(self) -> dict[str, str]:
        permissions = {"contents": "read"}
        if self._releases_with_own_token:
            permissions = {"contents": "write", "pages": "write"}
        if self.shape.oidc:
            permissions["id-token"] = "write"
        if access := self._registry_access():
            permissions["packages"] = access
        return permissions | dict(self.added.permissions)

    @property
    def _releases_with_own_token(self) -> bool:
        publish = self._basis.plan.publish
        return bool(self.shape.stage == "publish" and publish and publish.needs_the_workflows_token)

    @property
    def logs_in_to_registry(self) -> bool:
        registry = self.shape.registry
        if not registry or registry.host != _OWN_REGISTRY or registry.login:
            return False
        # A caller that grants fewer permissions than are asked for cannot start, so ask only when pushing.
        if self._ci.includable and not registry.pushes:
            return False
        # On the user's own runner, logging in would replace a lasting login.
        return self.shape.machine.hosted

    def _registry_access(self) -> str | None:
        registry = self.shape.registry
        if not registry or registry.host != _OWN_REGISTRY:
            return None
        if self.logs_in_to_registry or "GITHUB_TOKEN" in (registry.login or ""):
            # GitHub lowers `write` to `read` for a fork's pull request, so forks can still run the job.
            return "write" if registry.pushes else "read"
        return None

    @property
    def secrets(self) -> list[str]:
        """Return the job's secrets, without the runner's own variables, which a mapping would empty."""
        names = self.shape.secrets
        return [name for name in names if name == "GITHUB_TOKEN" or not name.startswith(_SET_BY_THE_RUNNER)]

    @property
    def variables(self) -> list[str]:
        """Return the names in `pass-env` whose values come from the repository's variables."""
        taken = {*self.added.env, *self.shape.secrets}
        names = [name for name in self.shape.passed if name not in taken]
        return [name for name in names if not name.upper().startswith(_SET_BY_THE_RUNNER)]

    def _own_env(self) -> Iterator[tuple[str, str]]:
        if self.legs:
            yield "JOB", self.name
        if self.shard_numbers:
            yield "SHARD", self.shard_number
        if self.is_asked_whether_to_publish:
            yield "ASKED", "${{ inputs.publish }}"
        if self._releases_with_own_token:
            yield "GITHUB_TOKEN", "${{ github.token }}"
        for name in map(str.upper, self.variables):
            if self._ci.includable and name != "PUBLISH":
                yield f"VARS_{name}", f"${{{{ inputs.{name} || vars.{name} }}}}"
            else:
                yield f"VARS_{name}", f"${{{{ vars.{name} }}}}"
        for name in self.secrets:
            yield name, f"${{{{ secrets.{name} }}}}"

    def _script_start(self) -> list[str]:
        return scripts.exports({name: f"VARS_{name.upper()}" for name in self.variables})


class GitHubWorkflow(Workflow[GitHubEntry]):
    service = GitHubService()
    entry_type = GitHubEntry

    def cautions(self) -> Iterator[str]:
        for job in self.jobs:
            registry = job.shape.registry
            if registry and "GITHUB_TOKEN" in (registry.login or "") and "GITHUB_TOKEN" not in job.env:
                yield "`images.login` uses GITHUB_TOKEN, which a job gets only if `secrets` names it."
        if publish := self.basis.plan.publish:
            yield from self._cautions_about(publish)

    def _cautions_about(self, publish: Publish) -> Iterator[str]:
        if publish.github and publish.github.repository and not publish.github.token:
            yield (
                f"The workflow's own token can release to {publish.github.repository} only if the workflow "
                "lies there. Otherwise name a secret with `publish.github.token`."
            )
        if not self.ci.includable:
            return
        if publish.needs_the_workflows_token:
            yield "The job that calls this workflow must grant `contents: write` and `pages: write`."
        if publish.pypi and publish.needs_oidc:
            yield (
                "PyPI does not promise trusted publishing from an included workflow. It works if the caller "
                "lies in the same repository and grants `id-token: write`, and if you register "
                f"{self.basis.plan.name}.yml with PyPI, not the caller. Otherwise name a secret with "
                "`publish.pypi.token`."
            )
            if publish.pypi.attestations:
                yield "PyPI refuses an included workflow's attestations. Take out `attestations: true`."

    @property
    def run_condition(self) -> str | None:
        """Return what must hold for any job to run, including the summary."""
        return _NOT_A_FORKS_SCHEDULE if _skips_schedules_in_forks(self.ci) else None

    @property
    def has_release_branch(self) -> bool:
        """Return whether a branch's name holds "release". zizmor takes any push to it for a release."""
        return "release" in str(self.pushes.get("branches", "")).lower()

    @property
    def secrets(self) -> list[str]:
        """Return the secrets that a caller hands to a reusable workflow."""
        names: set[str] = set()
        for job in self.jobs:
            names.update(map(str.upper, [*job.secrets, *job.added.secrets]))
        return sorted(names - {"GITHUB_TOKEN"})

    @property
    def inputs(self) -> list[str]:
        names: set[str] = set()
        for job in self.jobs:
            names.update(map(str.upper, job.variables))
        return sorted(names - {"PUBLISH"})
