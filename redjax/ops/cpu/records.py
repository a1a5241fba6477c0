"""The records in which Python tells a kernel what to do.

A kernel sees a list of buffers: its plan, then the call's other operands, then its results. A field
that names a buffer holds its place in that list, or `ABSENT`.
"""

import enum

import numpy as np

# Kernels take channels in groups of this many: one cache line of float32.
GROUP = 16
ABSENT = -1
# Winograd's F(4x4, 3x3) turns a window of 6x6 inputs into a tile of 4x4 outputs, with one product
# in each of 36 planes.
TILE, WINDOW, PLANES = 4, 6, 36
# The most tiles in a row that one group takes before the next has its turn.
RUN = 8
# The floats that describe a group's elementwise work: its gain, shift, floor and slope.
TERMS = 4 * GROUP

# The versions of XLA's foreign-function interface whose layout the handler knows (jax 0.10 to
# 0.12), and the bytes in their call frame.
INTERFACES, FRAME_SIZE = ((0, 3), (0, 4), (0, 5), (0, 6)), 168
# The symbols in the compiled kernels.
HANDLER, HELPER, SHARED = "redjax_handler", "redjax_helper", "redjax_shared"


class Kernel(enum.IntEnum):
    CONVOLUTION = 0
    STEM = 1
    POOL = 2
    POOL_GRADIENT = 3


class Shared(enum.IntEnum):
    """The words of the variable `SHARED`."""

    CORES = 0  # Python sets this,
    HELPER = 1  # and this: the address of the function `HELPER`.
    BUSY = 2  # How many threads are in a kernel.
    FRAME_SIZE = 3  # The bytes in XLA's call frame, once the handler is registered.


def _record(integers: str, floats: str = "", integer: type = np.int64) -> np.dtype:
    kinds = ((integers, integer), (floats, np.float64))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# Each plan starts so. The work is cut into `parts`, which at most `workers` threads take in turn.
# Each worker has `scratch_size` floats of the buffer `scratch` to itself.
_HEADER = "kernel parts workers scratch scratch_size "
HEADER = _record(_HEADER)

# One group of channels of an array [N, height, width, channels], as a convolution reads (a source)
# or writes (a target) it. Position (y, x) of the convolution's grid is the pixel
# (y step + down, x step + across).
#   partner: A second array of that shape. For a source, the output whose cotangent it is. For a
#       target, a term to add, or the input whose gradient it is.
#   first, count: The group's channels.
#   gain, shift: Buffers with a value for each of the array's channels.
#   weight: What the group adds to the index of its block of weights.
CHANNELS = _record(
    "buffer partner height width channels first count step down across gain shift weight"
)

# An array to prefetch, with its size in floats for each image and for each row of the grid.
STREAM = _record("buffer image_size row_size")

# The part of the arrays that holds real pixels, and the grid of tiles or pixels to compute.
# A program may compute it as it runs, and so it has JAX's own integers.
EXTENTS = _record(
    "source_height source_width target_height target_width rows columns", integer=np.int32
)

# A plan for `Kernel.CONVOLUTION` or `STEM`.
_CONVOLUTION = [
    # Buffers of records, each with its count.
    "extents sources source_count targets target_count streams stream_count",
    # How many rows of the grid the prefetching runs ahead.
    "lead",
    # The buffer [taps, inputs, outputs], and its size. If it is absent, each target is its source
    # with only the elementwise work done.
    "weights inputs outputs weight_count",
    # The targets from this one on have no weights, and their products are zero.
    "weighted_targets",
    # Results with a row for each part. The first and the last may be absent.
    "weight_gradient target_sums source_sums",
    # Whether the sources are cotangents, and the targets gradients; whether a position is a tile.
    "backward winograd images",
    # The parts along the grid. The remaining factor of `parts` divides the targets.
    "grid_parts",
    # How many positions, groups of sources and groups of targets are multiplied at once.
    "block source_chunk target_chunk",
    # Whether all the packed weights fit in the scratch space.
    "resident",
    # Whether the targets are too large for the cache, and are written past it.
    "streaming",
    # Where each thing starts in the scratch space, and a matrix's floats from plane to plane.
    "terms_at spare_at window_at source_at target_at input_at packed_at gradient_at",
    "source_plane target_plane weight_plane",
]
# The floats: the least value of an input after its gain and shift, and the outputs' slope below 0.
CONVOLUTION = _record(_HEADER + " ".join(_CONVOLUTION), "floor slope")

# A plan for `Kernel.POOL` or `POOL_GRADIENT`, between the buffers `large`
# [images, height, width, channels] and `small`, which is half as high and wide.
POOL = _record(_HEADER + "extents large small images height width channels")
