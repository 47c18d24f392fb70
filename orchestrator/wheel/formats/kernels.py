"""Which kernels the code objects hold, and which of them the host registers with HIP.

The host registers a kernel by its name, so that name is a C string among the host's data. HIP looks it up
in the code object for the GPU at hand, and the launch fails if it is not there.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.wheel.formats import limits
from orchestrator.wheel.formats.blob import CHUNK, Blob, MalformedError
from orchestrator.wheel.formats.elf import SHT_DYNSYM, read_elf
from orchestrator.wheel.formats.kernel_differences import BundleComparison, Differences
from orchestrator.wheel.formats.limits import Allowance

# Each kernel has a descriptor, whose symbol is the kernel's name with this ending.
_DESCRIPTOR = b".kd"
_SYMBOL, _SYMBOL_BYTES = "<IBxH16x", 24
_STT_OBJECT = 1
# The host launches a kernel through a function that has this before the kernel's own name.
_STUB = b"__device_stub__"
_MANGLED_STUB = re.compile(rb"[0-9]{2,4}" + _STUB)
_NAME_AT_END = re.compile(rb"(?<![\w.$])[\w.$]++\0")
_PRINTABLE = range(0x20, 0x7F)
# What Python spends on a name in a set, beyond its text.
_BYTES_FOR_A_NAME = 64
_MOST_CANDIDATES = 10_000


@dataclass(frozen=True)
class AbsentKernel:
    """A kernel that the `lacking` targets of a bundle do not have, while the `having` ones do."""

    name: bytes
    lacking: frozenset[str]
    having: frozenset[str]


class _NameReader:
    """Lists the kernels of code objects. A bundle's targets mostly have the very same string table."""

    def __init__(self) -> None:
        self._last_text = b""
        self._last_names = frozenset[bytes]()

    def read(self, code_object: Blob, allowance: Allowance) -> frozenset[bytes] | None:
        """Return the kernels' names, or None if the code object does not list them, as an unlinked one."""
        elf = read_elf(code_object)
        allowance.read_symbols(elf.records)
        tables = [section for section in elf.sections if section.type == SHT_DYNSYM]
        strings = elf.section(".dynstr")
        if not tables or not strings or not elf.header.abi_version:
            return None
        if strings.size > limits.KERNEL_NAME_BYTES:
            raise MalformedError("the names of its kernels are over the limit")
        text = code_object.read(strings.offset, strings.size, "its string table")
        symbols = code_object.part(tables[0].offset, tables[0].size, "its symbol table")
        allowance.read_symbols(symbols.size // _SYMBOL_BYTES)
        if text != self._last_text:
            self._last_text, self._last_names = text, frozenset(_descriptors(symbols, text))
        return self._last_names


def _descriptors(symbols: Blob, text: bytes) -> Iterator[bytes]:
    name_bytes = 0
    for name_at, kind, section in symbols.records(_SYMBOL, 0, symbols.size // _SYMBOL_BYTES, "its symbols"):
        if not section or kind & 0xF != _STT_OBJECT:
            continue
        end = text.find(b"\0", name_at)
        name_bytes += end - name_at
        # Names may share bytes, but not so many that the copies could fill the memory.
        if end < 0 or name_bytes > 2 * len(text):
            raise MalformedError("a symbol's name lies outside its string table")
        if text.endswith(_DESCRIPTOR, name_at, end):
            yield text[name_at : end - len(_DESCRIPTOR)]


class Census:
    """Counts the kernels of one file's bundles.

    To save memory, it keeps only a hash for a kernel that every target of its bundle has.
    """

    def __init__(self) -> None:
        self._complete: set[int] = set()
        self._partial: dict[bytes, AbsentKernel] = {}
        self._targets: set[str] = set()
        self._has_seen_all = True
        self._bundle = _BundleKernels()
        self._reader = _NameReader()
        self._comparison = BundleComparison()
        self.differences = Differences()

    def add(self, target: str, code_object: Blob | None, allowance: Allowance) -> None:
        """Add an entry to the current bundle. `code_object` is None for bitcode and SPIR-V."""
        kernels = self._reader.read(code_object, allowance) if code_object else None
        if code_object is None or kernels is None:
            self._has_seen_all = False
        else:
            self._targets.add(target)
            self._bundle.add(target, kernels)
            self._comparison.add(target, code_object, kernels)

    def end_bundle(self) -> None:
        self._comparison.report_to(self.differences)
        self._comparison = BundleComparison()
        bundle, self._bundle = self._bundle, _BundleKernels()
        self._complete.update(map(hash, bundle.in_every_target()))
        for kernel in bundle.in_some_targets():
            if len(self._partial) >= _MOST_CANDIDATES:
                self._has_seen_all = False
                break
            self._partial.setdefault(kernel.name, kernel)
        if len(self._complete) > limits.KERNELS:
            raise MalformedError(f"the file has over {limits.KERNELS:,} kernels")

    def uneven(self) -> list[AbsentKernel]:
        """Return the kernels that only some targets have, unless another bundle has them for all targets."""
        return [self._partial[name] for name in sorted(self._partial) if hash(name) not in self._complete]

    def registered_but_absent(
        self, string_tables: Iterable[Blob], data: Sequence[Blob]
    ) -> list[AbsentKernel]:
        """Return the kernels that the host registers, and that some or all of the targets lack."""
        uneven = {kernel.name: kernel for kernel in self.uneven()}
        registered: dict[bytes, AbsentKernel] = {}
        nowhere: dict[bytes, AbsentKernel] = {}
        for name in _names_of_stubs(string_tables):
            if name in uneven:
                registered[name] = uneven.pop(name)
            elif self._is_nowhere(name) and len(nowhere) < _MOST_CANDIDATES:
                nowhere[name] = AbsentKernel(name, frozenset(self._targets), frozenset())
        # A stripped library has no stub's name, and a stub may be another library's. So the remaining
        # kernels count as registered only if their names are among the host's strings.
        candidates = uneven | nowhere
        for name in _among_strings(candidates, data):
            registered[name] = candidates[name]
        return [registered[name] for name in sorted(registered)]

    def _is_nowhere(self, name: bytes) -> bool:
        if not self._has_seen_all or not self._targets:
            return False
        return hash(name) not in self._complete and name not in self._partial


class _BundleKernels:
    """The targets of one bundle, grouped by the kernels that they hold. Usually there is one group."""

    def __init__(self) -> None:
        self.groups: dict[frozenset[bytes], set[str]] = {}
        self._name_bytes = 0

    def add(self, target: str, kernels: frozenset[bytes]) -> None:
        if kernels not in self.groups:
            self._name_bytes += sum(map(len, kernels)) + _BYTES_FOR_A_NAME * len(kernels)
            if self._name_bytes > limits.KERNEL_NAME_BYTES:
                raise MalformedError("the names of its kernels are over the limit")
        self.groups.setdefault(kernels, set()).add(target)

    def in_every_target(self) -> frozenset[bytes]:
        return frozenset.intersection(*self.groups) if self.groups else frozenset()

    def in_some_targets(self) -> Iterator[AbsentKernel]:
        targets = frozenset[str]().union(*self.groups.values())
        for name in sorted(frozenset[bytes]().union(*self.groups) - self.in_every_target()):
            having = frozenset[str]().union(*(each for names, each in self.groups.items() if name in names))
            if having != targets:
                yield AbsentKernel(name, targets - having, having)


def _names_of_stubs(string_tables: Iterable[Blob]) -> Iterator[bytes]:
    """Yield the names that the kernels behind the host's launch functions would have."""
    for table in string_tables:
        for piece in _whole_strings(table):
            if _STUB in piece:
                for symbol in piece.split(b"\0"):
                    if _STUB in symbol:
                        yield from _without_stub(symbol)


def _without_stub(symbol: bytes) -> Iterator[bytes]:
    """Yield the possible names of the kernel that a launch function is for.

    A mangled name has its length before it. The name before may end in digits, so each split is tried.
    """
    if symbol.startswith(_STUB):
        yield symbol.removeprefix(_STUB)
    elif found := _MANGLED_STUB.search(symbol):
        digits_end = found.end() - len(_STUB)
        for start in range(found.start(), digits_end - 1):
            length = int(symbol[start:digits_end]) - len(_STUB)
            if length > 0:
                yield symbol[:start] + str(length).encode() + symbol[found.end() :]


def _among_strings(wanted: Collection[bytes], data: Sequence[Blob]) -> set[bytes]:
    """Return the wanted names that the data holds as C strings."""
    found: set[bytes] = set()
    if not wanted:
        return found
    for region in data:
        for piece in _whole_strings(region):
            found.update(word for word in _identifiers(piece) if word in wanted)
    return found


def _identifiers(piece: bytes) -> Iterator[bytes]:
    """Yield each C string that could be a name. Other data may lie right before one, but no other text."""
    for match in _NAME_AT_END.finditer(piece):
        word = match[0][:-1]
        mangled_at = word.find(b"_Z")
        if 0 <= mangled_at < 4:
            yield word[mangled_at:]
        if not match.start() or piece[match.start() - 1] not in _PRINTABLE:
            yield word


def _whole_strings(region: Blob) -> Iterator[bytes]:
    """Yield the region in pieces that end with a NUL, so that no string of a sensible length is split."""
    rest = b""
    for chunk in region.chunks():
        whole, end, rest = (rest[-CHUNK:] + chunk).rpartition(b"\0")
        yield whole + end
