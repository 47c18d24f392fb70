# causal-conv1d: one extension module outside its package, with the targets from HIP_ARCHITECTURES.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx90a, gfx942]
torch: {find-links: ../torch-stand-in} # `torch: true` takes ROCm's own

build:
  env: {CAUSAL_CONV1D_FORCE_BUILD: "TRUE"} # otherwise setup.py downloads a wheel from GitHub

test:
  gpu: none # the stand-in launches no kernel
  requires: [pytest]
  command: pytest {project}/test_wheel.py
