"""Huffman tables, and the bytes of a scan (ITU-T T.81, annexes C and K)."""

import heapq
from collections.abc import Mapping

import numpy as np

from redjax.io.jpeg.symbols import UNCODED, Symbols

_LONGEST = 16
_FIRST_RESTART = 0xD0


def optimal_table(counts: np.ndarray) -> bytes:
    """The table that libjpeg makes for symbols with these `counts` [256], as a file stores it.

    That is the number of codes of each length from 1 to 16, and then the symbols in order.
    """
    # A 257th symbol takes the code of all ones, which is forbidden. Ties go to the larger symbol.
    heap = [(int(counts[s]), -s, [s]) for s in np.flatnonzero(counts).tolist()] + [(1, -256, [256])]
    lengths = dict.fromkeys((group[0] for *_, group in heap), 0)
    heapq.heapify(heap)
    while len(heap) > 1:
        (count, name, group), (other_count, _, others) = heapq.heappop(heap), heapq.heappop(heap)
        for symbol in group + others:
            lengths[symbol] += 1
        heapq.heappush(heap, (count + other_count, name, group + others))
    codes = np.bincount(list(lengths.values()), minlength=_LONGEST + 1).tolist()
    for length in range(len(codes) - 1, _LONGEST, -1):
        while codes[length]:
            shorter = max(each for each in range(length - 1) if codes[each])
            for each, change in (length, -2), (length - 1, 1), (shorter + 1, 2), (shorter, -1):
                codes[each] += change
    codes[max(each for each in range(_LONGEST + 1) if codes[each])] -= 1
    del lengths[256]
    return bytes(codes[1 : _LONGEST + 1] + sorted(lengths, key=lambda s: (lengths[s], s)))


def can_code(table: bytes, counts: np.ndarray) -> bool:
    """Whether a table has a code for every symbol that is counted."""
    return set(np.flatnonzero(counts).tolist()) <= set(table[_LONGEST:])


def _codes(tables: Mapping[int, bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The bits and the length of each code, by `Symbols.code`."""
    bits, lengths = np.zeros((2, UNCODED + 1, 256), np.int64)
    for slot, table in tables.items():
        counts, symbols = np.split(np.frombuffer(table, np.uint8), [_LONGEST])
        sizes = np.repeat(np.arange(1, _LONGEST + 1), counts)
        shares = 1 << _LONGEST - sizes
        bits[slot, symbols], lengths[slot, symbols] = (shares.cumsum() - shares) // shares, sizes
    return bits.ravel(), lengths.ravel()


def coded(
    symbols: Symbols, intervals: np.ndarray, tables: Mapping[int, bytes], fill: int = 1
) -> bytes:
    """A scan's data. Each restart interval is filled to a whole byte with the bit `fill`."""
    code_bits, code_lengths = _codes(tables)
    bits = code_bits[symbols.code] << symbols.length | symbols.bits
    lengths = code_lengths[symbols.code] + symbols.length
    last = np.append(np.flatnonzero(np.diff(intervals)), len(intervals) - 1)
    spare = -np.diff(lengths.cumsum()[last], prepend=0) % 8
    bits = np.insert(bits, last + 1, fill * ((1 << spare) - 1))
    lengths = np.insert(lengths, last + 1, spare)

    # No entry is longer than 32 bits, so each lies in the word where it ends and the one before.
    stops = lengths.cumsum()
    word, count = (stops + 31) >> 5, int(stops[-1] + 31 >> 5) + 1
    placed = bits << (-stops & 31)
    words = np.bincount(word, placed & 0xFFFFFFFF, count)[1:]
    words[:-1] += np.bincount(word, placed >> 32, count)[2:]
    plain = words.astype(">u4").view(np.uint8)[: stops[-1] // 8]

    # A zero follows each 0xFF, and a restart marker each interval but the last.
    stuffed = np.flatnonzero(plain == 0xFF) + 1
    restarts = stops[last + np.arange(1, len(last) + 1)][:-1] // 8
    markers = np.stack(
        [np.full_like(restarts, 0xFF), _FIRST_RESTART + np.arange(len(restarts)) % 8], 1
    )
    inserted = np.append(np.zeros_like(stuffed), markers)
    return np.insert(plain, np.append(stuffed, restarts.repeat(2)), inserted).tobytes()
