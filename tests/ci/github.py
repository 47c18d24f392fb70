"""A workflow, run by act on this machine. Each action but checkout has a stand-in."""

import json
import re
import subprocess
import sys
import uuid

import yaml

from orchestrator.support import files
from tests.ci import cache_store
from tests.ci.services import Outcome, runner_environment
from tests.ci.support import workflow_tools

_CACHE = f'"{sys.executable}" -IS "{cache_store.__file__}" "$CACHES" "$GITHUB_REF"'
_RESTORE = (
    ["path", "key", "restore-keys", "lookup-only"],
    f"""
    echo "$IN_KEY" >> "$STORE/../caches"
    echo "cache-primary-key=$IN_KEY" >> "$GITHUB_OUTPUT"
    [ "$IN_LOOKUP_ONLY" != true ] || exit 0
    echo "cache-matched-key=$({_CACHE} restore "$IN_PATH" "$IN_KEY" "$IN_RESTORE_KEYS")" >> "$GITHUB_OUTPUT"
    """,
)
_OUTPUTS = ("cache-primary-key", "cache-matched-key")
_ACTIONS = {
    "astral-sh/setup-uv": (["version", "enable-cache"], "command -v uv"),
    # The real one also saves, if the job succeeds. A composite action has no such last step.
    "actions/cache": _RESTORE,
    "actions/cache/restore": _RESTORE,
    "actions/cache/save": (["path", "key"], f'{_CACHE} save "$IN_PATH" "$IN_KEY"'),
    "actions/upload-artifact": (
        ["name", "path", "include-hidden-files", "overwrite", "retention-days"],
        """
        test ! -e "$STORE/$IN_NAME"
        cp -r "$(head -1 <<< "$IN_PATH")" "$STORE/$IN_NAME"
        for glob in $(sed -n 's|^![^/]*/||p' <<< "$IN_PATH"); do rm -f "$STORE/$IN_NAME"/$glob; done
        """,
    ),
    "actions/download-artifact": (
        ["name", "pattern", "path"],
        """
        mkdir -p "$IN_PATH"
        if [ -n "$IN_NAME" ]; then cp -r "$STORE/$IN_NAME/." "$IN_PATH"
        elif compgen -G "$STORE/$IN_PATTERN"; then cp -r "$STORE"/$IN_PATTERN "$IN_PATH"; fi
        """,
    ),
}


def run_on_github(
    repository, event, folder, *, real=False, env=None, secrets=None, variables=None, file=None, caches=None
):
    runner = runner_environment(folder, real=real, extra=env)
    (folder / "event.json").write_text(json.dumps(_payload(event)))
    command = [
        *(workflow_tools() / "act", "workflow_dispatch" if event.kind == "manual" else event.kind),
        *("-W", file or repository.github_file, "-e", folder / "event.json"),
        *("-P", "ubuntu-24.04=-self-hosted", "-P", "self-hosted=-self-hosted"),
        *("--action-offline-mode", "--action-cache-path", folder / "act", "--container-daemon-socket", "-"),
        *("--no-cache-server", "--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
        *("--env", "GITHUB_REPOSITORY=owner/project", "--env", f"GITHUB_REF={event.ref}"),
        *("--env", f"GITHUB_RUN_ID={uuid.uuid4().int % 10**9}"),
        # Nothing listens on port 0, so a job reaches GitHub's API only where a test has a stand-in for it.
        *("--env", f"GITHUB_API_URL={runner.get('GITHUB_API_URL', 'http://127.0.0.1:0')}"),
        *_stand_ins(folder, caches or folder / "cache store", repository.github_file.read_text()),
    ]
    for flag, values in (("-s", {"GITHUB_TOKEN": "stand-in", **(secrets or {})}), ("--var", variables or {})):
        command += [word for name, value in values.items() for word in (flag, f"{name}={value}")]
    done = subprocess.run(
        command,
        cwd=repository.root,
        env=runner | {"ACT_DISABLE_VERSION_CHECK": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    caches = (folder / "caches").read_text().split() if (folder / "caches").exists() else []
    return Outcome(done.returncode == 0, done.stdout, folder, caches)


def _payload(event):
    if event.kind == "pull_request":
        head = {"ref": "topic", "repo": {"full_name": "stranger/project" if event.fork else "owner/project"}}
        return {"number": 1, "pull_request": {"number": 1, "head": head, "base": {"ref": "main"}}}
    payload = {"ref": event.ref, "repository": {"fork": event.fork}}
    if event.kind == "merge_group":
        payload["merge_group"] = {"base_sha": event.base}
    elif event.kind == "push":
        payload["before"] = event.base or "0" * 40
    elif event.publish:
        payload["inputs"] = {"publish": "true"}
    return payload


def _stand_ins(folder, caches, workflow):
    for action, (inputs, script) in _ACTIONS.items():
        env = {f"IN_{name.upper().replace('-', '_')}": f"${{{{ inputs.{name} }}}}" for name in inputs}
        env |= {"STORE": str(folder / "artifacts"), "CACHES": str(caches)}
        definition = {
            "name": f"A stand-in for {action}",
            "inputs": {name: {"default": ""} for name in inputs},
            "outputs": {name: {"value": f"${{{{ steps.main.outputs.{name} }}}}"} for name in _OUTPUTS},
            "runs": {
                "using": "composite",
                "steps": [{"id": "main", "shell": "bash", "run": script, "env": env}],
            },
        }
        files.write_text(folder / "actions" / action / "action.yml", yaml.safe_dump(definition))
        # An action in a folder, such as actions/cache/save, is found through its repository.
        if action.count("/") > 1:
            continue
        for commit in set(re.findall(rf"{action}(?:/\w+)?@([0-9a-f]{{40}})", workflow)):
            yield from ("--local-repository", f"{action}@{commit}={folder / 'actions' / action}")
