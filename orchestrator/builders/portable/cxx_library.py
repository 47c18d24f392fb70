"""Makes `-lstdc++` mean what it means to manylinux's own compilers, so that a process has one C++ runtime.

All that GCC 8's shared library has comes from the user's system. Only newer functions are copied into a
wheel, from GCC 14's archive. That archive also defines the older names, often in the same object as a newer
one. A wheel that used those copies would have its own exception state, error categories and locales. So
each such definition is turned into a reference.
"""

import re
import struct
from collections.abc import Container
from pathlib import Path

from orchestrator.builders.portable.llvm import compile_c, run_tool

# An ELF symbol: its name's offset, binding and type, visibility, section, value and size.
_SYMBOL = struct.Struct("<IBBHQQ")
_LOCAL, _GLOBAL = 0, 1
_VISIBLE, _HIDDEN = 0, 2
# In an archive, each member's header ends with these two bytes.
_START_OF_OBJECT = re.compile(rb"(?<=`\n)\x7fELF")
# These newer functions of std::pmr have state. They are exported, so that linked libraries use one copy.
_HAS_STATE = re.compile(r"_ZNSt3pmr\d+(new_delete|null_memory|[gs]et_default)_resourceE")

# GCC 14's <iostream> names this function, and leaves it to the library to set std::cout up. GCC 8's does not.
_STREAMS_FUNCTION = "_ZSt21ios_base_library_initv"
_STREAMS_SOURCE = f"""\
void construct(void *) __asm__("_ZNSt8ios_base4InitC1Ev");
void destroy(void *) __asm__("_ZNSt8ios_base4InitD1Ev");
static char ios_base_init;
__attribute__((constructor(90))) static void open_streams(void) {{ construct(&ios_base_init); }}
__attribute__((destructor(90))) static void flush_streams(void) {{ destroy(&ios_base_init); }}
__attribute__((visibility("hidden"))) void {_STREAMS_FUNCTION}(void) {{}}
"""

# GCC 8's library has this function, but under a symbol version that manylinux_2_28 forbids. GCC 14's copy
# would misread a random_device that another GCC's library has set up, so the system's is looked up by name.
_ENTROPY_FUNCTION = "_ZNKSt13random_device13_M_getentropyEv"
_ENTROPY_SOURCE = f"""\
__attribute__((weak)) void *dlsym(void *, const char *);
__attribute__((visibility("hidden"))) double {_ENTROPY_FUNCTION}(const void *device) {{
  double (*of_the_system)(const void *) = dlsym ? dlsym(0, "{_ENTROPY_FUNCTION}") : 0;
  return of_the_system ? of_the_system(device) : 0;
}}
"""


def write_cxx_library(prefix: Path, folder: Path, oldest: Path, scratch: Path) -> None:
    """Write libstdc++.so into GCC's `folder`. `oldest` is the shared library of manylinux_2_28."""
    # Under this name no run path can lead the loader to it. ROCm needs a newer one.
    shared = folder / "libstdc++_shared.so"
    listing = run_tool(prefix, "llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", oldest)
    provided = {_STREAMS_FUNCTION, *re.findall(r"(\w+)@@", listing)}
    # Misspelt in this copy, the name is found only in the archive.
    name = _ENTROPY_FUNCTION.encode()
    shared.write_bytes(oldest.read_bytes().replace(name, name.swapcase()))

    content = bytearray((folder / "libstdc++.a").read_bytes())
    for start in _START_OF_OBJECT.finditer(bytes(content)):
        _rewrite_symbols(memoryview(content)[start.start() :], provided)
    archive = folder / "libstdc++_nonshared.a"
    archive.write_bytes(content)
    # Adding a member also renews the archive's index.
    for source in (_STREAMS_SOURCE, _ENTROPY_SOURCE):
        run_tool(prefix, "llvm-ar", "qs", archive, compile_c(prefix, source, scratch))
    (folder / "libstdc++.so").write_text(f"GROUP(AS_NEEDED({shared.name}) {archive.name})\n")


def _rewrite_symbols(member: memoryview, provided: Container[str]) -> None:
    """Make the object take the `provided` names from elsewhere, and hide its own."""
    from orchestrator.wheel.formats.blob import Blob
    from orchestrator.wheel.formats.elf import read_elf

    elf = read_elf(Blob(lambda offset, size: bytes(member[offset : offset + size]), len(member)))
    symbols, strings = elf.section(".symtab"), elf.section(".strtab")
    if not symbols or not strings:
        return
    names = str(member[strings.offset : strings.offset + strings.size], "ascii")
    for at in range(symbols.offset, symbols.offset + symbols.size, _SYMBOL.size):
        name_at, info, _, section, value, size = _SYMBOL.unpack_from(member, at)
        binding, kind = divmod(info, 16)
        if binding == _LOCAL or not section:
            continue
        name = names[name_at : names.index("\0", name_at)]
        if name in provided:
            _SYMBOL.pack_into(member, at, name_at, _GLOBAL * 16 + kind, _VISIBLE, 0, 0, 0)
        elif not _HAS_STATE.match(name):
            _SYMBOL.pack_into(member, at, name_at, info, _HIDDEN, section, value, size)
