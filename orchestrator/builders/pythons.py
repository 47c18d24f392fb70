"""conda-forge's CPythons, made to work from any path and to build extensions as manylinux's do."""

import runpy
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.builders import packages
from orchestrator.builders.prefixes import install, remove_unread_files, resolved, toolchain_entry
from orchestrator.cache import Cache
from orchestrator.sandbox.base import Mount, Word
from orchestrator.support.parallel import parallel_map
from orchestrator.support.resources import code_digest

# conda's own flags differ between Pythons, which defeats the compiler cache, and put its prefix in run paths.
_FLAGS = {
    "CC": "gcc -pthread",
    "CXX": "g++ -pthread",
    "AR": "ar",
    "CFLAGS": "-O3 -Wall -fwrapv -DNDEBUG",
    "CPPFLAGS": "",
    "LDFLAGS": "",
    "LDSHARED": "gcc -pthread -shared",
    "BLDSHARED": "gcc -pthread -shared",
    "LDCXXSHARED": "g++ -pthread -shared",
}
_SYSCONFIG = """\
import sys

build_time_vars = {{
    name: value.replace({prefix!r}, sys.base_prefix) if isinstance(value, str) else value
    for name, value in {variables!r}.items()
}}
"""


def manylinux_prefix(version: str) -> str:
    """Return where manylinux has this Python, such as /opt/python/cp312-cp312."""
    abi = "cp" + version.replace(".", "")
    return f"/opt/python/{abi.removesuffix('t')}-{abi}"


def python_prefix(version: str, cache: Cache) -> Path:
    name = f"python{version}"
    if packages.is_pinned(name):
        wanted = packages.pinned(name)
    else:
        wanted = resolved(packages.python_specs(version), cache)

    def fill(folder: Path) -> None:
        install(wanted, folder / "prefix", cache, f"Python {version}", seen_at=manylinux_prefix(version))
        remove_unread_files(folder / "prefix")
        _make_relocatable(folder / "prefix", manylinux_prefix(version))
        compile_bytecode(folder / "prefix" / "bin" / "python", *folder.glob(f"prefix/lib/python{version}"))

    return toolchain_entry(cache, name, (wanted, code_digest("builders/pythons.py")), fill) / "prefix"


def with_missing_pythons(
    own: Mapping[str, str | None], cache: Cache, prefix_for: Callable[[str, Cache], Path] = python_prefix
) -> tuple[dict[str, Word], tuple[Mount, ...]]:
    """Return an interpreter for each version, and mounts for those that the builder itself lacks."""
    missing = [version for version, interpreter in own.items() if not interpreter]
    prefixes = parallel_map(lambda version: prefix_for(version, cache), missing, limit=3)
    ours = dict(zip(missing, prefixes, strict=True))
    interpreters = {version: found or ours[version] / "bin" / "python" for version, found in own.items()}
    return interpreters, tuple(Mount(prefix, manylinux_prefix(version)) for version, prefix in ours.items())


def compile_bytecode(python: Path, *folders: Path) -> None:
    """Compile the modules now. Builds see these folders read-only, so Python could not keep the result."""
    rarely_used = r"/(tests?|idlelib|tkinter|turtledemo|lib2to3|pydoc_data|site-packages)/"
    # It only saves time, so a host that cannot run this Python goes without.
    with suppress(OSError):
        command: list[Word] = [python, "-I", "-m", "compileall", "-qq", "-x", rarely_used, *folders]
        subprocess.run(command, capture_output=True, check=False)


def _make_relocatable(folder: Path, prefix: str) -> None:
    for module in {path.resolve() for path in folder.glob("lib/python3*/_sysconfigdata_*linux-gnu.py")}:
        variables = runpy.run_path(str(module))["build_time_vars"] | _FLAGS
        module.unlink()
        module.write_text(_SYSCONFIG.format(prefix=prefix, variables=variables))
    for description in folder.glob("lib/pkgconfig/python*.pc"):
        if not description.is_symlink():
            description.write_text(description.read_text().replace(prefix, "${pcfiledir}/../.."))
