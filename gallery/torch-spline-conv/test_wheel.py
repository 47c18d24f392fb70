"""The sdist has no tests, so these are the gallery's own."""

from pathlib import Path

import torch
import torch_spline_conv


def test_the_libraries_with_kernels_are_the_loaded_ones():
    assert "torch_spline_conv/_basis_cuda.so" in Path("/proc/self/maps").read_text()


def test_a_linear_basis_interpolates_between_two_knots_on_the_cpu():
    places, knots, is_open = torch.tensor([[0.3125]]), torch.tensor([5]), torch.tensor([1], dtype=torch.uint8)
    weights, indices = torch_spline_conv.spline_basis(places, knots, is_open, 1)
    assert weights.tolist() == [[0.75, 0.25]]
    assert indices.tolist() == [[1, 2]]
