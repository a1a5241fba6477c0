"""One random number for each position of a plane, which any tile of it can compute alone.

This is the Threefry-2x32 generator (Salmon, Moraes, Dror and Shaw, 2011), and gives the numbers
of `jax.random.uniform`. That cannot start in the middle of an array, and on a CPU it makes five
passes over memory where this makes one.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The generator's own constants: its rotations, and what the third word of its key starts from.
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
_MANTISSA_BITS = 23


def uniform(key: Array, positions: Array) -> Array:
    """Float32 numbers in [0, 1), one for each of the uint32 `positions`."""
    words = jax.random.key_data(key)
    keys = [words[0], words[1], words[0] ^ words[1] ^ _PARITY]
    a, b = lax.broadcast(keys[0], positions.shape), lax.add(positions, keys[1])
    for number in range(1, 6):
        for bits in map(np.uint32, _ROTATIONS[(number - 1) % 2]):
            a = lax.add(a, b)
            rotated = lax.bitwise_or(lax.shift_left(b, bits), lax.shift_right_logical(b, 32 - bits))
            b = lax.bitwise_xor(a, rotated)
        a, b = lax.add(a, keys[number % 3]), lax.add(b, keys[(number + 1) % 3] + np.uint32(number))
    return ((a ^ b) >> 32 - _MANTISSA_BITS).astype(jnp.int32).astype(
        jnp.float32
    ) * 2.0**-_MANTISSA_BITS
