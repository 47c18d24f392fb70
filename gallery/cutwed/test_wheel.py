"""The project's own tests need a GPU or its source folder, so these are the gallery's."""

import ctypes
from pathlib import Path

import CTWED
import cuTWED
import numpy
import pytest


def test_the_kernels_library_is_loaded_with_hipblas():
    assert callable(cuTWED.twed)
    assert "libhipblas.so" in Path("/proc/self/maps").read_text()


def test_a_series_has_no_distance_from_itself_on_the_cpu():
    times = numpy.arange(10.0)
    values = numpy.sin(times)
    assert CTWED.ctwed(values, times, values, times, 1.0, 1.0, 2) == pytest.approx(0)


def has_gpu():
    count = ctypes.c_int()
    return ctypes.CDLL("libamdhip64.so.7").hipGetDeviceCount(ctypes.byref(count)) == 0


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gpu_agrees_with_the_cpu(dtype):
    times = numpy.arange(10.0)
    series = [numpy.sin(times), times, numpy.cos(times), times]
    on_gpu = cuTWED.twed(*(each.astype(dtype) for each in series), 1.0, 1.0, 2)
    assert on_gpu == pytest.approx(CTWED.ctwed(*series, 1.0, 1.0, 2), rel=1e-4)
