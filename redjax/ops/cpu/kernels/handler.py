"""What XLA calls: it finds the buffers in a call frame, and shares the parts among threads.

The offsets, in words of 8 bytes, are those of jaxlib/include/xla/ffi/api/c_api.h.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types

from redjax.ops.cpu import records
from redjax.ops.cpu.kernels import convolution, pooling, stem
from redjax.ops.cpu.kernels.machine.pointers import (
    WORDS,
    Pointer,
    address_of,
    call,
    compiled,
    fetch_add,
    floats_at,
    instruction,
    on_stack,
    records_at,
    words_at,
)
from redjax.ops.cpu.kernels.plans import share
from redjax.ops.cpu.records import Kernel, Shared

_header_at = records_at(records.HEADER)
_malloc: Any = types.ExternalFunction("malloc", types.int64(types.int64))
_free: Any = types.ExternalFunction("free", types.void(types.int64))
_yield: Any = types.ExternalFunction("sched_yield", types.int32())
_advise: Any = types.ExternalFunction("madvise", types.int32(types.int64, types.int64, types.int64))
_room_for_a_request = on_stack(16)

# In a call frame; in its lists of arguments and of results; in a buffer; in the API's table.
_EXTENSION, _API, _CONTEXT, _ARGUMENTS, _RESULTS = 1, 2, 3, 5, 10
_COUNT, _ITEMS = 2, 4
_DATA, _RANK, _DIMENSIONS = 3, 4, 5
_DESTROY_ERROR, _SCHEDULE = 8, 17
_METADATA_EXTENSION = 1
_MAJOR, _MINOR = records.INTERFACES[0]
# Linux's huge page in bytes, and MADV_HUGEPAGE.
_HUGE_PAGE, _USE_HUGE_PAGES, _IS_LINUX = 1 << 21, 14, sys.platform == "linux"
# A job: the threads that refer to it, the parts done, the workers so far, its numbers of parts and
# of workers, and where its buffers are. Then comes a counter for each part, of those who have come
# for it. A job outlives its call, as a thread of the pool may first look at it when all is done.
_REFERENCES, _DONE, _JOINED, _PARTS, _WORKERS, _BUFFERS, _CLAIMS = range(7)


@instruction(WORDS)
def _shared(builder: ir.IRBuilder) -> ir.Value:
    """The words that all calls, and Python, share."""
    kind = ir.ArrayType(ir.IntType(64), len(Shared))
    if records.SHARED not in builder.module.globals:
        words = ir.GlobalVariable(builder.module, kind, records.SHARED)
        words.linkage, words.initializer = "weak", ir.Constant(kind, None)
    return builder.bitcast(builder.module.globals[records.SHARED], kind.element.as_pointer())


@compiled
def run_part(buffers: Pointer, part: int, worker: int, fresh: bool) -> None:
    """Unless the worker is `fresh`, its scratch space is as another part of this call left it."""
    plan = _header_at(buffers[0], 0)
    aligned = (buffers[plan.scratch] + 63) // 64 * 64
    scratch = floats_at(aligned) + worker * plan.scratch_size
    if plan.kernel == Kernel.CONVOLUTION:
        convolution.convolve(buffers, part, scratch, fresh)
    elif plan.kernel == Kernel.STEM:
        stem.convolve(buffers, part, scratch)
    elif plan.kernel == Kernel.POOL:
        pooling.pool(buffers, part)
    else:
        pooling.pool_gradient(buffers, part)


@compiled
def _work(job: Pointer, as_helper: bool) -> None:
    """Do a run of parts in order, and then take the others' last ones.

    A helper gives way once every core has a thread.
    """
    busy, worker, parts = _shared() + Shared.BUSY.value, fetch_add(job + _JOINED, 1), job[_PARTS]
    (start, stop), fresh = share(parts, worker, job[_WORKERS]), True
    fetch_add(busy, 1)
    for turn in range(parts):
        if as_helper and fetch_add(busy, 0) > _shared()[Shared.CORES.value]:
            break
        part = start + turn if start + turn < stop else (stop - 1 - turn + parts) % parts
        if fetch_add(job + (_CLAIMS + part), 1) == 0:
            run_part(words_at(job[_BUFFERS]), part, worker, fresh)
            fetch_add(job + _DONE, 1)
            fresh = False
    fetch_add(busy, -1)


@compiled
def _release(address: int) -> None:
    if fetch_add(words_at(address) + _REFERENCES, -1) == 1:
        _free(address)


def help_with(address: int) -> int:
    """The task for XLA's thread pool."""
    _work(words_at(address), True)
    _release(address)
    return 0


@compiled
def _describe(frame: Pointer, metadata: Pointer) -> None:
    """Answer XLA's question for the handler's version, and note its frame's sizes for Python."""
    metadata[1], metadata[2], metadata[4] = 24, 0, 0
    metadata[3] = _MAJOR | _MINOR << 32
    _shared()[Shared.FRAME_SIZE.value] = frame[0]


@compiled
def _ask_for_huge_pages(result: Pointer) -> None:
    """XLA takes new memory for each call, and faults on small pages would outlast the work."""
    size = 4
    for axis in range(result[_RANK]):
        size *= words_at(result[_DIMENSIONS])[axis]
    if _IS_LINUX and size >= 2 * _HUGE_PAGE:
        start = result[_DATA] // _HUGE_PAGE * _HUGE_PAGE
        _advise(
            start,
            (result[_DATA] + size - start) // _HUGE_PAGE * _HUGE_PAGE + _HUGE_PAGE,
            _USE_HUGE_PAGES,
        )


def handle(address: int) -> int:
    """The handler. The calling thread works too, so it never waits for a thread to come free."""
    frame, shared = words_at(address), _shared()
    if frame[_EXTENSION] and words_at(frame[_EXTENSION])[1] & 0xFFFFFFFF == _METADATA_EXTENSION:
        _describe(frame, words_at(words_at(frame[_EXTENSION])[3]))
        return 0
    arguments, results = frame[_ARGUMENTS + _COUNT], frame[_RESULTS + _COUNT]
    plan = _header_at(words_at(words_at(frame[_ARGUMENTS + _ITEMS])[0])[_DATA], 0)
    size = _CLAIMS + plan.parts
    own = _malloc(8 * (size + arguments + results))
    job, buffers = words_at(own), words_at(own) + size
    for n in range(size):
        job[n] = 0
    for n in range(arguments):
        buffers[n] = words_at(words_at(frame[_ARGUMENTS + _ITEMS])[n])[_DATA]
    for n in range(results):
        result = words_at(words_at(frame[_RESULTS + _ITEMS])[n])
        buffers[arguments + n] = result[_DATA]
        _ask_for_huge_pages(result)
    job[_REFERENCES], job[_PARTS], job[_WORKERS], job[_BUFFERS] = (
        1,
        plan.parts,
        plan.workers,
        own + 8 * size,
    )

    request = address_of(_room_for_a_request())
    fields = words_at(request)
    fields[0], fields[1], fields[2] = 40, 0, frame[_CONTEXT]
    fields[3], fields[4] = shared[Shared.HELPER.value], own
    for _ in range(plan.workers - 1):
        fetch_add(job + _REFERENCES, 1)
        error = call(words_at(frame[_API])[_SCHEDULE], request)
        if error:  # This call has no pool.
            fields[0], fields[2] = 24, error
            call(words_at(frame[_API])[_DESTROY_ERROR], request)
            fetch_add(job + _REFERENCES, -1)
            break
    _work(job, False)
    while fetch_add(job + _DONE, 0) < job[_PARTS]:
        _yield()
    _release(own)
    return 0
