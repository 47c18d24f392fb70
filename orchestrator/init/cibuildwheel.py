"""Carries a project's `[tool.cibuildwheel]` over to the keys of a matrix file."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.ci.text import shell_word
from orchestrator.init.cibuildwheel_options import Layers, options_for, patterns_in, selects
from orchestrator.init.metadata import strings
from orchestrator.matrix.cibuildwheel_keys import counterpart_of

# No such Python exists, so only a pattern for every version selects it.
_ANY_PYTHON = "3.77"
_FOR_OTHER_PLATFORMS = re.compile(r"xbuild-.*|pyodide-.*|musllinux-.*|manylinux-(?!x86_64-).*")
_VARIABLE = re.compile(r"\\(?P<escaped>[$`])|\$\{(?P<braced>\w+)\}|\$(?P<bare>\w+)|\$\(pwd\)|[$`]")
# Every builder has /opt/rocm, though no /opt/rocm-6.1.2.
_PATH_OF_AN_IMAGE = re.compile(
    r"(?:(?<=-[IL])|(?<![\w/.}$)*~-]))/(?!opt/rocm(?![\w.-]))(?:opt|usr|host)/[\w/.+-]*"
)


@dataclass
class Carried:
    build: dict[str, Any] = field(default_factory=dict)
    test: dict[str, Any] = field(default_factory=dict)
    left_behind: list[str] = field(default_factory=list)
    """A sentence for each thing that was not carried over."""


def selected_pythons(table: dict[str, Any], usual: Sequence[str], others: Sequence[str]) -> list[str]:
    """The `others` count only where `build` singles them out, as "cp39-*" does and "cp3*" does not."""
    options = options_for(table, _ANY_PYTHON)
    build, skip = patterns_in(options.get("build")) or ["*"], options.get("skip")
    narrow = [pattern for pattern in build if not selects(pattern, _ANY_PYTHON)]
    chosen = [python for python in usual if selects(build, python)]
    chosen += [python for python in others if selects(narrow, python)]
    return [python for python in chosen if not selects(skip, python)]


def carry_over(table: dict[str, Any], pythons: Sequence[str], repository: str) -> Carried:
    """`repository` is the path from the project's folder to the top of its repository."""
    each = [options_for(table, python) for python in pythons]
    shared = {name: values for name, values in each[0].items() if all(o.get(name) == values for o in each)}
    for_all = options_for({**table, "overrides": []}, pythons[0])
    reader = _Reader({**for_all, **shared}, repository)
    for name in sorted({name for options in each for name in options} - shared.keys()):
        reader.leave(f"`{name}` of an override for some Pythons", "Write it under `overrides`.")
    return reader.carry(pythons)


