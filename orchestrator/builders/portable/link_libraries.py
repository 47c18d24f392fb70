"""Link libraries: small files with a math library's soname and function names, but none of its code.

A wheel records only those names, so it comes out as if it were linked to the library itself,
which is hundreds of megabytes of GPU kernels.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.builders.portable.llvm import compile_c, run_tool

_SOURCE = """\
long write(int, const void *, unsigned long);
void abort(void);
char *getenv(const char *);
int creat(const char *, unsigned);

static void refuse(void) {{
  static const char text[] = "rocwheel: a build can link to {soname}, but only a test job can call it.\\n";
  write(2, text, sizeof text - 1);
  /* This tells the smoke test that the process did not end by the wheel's fault. */
  const char *calls = getenv("ROCWHEEL_STAND_IN_CALLS");
  if (calls) write(creat(calls, 0644), "{soname}", sizeof "{soname}" - 1);
  abort();
}}
"""


def write_link_library(path: Path, soname: str, functions: Sequence[str], compiler: Path) -> None:
    aliases = [f'void {name}(void) __attribute__((alias("refuse")));\n' for name in functions]
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        compiled = compile_c(compiler, _SOURCE.format(soname=soname) + "".join(aliases), Path(folder))
        run_tool(compiler, "ld.lld", "-shared", f"--soname={soname}", compiled, "-o", path)
