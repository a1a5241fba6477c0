"""How a DICOM file stores each frame's cells: the words that hold a value and any spare bits."""

import itertools
import zlib
from collections.abc import Callable
from typing import NamedTuple

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid

from redjax.io.dicom.header import Header
from redjax.io.image import ImageError, UnsupportedError, check_size
from redjax.io.jpeg import packets, streams, writing

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_UNCOMPRESSED_FRAMES = "1.2.840.10008.1.2.1.98"
_STREAM_STARTS = b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "


class _Codec(NamedTuple):
    describe: Callable[[bytes], streams.Stream]
    decode: Callable[[bytes], np.ndarray]
    recode: Callable[[bytes, np.ndarray], bytes] | None


_JPEG = _Codec(streams.describe_jpeg, streams.decode_jpeg, writing.with_samples)
_JPEG_LS = _Codec(streams.describe_jpeg_ls, streams.decode_jpeg_ls, streams.recode_jpeg_ls)
_JPEG_2000 = _Codec(streams.describe_jpeg_2000, streams.decode_jpeg_2000, streams.recode_jpeg_2000)
_CODECS: dict[str, _Codec] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, _JPEG),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _JPEG_LS),
    **dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), _JPEG_2000),
    **dict.fromkeys(
        (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), _JPEG_2000._replace(recode=None)
    ),
}


def _frame_fragments(header: Header, count: int) -> list[list[slice]]:
    """The fragments of each frame. A frame may be split over several."""
    table, *fragments = header.items
    if len(fragments) == count or header.syntax not in _CODECS:
        starts = list(range(len(fragments)))
    else:
        offsets = set(np.frombuffer(header.data[table], "<u4").tolist())
        starts = [
            number
            for number, place in enumerate(fragments)
            if (
                place.start - fragments[0].start in offsets
                if offsets
                else header.data.startswith(_STREAM_STARTS, place.start)
            )
        ]
    if len(starts) < count:
        raise ImageError(f"the file is cut short: it holds {len(starts)} of {count} frames")
    return [fragments[a:b] for a, b in itertools.pairwise([*starts, len(fragments)])][:count]


