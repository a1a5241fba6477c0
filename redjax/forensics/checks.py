"""The table of checks. Their names appear in a scan's `checked` and `findings`."""

from collections.abc import Callable

from redjax.forensics import container, metadata, spare_bits, structure, weighted_stego
from redjax.forensics.findings import File, Frame, Outcomes
from redjax.forensics.low_bits import messages, palette

# Each gives None for a file or frame that it does not apply to.
FILE_CHECKS: dict[str, Callable[[File], Outcomes | None]] = {
    "structure": structure.check,
    "metadata": metadata.check,
    "palette": palette.check,
}
FRAME_CHECKS: dict[str, Callable[[Frame], Outcomes | None]] = {
    "low_bits": messages.check,
    "unused_bits": spare_bits.check_unused,
    "alpha": spare_bits.check_alpha,
    "container": container.check,
    "replaced_bits": weighted_stego.check,
}
