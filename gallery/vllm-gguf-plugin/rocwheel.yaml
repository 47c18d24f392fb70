# vllm-gguf-plugin: torch's stable ABI and Python's, so one wheel serves later versions of both.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx90a, gfx942]
torch: {find-links: ../torch-stand-in} # `torch: true` takes ROCm's own

# It requires vLLM, and the one on PyPI is a CUDA build.
smoke: {dependencies: false}

test:
  gpu: none # the stand-in launches no kernel
  requires: [pytest]
  command: pytest {project}/test_wheel.py
  env: {UV_EXCLUDE: "{project}/left-out.txt"}
