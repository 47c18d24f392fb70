"""A stand-in for Azure Pipelines and its agent: it runs the script steps in order, and mimics the tasks."""

import fnmatch
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.ci import cache_store
from tests.ci.services import Outcome, runner_environment

_REASONS = {"push": "IndividualCI", "pull_request": "PullRequest", "schedule": "Schedule", "manual": "Manual"}
_FUNCTIONS = {
    "and_": lambda *terms: all(terms),
    "or_": lambda *terms: any(terms),
    "not_": lambda term: not term,
    "in_": lambda value, *choices: value.lower() in map(str.lower, choices),
    "eq_": lambda first, second: first.lower() == second.lower(),
    "ne_": lambda first, second: first.lower() != second.lower(),
    "startsWith_": lambda text, start: text.lower().startswith(start.lower()),
    "always_": lambda: True,
    "canceled_": lambda: False,
    "succeededOrFailed_": lambda: True,
}


def run_on_azure(
    repository,
    event,
    folder,
    *,
    real=False,
    env=None,
    secrets=None,
    variables=None,
    groups=None,
    caches=None,
    attempt=1,
):
    """With the `folder` of an earlier call and a higher `attempt`, this reruns that run's stages."""
    text = repository.azure_file.read_text()
    text = text.replace("${{ parameters.publish }}", str(event.publish))
    pipeline = yaml.safe_load(text.replace("${{ parameters.dependsOn }}", "[]"))
    predefined = {
        "TF_BUILD": "True",
        "Agent.IsSelfHosted": "0",
        "Build.Reason": _REASONS[event.kind],
        "Build.SourceBranch": event.ref,
        "Build.SourceVersion": repository.git("rev-parse", "HEAD"),
        "Build.BuildId": str(uuid.uuid4().int % 10**6),
        "System.JobAttempt": "1",
        "System.StageAttempt": str(attempt),
        "System.PullRequest.IsFork": str(event.fork),
    }
    run = _Run(
        source=repository.root,
        env=runner_environment(folder, real=real, extra=env),
        variables=predefined | (variables or {}),
        secrets=secrets or {},
        groups=groups or {},
        caches=caches or folder / "cache store",
        outcome=Outcome(True, "", folder),
    )
    for stage in pipeline.get("stages", [pipeline]):
        if _evaluate(stage.get("condition", "succeeded()"), run.variables, run.outcome.passed):
            run.stage(stage["jobs"])
    return run.outcome


def _evaluate(expression, variables, succeeded, dependencies=None):
    """`dependencies` holds the results and the outputs of the jobs that this one names, and of no others."""
    code = re.sub(r"variables(?:\.(\w+)|\['(.*?)'\])", r"variables['\1\2']", expression)
    code = re.sub(
        r"dependencies\.(\w+)\.(\w+)", r"dependencies['\1']['\2']", re.sub(r"(\w)\(", r"\1_(", code)
    )
    scope = {
        "succeeded_": lambda: succeeded,
        "failed_": lambda: not succeeded,
        "variables": defaultdict(str, variables),
        "dependencies": dependencies,
    }
    return eval(code, {"__builtins__": {}}, _FUNCTIONS | scope)


@dataclass
class _Run:
    source: Path
    env: dict
    variables: dict
    secrets: dict
    groups: dict
    """Each variable group's secrets."""
    caches: Path
    outcome: Outcome

    def stage(self, jobs):
        done = {}
        for job in jobs:
            name = job.get("job") or job["deployment"]
            needed = {need: done[need] for need in job.get("dependsOn", [])}
            succeeded = all(each["result"].startswith("Succeeded") for each in needed.values())
            done[name] = {"result": "Skipped", "outputs": defaultdict(str)}
            if _evaluate(job.get("condition", "succeeded()"), self.variables, succeeded, needed):
                passed = self._job(name, job, needed, done[name]["outputs"])
                failure = "SucceededWithIssues" if job.get("continueOnError") == "true" else "Failed"
                done[name]["result"] = "Succeeded" if passed else failure
                self.outcome.passed &= done[name]["result"] != "Failed"

    def _job(self, name, job, needed, outputs):
        variables, secrets = dict(self.variables), dict(self.secrets)
        declared = job.get("variables", [])
        if isinstance(declared, dict):
            declared = [{"name": key, "value": value} for key, value in declared.items()]
        for each in declared:
            if "group" in each:
                secrets |= self.groups[each["group"]]
            else:
                value = _evaluate(each["value"][2:-1].strip(), self.variables, True, needed)
                variables[each["name"]] = str(value)
        strategy = job.get("strategy", {})
        steps = job.get("steps") or strategy["runOnce"]["deploy"]["steps"]
        legs = strategy.get("matrix", {name: {}}).values()
        passed = [_Job(self, variables | values, secrets, outputs).run(steps) for values in legs]
        return all(passed)


