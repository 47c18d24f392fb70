"""Runs uv in a sandbox, against the caller's index or a dedicated one."""

import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess

from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.hints.advice import for_unbuilt_requirement
from orchestrator.sandbox.base import Output, Value, Variables, Word
from orchestrator.sandbox.network import uv_options
from orchestrator.sandbox.shell import Shell
from orchestrator.support.errors import MachineError, RocwheelError, WorkError
from orchestrator.support.host_commands import run_on_host

_NOT_BUILT = re.compile(r"Failed to build `([\w.-]+)==")
_NO_NETWORK = re.compile(r"dns error|Failed to fetch|tcp connect error|Request failed after")
_CHOOSES_A_SOURCE = re.compile(r"(PIP|UV)_(\w*INDEX(_URL)?|FIND_LINKS|PRE)")
# The first is uv's warning when it passes over a version. The second is its error when it unpacks one.
_REFUSED_WHEEL = re.compile(
    r"`([\w.-]+==[^`]+)` has an invalid package format"
    r"|Failed to download `([\w.-]+==[^`]+)`(?=(?s:.)*zip64)"
)
_UV_TO_PIP = {
    "UV_DEFAULT_INDEX": "PIP_INDEX_URL",
    "UV_FIND_LINKS": "PIP_FIND_LINKS",
    "UV_NO_INDEX": "PIP_NO_INDEX",
}


class RefusedWheelError(WorkError):
    """uv cannot read the ZIP64 records of some of PyTorch's wheels over 4 GB. pip can."""

    def __init__(self, pin: str, source: str) -> None:
        hint = "Choose another `torch.version`, or let the job reach the index, so that pip can install it."
        super().__init__(f"uv refuses the archive of {pin} from {source}.", hint)
        self.pin = pin


@dataclass(frozen=True)
class DedicatedIndex:
    """The only source of some packages, which must never come from the usual index."""

    names: re.Pattern[str]
    """These come from it, and so does all that they need, except for `ordinary`."""
    ordinary: tuple[str, ...]
    companions: tuple[str, ...]
    """These come from it also when only a package of the usual index needs them."""
    variables: Variables
    """uv's variables, in place of the caller's index settings."""
    shown: str
    hints: Mapping[str, str]
    """Each key is a pattern for uv's output. The first that matches gives the hint."""

    def hint_for(self, output: str) -> str:
        for pattern, hint in self.hints.items():
            if re.search(pattern, output):
                return hint
        return ""

    def alone_in(self, env: Mapping[str, Value]) -> dict[str, Value]:
        others = {name: value for name, value in env.items() if not _CHOOSES_A_SOURCE.fullmatch(name)}
        return {**others, **self.variables}