class Storage:
    """The frames of one file. Making it checks all that will be decoded, and decodes nothing.

    Attributes:
        cell: The unsigned type of a cell.
        fragments: For encapsulated data, the places of each frame's parts.
        halved_chroma: Uncompressed YBR_FULL_422, which stores Y, Y, Cb, Cr for every two pixels.
        precision: The bits of each cell that the file can hold.
    """

    def __init__(self, header: Header) -> None:
        tags, self.header = header.tags, header
        self.count = int(tags.get("NumberOfFrames") or 1)
        self.shape = tags.Rows, tags.Columns, tags.get("SamplesPerPixel") or 1
        if tags.BitsAllocated not in (1, 8, 16, 32, 64):
            raise UnsupportedError(f"cells of {tags.BitsAllocated} bits are not supported")
        self.cell = np.dtype(f"u{max(tags.BitsAllocated // 8, 1)}")
        check_size(*self.shape[:2], self.count, self.shape[2] * self.cell.itemsize)
        if self.count < 1 or not all(self.shape):
            raise ValueError("its tags give it no pixels")
        self.precision, self.lossy, self.halved_chroma = tags.BitsAllocated, False, False
        self._values, self._planar = int(np.prod(self.shape)), bool(tags.get("PlanarConfiguration"))
        self._codec = _CODECS.get(header.syntax)
        self.fragments: list[list[slice]] = []
        if header.items:
            self._check_encapsulated()
        else:
            self._check_native()

    def _check_native(self) -> None:
        header = self.header
        if header.syntax not in uid.UncompressedTransferSyntaxes:
            raise ValueError(
                f"its pixel data is not encapsulated, as {header.syntax.name} requires"
            )
        held = 8 * (header.pixels.stop - header.pixels.start) // self.precision
        # Some decompressors leave this name on full-size data.
        if (
            header.tags.get("PhotometricInterpretation") == "YBR_FULL_422"
            and held < self.count * self._values
        ):
            self.halved_chroma, self._values = True, self._values // 3 * 2
        if held < self.count * self._values:
            raise ImageError(
                f"the file is cut short: it holds {held // self._values} of {self.count} frames"
            )
        self._native = memoryview(header.data)[header.pixels]
        if self.swaps_bytes:
            self._native = np.frombuffer(self._native, "u2").byteswap().view("u1").data

    def _check_encapsulated(self) -> None:
        syntax = self.header.syntax
        if not self._codec and syntax not in (
            uid.RLELossless,
            _DEFLATED_FRAMES,
            _UNCOMPRESSED_FRAMES,
        ):
            raise UnsupportedError(f"its transfer syntax, {syntax.name}, is not supported")
        self.fragments = _frame_fragments(self.header, self.count)
        if self._codec:
            may_be_cut = syntax in (uid.JPEG2000, uid.HTJ2K)
            for content in map(self.content, range(self.count)):
                stream = self._codec.describe(content)
                stream.check_fits(self.shape)
                self.precision = min(self.precision, stream.bits)
                self.lossy = (
                    self.lossy or stream.lossy or (may_be_cut and not packets.is_whole(content))
                )

    @property
    def swaps_bytes(self) -> bool:
        """Whether cells of one byte are stored in pairs, as big-endian words."""
        header = self.header
        as_words = header.data[header.pixels.start - 8 : header.pixels.start - 6] == b"OW"
        return header.order == ">" and as_words and self.precision == 8

    def content(self, number: int) -> bytes:
        """The bytes of one encapsulated frame."""
        return b"".join(self.header.data[place] for place in self.fragments[number])

    def _unpacked(self, content: bytes | memoryview, first: int = 0) -> np.ndarray:
        """The frame that starts at cell `first` of uncompressed data."""
        if self.precision == 1:
            packed = np.frombuffer(content[first // 8 : (first + self._values + 7) // 8], np.uint8)
            cells = np.unpackbits(packed, bitorder="little")[first % 8 :][: self._values]
        else:
            stored = np.dtype(self.header.order + self.cell.char)
            cells = np.frombuffer(content, stored, self._values, first * stored.itemsize).astype(
                self.cell
            )
        if self.halved_chroma:
            cells = cells.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]
        elif self._planar:
            cells = cells.reshape(self.shape[2], -1).T
        return cells.reshape(self.shape)

    def _packed(self, cells: np.ndarray) -> bytes:
        if self.precision == 1:
            raise ImageError("a DICOM of 1 bit cannot be written")
        if self.halved_chroma:
            cells = cells.reshape(-1, 6)[:, [0, 3, 1, 2]]
        elif self._planar:
            cells = np.moveaxis(cells, -1, 0)
        return cells.astype(self.header.order + self.cell.char).tobytes()

    def _run_length_decoded(self, content: bytes) -> np.ndarray:
        height, width, channels = self.shape
        # Each byte of each channel is a segment, and some encoders pad a segment or its rows.
        room = (height + 1) * (width + 1) * channels * self.cell.itemsize
        planar = imagecodecs.dicomrle_decode(content, self.cell, out=room)
        if self.precision == 1:
            return self._unpacked(bytes(planar))
        cells = np.frombuffer(planar, self.cell).reshape(channels, -1)
        return cells[:, : height * width].T.reshape(self.shape)

    def cells(self, number: int) -> np.ndarray:
        """One frame's cells [H, W, C]."""
        if not self.fragments:
            return self._unpacked(self._native, number * self._values)
        content, syntax = self.content(number), self.header.syntax
        if self._codec:
            return self._codec.decode(content).reshape(self.shape).astype(self.cell, copy=False)
        if syntax == uid.RLELossless:
            return self._run_length_decoded(content)
        if syntax == _DEFLATED_FRAMES:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
                content, self._values * self.cell.itemsize
            )
        return self._unpacked(content)

    def encoded(self, number: int, cells: np.ndarray) -> bytes:
        """What takes the place of one frame's bytes, to hold new `cells` [H, W, C]."""
        syntax = self.header.syntax
        if self._codec:
            if self.lossy or not self._codec.recode:
                raise ImageError(
                    f"its transfer syntax, {syntax.name}, cannot be written without loss"
                )
            content = self.content(number)
            if streams.is_signed(content):
                return self._codec.recode(content, cells.view(f"i{cells.itemsize}"))
            bits = self._codec.describe(content).bits
            return self._codec.recode(
                content,
                (cells & (1 << min(bits, 8 * cells.itemsize)) - 1).astype(
                    "u2" if bits > 8 else "u1"
                ),
            )
        if syntax == uid.RLELossless:
            # As unsigned cells with every bit in use, or the encoder would refuse the spare bits.
            options = pydicom.pixels.as_pixel_options(
                self.header.tags,
                number_of_frames=1,
                planar_configuration=0,
                pixel_representation=0,
                bits_stored=self.precision,
            )
            pixels = cells[..., 0] if self.shape[2] == 1 else cells
            return pydicom.pixels.get_encoder(uid.RLELossless).encode(
                np.ascontiguousarray(pixels), **options
            )
        packed = self._packed(cells)
        return (
            zlib.compress(packed, wbits=-zlib.MAX_WBITS) if syntax == _DEFLATED_FRAMES else packed
        )
