"""From a DICOM frame's cells to its stored values and its unused bits, and back."""

import numpy as np

from redjax.io.dicom.header import read_header
from redjax.io.dicom.storage import Storage
from redjax.io.image import Colour, Frames, Image, Reserved

# The JPEG 2000 decoder turns YBR_RCT and YBR_ICT into RGB.
_MODELS: dict[str, Colour] = {
    "MONOCHROME1": "inverted",
    "PALETTE COLOR": "indexed",
    "YBR_FULL": "ycbcr",
    "YBR_FULL_422": "ycbcr",
    "CMYK": "cmyk",
}
_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
_OVERLAY_BIT = 0x0102


class BitField:
    """The `bits` of each cell that hold its value. They end at High Bit (PS3.5, 8.1.1)."""

    def __init__(self, storage: Storage) -> None:
        tags, self._cell = storage.header.tags, storage.cell
        width = 8 * self._cell.itemsize
        self.bits = tags.get("BitsStored") or tags.BitsAllocated
        if self.bits > width:
            raise ValueError(f"it stores {self.bits} bits in cells of {width}")
        high = tags.get("HighBit") or 0
        # A compressed stream that is too narrow to reach High Bit holds the values alone.
        self._below = high + 1 - self.bits if self.bits <= high < storage.precision else 0
        self._above = width - self._below - self.bits
        self.dtype = np.dtype(
            f"{'i' if tags.get('PixelRepresentation') else 'u'}{self._cell.itemsize}"
        )
        self._stored = (1 << self.bits) - 1 << self._below
        self.spare = (1 << tags.BitsAllocated) - 1 & ~self._stored
        for group in _OVERLAY_GROUPS:
            if (position := tags.get((group, _OVERLAY_BIT))) is not None and position.value:
                self.spare &= ~(1 << position.value)
        # The bits into which a negative value's sign may be extended.
        self._extension = self.spare & -1 << width - self._above if self.dtype.kind == "i" else 0

    def values(self, cells: np.ndarray) -> np.ndarray:
        if not self._above and not self._below:
            return cells.view(self.dtype)
        return (cells << self._above).view(self.dtype) >> self._above + self._below

    def _signs(self, values: np.ndarray) -> np.ndarray:
        return (values < 0) * self._cell.type(self._extension)

    def _extends_sign(self, cells: np.ndarray) -> bool:
        """Signed values may be stored with their sign extended, or with zeros above them."""
        high = cells & self._extension
        return bool(
            np.count_nonzero(high ^ self._signs(self.values(cells))) <= np.count_nonzero(high)
        )

    def unused(self, cells: np.ndarray) -> np.ndarray:
        """What the cells hold beside values, signs and declared overlays."""
        if self._extension and self._extends_sign(cells):
            cells = cells ^ self._signs(self.values(cells))
        return cells & self.spare

    def with_values(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The cells with new values, and whatever else they held."""
        fresh = cells ^ (cells ^ values.view(self._cell) << self._below) & self._stored
        if self._extension and self._extends_sign(cells):
            fresh ^= self._signs(self.values(cells)) ^ self._signs(values)
        return fresh


def _declared_bounds(storage: Storage) -> tuple[int, int] | None:
    tags = storage.header.tags
    low, high = tags.get("SmallestImagePixelValue"), tags.get("LargestImagePixelValue")
    return (low, high) if isinstance(low, int) and isinstance(high, int) and low < high else None


def open_image(data: bytes) -> Image:
    storage = Storage(read_header(data))
    field, tags = BitField(storage), storage.header.tags
    cells = Frames("dicom", [storage.shape[:2]] * storage.count, storage.cell, storage.cells)
    model = _MODELS.get(tags.get("PhotometricInterpretation"))
    return Image(
        "dicom",
        cells.map(field.values, field.dtype),
        bits=field.bits,
        channels=storage.shape[2],
        lossy=storage.lossy or tags.get("LossyImageCompression") == "01",
        palette=model == "indexed",
        patient=str(tags.get("PatientID") or "") or None,
        unused=cells.map(field.unused, storage.cell) if field.spare else (),
        model=model,
        halved_chroma=storage.halved_chroma,
        reserved=Reserved(bounds=_declared_bounds(storage)),
    )
