"""What only Azure's templates say."""

from collections.abc import Iterator

from orchestrator.ci import scripts
from orchestrator.ci.azure.service import AzureService, settings_for
from orchestrator.ci.entry import Entry
from orchestrator.ci.groups import SPARE_MINUTES, stated_minutes
from orchestrator.ci.workflow import Workflow

_FREE_PRIVATE_MINUTES = 60
# An artifact can be neither replaced nor deleted. A job that succeeds a second time in one run names its
# artifact after the attempt, with numbers of a fixed width so that a glob lists the attempts in order.
_LATER_ATTEMPT = "again???.???-"


class AzureEntry(Entry):
    leg_name = "$(JOB)"
    shard_number = "$(SHARD)"

    @property
    def condition(self) -> str:
        # The publish job's condition may be that of a stage, which cannot name jobs.
        if self.group.follows_shards and self.shape.stage != "publish":
            return super().condition
        if not self.conditions:
            return ""
        return self._dialect.all_of(["succeeded()", *self.conditions.values()])

    @property
    def variable_groups(self) -> tuple[str, ...]:
        return settings_for(self.shape.stage, self._ci).variable_groups

    @property
    def service_connection(self) -> str | None:
        return settings_for(self.shape.stage, self._ci).service_connection

    @property
    def download_patterns(self) -> str:
        wanted = self.download or f"{self._basis.name}--*"
        return f"{wanted}/**\n{_LATER_ATTEMPT}{wanted}/**\n"

    @property
    def latest_attempts_script(self) -> str:
        lines = [
            "shopt -s nullglob",
            'cd "$AGENT_TEMPDIRECTORY/artifacts"',
            f"for again in {_LATER_ATTEMPT}*; do",
            '  rm -rf "./${again#*-}"',
            '  mv "$again" "./${again#*-}"',
            "done",
        ]
        return scripts.script(lines, self._dialect)

    @property
    def name_artifact_script(self) -> str:
        lines = [
            "if [[ $AGENT_JOBSTATUS != Succeeded* ]]; then",
            '  NAME="failed$SYSTEM_STAGEATTEMPT.$SYSTEM_JOBATTEMPT-$NAME"',
            'elif compgen -G "$AGENT_TEMPDIRECTORY/earlier/$NAME/*"; then',
            '  printf -v NAME again%03d.%03d-%s "$SYSTEM_STAGEATTEMPT" "$SYSTEM_JOBATTEMPT" "$NAME"',
            "fi",
            self._dialect.set_variable.format(name="WHEELHOUSE_ARTIFACT", value="$NAME"),
        ]
        if self.shape.stage != "build":
            lines += ["# The build job's artifact has the wheels already.", "rm -f wheelhouse/*/*.whl"]
        return scripts.script(lines, self._dialect)

    def _own_env(self) -> Iterator[tuple[str, str]]:
        # Azure puts all other variables into the environment by itself.
        if self.is_asked_whether_to_publish:
            yield "ASKED", "${{ parameters.publish }}"
        for name in self.secrets:
            variable = "System.AccessToken" if name == "SYSTEM_ACCESSTOKEN" else name
            yield name, f"$({variable})"


class AzureWorkflow(Workflow[AzureEntry]):
    service = AzureService()
    entry_type = AzureEntry

    def cautions(self) -> Iterator[str]:
        if any(job.shape.oidc for job in self.jobs):
            yield (
                "PyPI's trusted publishing does not know Azure Pipelines, so its publish job cannot upload. "
                "Name a secret with `publish.pypi.token`, or write `ci: {github: {}}`."
            )
        if self.basis.plan.publish and self.basis.plan.publish.needs_the_workflows_token:
            yield (
                "A job on Azure Pipelines has no token for GitHub, so it cannot release there. "
                "Name a secret with `publish.github.token`, or write `ci: {github: {}}`."
            )
        if self.ci.retention_days and len(self.ci.services) == 1:
            yield "Azure ignores `ci.retention-days`. Set the time in the project's settings."
        if self.ci.azure and self.ci.azure.hosted_minutes:
            return
        if job := self._long_hosted_job():
            yield (
                f"In a free private project, Azure ends {job} after {_FREE_PRIVATE_MINUTES} minutes. "
                f"Set `ci.azure.hosted-minutes` to {_FREE_PRIVATE_MINUTES} there, so that the job stops "
                "in time to keep its logs, and to 360 in a public or paid project."
            )

    def _long_hosted_job(self) -> str | None:
        for job in self.basis.plan.jobs:
            is_long = (stated_minutes(job) or 0) + SPARE_MINUTES > _FREE_PRIVATE_MINUTES
            if is_long and self.service.machine_for(job, self.ci).is_standard:
                return job.id
        return None

    @property
    def install_script(self) -> str:
        """Return the script that installs uv and then rocwheel. Azure has no task that installs uv."""
        get_uv = [
            'python3 -m venv "$AGENT_TEMPDIRECTORY/uv"',
            f'"$AGENT_TEMPDIRECTORY/uv/bin/pip" install --quiet uv=={self.pins.uv}',
            'uv() { "$AGENT_TEMPDIRECTORY/uv/bin/uv" "$@"; }',
        ]
        return self._script([*get_uv, *scripts.install(self.basis.source, self.dialect)])

    @property
    def wants_publish_stage(self) -> bool:
        """Return whether the publish job needs a stage of its own.

        Azure approves and locks only whole stages, and a template of jobs cannot hold one.
        """
        publish = self.basis.plan.publish
        if not publish or self.ci.includable:
            return bool(self.environment)
        stays_on_the_agent = not publish.pypi and not publish.copy_ and self.jobs[-1].shape.machine.hosted
        return bool(self.environment) or not stays_on_the_agent
