"""A DICOM frame as a viewer shows it (PS3.3, C.11)."""

import numpy as np
import pydicom
from pydicom import pixels

from redjax.io.dicom.header import read_header


def _for_first_frame(tags: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """Enhanced files keep a frame's rescaling and window in a functional group."""
    for name in "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence":
        if (groups := tags.get(name)) and (items := groups[0].get(sequence)):
            tags.update(items[0])
            break
    return tags


def _tags(data: bytes) -> pydicom.Dataset:
    header = read_header(data)
    tags = header.tags
    tags.file_meta = pydicom.FileMetaDataset()
    tags.file_meta.TransferSyntaxUID = header.syntax
    return _for_first_frame(
        _for_first_frame(tags, "PixelValueTransformationSequence"), "FrameVOILUTSequence"
    )


def looked_up(data: bytes, indices: np.ndarray) -> np.ndarray:
    """The uint8 or uint16 colours [H, W, 3] of a PALETTE COLOR frame's indices [H, W]."""
    return pixels.apply_color_lut(indices, _tags(data))[..., :3]


def windowed(data: bytes, values: np.ndarray) -> np.ndarray | None:
    """Grey stored values as float32 on 0..1, after the file's rescaling and its first window.

    None if it has no window.
    """
    tags = _tags(data)
    scaled = pixels.apply_modality_lut(values, tags)
    if tags.get("VOILUTSequence"):
        depth = tags.VOILUTSequence[0].LUTDescriptor[2]
        shown = pixels.apply_voi(np.round(scaled).astype(np.int32), tags)
        return shown.astype(np.float32) / ((1 << depth) - 1)
    if tags.get("WindowCenter") is None or tags.get("WindowWidth") is None:
        return None
    centre, width = (float(np.ravel(each)[0]) for each in (tags.WindowCenter, tags.WindowWidth))
    if width <= 0:
        return None
    function, offset = tags.get("VOILUTFunction"), scaled.astype(np.float32) - centre
    if function == "SIGMOID":
        return (1 + np.tanh(2 * offset / width)) / 2
    ramp = offset / width if function == "LINEAR_EXACT" else (offset + 0.5) / max(width - 1, 1e-6)
    return np.clip(ramp + 0.5, 0, 1)