class _Reader:
    """Each option is taken out as it is read, so those that remain are the ones to report."""

    def __init__(self, options: Layers, repository: str) -> None:
        self._options = options
        self._repository = repository
        self._left_behind: list[str] = []

    def leave(self, what: str, advice: str = "") -> None:
        self._left_behind.append(f"cibuildwheel's {what} was not carried over. {advice}".strip())

    def carry(self, pythons: Sequence[str]) -> Carried:
        environment, passed = self._environment("environment", {}), self._words("environment-pass")
        build: dict[str, Any] = {
            "env": environment,
            "pass-env": passed,
            "config-settings": self._config_settings(),
            "setup": self._script("before-all"),
            "before": self._script("before-build"),
        }
        # cibuildwheel's tests see the build's variables too.
        test: dict[str, Any] = {
            "when": self._tested(pythons),
            "env": self._environment("test-environment", environment),
            "pass-env": passed,
            "requires": self._requirements(),
            "extras": ",".join(self._words("test-extras")).replace(",", " ").split(),
            "groups": self._words("test-groups"),
            "before": self._before_tests(),
            "command": self._script("test-command"),
        }
        scripts = " ".join([build["setup"], build["before"], *test["before"]])
        for settings in (build["env"], build["config-settings"], test["env"]):
            self._drop_paths_of_the_image(settings, scripts)
        for path in _PATH_OF_AN_IMAGE.findall(f"{scripts} {test['command']}"):
            self._left_behind.append(
                f"A command from cibuildwheel names {path}, which this builder may lack."
            )
        self._report_the_rest()
        return Carried(_without_empty(build), _without_empty(test), list(dict.fromkeys(self._left_behind)))

    def _drop_paths_of_the_image(self, settings: dict[str, Any], scripts: str) -> None:
        """Drop each option or folder with a path of the old image, unless a script may make that path."""

        def is_kept(name: str, part: str) -> bool:
            for path in _PATH_OF_AN_IMAGE.findall(part):
                if not any(path.startswith(made) for made in _PATH_OF_AN_IMAGE.findall(scripts)):
                    self.leave(f"`{part}` in {name}", "It names a path of the old image.")
                    return False
            return True

        for name, value in list(settings.items()):
            if isinstance(value, list):
                settings[name] = [item for item in value if is_kept(name, item)]
                continue
            separator = ":" if name.endswith("PATH") else " "
            # An option stays together with its value, as in `-isystem /opt/include` and `-DA="b c"`.
            parts = value.split(":") if separator == ":" else re.split(r" (?=-)", value)
            settings[name] = separator.join(part for part in parts if is_kept(name, part))
            if value and settings[name] in ("", f"${name}", f"${{{name}}}"):
                del settings[name]

    def _report_the_rest(self) -> None:
        for pattern in patterns_in(self._options.get("build")):
            if re.match(r"[pg]p|cp3[67]|cp313t|.*(musllinux|aarch64|i686|ppc64|s390|armv7|riscv)", pattern):
                self.leave(
                    f"selector `{pattern}`", "rocwheel builds for current CPythons on manylinux x86-64."
                )
        for name, values in self._options.items():
            if name not in ("build", "skip") and any(values) and not _FOR_OTHER_PLATFORMS.fullmatch(name):
                self.leave(f"`{name}`", counterpart_of(name))

    def _words(self, option: str) -> list[str]:
        """A list's items stay whole, and a text is split as a shell would split it."""
        words = []
        for value in self._options.pop(option, []):
            words += self._split(option, value) if isinstance(value, str) else strings(value)
        return words

    def _split(self, option: str, text: str) -> list[str]:
        try:
            return shlex.split(text)
        except ValueError:
            self.leave(f"`{option}`", "Its quotes do not pair up.")
            return []

    def _script(self, option: str) -> str:
        """The commands of a list run in one shell."""
        commands = [text.strip() for value in self._options.pop(option, []) for text in strings(value)]
        return self._with_our_placeholders(" && ".join(filter(None, commands)))

    def _with_our_placeholders(self, text: str) -> str:
        """cibuildwheel's {package} is our {project}. Its {project} is where it is run, the repository."""
        if self._repository != ".":
            text = re.sub(r"(?<!\$)\{project\}", lambda _: f"{{project}}/{self._repository}", text)
        return re.sub(r"(?<!\$)\{package\}", "{project}", text)

    def _pairs(self, option: str, value: object) -> list[tuple[str, str]]:
        """From a table, whose values may be lists, or from a text such as `A=1 B="2 3"`."""
        pairs = []
        if isinstance(value, dict):
            for name, items in value.items():
                pairs += [(name, str(item)) for item in (items if isinstance(items, list) else [items])]
        for text in strings(value):
            for word in self._split(option, text):
                name, _, item = word.partition("=")
                pairs.append((name, item))
        return pairs

    def _config_settings(self) -> dict[str, str | list[str]]:
        settings: dict[str, list[str]] = {}
        for value in self._options.pop("config-settings", []):
            layer: dict[str, list[str]] = {}
            for name, item in self._pairs("config-settings", value):
                layer.setdefault(name, []).append(self._with_our_placeholders(item))
            settings |= layer
        return {name: items[0] if len(items) == 1 else items for name, items in settings.items()}

    def _environment(self, option: str, earlier: dict[str, str]) -> dict[str, str]:
        found = dict(earlier)
        for value in self._options.pop(option, []):
            if isinstance(value, str):
                # Between single quotes a dollar sign is only text.
                value = re.sub(r"(?<==)'[^']*'", lambda match: match[0].replace("$", r"\$"), value)
            for name, text in self._pairs(option, value):
                if not name.isidentifier():
                    continue
                try:
                    found[name] = self._evaluated(name, text, found)
                except LookupError:
                    advice = "Its value needs a shell. Set it outside, and name it in `pass-env`."
                    self.leave(f"variable `{name}`", advice)
        return found

    def _evaluated(self, name: str, text: str, earlier: dict[str, str]) -> str:
        """cibuildwheel gives each value to a shell. Raises LookupError if only a shell can know it."""

        def value_of(match: re.Match[str]) -> str:
            other = match["braced"] or match["bare"]
            if match["escaped"]:
                return match["escaped"]
            if other == "PWD" or match[0] == "$(pwd)":
                return "{project}"
            if other == name and name not in earlier:
                # A search path can extend itself here too. Other variables start empty.
                return match[0] if name.endswith("PATH") else ""
            return earlier[other]

        text = re.sub(r"(?<![\w/.}-])(-[IL])?/project(?![\w.-])", r"\1{project}", text)
        return _VARIABLE.sub(value_of, self._with_our_placeholders(text)).strip()

    def _requirements(self) -> list[str]:
        """They are arguments for pip, so `-r` and its file may be one item or two."""
        found = []
        words = iter(self._words("test-requires"))
        for word in words:
            if word.startswith("-r"):
                file = word.removeprefix("-r").strip() or next(words, "")
                found.append(f"-r {re.sub(r'^[{](project|package)[}]/', '', file)}")
            elif word.startswith("-") or re.match(r"\w+://", word):
                self.leave(f"`{word}` in `test-requires`", "Set an index with PIP_INDEX_URL in `test.env`.")
            else:
                found.append(word)
        return found

    def _before_tests(self) -> list[str]:
        """Both tools run the tests in an empty folder. cibuildwheel runs `before-test` in the project."""
        top = self._with_our_placeholders("{project}")
        scripts = []
        if script := self._script("before-test"):
            scripts.append(f"cd {top}; {script}")
        if sources := self._words("test-sources"):
            scripts.append(f'cd {top}; cp -r --parents {" ".join(map(shell_word, sources))} "$OLDPWD"')
        return scripts

    def _tested(self, pythons: Sequence[str]) -> dict[str, list[str]]:
        skip = self._options.pop("test-skip", [])
        tested = [python for python in pythons if not selects(skip, python)]
        if not tested:
            self.leave("`test-skip`", "It skips every test on Linux.")
        if 0 < len(tested) < len(pythons):
            return {"python": tested}
        return {}


def _without_empty(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}
