# GPAW: a setup.py that calls hipcc itself, and takes its settings from siteconfig.py.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx950]
rocm-libraries: [hipblas]

# Its GPU code needs MPI. A cluster has its own, so the wheel must not bring one.
build:
  conda: [mpich]
repair:
  exclude: ["libmpi*"]

smoke:
  imports: [gpaw, _gpaw] # the wheel also holds scripts from its C folder, which cannot be imported

test:
  gpu: optional
  min-kernels: 0 # these tests compute on the CPU
  conda: [mpich]
  requires: [pytest]
  command: pytest --noconftest {project}/test_wheel.py