@dataclass(frozen=True)
class Installer:
    environment: JobEnvironment
    shell: Shell
    index: DedicatedIndex | None = None

    def run(self, arguments: Sequence[Word], what: str) -> None:
        if status := self._status_of(arguments):
            raise self._failure(what, status)

    def install(
        self,
        arguments: Sequence[Word],
        what: str,
        *,
        python: str,
        installed: Sequence[Path],
        try_offline: bool,
        given_to_pip: Collection[str] = (),
    ) -> None:
        """Run `uv pip install`, also in a container that cannot reach the index.

        `installed` has the .dist-info folders of the packages that need not be fetched again.
        A wheel of the dedicated index that uv refuses raises RefusedWheelError, unless it is `given_to_pip`.
        """
        if try_offline and not self._status_of([*arguments, "--offline"]):
            return
        if not self.has_network:
            self._install_through_host(arguments, what, python, installed)
            return
        status, output = 0, bytearray()
        # A real run would go on to download and install an older version than the one that it refuses.
        trials: list[list[Word]] = [["--dry-run"]] if self.index and not try_offline else []
        for options in (*trials, []):
            status = self._status_of([*arguments, *options], output.extend)
            self._raise_if_refused(output.decode(errors="replace"), given_to_pip)
            if status:
                break
        if status and self.shell.sandbox.is_sealed and _NO_NETWORK.search(self.shell.log.recent()):
            self._install_through_host(arguments, what, python, installed)
        elif status:
            raise self._failure(what, status)

    @property
    def has_network(self) -> bool:
        sandbox = self.shell.sandbox
        return not sandbox.is_sealed or sandbox.spec.container.network != "none"

    def install_with_pip(self, python: Path, pin: str) -> None:
        """Install one package of the dedicated index, without what it needs. `python` must have pip."""
        env = self._with_index(self.shell.env)
        env |= {pips: env[uvs] for uvs, pips in _UV_TO_PIP.items() if uvs in env}
        env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_CACHE_DIR": self.environment.uv_cache / "pip"}
        options = ["--no-deps", "--no-compile", "--no-input", "--disable-pip-version-check"]
        command: list[Word] = [python, "-Im", "pip", "install", *options, pin]
        if status := replace(self.shell, env=env).status_of(command, as_root=self.shell.sandbox.has_own_user):
            raise self._failure(f"Installing {pin} with pip", status)

    def _raise_if_refused(self, output: str, given_to_pip: Collection[str] = ()) -> None:
        if not self.index:
            return
        for match in _REFUSED_WHEEL.finditer(output):
            pin = match[1] or match[2]
            if pin not in given_to_pip:
                raise RefusedWheelError(pin, self.index.shown)

    def _install_through_host(
        self, arguments: Sequence[Word], what: str, python: str, installed: Sequence[Path]
    ) -> None:
        fetched = self._fetch_on_host(arguments, python, installed)
        self.shell.log.write(fetched.stdout.encode())
        self._raise_if_refused(fetched.stdout)
        status = self._status_of([*arguments, "--offline"])
        if status and fetched.returncode and self.index and not self.has_network:
            status = self._with_network()._status_of(arguments)
        elif status and fetched.returncode:
            # The offline run only says that a package is not cached. The host's run says why.
            self.shell.log.begin("what uv said on the host")
            self.shell.log.write(fetched.stdout.encode())
        if status:
            raise self._failure(what, status)

    def _with_network(self) -> "Installer":
        """Return an installer in a second sandbox, which has the same folders and the host's network.

        AMD publishes `rocm`, which its torch needs, only as a source archive, and the host builds none.
        """
        spec, context = self.shell.sandbox.spec, self.environment.context
        spec = replace(spec, container=spec.container.model_copy(update={"network": "host"}))
        sandbox = context.cleanup.enter_context(context.engine.open(spec))
        return replace(self, shell=replace(self.shell, sandbox=sandbox))

    def _status_of(self, arguments: Sequence[Word], also_to: Output | None = None) -> int:
        shell = replace(self.shell, env=self._with_index(self.shell.env))
        variables, flags = uv_options(shell.env)
        shell = shell.with_env(variables | self._uv_settings())
        if shell.sandbox.is_sealed:
            # Hard links cannot cross mounts.
            shell = shell.with_env({"UV_LINK_MODE": "copy"})
        flags = [flag for flag in flags if flag not in arguments]
        command: list[Word] = [self.environment.tools.programs / "uv", *arguments, *flags]
        # It runs as the caller, whose cache and folders of wheels these are.
        return shell.status_of(command, also_to=also_to, as_root=shell.sandbox.has_own_user)

    def _fetch_on_host(
        self, arguments: Sequence[Word], python: str, installed: Sequence[Path]
    ) -> CompletedProcess[str]:
        """Fill uv's cache from the host. Only wheels are taken, because nothing may run there."""
        environment = self.environment
        settings = {name: value for name, value in self.shell.env.items() if isinstance(value, str)}
        settings |= environment.context.network_settings
        without_folders = {name: value for name, value in settings.items() if "FIND_LINKS" not in name}
        variables, flags = uv_options(self._with_index(without_folders))
        # uv gets the settings that it would have had in the sandbox, and none of the caller's other ones.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        inherited |= {name: value for name, value in without_folders.items() if name.startswith("UV_")}
        merged = self._with_index(inherited) | variables | self._uv_settings()
        # Placeholders were filled with the container's paths.
        inside = re.compile(rf"(?<![^\s/]){re.escape(self.shell.sandbox.locate(environment.folder))}(?=/)")
        words = [inside.sub(lambda _: str(environment.folder), str(word)) for word in arguments]
        with environment.context.cache.scratch() as target:
            for folder in installed:
                shutil.copytree(folder, target / folder.name)
            command: list[Word] = [environment.tools.programs / "uv", *words, *flags, "--only-binary=:all:"]
            command += ["--target", target, "--python", environment.tools.python]
            command += [
                "--python-version",
                python.removesuffix("t"),
                "--python-platform=x86_64-manylinux_2_28",
            ]
            env = {name: str(value) for name, value in merged.items()}
            return run_on_host("Fetching requirements", command, env=env, cwd=Path(self.shell.cwd))

    def _with_index(self, env: Mapping[str, Value]) -> dict[str, Value]:
        return self.index.alone_in(env) if self.index else dict(env)

    def _uv_settings(self) -> dict[str, Value]:
        settings: dict[str, Value] = {
            "UV_CACHE_DIR": self.environment.uv_cache,
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        if self.index:
            # Otherwise uv does not say that it has passed over a version.
            settings |= {"RUST_LOG": "uv_resolver=warn", "UV_NO_WRAP": "1"}
        return settings

    def _failure(self, what: str, status: int) -> RocwheelError:
        if self.index:
            what += f" from {self.index.shown}"
        failure = self.shell.failure(what, status)
        hint = f"Check the requirements; `--refresh` resolves them again.\n{failure.hint}"
        if unbuilt := _NOT_BUILT.search(failure.output):
            hint = f"{for_unbuilt_requirement(unbuilt[1])}\n{failure.hint}"
        if _NO_NETWORK.search(failure.output):
            cause = f"{what} failed: the package index cannot be reached."
            failure = MachineError(cause, output=failure.output)
            hint = "Check HTTPS_PROXY and PIP_INDEX_URL. Offline, set PIP_NO_INDEX and PIP_FIND_LINKS."
        failure.hint = self.index.hint_for(failure.output) if self.index else hint
        return failure
