"""Compiling the kernels once, keeping their object code, and giving it to XLA.

Numba runs in a process of its own. Loading its result takes only LLVM, and a few milliseconds.
"""

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple

from redjax.core.process import cores, private_folder
from redjax.ops.cpu import records
from redjax.ops.cpu.records import Shared

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_DIGEST_BYTES = 32
_loading = threading.Lock()


class Library(NamedTuple):
    """The loaded kernels: their name in XLA, their handler's address, and what holds their code."""

    target: str
    handler: int
    engine: Any


def target_machine() -> Any:
    """LLVM's code generator for this processor."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )


def native_lanes() -> int:
    """The floats in a register: 16 with AVX-512, 8 with AVX2, and 4 with NEON or SSE."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx2") else 4


def _compile(lanes: int) -> bytes:
    log.info("compiling the kernels for this processor, which is done once")
    # Numba would optimise each function again in every caller. `kernels.__main__` does it once.
    settings = {"REDJAX_LANES": str(lanes), "NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", f"{__package__}.kernels"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    if result.returncode:
        raise OSError(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return result.stdout


def _object_code(lanes: int) -> bytes:
    """From the cache if it is whole there. Its name covers the source, LLVM and the processor."""
    import llvmlite.binding as llvm

    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    version = hashlib.sha256(ascii([lanes, llvm.llvm_version_info, processor]).encode())
    for source in [_SOURCES / "records.py", *sorted(_SOURCES.glob("kernels/*.py"))]:
        version.update(source.read_bytes())
    if (folder := private_folder("kernels")) is None:
        return _compile(lanes)
    path = folder / version.hexdigest()[:24]
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    code = _compile(lanes)
    with contextlib.suppress(OSError):  # On a full disk, the next process compiles them again.
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def interface_version() -> tuple[int, ...]:
    """Of XLA's foreign-function interface, from the header that comes with jaxlib."""
    import jax

    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


@functools.cache
def load(lanes: int) -> Library:
    """The kernels for registers of so many floats. Any width runs on any processor."""
    import jax
    import llvmlite.binding as llvm

    if os.name != "posix":
        raise OSError("they need Linux or macOS")
    if (version := interface_version()) != records.INTERFACE:
        raise OSError(f"version {version} of XLA's foreign-function interface is unknown")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(lanes)))
    engine.finalize_object()
    shared = (ctypes.c_int64 * len(Shared)).from_address(engine.get_global_value_address(records.SHARED))
    shared[Shared.CORES] = cores()
    shared[Shared.HELPER] = engine.get_function_address(records.HELPER)
    library = Library(f"redjax_{lanes}", engine.get_function_address(records.HANDLER), engine)
    _in_use.append(library)
    jax.devices("cpu")  # Until the back end has started, XLA puts off looking at a handler.
    jax.ffi.register_ffi_target(library.target, jax.ffi.pycapsule(library.handler), platform="cpu")
    if shared[Shared.FRAME_SIZE] != records.FRAME_SIZE:
        raise OSError(f"XLA's call frame has an unknown size, {shared[Shared.FRAME_SIZE]} bytes")
    return library


# XLA keeps a handler's address for good, so its code must never be freed.
_in_use: list[Library] = []


@functools.cache
def _load_native() -> Library | None:
    try:
        return load(native_lanes())
    except (ImportError, OSError, RuntimeError) as error:
        log.warning("networks will run more slowly, without their compiled kernels: %s", error)
        return None


def native() -> Library | None:
    """The kernels for this processor; or None, with one warning, where they cannot be had."""
    with _loading:
        return _load_native()
