"""Finds the program that a call names, and knows the ones that cannot be asked what they are."""

import os

# A launcher that finds this variable fails, so a program that leads to the launcher counts as a wrapper.
IS_BEING_ASKED = "ROCWHEEL_ASKING"


def find(name: str) -> str:
    """Return the program's path. For one of the launcher's own stand-ins, it is the program behind it."""
    path = on_path(name)
    if "/launchers/" not in path:
        return path
    script = os.fsdecode(_beginning_of(path))
    if "launcher.py" not in script or not script.endswith(' "$@"\n'):
        return path
    if "'" in script:
        import shlex

        return shlex.split(script)[-2]
    return script.split()[-2]


def on_path(name: str) -> str:
    if "/" in name:
        return name
    for folder in os.environ.get("PATH", os.defpath).split(":"):
        path = os.path.join(folder or ".", name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return name


def is_compiled_program(path: str) -> bool:
    return _beginning_of(path).startswith(b"\x7fELF")


def is_portable_clang(path: str) -> bool:
    """Return whether this is the portable builder's script that leads to the launcher and to clang."""
    beginning = _beginning_of(path)
    return beginning.startswith(b"#!") and b"ROCWHEEL_LAUNCHED" in beginning


def belongs_to_the_portable_builder(program: str) -> bool:
    rocm = os.environ.get("ROCM_PATH", "")
    is_inside = os.path.realpath(program).startswith(os.path.realpath(f"{rocm}/../compiler") + "/")
    return is_inside and is_portable_clang(f"{rocm}/llvm/bin/clang")


def is_nvcc(path: str) -> bool:
    return "nvcc" in os.path.basename(path)


def _beginning_of(path: str) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read(8192)
    except OSError:
        return b""
