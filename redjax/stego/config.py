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
        draws: Stego images per cover in an evaluation.
    """

    method: list[str] = dataclasses.field(default_factory=lambda: ["suniward"])
    payload: list[float] = dataclasses.field(default_factory=lambda: [0.4])
    curriculum: list[float] = dataclasses.field(default_factory=list)
    curriculum_share: float = 0.4
    draws: int = 1

    def __post_init__(self) -> None:
        require(bool(self.payload), "stego.payload", self.payload, "given")
        domains = {find_embedder(method, *self.payload).domain for method in self.method}
        require(len(domains) == 1, "stego.method", self.method, "all spatial or all JPEG methods")
        require(all(p > 0 for p in self.curriculum), "stego.curriculum", self.curriculum, "above 0")
        share = self.curriculum_share
        require(0 <= share < 1, "stego.curriculum_share", share, "a fraction below 1")
        require(self.draws >= 1, "stego.draws", self.draws, "1 or more")

    @property
    def domain(self) -> Domain:
        return EMBEDDERS[self.method[0]].domain
