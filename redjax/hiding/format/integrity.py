"""Whether the secret is still behind a header that has survived, or would come out as noise."""

import numpy as np

from redjax.hiding.format.layout import Layout

# A second header flips an eighth of the first one's chips, and noise flips none so exactly.
_FLIPPED_SHARE, _CHIP_TOLERANCE = 0.04, 0.3
# Copies with random signs agree this well, in standard deviations, three times in 100,000.
_SIGNIFICANCE = 4
# A small secret has too few copies for that, but they are strong: they correlate at least so well.
_CORRELATION = 0.5
# Slots with a smaller mean square hold rounding alone: the secret is plain mid-grey.
_SILENCE = 0.25
# Copies are compared where less than this share of their blocks is lost.
_MOST_LOST = 0.5


def header_overwritten(received: np.ndarray, chips: np.ndarray) -> bool:
    """Whether another header lies over the `chips` that were sent, as `received` in their units."""
    values = (received * chips)[chips != 0]
    flipped, faded = (np.mean(np.abs(values - at) < _CHIP_TOLERANCE) for at in (-1, 0))
    return bool(flipped > max(_FLIPPED_SHARE, 2 * faded))


def copies_agree(slots: np.ndarray, lost: np.ndarray, layout: Layout) -> bool:
    """Whether the slots [blocks, slots] that were given one value, under random signs, still agree.

    They count as agreeing where a mask has left no two to compare.
    """
    blocks, numbers = np.divmod(layout.copies, slots.shape[1])
    values = slots[blocks, numbers] * np.sign(layout.weight[blocks, numbers])
    kept, (first, second) = lost[blocks] < _MOST_LOST, np.triu_indices(4, 1)
    both = kept[:, first] & kept[:, second]
    if not both.any():
        return True
    a, b = values[:, first][both], values[:, second][both]
    agreement, energy = (a * b).sum(), (a**2 + b**2).sum() / 2
    return bool(
        energy < _SILENCE * len(a)
        or agreement > _CORRELATION * energy
        or agreement > _SIGNIFICANCE * np.linalg.norm(a * b)
    )
