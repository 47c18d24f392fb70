"""What the stand-in is made from, and what it claims to be."""

PYTHON = "3.12"
TORCH = "2.11.0"
TORCH_SHA256 = "0f68f4ac6d95d12e896c3b7a912b5871619542ec54d3649cf48cc1edd4dd2756"
ROCM = "7.2"
HIP = "7.2.53211"
LABELLED = f"{TORCH}+rocm{ROCM}"
