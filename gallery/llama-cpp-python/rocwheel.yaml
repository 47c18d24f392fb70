# llama-cpp-python: 150 HIP files, several libraries that load each other through ctypes, and hipBLAS.
matrix:
  python: "3.12" # the wheel is tagged py3, so it serves every Python
  rocm: "7.2"

builder: portable
gpu-targets: [gfx950]
rocm-libraries: [hipblas] # which brings rocBLAS

build:
  env: {CMAKE_ARGS: -DGGML_HIP=ON}

test:
  gpu: optional
  min-kernels: 0 # these tests compute on the CPU
  requires: [pytest]
  command: pytest {project}/test_wheel.py
