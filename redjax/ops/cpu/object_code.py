"""Numba functions as object code that is compiled once, and then loads in milliseconds.

Importing Numba and opening its own cache would take most of a second in every command. So a small
program compiles the functions, in a process of its own, and hands them to `write`. `load` runs
that program when the cache has no result of it, and otherwise needs only LLVM.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from redjax.core.checked_files import read_checked, write_checked
from redjax.core.digests import digest
from redjax.core.process import private_folder

log = logging.getLogger(__name__)

# The only functions from outside that compiled code may call. Python's would need the GIL.
_C_LIBRARY = {"malloc", "free", "madvise", "memset", "sched_yield"}
# Whoever is given a function's address may keep it, so loaded code is never freed.
_loaded: list[llvm.ExecutionEngine] = []


def processor() -> tuple[str, str]:
    """Its name and its features, as LLVM knows them."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(*processor(), opt=3, jit=True)


def write(functions: Mapping[str, Any]) -> None:
    """Write some `numba.cfunc` to standard output as one object file, under these names.

    They must not be able to raise an exception. Only names that start with `redjax_` are kept.
    """
    module, machine = llvm.parse_assembly(""), _target_machine()
    for name, function in functions.items():
        part = llvm.parse_assembly(function.inspect_llvm())
        part.get_function(function.native_name).name = name
        module.triple, module.data_layout = part.triple, part.data_layout
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("redjax_"):
            value.linkage = "internal"
    for function in module.functions:
        # Inlined into a loop, a function with many addresses would keep them all on the stack.
        if "redjax" in function.name and b"alwaysinline" not in b" ".join(function.attributes):
            function.add_function_attribute("noinline")
    # The loops are vectorised already, and unrolling them only spends registers on addresses.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    # Only now is it plain that no function fails, so that the entries' reports of that can go.
    last = llvm.create_new_module_pass_manager()
    last.add_ipsccp_pass()
    last.add_simplify_cfg_pass()
    last.add_global_dead_code_eliminate_pass()
    last.run(module, passes)
    called = {f.name for f in module.functions if f.is_declaration and "llvm." not in f.name}
    if called - _C_LIBRARY:
        sys.exit(f"compiled code must not call {', '.join(sorted(called - _C_LIBRARY))}")
    sys.stdout.buffer.write(machine.emit_object(module))


def _compile(program: str, settings: Mapping[str, str], purpose: str) -> bytes:
    log.info("compiling %s for this processor, which is done once", purpose)
    # Numba would optimise each function again in every caller. `write` does it once.
    own = {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command, environment = [sys.executable, "-P", "-m", program], {**os.environ, **settings, **own}
    result = subprocess.run(command, env=environment, capture_output=True, check=False)
    if result.returncode:
        raise OSError(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return result.stdout


def _cached(
    program: str, sources: Iterable[Path], settings: Mapping[str, str], purpose: str
) -> bytes:
    """A file's name covers all that decides the code."""
    if (folder := private_folder("kernels")) is None:
        return _compile(program, settings, purpose)
    texts = (source.read_bytes() for source in [Path(__file__), *sorted(sources)])
    path = folder / digest([settings, llvm.llvm_version_info, processor(), *texts])
    if (code := read_checked(path)) is None:
        code = _compile(program, settings, purpose)
        write_checked(path, code)
    return code


def load(
    program: str, sources: Iterable[Path], purpose: str, **settings: str
) -> llvm.ExecutionEngine:
    """The code that `python -m program` writes. Its `get_function_address` finds each function.

    Args:
        sources: The files whose change makes the code stale.
        purpose: What to call it on the screen while it compiles.
        settings: Environment variables for the program.

    Raises:
        OSError: The program failed, as where Numba cannot be imported.
    """
    code = llvm.ObjectFileRef.from_data(_cached(program, sources, settings, purpose))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(code)
    engine.finalize_object()
    _loaded.append(engine)
    return engine
