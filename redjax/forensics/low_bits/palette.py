"""Messages in the low bits of a palette's colours, and of a GIF's first frame."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.GifImagePlugin

from redjax.forensics.findings import File, Outcomes
from redjax.forensics.low_bits import messages
from redjax.io.image import check_size
from redjax.io.structure.layout import PALETTE, Region


def _gif_indices(data: bytes) -> np.ndarray | None:
    try:
        with PIL.GifImagePlugin.GifImageFile(io.BytesIO(data)) as picture:
            check_size(picture.height, picture.width)
            return np.atleast_3d(np.asarray(picture))
    except Exception:  # The structure check reports a damaged file.
        return None


def _find(data: bytes, palettes: Sequence[Region]) -> Outcomes:
    # A BMP's colours have a fourth byte.
    channels = 4 if data.startswith(b"BM") and data[14] != 12 else 3
    for palette in palettes[:1]:
        values = np.frombuffer(palette.content, np.uint8)
        if len(values) >= channels:
            colours = values[: len(values) // channels * channels].reshape(1, -1, channels)
            yield from messages.find(colours, 8, ", of the palette")
    if data.startswith(b"GIF8") and (indices := _gif_indices(data)) is not None and indices.size:
        yield from messages.find(indices, 8, ", of the palette indices")


def check(file: File) -> Outcomes | None:
    palettes = [region for region in file.regions if region.name == PALETTE]
    return _find(file.data, palettes) if palettes or file.data.startswith(b"GIF8") else None
