# LightGBM: scikit-build-core, CMake's HIP language, OpenMP and one ROCm library.
matrix:
  python: "3.12" # the wheel is tagged py3, so it serves every Python
  rocm: "7.2"

builder: portable
gpu-targets: [gfx950]
rocm-libraries: [rccl]

build:
  config-settings: {cmake.define.USE_ROCM: "ON"}

test:
  gpu: optional
  min-kernels: 0 # these tests compute on the CPU
  requires: [pytest]
  command: pytest {project}/test_wheel.py
