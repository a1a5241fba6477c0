"""Keeping decoders from printing. What matters of their complaints becomes an error or a finding.

Only the calling thread is silenced, so the host program's own use of these libraries is not.
"""

import contextlib
import contextvars
import ctypes
import functools
import logging
import sys
import warnings
from collections.abc import Iterator

_QUIET = contextvars.ContextVar("quiet", default=False)
_LOGGERS = "imagecodecs", "tifffile", "pydicom"
# The C library's name for its standard error stream, where that is a variable.
_C_STDERR = {"linux": "stderr", "darwin": "__stderrp"}.get(sys.platform)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _QUIET.get()


class _QuietWarning(Warning, metaclass=_MatchesWhileQuiet):
    """In a filter, this stands for any warning of a quiet thread: `catch_warnings` is global."""


def _is_heard(_: logging.LogRecord) -> bool:
    return not _QUIET.get()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Drop this thread's warnings, and what the decoding libraries log from it."""
    if not warnings.filters or warnings.filters[0][2] is not _QuietWarning:
        warnings.simplefilter("ignore", _QuietWarning)
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_is_heard)
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


@functools.cache
def _c_memory() -> tuple[ctypes.CDLL, ctypes.Array[ctypes.c_char], ctypes.c_void_p]:
    """The C library, a buffer, and a stream into it. That stays open: any thread may hold it."""
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(1024)
    libc.fmemopen.restype = ctypes.c_void_p
    return libc, text, ctypes.c_void_p(libc.fmemopen(text, ctypes.c_size_t(len(text)), b"w"))


@contextlib.contextmanager
def c_messages() -> Iterator[bytearray]:
    """Collect what C code prints on standard error. Python's own stream is left alone.

    The caller must hold a lock. The text is there once the block has ended.
    """
    printed = bytearray()
    if _C_STDERR is None:
        yield printed
        return
    libc, text, memory = _c_memory()
    libc.rewind(memory)
    stream = ctypes.c_void_p.in_dll(libc, _C_STDERR)
    original, stream.value = stream.value, memory.value
    try:
        yield printed
    finally:
        stream.value = original
        libc.fflush(memory)
        printed += text.raw[: libc.ftell(memory)]
