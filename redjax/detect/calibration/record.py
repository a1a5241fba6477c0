"""What a model file stores of its calibration, as JSON."""

from typing import NotRequired, TypedDict

from redjax.stego.embedder import Domain

# The `method` of stego images that no embedder of ours made.
CONTAINERS = "redjax containers"
READY_MADE = "stego images like its ready-made ones"


class StegoScores(TypedDict):
    """The validation images after one embedding, in the order of their covers.

    Attributes:
        payload: 0 where it is not known.
        scores: Log odds.
        noise: As for the covers. Where it is missing, the covers' own holds.
    """

    method: str
    payload: float
    scores: list[float]
    noise: NotRequired[list[float]]


class KnownSources(TypedDict):
    """The clusters of the training planes' `source_mismatch.describe` statistics.

    Attributes:
        spreads: The unit of each statistic.
        centres: The clusters' centres, in those units.
        limit: The distance from the nearest centre beyond which a plane is from another source.
    """

    spreads: list[float]
    centres: list[list[float]]
    limit: float


class CalibrationRecord(TypedDict):
    """A trained detector's scores on its validation images, and what those images were like.

    Attributes:
        bits: The bit depths of the training images.
        side: The median shorter side of the validation images.
        covers: Each cover's log odds.
        noise: Each cover's log energy of the finest noise.
    """

    domain: Domain
    bits: list[int]
    side: int
    covers: list[float]
    noise: list[float]
    stegos: list[StegoScores]
    familiar: KnownSources
