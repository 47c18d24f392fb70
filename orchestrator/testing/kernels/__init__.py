"""Which of the wheel's kernels the tests launch."""
