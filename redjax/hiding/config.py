"""The keys of a hiding run."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jax.typing import DTypeLike

from redjax.core.config import choose, require
from redjax.data.config import DataConfig
from redjax.engine.config import TrainConfig
from redjax.engine.task import Variables
from redjax.hiding.codec.containers import Codec
from redjax.hiding.codec.system import System
from redjax.hiding.format.profiles import PROFILES
from redjax.hiding.networks.baluja import Baluja
from redjax.hiding.networks.direct import Direct
from redjax.hiding.networks.invertible import Invertible
from redjax.hiding.networks.paper import Arrangement, PaperSystem
from redjax.hiding.training.attacks import ATTACKS

DIRECT: dict[str, Callable[["HidingModelConfig", DTypeLike], Direct]] = {
    "dra_paper": lambda c, dtype: PaperSystem(c.width, c.dense, c.dra, c.layout, dtype, c.remat),
    "baluja": lambda c, dtype: Baluja(c.width, dtype),
    "invertible": lambda c, dtype: Invertible(c.width, c.blocks, c.wavelet, dtype),
}


@dataclasses.dataclass(frozen=True)
class HidingModelConfig:
    """The `model.*` keys. Each system says which of them it uses."""

    name: str = "dra"
    width: int = 64
    dense: bool = True
    dra: bool = True
    layout: Arrangement = "aligned"
    psnr: float = 41.5
    learned: bool = True
    blocks: int = 16
    wavelet: bool = True
    remat: bool = False

    def __post_init__(self) -> None:
        choose(dict.fromkeys([*PROFILES, *DIRECT]), self.name, "model.name")
        require(2 <= self.width <= 512, "model.width", self.width, "from 2 to 512")
        require(1 <= self.blocks <= 64, "model.blocks", self.blocks, "from 1 to 64")
        require(25 <= self.psnr <= 50, "model.psnr", self.psnr, "from 25 to 50")

    def build(self, precision: str = "float32") -> System | Direct:
        dtype = jnp.dtype(precision)
        if self.name in DIRECT:
            return DIRECT[self.name](self, dtype)
        profile = PROFILES[self.name]
        return System(profile, self.psnr, self.width, self.dense, self.dra, self.learned, dtype)

    def codec(self, variables: Variables, precision: str = "float32") -> Codec:
        """What hides and reveals pictures of any size with these weights."""
        return Codec(self.build(precision), variables)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class HidingConfig(TrainConfig):
    """Training a hiding model.

    Attributes:
        crop: The side of the squares that training cuts from each image.
        attacks: The steps take these in turn. Name one twice to weigh it more.
    """

    task: str = "hiding"
    crop: int = 256
    attacks: list[str] = dataclasses.field(default_factory=lambda: ["clean"])
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    model: HidingModelConfig = dataclasses.field(default_factory=HidingModelConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = 32 if self.model.name in DIRECT else 128
        fits = self.crop >= smallest and self.crop % 16 == 0
        require(fits, "crop", self.crop, f"a multiple of 16, from {smallest}")
        for name in self.attacks or [""]:
            choose(ATTACKS, name, "attack")
