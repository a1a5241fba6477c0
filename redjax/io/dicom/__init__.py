"""DICOM: pydicom reads the tags, and the frames are decoded here, one at a time."""

from redjax.io.dicom.pixels import open_image
from redjax.io.dicom.writing import rewrite

__all__ = ["open_image", "rewrite"]
