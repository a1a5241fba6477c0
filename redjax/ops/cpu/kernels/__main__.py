"""Compiles the kernels for `ops.cpu.library`."""

import gc

import numba

from redjax.ops.cpu import object_code, records
from redjax.ops.cpu.kernels import handler

gc.disable()  # Compiling makes millions of objects, and the process then ends.
as_c_function = numba.cfunc(numba.int64(numba.int64), error_model="numpy")
object_code.write(
    {
        records.HANDLER: as_c_function(handler.handle),
        records.HELPER: as_c_function(handler.help_with),
    }
)
