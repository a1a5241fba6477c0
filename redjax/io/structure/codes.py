"""Stepping through compressed data, to find where it ends. `loops` has the compiled code."""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from redjax.io.image import ImageError

# A Huffman table holds the length and symbol for each 9-bit prefix; then, for each longer length,
# the first code that is too large, and the distance from a code to its symbol; then the symbols.
LIMITS, DISTANCES, SYMBOLS = 512, 529, 546
TABLE_SIZE = SYMBOLS + 256
# A block is read to its end before the position is checked, and takes fewer bytes than this.
OVERRUN = 1024
SEQUENTIAL, PROGRESSIVE, LOSSLESS = range(3)
_LOOPS = "fill_table", "walk_scan", "walk_lzw", "walk_packbits"
_loading = threading.Lock()


@functools.cache
def _load() -> dict[str, Callable[..., int]] | OSError:
    from redjax.ops.cpu import object_code

    sources = [Path(__file__), Path(__file__).with_name("loops.py")]
    try:
        code = object_code.load(f"{__package__}.loops", sources, "the checks of compressed data")
    except OSError as error:  # Kept, so that it is not tried again for each file.
        return error
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    return {name: function(code.get_function_address(f"redjax_{name}")) for name in _LOOPS}


def run(name: str, *arrays: np.ndarray) -> int:
    """Call a loop on contiguous arrays of one axis, of the types that `loops` gives them."""
    with _loading:
        loops = _load()
    if isinstance(loops, OSError):
        raise ImageError(f"the check for its compression cannot be compiled: {loops}")
    numbers = ctypes.c_int64 * len(arrays)
    return loops[name](
        numbers(*[array.ctypes.data for array in arrays]), numbers(*map(len, arrays))
    )
