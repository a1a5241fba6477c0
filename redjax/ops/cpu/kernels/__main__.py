"""Compiles the kernels for `ops.cpu.library`."""

import numba

from redjax.ops.cpu import object_code, records
from redjax.ops.cpu.kernels import handler

as_c_function = numba.cfunc(numba.int64(numba.int64), error_model="numpy")
object_code.write(
    {
        records.HANDLER: as_c_function(handler.handle),
        records.HELPER: as_c_function(handler.help_with),
    }
)
