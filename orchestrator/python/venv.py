"""A virtual environment in a job's environment."""

import copy
import uuid
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.cache.steps import Work
from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.python.installer import DedicatedIndex, Installer, RefusedWheelError
from orchestrator.python.origins import Origin, changing_origins
from orchestrator.python.requirements import Pins, Requirements, named_requirements
from orchestrator.sandbox.base import Word
from orchestrator.sandbox.shell import Shell
from orchestrator.support import console, files

# It is small, because each wheel that pip takes over is a download of gigabytes.
_MOST_WHEELS_FOR_PIP = 4
_LIST_SITE_FOLDERS = "import site; print('\\n'.join(site.getsitepackages()))"
_FIND_PIP = """
import glob, sysconfig
folders = [sysconfig.get_path("stdlib") + "/ensurepip/_bundled", sysconfig.get_config_var("WHEEL_PKG_DIR")]
print(*[wheel for folder in folders if folder for wheel in glob.glob(glob.escape(folder) + "/pip-*.whl")][:1])
"""


def activated(shell: Shell, folder: Path) -> Shell:
    return shell.with_env({"VIRTUAL_ENV": folder}).with_first({"PATH": folder / "bin"})


class Venv:
    def __init__(self, environment: JobEnvironment, shell: Shell, version: str, folder: Path) -> None:
        """Create the venv. `self.shell` then has its `python` first on PATH."""
        self.environment = environment
        self.version = version
        self.folder = folder
        self.python = folder / "bin" / "python"
        self.shell = activated(shell, folder)
        self.sees_system_packages = False
        self.dedicated_index: DedicatedIndex | None = None
        self.kept: list[str] = []
        self.left_out: list[str] = []
        self._changing: list[Origin] = []
        self._base = environment.provided.pythons[version]
        arguments = ["venv", "--no-project", "--python", self._base, folder]
        self._installer().run(arguments, f"Creating Python {version}'s environment")

    @property
    def site_packages(self) -> Path:
        [folder] = self.folder.glob("lib/python*/site-packages")
        return folder

    def seen_from(self, environment: JobEnvironment, shell: Shell) -> "Venv":
        """Return this venv for another environment, which has its folder mounted."""
        other = copy.copy(self)
        other.environment, other.shell = environment, activated(shell, self.folder)
        return other

    def see_system_packages(self) -> None:
        """Add the builder's packages. Unlike --system-site-packages, this works from a venv too."""
        listing = self.shell.output_of(
            [self._base, "-Ic", _LIST_SITE_FOLDERS], "Asking Python for its packages"
        )
        lines = (f"import site; site.addsitedir({folder!r})\n" for folder in listing.splitlines())
        (self.site_packages / "builder.pth").write_text("".join(lines))
        self.sees_system_packages = True

    def add_pip(self) -> None:
        """Install pip, without an index if possible. The user's commands would find another's."""
        # A build in which pip looks for its own updates has used the network, and could not be reused.
        self.shell = self.shell.with_env({"PIP_DISABLE_PIP_VERSION_CHECK": "1"})
        script: list[Word] = [self.python, "-Ic", _FIND_PIP]
        if bundled := self.shell.output_of(script, "Asking Python for its pip", shown="find pip").strip():
            self._installer().run(["pip", "install", "--no-index", bundled], "Installing pip")
        else:
            self._install_from(None, ["pip"], [], try_offline=True)

    def keep(self, versions: Sequence[str], *, in_scripts: bool = True) -> None:
        """Hold each later install to these versions, which are written as `name==version`."""
        self.kept = sorted({*self.kept, *versions})
        if in_scripts:
            self._tell_scripts(("PIP_CONSTRAINT", "UV_CONSTRAINT"), "kept.txt", self.kept)

    def leave_out(self, names: Sequence[str]) -> None:
        """Keep each later install from taking these packages, whatever needs them."""
        self.left_out += names
        self._tell_scripts(("UV_EXCLUDE",), "left-out.txt", self.left_out)

    def install(self, requirements: Requirements) -> Pins:
        """Install the versions that were resolved before. If there are none, resolve and keep them."""
        was_resolved_now = False

        def resolve(wanted: Requirements, _: Work) -> Pins:
            nonlocal was_resolved_now
            was_resolved_now = True
            self._install(wanted.listed, wanted.recorded, try_offline=False)
            return Pins(self.versions(), self._changing_origins(wanted), uuid.uuid4().hex)

        pins = self.environment.context.resolutions.cached(resolve, requirements).value
        if pins.changing:
            self._changing += pins.changing
            self._install(requirements.listed, pins.versions, try_offline=False)
        elif not was_resolved_now:
            self._install(requirements.listed, pins.versions, try_offline=True)
        return pins

    def packages_needed_by(self, listed: Sequence[str], *, without: Sequence[str]) -> list[str]:
        """Return the names of all that the usual index would give for these requirements. Install nothing."""
        wanted, excluded, answer = (self.folder / f"{name}.txt" for name in ("wanted", "excluded", "answer"))
        wanted.write_text("\n".join(listed))
        excluded.write_text("\n".join(without))
        arguments: list[Word] = ["pip", "compile", wanted, "--excludes", excluded, "--output-file", answer]
        self._installer().run([*arguments, "--no-header", "--no-annotate"], f"Resolving {', '.join(listed)}")
        return [Requirement(line).name for line in answer.read_text().splitlines()]

    def forbid_reuse_if_packages_can_change(self, work: Work) -> None:
        """Keep a step from being reused if a package came from an address that may give another next time."""
        for origin in self._changing:
            if origin.is_remote:
                work.forbid_reuse()
                console.info(
                    f"{work.name} {work.subject} runs every time, because {origin.url} can change. "
                    "Name a commit, or add `#sha256=`."
                )

    def install_wheel(self, wheel: Path, *, despite_tag: bool = False) -> None:
        """Install the wheel alone, from a mount. `despite_tag` takes one tagged for a newer glibc too."""
        arguments: list[Word] = ["pip", "install", "--no-deps", "--no-index", "--no-cache"]
        if despite_tag and "manylinux" in wheel.name:
            arguments.append("--python-platform=x86_64-manylinux_2_40")
        self._installer().run([*arguments, wheel], f"Installing {wheel.name}")

    def versions(self) -> list[str]:
        """Return the packages that came from an index, as `name==version`."""
        return sorted(self._from_an_index())

    def named_in(self, listed: Sequence[str]) -> list[Requirement]:
        """Return the requirements that have a name, also from the files that `listed` includes."""
        # Files are read on the host, and other requirements go to uv with the sandbox's paths.
        texts = [text if text.startswith("-") else self.shell.filled(text) for text in listed]
        return list(named_requirements(texts, Path(self.shell.cwd)))

    def _changing_origins(self, requirements: Requirements) -> list[Origin]:
        """Return the origins that can change. uv always rebuilds a folder in the job's own copy."""
        scratch = self.environment.folder
        own = (f"{scratch.as_uri()}/", f"file://{self.shell.sandbox.locate(scratch)}/")
        origins = changing_origins(self.site_packages, requirements.lines)
        return [origin for origin in origins if not origin.url.startswith(own)]

    def _from_an_index(self) -> dict[str, Path]:
        found = {}
        for folder in self.folder.glob("lib/python*/site-packages/*.dist-info"):
            if not (folder / "direct_url.json").exists():
                found["==".join(folder.stem.rsplit("-", 1))] = folder
        return found

    def _tell_scripts(self, variables: Sequence[str], name: str, lines: Sequence[str]) -> None:
        files.write_text(self.folder / name, "".join(f"{line}\n" for line in lines))
        ours, env = self.shell.sandbox.locate(self.folder / name), self.shell.env
        for variable in variables:
            paths = str(env.get(variable, "")).split()
            if ours not in paths:
                self.shell = self.shell.with_env({variable: " ".join([*paths, ours])})

    def _install(self, listed: Sequence[str], pins: Sequence[str], *, try_offline: bool) -> None:
        index = self.dedicated_index
        if index:
            named = self.named_in(listed)
            own = [str(each) for each in named if index.names.fullmatch(canonicalize_name(each.name))]
            own += self._companions_among(pins)
            if own:
                self._install_dedicated(index, own, pins, try_offline=try_offline)
        if listed:
            self._install_from(None, listed, pins, try_offline=try_offline)
            # Only the installer can tell whether some package needs one of them, as timm needs torchvision.
            if index and (strays := self._companions_from_the_usual_index()):
                self._install_dedicated(index, strays, pins, try_offline=False)
                self._install_from(None, listed, pins, try_offline=False)

    def _companions_among(self, pins: Sequence[str]) -> list[str]:
        companions = self.dedicated_index.companions if self.dedicated_index else ()
        return [pin for pin in pins if pin.partition("==")[0] in companions]

    def _companions_from_the_usual_index(self) -> list[str]:
        installed = self._companions_among(self.versions())
        return [pin.partition("==")[0] for pin in installed if pin not in self.kept]

    def _install_dedicated(
        self, index: DedicatedIndex, listed: Sequence[str], pins: Sequence[str], *, try_offline: bool
    ) -> None:
        """Install with uv, and have pip install each wheel that uv refuses. Then keep the versions."""
        before = self.versions()
        given_to_pip: list[str] = []
        while True:
            try:
                self._install_from(index, listed, pins, try_offline=try_offline, given_to_pip=given_to_pip)
                self.keep([each for each in self.versions() if each not in before])
                return
            except RefusedWheelError as refusal:
                is_hopeless = refusal.pin in given_to_pip or len(given_to_pip) == _MOST_WHEELS_FOR_PIP
                if is_hopeless or not self._installer().has_network:
                    raise
                console.info(f"{refusal.cause} pip installs it instead, which is slower.")
                given_to_pip.append(refusal.pin)
                self.add_pip()
                self._installer(index).install_with_pip(self.python, refusal.pin)

    def _install_from(
        self,
        index: DedicatedIndex | None,
        listed: Sequence[str],
        pins: Sequence[str],
        *,
        try_offline: bool,
        given_to_pip: Sequence[str] = (),
    ) -> None:
        kept_pins = set(self.kept)
        if not index:
            # The usual index lacks these versions. If a package needs one, it is replaced afterwards.
            kept_pins -= set(self._companions_among(self.kept)) - set(self.versions())
        (self.folder / "pins.txt").write_text("\n".join([*pins, *sorted(kept_pins), ""]))
        arguments: list[Word] = ["pip", "install", "--constraints", self.folder / "pins.txt"]
        for text in map(self.shell.filled, listed):
            arguments += text.split(None, 1) if text.startswith("-r") else [text]
        left_out = index.ordinary if index else self.left_out
        if left_out:
            (self.folder / "excludes.txt").write_text("\n".join(left_out))
            arguments += ["--excludes", self.folder / "excludes.txt"]
        # Otherwise uv takes what it has once built from the same folder or branch.
        arguments += [f"--reinstall-package={origin.name}" for origin in self._changing]
        if index:
            arguments += [f"--reinstall-package={name}" for name in self._companions_from_the_usual_index()]
        kept = [folder for pin, folder in self._from_an_index().items() if pin in self.kept]
        what = f"Installing {', '.join(listed)}"
        self._installer(index).install(
            arguments,
            what,
            python=self.version,
            installed=kept,
            try_offline=try_offline,
            given_to_pip=given_to_pip,
        )

    def _installer(self, index: DedicatedIndex | None = None) -> Installer:
        return Installer(self.environment, self.shell, index)
