"""Asks the HIP runtime which GPUs it sees, and has it launch a kernel of its own.

Usage: gpu_probe.py RESULT LIBRARY…. The first library that loads is the runtime. Runs in a test job's own
environment, on Python 3.8 or later.
"""

from __future__ import annotations

import ctypes
import json
import re
import sys
from pathlib import Path
from typing import Any

# hipDeviceProp_t differs by release. It always starts with the product's name, and has the target later.
PROPERTIES_SIZE = 16384
NAME_SIZE = 256
FILLED_BYTES = 1024
TARGET = re.compile(rb"gfx[0-9a-z-]+(:[a-z]+[+-])*(?=\0)")


def ask(libraries: list[str]) -> dict[str, Any]:
    for library in libraries:
        try:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        except OSError as failure:
            print(failure)
            continue
        # The functions are looked up as they are for a program that links to HIP.
        hip = ctypes.CDLL(None)
        found = targets(hip)
        if found:
            launch_a_kernel(hip)
        return {"runtime": library, "targets": found}
    return {"runtime": None, "targets": []}


def targets(hip: ctypes.CDLL) -> list[str]:
    count = ctypes.c_int(0)
    if hip.hipGetDeviceCount(ctypes.byref(count)) != 0:
        return []
    get_properties = getattr(hip, "hipGetDevicePropertiesR0600", None) or hip.hipGetDeviceProperties
    found = []
    for device in range(count.value):
        properties = ctypes.create_string_buffer(PROPERTIES_SIZE)
        get_properties(properties, device)
        target = TARGET.search(properties.raw, NAME_SIZE)
        found.append(target[0].decode() if target else "a GPU without a target")
    return found


def launch_a_kernel(hip: ctypes.CDLL) -> None:
    """Fill some memory, which the runtime does with a kernel."""
    memory, size = ctypes.c_void_p(), ctypes.c_size_t(FILLED_BYTES)
    if hip.hipMalloc(ctypes.byref(memory), size) == 0:
        hip.hipMemset(memory, 1, size)
        hip.hipDeviceSynchronize()


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(ask(sys.argv[2:])))
