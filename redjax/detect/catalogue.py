"""The detectors, by name."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jax.typing import DTypeLike

from redjax.core.config import choose, require
from redjax.detect.features.detectors import DCTR, PSRM, SRM, MaxSRMd2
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

    def build(self, precision: str = "float32") -> Network:
        return DETECTORS[self.name](self, jnp.dtype(precision))


def _rednet(c: ModelConfig, dtype: DTypeLike) -> REDNet:
    return REDNet(c.width, dtype, c.siem, c.instance_norm, c.sidm, c.highpass, c.epsilon, c.remat)


DETECTORS: dict[str, Callable[[ModelConfig, DTypeLike], Network]] = {
    "rednet": _rednet,
    "rednet_lite": lambda c, dtype: REDNetLite(c.width, dtype, c.heads),
    "srnet": lambda c, dtype: _rednet(c, dtype).clone(siem=False, instance_norm=False, sidm=False),
    "yenet": lambda c, dtype: YeNet(c.width, dtype),
    "pnet": lambda c, dtype: PhaseAwareNet(c.width, dtype, separate=True),
    "vnet": lambda c, dtype: PhaseAwareNet(c.width, dtype, separate=False),
    "ucnet": lambda c, dtype: UCNet(c.width, dtype),
    "cvt": lambda c, dtype: CVT(c.width, dtype),
    "srm": lambda c, _: SRM(),
    "srmq1": lambda c, _: SRM(steps=("q1",)),
    "maxsrmd2": lambda c, _: MaxSRMd2(method=c.method or "suniward", payload=c.payload or 0.4),
    "psrm": lambda c, _: PSRM(c.width),
    "dctr": lambda c, _: DCTR(),
}
