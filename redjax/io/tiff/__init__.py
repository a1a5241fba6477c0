"""TIFF: tifffile reads the tags, and decodes one strip or tile at a time."""

from redjax.io.tiff.reading import open_image, stack_length
from redjax.io.tiff.writing import rewrite

__all__ = ["open_image", "rewrite", "stack_length"]
