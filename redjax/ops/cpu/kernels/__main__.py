"""Compiles the kernels, and writes their object code to standard output."""

import sys

import llvmlite.binding as llvm
import numba

from redjax.ops.cpu import records
from redjax.ops.cpu.kernels import handler
from redjax.ops.cpu.library import target_machine

_C_LIBRARY = {"malloc", "free", "sched_yield"}


def _module() -> llvm.ModuleRef:
    """Both entry points, with all else internal, so that it can be inlined or dropped."""
    module = llvm.parse_assembly("")
    for name, function in {records.HANDLER: handler.handle, records.HELPER: handler.help_with}.items():
        entry = numba.cfunc(numba.int64(numba.int64), error_model="numpy")(function)
        part = llvm.parse_assembly(entry.inspect_llvm())
        part.get_function(entry.native_name).name = name
        module.triple, module.data_layout = part.triple, part.data_layout
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("redjax_"):
            value.linkage = "internal"
    return module


def main() -> None:
    module, machine = _module(), target_machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    called = {f.name for f in module.functions if f.is_declaration and "llvm." not in f.name}
    if called - _C_LIBRARY:
        sys.exit(f"the kernels must not call {', '.join(sorted(called - _C_LIBRARY))}")
    sys.stdout.buffer.write(machine.emit_object(module))


main()
