"""Winograd's F(4x4, 3x3) along one axis. It needs a quarter of the multiplications.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. With the points
0, ±1, ±2 and infinity, the error is about 1e-5 of the outputs' spread.
"""

from redjax.ops.cpu.kernels.machine.registers import Register


def of_window(*x: Register) -> tuple[Register, ...]:
    """The paper's B transposed."""
    a, b, c, d, e, f = x
    p, q, r, s = e - 4 * c, d - 4 * b, e - c, d - b
    return 4 * a + (e - 5 * c), p + q, p - q, r + 2 * s, r - 2 * s, 4 * b + (f - 5 * d)


def to_tile(*x: Register) -> tuple[Register, ...]:
    """A transposed."""
    a, b, c, d, e, f = x
    p, q, r, s = b + c, b - c, d + e, d - e
    return a + p + r, q + 2 * s, p + 4 * r, q + 8 * s + f


def of_tile(*x: Register) -> tuple[Register, ...]:
    """A."""
    a, b, c, d = x
    p, q, r, s = a + c, b + d, a + 4 * c, b + 4 * d
    return a, p + q, p - q, r + 2 * s, r - 2 * s, d


def of_weights(*x: Register) -> tuple[Register, ...]:
    """G."""
    a, b, c = x
    p, q = (-1 / 6) * (a + c), (1 / 24) * a + (1 / 6) * c
    return (1 / 4) * a, p - (1 / 6) * b, p + (1 / 6) * b, q + (1 / 12) * b, q - (1 / 12) * b, c


def to_weights(*x: Register) -> tuple[Register, ...]:
    """G transposed."""
    a, b, c, d, e, f = x
    p, r = (-1 / 6) * (b + c), d + e
    return (
        p + (1 / 4) * a + (1 / 24) * r,
        (1 / 6) * (c - b) + (1 / 12) * (d - e),
        p + (1 / 6) * r + f,
    )
