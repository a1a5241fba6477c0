"""The table of walkers."""

from redjax.io import formats
from redjax.io.quiet import quietly
from redjax.io.structure.layout import Layout, Region
from redjax.io.structure.walkers import bitmaps, gif, jpeg, png, webp


def _walk_dicom(layout: Layout) -> None:
    from redjax.io.structure.walkers import dicom  # pydicom takes 0.2 s to import.

    dicom.walk(layout)


def _walk_tiff(layout: Layout) -> None:
    from redjax.io.structure.walkers import tiff

    tiff.walk(layout)


_WALKERS = {
    "bmp": bitmaps.walk_bmp,
    "dicom": _walk_dicom,
    "gif": gif.walk,
    "jpeg": jpeg.walk,
    "netpbm": bitmaps.walk_netpbm,
    "png": png.walk,
    "tiff": _walk_tiff,
    "webp": webp.walk,
}


def regions(data: bytes) -> list[Region]:
    """Regions that cover every byte of a file, in order. Damage gives `unread` ones, not an error.

    A region that is not `picture` may lie within one that is, as a comment lies in its chunk.
    """
    name = "gif" if data.startswith((b"GIF87a", b"GIF89a")) else formats.identify(data)
    if name not in _WALKERS:
        unread = Region(0, len(data), "unread", "a file of this format", data)
        return [unread] if formats.is_image(data) else []
    with quietly():
        return Layout(data).walked(_WALKERS[name], "unexplained", "the image")
