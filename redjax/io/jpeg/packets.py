"""Whether a reversible JPEG 2000 stream holds all of its bits (ITU-T T.800, annex B).

An encoder may cut such a stream to a bit rate, which makes it lossy. No marker records that:
only the packet headers say how many coding passes each block has kept.
"""

import collections
import dataclasses
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

CODESTREAM = b"\xff\x4f\xff\x51"
SIZE, CODING_STYLE, COMPONENT_STYLE = 0x51, 0x52, 0x53
_QUANTISATION, _COMPONENT_QUANTISATION, _START_OF_TILE, _START_OF_DATA = 0x5C, 0x5D, 0x90, 0x93
# These change what the packets hold, or their order: a component's own style, a region of
# interest, a change of progression, and headers that are stored apart.
_NOT_FOLLOWED = {COMPONENT_STYLE, 0x5E, 0x5F, 0x60, 0x61}
_BYPASS, _TERMINATES_EACH_PASS, _HIGH_THROUGHPUT = 0x01, 0x04, 0x40
# The five progressions. P is a precinct's position.
_ORDERS = "LRCP", "RLCP", "RPCL", "PCRL", "CPRL"
# About five seconds of work: the largest frame allowed, in the usual blocks, with 20 layers.
_MAX_VISITS = 2_500_000


class _NotFollowedError(Exception):
    """The stream is damaged, or uses a feature that this reader lacks."""


