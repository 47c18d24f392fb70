"""The sdist has no tests, so these are the gallery's own. Each compares a result with torch's."""

from pathlib import Path

import pytest
import torch
import torch_scatter

GROUPS = 7
TORCHS_NAMES = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax", "mul": "prod"}
FOR_SEGMENTS = ["sum", "mean", "min", "max"]


@pytest.fixture
def values():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(100, 3, dtype=torch.float64, generator=generator, requires_grad=True)


@pytest.fixture
def groups():
    return torch.arange(100) * 5 % GROUPS


def assert_equals_torchs(result, values, groups, reduce):
    index = groups[:, None].expand_as(values)
    empty = values.new_zeros(GROUPS, 3)
    expected = empty.scatter_reduce(0, index, values, TORCHS_NAMES[reduce], include_self=False)
    torch.testing.assert_close(result, expected)
    gradients = [torch.autograd.grad(each.square().sum(), values) for each in (result, expected)]
    torch.testing.assert_close(*gradients)


def test_the_libraries_with_kernels_are_the_loaded_ones():
    assert "torch_scatter/_scatter_cuda.so" in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("reduce", TORCHS_NAMES)
def test_scatter(values, groups, reduce):
    result = torch_scatter.scatter(values, groups, dim=0, reduce=reduce)
    assert_equals_torchs(result, values, groups, reduce)


@pytest.mark.parametrize("reduce", FOR_SEGMENTS)
def test_segments_by_index(values, groups, reduce):
    groups = groups.sort().values
    assert_equals_torchs(torch_scatter.segment_coo(values, groups, reduce=reduce), values, groups, reduce)


@pytest.mark.parametrize("reduce", FOR_SEGMENTS)
def test_segments_by_their_starts(values, groups, reduce):
    groups = groups.sort().values
    starts = torch.searchsorted(groups, torch.arange(GROUPS + 1))
    assert_equals_torchs(torch_scatter.segment_csr(values, starts, reduce=reduce), values, groups, reduce)
