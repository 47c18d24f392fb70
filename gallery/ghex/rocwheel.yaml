# GHEX: two CMake switches, nanobind, and Boost, libnuma and MPI from conda-forge.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx950]

build:
  conda: [libboost-devel, libnuma, mpich]
  env: {CMAKE_ARGS: -DGHEX_USE_GPU=ON -DGHEX_GPU_TYPE=AMD}

repair:
  strip: true
  compress: true
  exclude: ["libmpi*"] # a cluster has its own MPI

test:
  gpu: optional
  min-kernels: 0 # these tests compute on the CPU
  conda: [mpich]
  requires: [pytest]
  command: pytest {project}/test_wheel.py
