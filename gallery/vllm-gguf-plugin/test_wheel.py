"""Importing the package needs vLLM, so the gallery's tests load only its library."""

from importlib import metadata

import torch

DISTRIBUTION = metadata.distribution("vllm-gguf-plugin")
Q4_0 = 2


def test_an_operator_is_called_through_the_stable_abi():
    torch.ops.load_library(DISTRIBUTION.locate_file("vllm_gguf_plugin/_C_gguf.abi3.so"))
    assert torch.ops._C_gguf.ggml_moe_get_block_size(Q4_0) == 8


def test_it_takes_any_torch_from_the_one_that_it_was_compiled_for():
    """The project names no target, so that is the build's torch. Its own `torch>=2.9` promises too much."""
    on_torch = {line for line in DISTRIBUTION.requires if line.startswith("torch")}
    assert on_torch == {"torch>=2.9", "torch>=2.11"}
