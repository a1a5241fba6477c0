"""The kernels' source, in Numba. Only the process that compiles them imports it."""
