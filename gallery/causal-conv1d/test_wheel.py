"""The project's own tests need a GPU, so this is the gallery's."""

import causal_conv1d
import pytest
import torch


def test_the_extension_reads_torchs_tensors_and_refuses_those_on_the_cpu():
    with pytest.raises(RuntimeError, match=r"x\.is_cuda\(\)"):
        causal_conv1d.causal_conv1d_fn(torch.ones(1, 2, 8), torch.ones(2, 3))
