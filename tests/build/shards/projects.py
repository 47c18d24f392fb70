"""One small library, with a build in each of the systems that shards must work with."""

from tests.support.projects import BACKEND, TINY

NAMES = ("a", "b", "c", "d")
KERNEL = """\
#include "table.h"
struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void fill_{name}(int* out) {{ *out = TABLE; }}
"""
# The build compiles and runs this program, whose output each kernel includes.
GENERATOR = {
    "generate.c": '#include <stdio.h>\nint value();\nint main() { printf("#define TABLE %d", value()); }\n',
    "one.c": "int one(void) { return 1; }\n",
    "value.c": "int one(void);\nint value(void) { return 41 + one(); }\n",
}
SOURCES = GENERATOR | {f"{name}.hip": KERNEL.format(name=name) for name in NAMES}
KERNELS = " ".join(f"{name}.hip" for name in NAMES)

MAKEFILE = f"""\
tiny/libtiny.so: $(patsubst %.hip,%.o,{KERNELS})
\thipcc -shared $^ -o $@
%.o: %.hip table.h
\thipcc -nogpuinc -fPIC -MD -MF $@.tmp -c $< -o $@ && mv $@.tmp $*.d
table.h: generate.o libvalue.a
\tcc generate.o -L. -lvalue -o generate && ./generate > $@
libvalue.a: value.o one.o
\tar rcs $@ $^
"""
CMAKE = f"""\
cmake_minimum_required(VERSION 3.21)
project(tiny C HIP)
add_library(value SHARED value.c one.c)
add_executable(generate generate.c)
target_link_libraries(generate value)
add_custom_command(OUTPUT table.h COMMAND generate > table.h DEPENDS generate)
add_library(tiny SHARED {KERNELS} table.h)
target_include_directories(tiny PRIVATE ${{CMAKE_BINARY_DIR}})
target_compile_options(tiny PRIVATE -nogpuinc)
install(TARGETS tiny DESTINATION tiny)
"""
MESON = f"""\
project('tiny', 'c')
generate = executable('generate', 'generate.c', link_with: static_library('value', 'value.c', 'one.c'))
table = custom_target(output: 'table.h', command: generate, capture: true)
hipcc = [find_program('hipcc'), '-nogpuinc', '-fPIC', '-I.', '-c', '@INPUT0@', '-o', '@OUTPUT@']
objects = []
foreach name : '{" ".join(NAMES)}'.split()
  objects += custom_target(input: [name + '.hip', table], output: name + '.o', command: hipcc)
endforeach
link = [find_program('hipcc'), '-shared', '@INPUT@', '-o', '@OUTPUT@']
python = import('python').find_installation(pure: false)
custom_target(input: objects, output: 'libtiny.so', command: link, install: true,
              install_dir: python.get_install_dir() / 'tiny')
"""
SETUP = f"""\
import subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extensions(self):
        compiler = self.compiler
        compiler.link_executable(compiler.compile({list(GENERATOR)}, self.build_temp), "generate")
        subprocess.run("./generate > table.h", shell=True, check=True)
        compiler.src_extensions.append(".hip")
        compiler.set_executables(compiler_so="hipcc -nogpuinc -fPIC", linker_so="hipcc -shared")
        super().build_extensions()

setup(packages=[], py_modules=[], cmdclass={{"build_ext": Build}},
      ext_modules=[Extension("tiny.libtiny", {KERNELS.split()})])
"""


def signalling_the_shard(signal):
    """A command for a build under the engine `none`. It finds rocwheel among its own ancestors."""
    return f"""
    process=$$
    until grep -qxz -e --shard "/proc/$process/cmdline"; do
      read -r _ _ _ process _ < "/proc/$process/stat"
    done
    kill -{signal} "$process"
    sleep 600
    """


def _pyproject(requirement, backend):
    system = f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{backend}"\n'
    return {"pyproject.toml": f'{system}[project]\nname = "tiny"\nversion = "1.0"\n'}


def _backend_that_runs_make():
    lines = BACKEND.splitlines(keepends=True)
    return "".join('    subprocess.check_call("make")\n' if "hipcc" in line else line for line in lines)


PROJECTS = {
    "make": {
        "pyproject.toml": TINY["pyproject.toml"],
        "backend.py": _backend_that_runs_make(),
        "Makefile": MAKEFILE,
        "tiny/__init__.py": "",
    },
    "cmake": _pyproject("scikit-build-core", "scikit_build_core.build") | {"CMakeLists.txt": CMAKE},
    "meson": _pyproject("meson-python", "mesonpy") | {"meson.build": MESON},
    "setuptools": _pyproject("setuptools", "setuptools.build_meta") | {"setup.py": SETUP},
}
