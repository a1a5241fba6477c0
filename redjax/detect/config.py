"""The keys of a detection run."""

import dataclasses

from redjax.core.config import require
from redjax.data.config import DataConfig
from redjax.detect.catalogue import ModelConfig
from redjax.engine.config import TrainConfig
from redjax.stego.config import StegoConfig

SMALLEST_SIDE = 32


@dataclasses.dataclass(frozen=True)
class DetectConfig(TrainConfig):
    """Training a detector.

    Attributes:
        crop: The side of the squares that training cuts from each image, or the network's smallest.
        map_weight: On the loss of the map of changes, for a network that gives one.
        containers: The share of the stego images that are containers of a hiding model.
        container_models: Those hiding models: names, runs or files. Each image gets one of them.
        refit: After training, fit `rednet_lite`'s verdict to whole images.
        refit_hidden: Give that fit a hidden layer, for a mixture of sources or embedders.
        calibrate: After training, set the threshold and the rest that `scan` needs.
    """

    task: str = "detect"
    crop: int = 64
    map_weight: float = 20.0
    containers: float = 0.0
    container_models: list[str] = dataclasses.field(
        default_factory=lambda: ["dra_robust", "dra", "dra"]
    )
    refit: bool = False
    refit_hidden: bool = False
    calibrate: bool = True
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    stego: StegoConfig = dataclasses.field(default_factory=StegoConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = self.crop >= SMALLEST_SIDE and self.crop % 8 == 0
        require(fits, "crop", self.crop, f"a multiple of 8, from {SMALLEST_SIDE}")
        require(self.map_weight >= 0, "map_weight", self.map_weight, "0 or more")
        possible = self.containers == 0 or (
            0 < self.containers <= 1 and self.stego.domain == "spatial"
        )
        require(possible, "containers", self.containers, "from 0 to 1, and 0 with a JPEG method")
        require(bool(self.container_models), "container_models", self.container_models, "given")
        detector, stego = self.model.detector(), self.stego
        wanted = (
            f"a {'spatial' if stego.domain == 'jpeg' else 'jpeg'} method, for {self.model.name}"
        )
        require(detector.suits(stego.domain == "jpeg"), "stego.method", stego.method, wanted)
        if self.model.reads("method"):
            # What maxSRMd2 assumes is fixed here, so that scoring another payload does not change it.
            method = self.model.method or stego.method[0]
            payload = self.model.payload or stego.payload[len(stego.payload) // 2]
            assumed = dataclasses.replace(self.model, method=method, payload=payload)
            object.__setattr__(self, "model", assumed)
        object.__setattr__(self, "crop", max(self.crop, detector.smallest))
