"""The detectors, by name."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from jax.typing import DTypeLike

from redjax.core.config import choose, require
from redjax.core.precision import compute_dtype
from redjax.detect.detector import Detector
from redjax.detect.features.detectors import DCTR, PSRM, SRM, MaxSRMd2
from redjax.detect.inference.networks import NetworkDetector
from redjax.detect.models.base import Network
from redjax.detect.models.cvt import CVT
from redjax.detect.models.lite import REDNetLite
from redjax.detect.models.phase_aware import PhaseAwareNet
from redjax.detect.models.rednet import REDNet
from redjax.detect.models.ucnet import UCNet
from redjax.detect.models.yenet import YeNet
from redjax.stego.methods import find_embedder


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The `model.*` keys of a detector. `REDNet`, `REDNetLite` and `MaxSRMd2` describe them."""

    name: str = "rednet"
    siem: bool = True
    instance_norm: bool = True
    sidm: bool = True
    highpass: bool = False
    width: float = 1.0
    heads: int = 1
    epsilon: float = 1e-5
    remat: bool = False
    method: str | None = None
    payload: float | None = None

    def __post_init__(self) -> None:
        choose(DETECTORS, self.name, "model.name", plugins=True)
        require(0 < self.width <= 8, "model.width", self.width, "above 0 and at most 8")
        require(1 <= self.heads <= 64, "model.heads", self.heads, "from 1 to 64")
        require(0 < self.epsilon <= 1e12, "model.epsilon", self.epsilon, "above 0")
        if self.method and self.payload is not None:
            domain = find_embedder(self.method, self.payload).domain
            require(domain == "spatial", "model.method", self.method, "a spatial method")

    def reads(self, field: str) -> bool:
        """Whether the named detector depends on this field."""
        if field == "epsilon" and not self.instance_norm:
            return False
        return field == "name" or field in DETECTORS[self.name].fields

    def detector(self, precision: str = "float32") -> Detector:
        return DETECTORS[self.name].make(self, compute_dtype(precision))

    def build(self, precision: str = "float32") -> Network:
        """The Flax module, of a detector that is a network."""
        return self.detector(precision).module


class Listing(NamedTuple):
    """How to make a detector, and the fields of `ModelConfig` on which it depends."""

    make: Callable[[ModelConfig, DTypeLike], Detector]
    fields: tuple[str, ...] = ()


def network(kind: Callable[..., Network], *fields: str, **fixed: object) -> Listing:
    """List a network that takes `width`, `dtype` and these further fields."""

    def make(config: ModelConfig, dtype: DTypeLike) -> Detector:
        chosen = {field: getattr(config, field) for field in ("width", *fields)}
        return NetworkDetector(kind(dtype=dtype, **chosen, **fixed))

    return Listing(make, ("width", *fields))


DETECTORS: dict[str, Listing] = {
    "rednet": network(REDNet, "siem", "instance_norm", "sidm", "highpass", "epsilon", "remat"),
    "rednet_lite": network(REDNetLite, "heads"),
    "srnet": network(REDNet, "highpass", "remat", siem=False, instance_norm=False, sidm=False),
    "yenet": network(YeNet),
    "pnet": network(PhaseAwareNet, separate=True),
    "vnet": network(PhaseAwareNet, separate=False),
    "ucnet": network(UCNet),
    "cvt": network(CVT),
    "srm": Listing(lambda *_: SRM()),
    "srmq1": Listing(lambda *_: SRM(steps=("q1",))),
    "maxsrmd2": Listing(
        lambda c, _: MaxSRMd2(c.method or "suniward", c.payload or 0.4), ("method", "payload")
    ),
    "psrm": Listing(lambda c, _: PSRM(c.width), ("width",)),
    "dctr": Listing(lambda *_: DCTR()),
}
