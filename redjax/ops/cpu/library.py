"""Loading the kernels, and giving them to XLA."""

import ctypes
import functools
import logging
import os
import re
import threading
from pathlib import Path
from typing import NamedTuple

import jax

from redjax.core.process import cores
from redjax.ops.cpu import records
from redjax.ops.cpu.records import Shared

log = logging.getLogger(__name__)

_loading = threading.Lock()


class Library(NamedTuple):
    """The loaded kernels: their name in XLA, and their handler's address."""

    target: str
    handler: int


def native_lanes() -> int:
    """The floats in a register: 16 with AVX-512, 8 with AVX2, and 4 with NEON or SSE."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx2") else 4


def interface_version() -> tuple[int, ...]:
    """Of XLA's foreign-function interface, from the header that comes with jaxlib."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


@functools.cache
def load(lanes: int) -> Library:
    """The kernels for registers of so many floats. Any width runs on any processor."""
    from redjax.ops.cpu import object_code

    if os.name != "posix":
        raise OSError("they need Linux or macOS")
    if (version := interface_version()) not in records.INTERFACES:
        raise OSError(f"version {version} of XLA's foreign-function interface is unknown")
    sources = [Path(records.__file__), *Path(__file__).parent.glob("kernels/**/*.py")]
    program = f"{__package__}.kernels"
    code = object_code.load(program, sources, "the networks' kernels", REDJAX_LANES=str(lanes))
    address = code.get_global_value_address(records.SHARED)
    shared = (ctypes.c_int64 * len(Shared)).from_address(address)
    shared[Shared.CORES], shared[Shared.HELPER] = cores(), code.get_function_address(records.HELPER)
    library = Library(f"redjax_{lanes}", code.get_function_address(records.HANDLER))
    jax.devices("cpu")  # Until the back end has started, XLA puts off looking at a handler.
    jax.ffi.register_ffi_target(library.target, jax.ffi.pycapsule(library.handler), platform="cpu")
    if shared[Shared.FRAME_SIZE] != records.FRAME_SIZE:
        raise OSError(f"XLA's call frame has an unknown size, {shared[Shared.FRAME_SIZE]} bytes")
    return library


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
