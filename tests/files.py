"""Files for tests, written by libraries that the product does not use for it."""

import io
import os
import tracemalloc
from pathlib import Path

import numpy as np
import PIL.Image
import png
import pydicom
import pytest

from redjax.core.config import ADDED
from redjax.detect.catalogue import DETECTORS
from redjax.io import formats
from redjax.stego.methods import EMBEDDERS

ROOT = Path(__file__).parents[1]
# The public test files and reference outputs that CONTRIBUTING.md describes.
DATA = Path(os.environ.get("REDJAX_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="REDJAX_TEST_DATA is not set")

TINY = {
    "model.width": 0.06,
    "steps": 6,
    "batch_size": 8,
    "crop": 32,
    "log_every": 1,
    "validate_every": 3,
    "stego.curriculum": [],
}


def forget_plugins():
    for name in ADDED:
        DETECTORS.pop(name, None)
        EMBEDDERS.pop(name, None)
    ADDED.clear()


def words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path, **options)
    return path


def load(path):
    with PIL.Image.open(path) as file:
        return np.array(file)


def png_bytes(pixels, bits, **options):
    h, w, c = pixels.shape
    output = io.BytesIO()
    writer = png.Writer(w, h, greyscale=c < 3, alpha=c % 2 == 0, bitdepth=bits, **options)
    writer.write(output, pixels.reshape(h, -1).tolist())
    return output.getvalue()


def dicom(pixels, bits=12, patient="p1", photometric=None, syntax=None):
    """A data set of frames [F, H, W] or [F, H, W, 3]."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.PatientID, dataset.PatientName = patient, "Hidden^Name"
    photometric = photometric or ("RGB" if pixels.ndim == 4 else "MONOCHROME2")
    dataset.set_pixel_data(pixels[0] if len(pixels) == 1 else pixels, photometric, bits)
    if syntax:
        dataset.compress(syntax)
    return dataset


def save_dicom(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def dicom_bytes(dataset):
    pydicom.dcmwrite(output := io.BytesIO(), dataset, enforce_file_format=True)
    return output.getvalue()


def noise(shape, bits, signed=False):
    low = -(2 ** (bits - 1)) if signed else 0
    dtype = f"{'i' if signed else 'u'}{1 if bits <= 8 else 2}"
    return np.random.default_rng(0).integers(low, low + 2**bits, shape).astype(dtype)


def rewritten(data, frames):
    """The product's copy of a file, with other frames [F, H, W, C]."""
    return formats.rewrite_frames(data, frames.__getitem__)


def peak_bytes(function):
    """The most memory that Python and NumPy hold at once during a call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
