"""Data in bits that no viewer shows: those outside DICOM's Bits Stored, and nearly opaque alpha."""

import numpy as np

from redjax.forensics.findings import Finding, Frame, Outcomes

# Of the marked samples in a drawing, such as an undeclared overlay, nearly all have a marked
# neighbour on the right or below. In random bits three quarters do. This lies between the two.
_DRAWN = 0.9
# Six random bytes set this many bits. Fewer may be a few stray pixels.
_FEWEST_MARKS = 24
# An alpha plane that stays within its top sixteenth looks opaque.
_ALPHA_BITS = 4


def _holds_data(marks: np.ndarray) -> bool:
    """Whether a bit plane [H, W, ...] is scattered like data, and not constant or drawn."""
    return any(
        plane.sum() >= _FEWEST_MARKS
        and (plane[:-1, :-1] & ~plane[1:, :-1] & ~plane[:-1, 1:]).sum() > (1 - _DRAWN) * plane.sum()
        for plane in (marks, ~marks)
    )


def _scattered(values: np.ndarray, bits: int, place: str) -> Outcomes:
    """A finding if any of the lowest `bits` planes holds data, with all such planes as its data."""
    varying = int(np.bitwise_or.reduce(values, None) & ~np.bitwise_and.reduce(values, None))
    planes = {bit: values >> bit & 1 == 1 for bit in reversed(range(bits)) if varying >> bit & 1}
    if used := {bit: plane for bit, plane in planes.items() if _holds_data(plane)}:
        data = np.packbits(np.stack(list(used.values()), -1)).tobytes()
        names = f"bit{'s' * (len(used) > 1)} {', '.join(map(str, sorted(used)))}"
        yield Finding(f"data in {names} of {place}", "data", size=len(data), data=data)


def check_unused(frame: Frame) -> Outcomes | None:
    image = frame.image
    if not image.unused:
        return None
    cells = image.unused[0]
    return _scattered(cells, 8 * cells.itemsize, f"values that use only {image.bits} bits")


def check_alpha(frame: Frame) -> Outcomes | None:
    image = frame.image
    alpha = image.frames[0][..., image.channels :]
    if not alpha.size or alpha.dtype.kind != "u":
        return None
    looks_opaque = alpha.min() >= image.span * 15 // 16
    return _scattered(alpha, _ALPHA_BITS * looks_opaque, "an alpha plane that looks opaque")
