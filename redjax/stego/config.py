"""The `stego.*` keys."""

import dataclasses

from redjax.core.config import require
from redjax.stego.embedder import Domain
from redjax.stego.methods import EMBEDDERS, find_embedder


@dataclasses.dataclass(frozen=True)
class StegoConfig:
    """How stego images are drawn.

    Attributes:
        method: With several, each image gets one of them.
        payload: In bpp, or bpnzAC for JPEG methods. With several, each image gets one of them.
        curriculum: Payloads that training goes through first, in order.
        curriculum_share: The fraction of the steps that those share.
        chroma: Embed in the chrominance of a colour JPEG too, and not in its luminance alone.
        draws: Stego images per cover in an evaluation.
    """

    method: list[str] = dataclasses.field(default_factory=lambda: ["suniward"])
    payload: list[float] = dataclasses.field(default_factory=lambda: [0.4])
    curriculum: list[float] = dataclasses.field(default_factory=list)
    curriculum_share: float = 0.4
    chroma: bool = False
    draws: int = 1

    def __post_init__(self) -> None:
        require(bool(self.payload), "stego.payload", self.payload, "given")
        domains = {find_embedder(method, *self.payload).domain for method in self.method}
        require(len(domains) == 1, "stego.method", self.method, "all spatial or all JPEG methods")
        require(all(p > 0 for p in self.curriculum), "stego.curriculum", self.curriculum, "above 0")
        share = self.curriculum_share
        require(0 <= share < 1, "stego.curriculum_share", share, "a fraction below 1")
        require(self.draws >= 1, "stego.draws", self.draws, "1 or more")

    def curriculum_fault(self, strict: bool) -> str | None:
        """Say why training cannot go through the curriculum as it is written, if it cannot.

        A preset's curriculum serves any method and payload, and training takes what fits of it. So
        unless `strict`, only a stage that no method could carry is a fault.
        """
        capacity = max(EMBEDDERS[method].capacity for method in self.method)
        any_method = max(embedder.capacity for embedder in EMBEDDERS.values())
        low, high = (min(self.payload), capacity) if strict else (0, any_method)
        if all(low <= stage <= high for stage in self.curriculum):
            return None
        return (
            f"each stage must be a payload from {min(self.payload):g}, the final one, to "
            f"{capacity:.3g}, the most that {' or '.join(self.method)} can carry"
        )

    @property
    def domain(self) -> Domain:
        return EMBEDDERS[self.method[0]].domain
