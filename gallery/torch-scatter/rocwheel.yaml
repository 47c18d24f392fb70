# torch-scatter: a setup.py with eight libraries, whose CUDA sources torch translates by itself.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx90a, gfx942]
torch: {find-links: ../torch-stand-in} # `torch: true` takes ROCm's own

build:
  # This release does not compile with ROCm 6 or 7 as it is. Its repository has fixes, and PyPI has no later release.
  env: {NVCC_FLAGS: "-include {project}/half_shuffles.h"}
  precompile: [torch/extension.h, torch/torch.h]

test:
  gpu: none # the stand-in launches no kernel
  requires: [pytest]
  command: pytest {project}/test_wheel.py
