"""A scan's report as one self-contained page."""

import base64
import collections
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
import numpy as np
import PIL.Image

from redjax.report.table import printable

_ORDER = ("stego", "unsure", "error", "clean")
_MAPPED_FILES = 100
_PICTURE_SIDE = 256
# A map is at full brightness where this share of the elements is thought to be changed.
_FULL_SCALE = 0.3


def _data_url(pixels: np.ndarray) -> str:
    picture, output = PIL.Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    picture.save(output, "PNG")
    return "data:image/png;base64," + base64.b64encode(output.getvalue()).decode()


def _pictures(changes: np.ndarray, frame: np.ndarray, pixels: bool) -> dict[str, str]:
    colours = matplotlib.colormaps["inferno"](np.sqrt(changes / _FULL_SCALE), bytes=True)
    pictures = {"likely changes": _data_url(colours[..., :3])}
    if pixels:
        stretched = (frame - frame.min()) * np.float32(255 / max(np.ptp(frame), 1))
        pictures["image"] = _data_url(stretched.astype(np.uint8))
    return pictures


def scan_report(
    results: Sequence[Mapping[str, Any]],
    statements: Sequence[str],
    maps: Callable[[Any], Any],
    pixels: bool,
) -> bytes:
    """The page, with the most suspect files first.

    Args:
        results: A scan's results.
        statements: What each model's calibration supports.
        maps: From a result to its map of changes and its first frame, or None.
        pixels: Show the frames too.
    """
    groups = collections.defaultdict(list)
    for result in sorted(results, key=lambda result: -(result["score"] or 0)):
        groups[result["verdict"]].append(dict(result))
    for result in groups["stego"][:_MAPPED_FILES]:
        if found := maps(result):
            result["pictures"] = _pictures(found[0], found[1], pixels)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("redjax.report", "."), autoescape=True
    )
    environment.filters["printable"] = printable
    page = environment.get_template("scan.html").render(
        groups={verdict: groups[verdict] for verdict in _ORDER},
        total=len(results),
        statements=statements,
        mapped=_MAPPED_FILES,
        full_scale=_FULL_SCALE,
    )
    return page.encode()
