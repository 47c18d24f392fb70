"""The wheel as Python's import system will see it once it is installed."""

import re
from collections.abc import Iterator, Set
from itertools import accumulate, chain
from typing import NamedTuple

from orchestrator.wheel import loader
from orchestrator.wheel.checks.python import sources
from orchestrator.wheel.checks.python.sources import Import
from orchestrator.wheel.formats import limits
from orchestrator.wheel.formats.archive import Archive, Member

_DEEPEST_PACKAGE = 32
_FEW_WORDS = 100
_MODULE_FILE = re.compile(
    r"(?P<stem>[^.]+)(?:\.(?P<tag>abi3t?|(?:cpython|pypy|graalpy|cp3)[\w-]*))?\.(?P<ending>so|pyd|py|pyc)"
)
# With any of these, a module may have names that its text does not show.
_DYNAMIC_NAMES = re.compile(
    rb"import\s*\*|__getattr__|__dict__|sys\.modules|\b(globals|locals|vars|exec|setattr)\s*\("
)
_DYNAMIC_SUBMODULES = re.compile(rb"__path__|meta_path|sys\.modules|declare_namespace")


class ModuleFile(NamedTuple):
    """`name` is what is imported. `tag` is what stands before an extension's ending, such as abi3."""

    member: Member
    name: str
    tag: str
    ending: str

    @property
    def is_package(self) -> bool:
        return self.member.path.rpartition("/")[2].startswith("__init__.")

    @property
    def package(self) -> list[str]:
        parts = self.name.split(".")
        return parts if self.is_package else parts[:-1]

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]


class Site:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.modules: dict[str, list[ModuleFile]] = {}
        self.folders: set[str] = set()
        self.has_pth_file = False
        self._variables: dict[str, set[str]] = {}
        for member in archive.members:
            _, is_in_site, path = loader.installed_path(member.path).partition(loader.SITE + "/")
            if is_in_site:
                self._add(member, path)

    def _add(self, member: Member, path: str) -> None:
        *folders, file_name = path.split("/")
        if not folders and file_name.endswith(".pth"):
            self.has_pth_file = True
        if "." in "".join(folders):
            return
        if ".".join(folders) not in self.folders:
            self.folders.update(accumulate(folders[:_DEEPEST_PACKAGE], "{}.{}".format))
        if found := _MODULE_FILE.fullmatch(file_name):
            parts = folders if found["stem"] == "__init__" else [*folders, found["stem"]]
            name = ".".join(parts)
            module = ModuleFile(member, name, found["tag"] or "", found["ending"])
            if name and not (module.tag and module.ending in ("py", "pyc")):
                self.modules.setdefault(name, []).append(module)

    def has(self, name: str) -> bool:
        """Return whether the name can be imported. A folder without __init__.py is a namespace package."""
        return name in self.modules or name in self.folders

    def extension_files(self, name: str) -> list[ModuleFile]:
        """Return the .so files from which the name is imported. A package outranks a module beside it."""
        files = self.modules[name]
        if packages := [file for file in files if file.is_package]:
            files = packages
        return [file for file in files if file.ending == "so" and file.last_name.isidentifier()]

    def names_in(self, module: str) -> set[str] | None:
        """Return all the names that the module may define, or None if its text cannot tell."""
        files = self.modules.get(module, [])
        if not files:
            return set()
        text = self.text(files[0])
        if len(files) > 1 or text is None or _DYNAMIC_NAMES.search(text):
            return None
        tree = sources.parse(text)
        return set(sources.defined_names(tree)) if tree else None

    def may_add_submodules(self, package: str) -> bool:
        for file in self.modules[package]:
            text = self.text(file)
            if text is None or _DYNAMIC_SUBMODULES.search(text):
                return True
        return False

    def texts(self) -> Iterator[bytes]:
        for file in chain.from_iterable(self.modules.values()):
            yield self.text(file) or b""

    def imports_of(self, wanted: Set[str]) -> list[Import]:
        """Return the statements in the wheel's Python files that import one of these modules."""
        if not wanted:
            return []
        stems = {name.rpartition(".")[2].encode() for name in wanted}
        found: set[Import] = set()
        for file in chain.from_iterable(self.modules.values()):
            text = self.text(file) or b""
            tree = sources.parse(text) if _mentions_any(text, stems) else None
            if tree:
                found.update(each for each in sources.imports(tree, file.package) if each.module in wanted)
        return [each for each in found if not (each.may_be_a_variable and self.is_a_variable(each.module))]

    def is_a_variable(self, name: str) -> bool:
        package, _, last = name.rpartition(".")
        if package not in self._variables:
            self._variables[package] = set()
            for file in self.modules.get(package, []):
                if tree := sources.parse(self.text(file) or b""):
                    self._variables[package].update(sources.defined_names(tree, with_imports=False))
        return last in self._variables[package]

    def text(self, file: ModuleFile) -> bytes | None:
        """Return the source, or None for a compiled module and for a source that is too large to parse."""
        if file.ending != "py" or file.member.size > limits.SOURCE_BYTES:
            return None
        return b"".join(self.archive.chunks(file.member))


def _mentions_any(text: bytes, words: Set[bytes]) -> bool:
    """Return whether the text has one of the words. This test avoids parsing most files."""
    # A search for each word is faster only when there are few words.
    if len(words) > _FEW_WORDS:
        return not words.isdisjoint(re.findall(rb"\w+", text))
    return any(word in text for word in words)
