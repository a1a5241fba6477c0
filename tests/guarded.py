"""Calls the kernels' handler on buffers beside pages that cannot be read or written."""

import ctypes
import mmap

import numpy as np

from redjax.ops.cpu import library, records

_PROTECT = ctypes.CDLL(None).mprotect
_PROTECT.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_GUARD = 64 * mmap.PAGESIZE
_UNTOUCHED = 0xA5


class Guarded:
    """A copy of an array that starts, or ends, at a guard. On its other side lie marked bytes."""

    def __init__(self, array, at_end):
        room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * _GUARD), np.uint8)
        for start in (0, _GUARD + room):
            assert _PROTECT(memory.ctypes.data + start, _GUARD, 0) == 0
        inside = memory[_GUARD : _GUARD + room]
        inside[:] = _UNTOUCHED
        cut = room - array.nbytes if at_end else array.nbytes
        own, self._rest = (inside[cut:], inside[:cut]) if at_end else (inside[:cut], inside[cut:])
        self.array = own.view(array.dtype).reshape(array.shape)
        self.array[...] = array

    def is_intact(self):
        return (self._rest == _UNTOUCHED).all()


def call(lanes, at_end, kinds, *operands):
    """The results of one call on one thread. What a kernel does not write is NaN."""
    given = [Guarded(np.asarray(operand), at_end) for operand in operands]
    given[0].array.view(np.int64)[records.HEADER.names.index("workers")] = 1
    before = [buffer.array.copy() for buffer in given]
    results = [Guarded(np.full(kind.shape, np.nan, kind.dtype), at_end) for kind in kinds]
    frame, alive = np.zeros(records.FRAME_SIZE // 8, np.int64), []
    for place, buffers in ((5, given), (10, results)):
        described = np.zeros((len(buffers), 6), np.int64)
        described[:, 3] = [buffer.array.ctypes.data for buffer in buffers]
        pointers = np.array([row.ctypes.data for row in described])
        frame[place + 2], frame[place + 4] = len(buffers), pointers.ctypes.data
        alive += [described, pointers]
    handler = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.load(lanes).handler)
    assert handler(frame.ctypes.data) == 0
    assert all(buffer.is_intact() for buffer in given + results)
    assert all(a.array.tobytes() == b.tobytes() for a, b in zip(given, before, strict=True))
    return [buffer.array.copy() for buffer in results]
