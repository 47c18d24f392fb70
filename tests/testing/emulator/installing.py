"""Installations of the stand-in for AMD's emulator. Its profiles have just the fields that rocwheel reads."""

import json
from pathlib import Path

STANDIN = Path(__file__).with_name("standin")
VERSION = "rocjitsu of ROCm 7.14.0-stand-in"
FILL = "_Z4fillPi"
"""The only kernel of `tiny`."""


def launching(*kernels):
    """A command that has the stand-in log these launches."""
    calls = "; ".join(f"hip.standin_launch({kernel.encode()!r})" for kernel in kernels)
    return f'python -c "import ctypes; hip = ctypes.CDLL(None); {calls}"'


def profile(version, *, has_node=True, **gpu):
    device = {"gfx_target_version": version}
    if has_node:
        device["drm_render_minor"] = 128
    return {"vm": {"gpu": {"device": device, **gpu}}}


USUAL = {"first": profile(90402), "second": profile(110000), "third": profile(120001)}


def install(root, profiles=USUAL):
    """Lay it out as AMD's packages are, with no launcher. The library is empty until it is compiled."""
    for folder in ("lib", ".info", "share/rocjitsu/configs"):
        (root / folder).mkdir(parents=True)
    for name, content in profiles.items():
        (root / f"share/rocjitsu/configs/{name}.json").write_text(json.dumps(content))
    (root / ".info/version").write_text("7.14.0-stand-in\n")
    (root / "lib/librocjitsu.so").touch()
    return root


def add_program(path, answer):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{answer}'\n")
    path.chmod(0o755)
    return path
