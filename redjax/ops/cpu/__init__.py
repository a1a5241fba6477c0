"""Compiled kernels for the fused operations, which XLA calls inside `jit` on a CPU."""
