"""Real pictures that come inside the scikit-image and PyWavelets wheels, cut into tiles."""

import importlib.resources
from collections.abc import Iterator

import numpy as np
import PIL.Image
import pywt.data

TILE = 128
# Each picture is in one split only.
_PICTURES = {
    "train": "astronaut.png brick.png cell.png coffee.png ihc.png moon.png motorcycle_left.png "
    "page.png aero",
    "val": "chelsea.png coins.png clock_motion.png",
    "test": "camera.png rocket.jpg ascent",
}


def picture(name: str, colour: bool = False) -> np.ndarray:
    """One picture, as uint8 [H, W, C]."""
    if "." in name:
        with (importlib.resources.files("skimage") / "data" / name).open("rb") as file:
            image = PIL.Image.open(file).copy()
    else:
        image = PIL.Image.fromarray(getattr(pywt.data, name)())
    return np.atleast_3d(np.array(image.convert("RGB" if colour else "L")))


def tiles(colour: bool) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each tile's name, its picture's name and its pixels."""
    for split, names in _PICTURES.items():
        for name in names.split():
            pixels = picture(name, colour)
            for row, column in np.ndindex(pixels.shape[0] // TILE, pixels.shape[1] // TILE):
                tile = pixels[row * TILE :, column * TILE :][:TILE, :TILE]
                yield f"{split}/{name}/{row}-{column}", name, tile
