"""Compiled programs that a later process can run without tracing them.

JAX's cache saves compiling, but finds a program by its text, so each process still traces and
lowers each program for each shape. On a CPU that takes longer than scoring dozens of images. Here
a program is found by what decides its text instead. The files lie in JAX's cache folder, and like
all else there they are code: without that folder, nothing is stored.
"""

import functools
import importlib.metadata
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import jax
from jax.experimental import serialize_executable

from redjax.core.checked_files import read_checked, write_checked
from redjax.core.config import ADDED
from redjax.core.digests import digest
from redjax.ops import backend
from redjax.ops.cpu import library

_PACKAGE = Path(__file__).parents[1]
_CONFIG: Any = jax.config


def current_device() -> Any:
    """Return the device on which this thread's computations run."""
    chosen = jax.default_device.value
    is_device = chosen is not None and not isinstance(chosen, str)
    return chosen if is_device else jax.local_devices(backend=chosen)[0]


@functools.cache
def _our_source() -> str:
    return digest(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))


@functools.cache
def _toolchain() -> str:
    """Changes with the libraries that trace and compile, their flags, and the processor."""
    from redjax.ops.cpu.object_code import processor

    versions = [importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax", "numpy")]
    return digest([versions, processor(), os.environ.get("XLA_FLAGS")])


def _path(name: str) -> Path:
    return Path(_CONFIG.jax_compilation_cache_dir, "traced", name)


def _load(name: str, device: Any) -> Callable | None:
    if (content := read_checked(_path(name))) is None:
        return None
    program, inputs, outputs = pickle.loads(content)
    return serialize_executable.deserialize_and_load(
        program, inputs, outputs, backend=device.client, execution_devices=[device]
    )


def _compile(name: str, lowered: jax.stages.Lowered) -> Callable:
    # A program that came out of JAX's cache loses its machine code when it is stored again. So it
    # must not be found there, and an option that names no pass makes sure of that.
    compiled = lowered.compile({"xla_disable_hlo_passes": uuid.uuid4().hex})
    write_checked(_path(name), pickle.dumps(serialize_executable.serialize(compiled)))
    return compiled


def _can_be_stored(settings: tuple[Hashable, ...], leaves: list[Any], device: Any) -> bool:
    """Only our own code is known by its source, and only a plain call on one CPU by its types."""
    arrays = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
    return (
        device.platform == "cpu"
        and _CONFIG.jax_enable_compilation_cache
        and bool(_CONFIG.jax_compilation_cache_dir)
        and not (ADDED or _CONFIG.jax_disable_jit or backend.is_plain())
        and jax.sharding.get_abstract_mesh().empty
        and all(type(s).__module__.partition(".")[0] in ("redjax", "builtins") for s in settings)
        and not any(isinstance(array, jax.core.Tracer) for array in arrays)
        and all(array.sharding.device_set == {device} for array in arrays)
        and library.native() is not None  # A program that calls the kernels needs them loaded.
    )


class StoredJit:
    """Like `jax.jit`, for a function whose first `static` arguments are settings.

    Each setting's `repr` must say all that the function reads of it, and the function may depend
    on nothing else but redjax's source. Call it with positional arguments, from outside any `jit`.

    Attributes:
        jitted: The ordinary `jax.jit` of the function, to lower or to nest.
    """

    def __init__(self, function: Callable, static: int = 0) -> None:
        # With its unused arguments, a program's text says all that there is to say of it.
        self.jitted = jax.jit(function, static_argnums=tuple(range(static)), keep_unused=True)
        self._name, self._static = f"{function.__module__}.{function.__qualname__}", static
        self._programs: dict[Hashable, Callable] = {}
        self._finding = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        settings, arrays = arguments[: self._static], arguments[self._static :]
        (leaves, tree), device = jax.tree.flatten(arrays), current_device()
        if not _can_be_stored(settings, leaves, device):
            return self.jitted(*arguments)
        numerics = _CONFIG.jax_enable_x64, _CONFIG.jax_default_matmul_precision
        signature = settings, tree, tuple(map(jax.typeof, leaves)), device, numerics
        if signature not in self._programs:
            with self._finding:
                if signature not in self._programs:
                    self._programs[signature] = self._find(signature, arguments, device)
        return self._programs[signature](*arrays)

    def _find(self, signature: Hashable, arguments: tuple, device: Any) -> Callable:
        """A call's file names a program's, so that only the programs that change are compiled."""
        call = digest([_toolchain(), _our_source(), self._name, signature])
        if (known := read_checked(_path(call))) and (program := _load(known.decode(), device)):
            return program
        lowered = self.jitted.lower(*arguments)
        name = digest([_toolchain(), device, lowered.as_text(), lowered.in_tree, lowered.out_tree])
        program = _load(name, device) or _compile(name, lowered)
        write_checked(_path(call), name.encode())
        return program


def stored_jit(static: int = 0) -> Callable[[Callable], StoredJit]:
    """Return a decorator that makes a `StoredJit`."""
    return functools.partial(StoredJit, static=static)
