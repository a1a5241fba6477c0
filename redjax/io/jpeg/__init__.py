"""JPEG: pixels, and quantised coefficients (laid out as in `ops.dct`)."""

from redjax.io.jpeg.markers import segments
from redjax.io.jpeg.reading import (
    Component,
    components,
    compress,
    decode,
    open_image,
    standard_tables,
)
from redjax.io.jpeg.writing import rewrite, with_coefficients

__all__ = [
    "Component",
    "components",
    "compress",
    "decode",
    "open_image",
    "rewrite",
    "segments",
    "standard_tables",
    "with_coefficients",
]
