"""A rough estimate of a study's time, from its arithmetic and this machine's matrix rate."""

from typing import Any

from redjax.api.tasks import TASKS, Config
from redjax.bench.cases import image_gigaflops
from redjax.bench.measure import matrix_rate
from redjax.hiding.training.attacks import ROWS
from redjax.studies.plan import Cell

# The share of the matrix rate that a network reaches, and the work for each 256 px image that is
# not its arithmetic, such as embedding and normalising.
_EFFICIENCY, _OTHER_GFLOPS = 0.5, 1.5
_COMPILING_SECONDS, _SCORING_SECONDS = 20, 4


def _images(config: Config, split: str) -> float:
    """A split's size, in planes of 256 px."""
    dataset = TASKS[config.task].covers(config)
    pixels = dataset.cache.shapes.prod(1)
    return sum(pixels[list(item.planes)].sum() for item in dataset.splits[split]) / 256**2


def _gigaflops(cell: Cell, training: bool) -> float:
    config: Any = cell.config
    crop_share = (config.crop / 256) ** 2
    each = image_gigaflops(config, config.crop) / crop_share + _OTHER_GFLOPS
    if training and config.task == "detect" and not config.model.detector().learns_by_steps:
        return 2 * each * (_images(config, "train") + _images(config, "val"))
    if training:
        validating = 2 * _images(config, "val") * -(-config.steps // config.validate_every)
        validating *= crop_share / 3 if config.task == "hiding" else 1
        return each * (3 * config.steps * config.batch_size * crop_share + validating)
    scored: Any = cell.scored
    if config.task == "detect":
        return each * _images(scored, "test") * (1 + scored.stego.draws)
    rows = [row for row in ROWS if {"all", row} & set(scored.scored_attacks)]
    attacks = 2 + sum(len(ROWS[row][1]) for row in rows)
    return each * attacks * _images(scored, "test") / 3


def seconds(cell: Cell, training: bool) -> float:
    """To train a cell's model, or to score it. It is good to within a factor of about two."""
    waiting = _COMPILING_SECONDS if training else _SCORING_SECONDS
    return waiting + _gigaflops(cell, training) / (_EFFICIENCY * matrix_rate("float32"))