def header_segments(data: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    """The marker and content of each segment from `start` to the next tile, or to its data."""
    while (marker := data[start + 1]) not in (_START_OF_TILE, _START_OF_DATA):
        stop = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        yield marker, data[start + 4 : stop]
        start = stop


class _Bits:
    """Reads packet headers, in which the byte after 0xFF holds only seven bits."""

    def __init__(self, data: bytes) -> None:
        self._data, self._next, self._byte, self._left = data, 0, 0, 0

    def read(self, count: int = 1) -> int:
        value = 0
        for _ in range(count):
            if not self._left:
                self._left, self._byte = 7 if self._byte == 0xFF else 8, self._data[self._next]
                self._next += 1
            self._left -= 1
            value = value << 1 | self._byte >> self._left & 1
        return value

    def start_packet(self) -> None:
        self._next += 6 * self._data.startswith(b"\xff\x91", self._next)

    def end_packet(self, body: int) -> None:
        self._next += self._byte == 0xFF
        self._next += 2 * self._data.startswith(b"\xff\x92", self._next) + body
        self._byte = self._left = 0
        if self._next > len(self._data):
            raise _NotFollowedError

    def passes(self) -> int:
        """A number of coding passes: each field is followed by the next if it is all ones."""
        count = 1
        for width in 1, 1, 2, 5, 7:
            count += (value := self.read(width))
            if value < (1 << width) - 1:
                break
        return count


class _TagTree:
    """A number for each block of a grid, coded as the minima of ever smaller squares."""

    def __init__(self, side: int) -> None:
        self._levels = (side - 1).bit_length()
        self._nodes: dict[tuple[int, int, int], tuple[int, bool]] = {}

    def read(self, bits: _Bits, row: int, column: int, limit: int) -> int:
        """A block's number, or `limit` if it is at least that."""
        value = 0
        for level in range(self._levels, -1, -1):
            node = level, row >> level, column >> level
            least, known = self._nodes.get(node, (0, False))
            value = max(value, least)
            while not known and value < limit:
                known = bool(bits.read())
                value += not known
            self._nodes[node] = value, known
        return value


@dataclasses.dataclass
class _Block:
    missing_passes: int
    length_bits: int = 3


class _Band:
    """The blocks of one sub-band in one precinct. Its values have `planes` bit planes."""

    def __init__(self, rows: int, columns: int, planes: int) -> None:
        self.rows, self.columns, self._planes = rows, columns, planes
        self._first_layers, self._empty_planes = (_TagTree(max(rows, columns)) for _ in range(2))
        self.blocks: dict[tuple[int, int], _Block] = {}

    def read(self, bits: _Bits, layer: int, length_for_each_pass: bool) -> int:
        """Note the passes that a packet adds, and return their bytes."""
        size = 0
        for place in itertools.product(range(self.rows), range(self.columns)):
            if place not in self.blocks:
                if self._first_layers.read(bits, *place, layer + 1) > layer:
                    continue
                planes = self._planes - self._empty_planes.read(bits, *place, self._planes + 1)
                self.blocks[place] = _Block(3 * planes - 2)
            elif not bits.read():
                continue
            block, passes = self.blocks[place], bits.passes()
            block.missing_passes -= passes
            while bits.read():
                block.length_bits += 1
            for count in [1] * passes if length_for_each_pass else [passes]:
                size += bits.read(block.length_bits + count.bit_length() - 1)
        return size


class _Precinct(NamedTuple):
    component: int
    resolution: int
    position: tuple[int, int]
    bands: list[_Band]


def _cells(start: int, stop: int, power: int) -> range:
    """The cells of 2^`power` that `start:stop` touches."""
    return range(start >> power, -(-stop >> power)) if start < stop else range(0)


def _along(
    tile: range, step: int, level: int, lowest: bool, precinct: int, block: int
) -> Iterator[tuple[int, list[int]]]:
    """Along one axis, each precinct's position, and its blocks in the low and the high band.

    The component has a sample at every `step`, and the resolution has been halved `level` times.
    `precinct` and `block` are powers of two.
    """
    ends = [-(-end // step) for end in (tile.start, tile.stop)]
    depth, inner = (level, precinct) if lowest else (level + 1, precinct - 1)
    for cell in _cells(-(-ends[0] >> level), -(-ends[1] >> level), precinct):
        counts = []
        for offset in 0, 1 << depth >> 1:
            start, stop = (-(offset - end >> depth) for end in ends)
            start, stop = max(start, cell << inner), min(stop, cell + 1 << inner)
            counts.append(len(_cells(start, stop, min(block, inner))))
        yield max((cell << precinct + level) * step, tile.start), counts


def _precincts(header: list[tuple[int, bytes]], number: int) -> Iterator[_Precinct]:
    """The precincts of one tile."""
    size, style = dict(header)[SIZE], dict(header)[CODING_STYLE]
    right, bottom, left, top, width, height, x0, y0, count = struct.unpack_from(">2x8IH", size)
    row, column = divmod(number, -(-(right - x0) // width))
    rows = range(max(y0 + row * height, top), min(y0 + (row + 1) * height, bottom))
    columns = range(max(x0 + column * width, left), min(x0 + (column + 1) * width, right))
    own = {each[0]: each[1:] for marker, each in header if marker == _COMPONENT_QUANTISATION}
    for component, resolution in itertools.product(range(count), range(style[5] + 1)):
        step_x, step_y = size[37 + 3 * component : 39 + 3 * component]
        guard, *exponents = own.get(component, dict(header)[_QUANTISATION])
        powers = style[10 + resolution] if style[0] & 1 else 0xFF
        level, lowest = style[5] - resolution, resolution == 0
        # Each band's number, and whether it is high-pass down and across.
        kinds = enumerate(
            [(0, 0)] if lowest else [(0, 1), (1, 0), (1, 1)], max(3 * resolution - 2, 0)
        )
        bands = [(*kind, (guard >> 5) + (exponents[band] >> 3) - 1) for band, kind in kinds]
        for y, down in _along(rows, step_y, level, lowest, powers >> 4, style[7] + 2):
            for x, across in _along(columns, step_x, level, lowest, powers & 15, style[6] + 2):
                parts = [_Band(down[v], across[h], planes) for v, h, planes in bands]
                yield _Precinct(component, resolution, (y, x), parts)


def _tiles(data: bytes, start: int) -> dict[int, list[bytes]]:
    """The parts of each tile's packets, from the first tile's header at `start` on."""
    tiles = collections.defaultdict(list)
    while data.startswith(bytes([0xFF, _START_OF_TILE]), start):
        number, length = struct.unpack_from(">HI", data, start + 4)
        header = list(header_segments(data, start + 12))
        if {m for m, _ in header} & {
            *_NOT_FOLLOWED,
            CODING_STYLE,
            _QUANTISATION,
            _COMPONENT_QUANTISATION,
        }:
            raise _NotFollowedError
        stop = start + length if length else len(data)
        tiles[number].append(data[start + 14 + sum(4 + len(each) for _, each in header) : stop])
        start = stop
    return tiles


def _missing_passes(data: bytes) -> Iterator[int]:
    """For each block that has any data, how many of its coding passes are left out."""
    start = data.index(CODESTREAM) + 2
    header = list(header_segments(data, start))
    style = dict(header)[CODING_STYLE]
    if _NOT_FOLLOWED & dict(header).keys() or style[8] & (_BYPASS | _HIGH_THROUGHPUT):
        raise _NotFollowedError
    order, layers, visits = _ORDERS[style[1]], int.from_bytes(style[2:4]), 0
    for number, parts in _tiles(data, start + sum(4 + len(each) for _, each in header)).items():
        packets, bands, bits = [], [], _Bits(b"".join(parts))
        for precinct in _precincts(header, number):
            # Keeping a packet takes about as long as visiting ten blocks.
            visits += (layers + 1) * (10 + sum(band.rows * band.columns for band in precinct.bands))
            if visits > _MAX_VISITS:
                raise _NotFollowedError
            bands += precinct.bands
            for layer in range(layers):
                rank = dict(zip("CRPL", (*precinct[:3], layer), strict=True))
                packets.append(([rank[axis] for axis in order], layer, precinct.bands))
        for _, layer, its_bands in sorted(packets, key=lambda packet: packet[0]):
            bits.start_packet()
            each_pass, present = bool(style[8] & _TERMINATES_EACH_PASS), bits.read()
            bits.end_packet(sum(band.read(bits, layer, each_pass) for band in its_bands if present))
        yield from (block.missing_passes for band in bands for block in band.blocks.values())


def is_whole(data: bytes) -> bool:
    """Whether a stream is known to keep every coding pass. False too where that cannot be told."""
    try:
        return not any(_missing_passes(data))
    except (_NotFollowedError, LookupError, ValueError, ZeroDivisionError, struct.error):
        return False
