"""From a file to the planes that embedders and detectors work on."""

from typing import NamedTuple

import numpy as np

from redjax.io import jpeg
from redjax.io.image import Image


class Plane(NamedTuple):
    """One channel's pixels [H, W] on 0..peak or, with a `table`, its DCT coefficients.

    `chroma` marks the coefficients of any component but a JPEG's first.
    """

    values: np.ndarray
    peak: int = 255
    table: np.ndarray | None = None
    chroma: bool = False

    def is_blank(self) -> bool:
        """Whether every pixel is the same, or every AC coefficient zero."""
        if self.table is None:
            return bool(self.values.min() == self.values.max())
        return self.nonzero_ac() == 0

    def nonzero_ac(self) -> int:
        return int(np.count_nonzero(self.values) - np.count_nonzero(self.values[::8, ::8]))


def pixel_planes(image: Image) -> list[Plane]:
    return [Plane(values, image.span) for values in image.planes()]


def coefficient_planes(data: bytes) -> list[Plane]:
    """A JPEG file's components, luminance first. Grey that is stored as colour gives one."""
    first, *others = (Plane(values, table=table) for values, table in jpeg.components(data))
    return [first, *(plane._replace(chroma=True) for plane in others if not plane.is_blank())]
