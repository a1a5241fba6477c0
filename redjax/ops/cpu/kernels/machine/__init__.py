"""What Numba lacks for such kernels: pointers, vectors, and products held in registers."""
