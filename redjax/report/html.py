"""A scan's report as one self-contained page."""

import base64
import collections
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
import numpy as np
import PIL.Image

from redjax.report.rows import Result, amount
from redjax.report.table import printable

_ORDER = ("stego", "unsure", "error", "clean")
_PICTURE_SIDE = 256
# Embedders follow edges, so a fine map would show a face or a burnt-in name. One of at most so
# many cells a side shows neither.
COARSE_CELLS = 8
# A map is at full brightness where this share of the elements is thought to be changed.
_FULL_SCALE = 0.3


class Map(NamedTuple):
    """The probability [H, W] of a change in each part of a plane, and that plane's frame."""

    changes: np.ndarray
    frame: np.ndarray


def _data_url(picture: PIL.Image.Image) -> str:
    output = io.BytesIO()
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    picture.save(output, "PNG")
    return "data:image/png;base64," + base64.b64encode(output.getvalue()).decode()


def pictures(found: Map, pixels: bool) -> dict[str, str]:
    """Data URLs by their captions. With `pixels`, the map is fine and the frame is shown too."""
    import matplotlib

    changes, frame = PIL.Image.fromarray(found.changes.astype(np.float32)), found.frame
    if not pixels:
        changes.thumbnail((COARSE_CELLS, COARSE_CELLS), PIL.Image.Resampling.BOX, None)
    colours = matplotlib.colormaps["inferno"](np.sqrt(np.array(changes) / _FULL_SCALE), bytes=True)
    urls = {"likely changes": _data_url(PIL.Image.fromarray(colours[..., :3]))}
    if pixels:
        stretched = (frame - frame.min()) * np.float32(255 / max(np.ptp(frame), 1))
        urls["image"] = _data_url(PIL.Image.fromarray(stretched.astype(np.uint8)))
    return urls


def _by_reason(results: Sequence[Result]) -> list[tuple[str, list[Result]]]:
    """Groups with their titles, the largest first. A reason's first sentence is its cause."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[re.sub(r"plane \d+ of \d+", "one plane", result["reason"].split(". ")[0])].append(
            result
        )
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def scan_report(
    results: Sequence[Result],
    notes: Sequence[str],
    maps: Mapping[str, Mapping[str, str]],
    finished: bool,
) -> bytes:
    """The page, with the most suspect files first. It filters with style rules, and has no script.

    Args:
        results: A scan's rows.
        notes: Sentences on the scan: its counts, its version and its models.
        maps: The `pictures` of some files, by path.
        finished: Whether the scan reached its last file.
    """
    groups: dict[str, list[Result]] = {verdict: [] for verdict in _ORDER}
    for result in sorted(results, key=lambda result: -(result["score"] or 0)):
        groups[result["verdict"]].append(result)
    checks = collections.Counter(
        check for result in results for check in {each["check"] for each in result["findings"]}
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("redjax.report", "."), autoescape=True, finalize=_as_text
    )
    page = environment.get_template("scan.html").render(
        groups=groups,
        total=len(results),
        checks=sorted(checks.items()),
        notes=notes,
        maps=maps,
        finished=finished,
        full_scale=_FULL_SCALE,
        by_reason=_by_reason,
        amount=amount,
    )
    return page.encode()


def _as_text(value: object) -> object:
    return printable(value) if type(value) is str else value
