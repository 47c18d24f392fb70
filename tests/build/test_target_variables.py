"""Each variable that carries the GPU targets has the separator that its readers expect."""

import re
import subprocess
from unittest.mock import Mock

import pytest

from orchestrator.environment.variables import with_targets
from orchestrator.sandbox.shell import Shell

TARGETS = ["gfx90a:xnack-", "gfx942"]
# The variable that each project's build reads, and what it splits that at. Each part becomes the value of
# one `--offload-arch=` in a command that a shell runs.
READERS = {
    "torch.utils.cpp_extension": ("PYTORCH_ROCM_ARCH", "[; ]"),
    "vLLM": ("PYTORCH_ROCM_ARCH", ";"),
    "apex": ("PYTORCH_ROCM_ARCH", ";"),
    "flash-attention": ("GPU_ARCHS", ";"),
    "aiter": ("GPU_ARCHS", ";"),
    "xformers": ("HIP_ARCHITECTURES", r"\s+"),
    "mamba-ssm": ("HIP_ARCHITECTURES", None),
    "causal-conv1d": ("HIP_ARCHITECTURES", None),
}


@pytest.mark.parametrize("project", READERS)
def test_the_compiler_gets_every_target(toolchain, tmp_path, project):
    variable, separator = READERS[project]
    shell = Shell(sandbox=Mock(), env={}, cwd=tmp_path, log=Mock(), deadline=Mock())
    value = with_targets(shell, "rocm", TARGETS, tmp_path).env[variable]
    parts = re.split(separator, value) if separator else [value]
    if separator == ";":
        # These projects also look each part up in a list of the GPUs that they support.
        assert parts == TARGETS

    options = " ".join(f"--offload-arch={part}" for part in parts)
    command = f"hipcc -### -c -x hip /dev/null {options}"
    done = subprocess.run(command, shell=True, env=toolchain.env, capture_output=True, text=True, check=True)
    assert set(re.findall(r'"-target-cpu" "(gfx\w+)"', done.stderr)) == {"gfx90a", "gfx942"}