class _Job:
    def __init__(self, run, variables, secrets, outputs):
        self._run, self._outcome, self._secrets, self._outputs = run, run.outcome, secrets, outputs
        agent = Path(tempfile.mkdtemp(prefix="agent", dir=run.outcome.folder))
        self._work, self._temporary = agent / "s", agent / "_temp"
        self._work.mkdir()
        self._temporary.mkdir()
        self._variables = variables | {"Agent.TempDirectory": str(self._temporary)}
        self._env = dict(run.env)
        self._cache_steps = []

    def run(self, steps):
        passed = True
        for step in steps:
            self._variables["Agent.JobStatus"] = "Succeeded" if passed else "Failed"
            if _evaluate(step.get("condition", "succeeded()"), self._variables, passed):
                passed &= self._step(step)
        # The agent saves caches only for a job that succeeded, and reads each key again when it does.
        for step in self._cache_steps if passed else ():
            inputs = self._inputs(step)
            cache_store.save(self._run.caches, self._ref, inputs["path"], inputs["key"])
        return passed

    @property
    def _ref(self):
        return self._variables["Build.SourceBranch"]

    def _step(self, step):
        if "bash" in step:
            return self._bash(step["bash"], step)
        if step.get("checkout") == "self":
            self._checkout(step)
        elif "task" in step:
            task = getattr(self, "_" + step["task"].partition("@")[0].lower())
            return task(self._inputs(step), step) is not False
        return True

    def _checkout(self, step):
        # A new pipeline fetches one commit, and no tags.
        options = [] if step.get("fetchTags") == "true" else ["--no-tags"]
        if (depth := step.get("fetchDepth", "1")) != "0":
            options.append(f"--depth={depth}")
        subprocess.run(
            ["git", "clone", "--quiet", *options, self._run.source.as_uri(), self._work], check=True
        )

    def _inputs(self, step):
        return {name: self._expanded(value) for name, value in step["inputs"].items()}

    def _expanded(self, text):
        known = self._env | self._variables | self._secrets
        return re.sub(r"\$\(([\w.]+)\)", lambda macro: known.get(macro[1], macro[0]), str(text))

    def _bash(self, text, step, **further_env):
        script = self._temporary / "step.sh"
        script.write_text(self._expanded(text))
        env = self._env | {name.upper().replace(".", "_"): value for name, value in self._variables.items()}
        env |= {name: self._expanded(value) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", script],
            cwd=self._work,
            env=env | further_env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        self._outcome.log += done.stdout
        if step.get("target", {}).get("settableVariables") != "none":
            self._obey(done.stdout, step)
        return done.returncode == 0

    def _obey(self, output, step):
        for folder in re.findall(r"##vso\[task\.prependpath\](.*)", output):
            self._env["PATH"] = folder + os.pathsep + self._env["PATH"]
        setting = r"##vso\[task\.setvariable variable=(\w+)(;isOutput=true)?\](.*)"
        for name, is_output, value in re.findall(setting, output):
            if is_output:
                self._outputs[f"{step['name']}.{name}"] = value
            else:
                self._variables[name] = value

    def _azurecli(self, inputs, step):
        return self._bash(inputs["inlineScript"], step, LOGGED_IN_WITH=inputs["azureSubscription"])

    def _cache(self, inputs, step):
        self._outcome.caches.append(inputs["key"])
        self._cache_steps.append(step)
        prefix = inputs.get("restoreKeys", "")
        cache_store.restore(self._run.caches, self._ref, inputs["path"], inputs["key"], prefix)

    def _publishtestresults(self, inputs, _):
        self._outcome.log += f"Test results: {len(list(self._work.glob(inputs['testResultsFiles'])))}\n"

    def _publishpipelineartifact(self, inputs, _):
        source, artifact = self._work / inputs["targetPath"], self._outcome.artifacts / inputs["artifact"]
        if artifact.exists():
            self._outcome.log += f"Artifact {artifact.name} already exists for this build.\n"
            return False
        if not source.exists():
            self._outcome.log += f"Path does not exist: {source}\n"
            return False
        shutil.copytree(source, artifact)
        return True

    def _downloadpipelineartifact(self, inputs, _):
        target = Path(inputs["targetPath"])
        if "artifactName" in inputs:
            shutil.copytree(self._outcome.artifacts / inputs["artifactName"], target)
            return
        for pattern in inputs["itemPattern"].splitlines():
            name, _, inside = pattern.partition("/")
            for artifact in self._outcome.artifacts.iterdir():
                if fnmatch.fnmatchcase(artifact.name, name):
                    _copy_files(artifact, "**/*" if inside == "**" else inside, target / artifact.name)


def _copy_files(source, pattern, target):
    for path in filter(Path.is_file, source.glob(pattern)):
        (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target / path.relative_to(source))
