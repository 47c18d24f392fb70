# gafime-rocm: a setup.py that makes a library with one hipcc line, for the GPUs that ROCm's enumerator names.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx950]

test:
  gpu: optional
  min-kernels: 0 # this test only asks the library for a GPU
  requires: [pytest]
  command: pytest {project}/test_wheel.py
