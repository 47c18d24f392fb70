# vllm-gguf-plugin: torch's stable ABI and Python's, so one wheel serves later versions of both.
matrix:
  python: "3.12"
  rocm: "7.2"

builder: portable
gpu-targets: [gfx90a, gfx942]
torch: {find-links: ../torch-stand-in} # `torch: true` takes ROCm's own

# The package imports vLLM, and the one on PyPI is a CUDA build. So only its library is loaded, and it has no tests here.
smoke: {dependencies: false}
