import re

import numpy as np
import pytest

import redjax
from redjax.data import samples
from redjax.forensics.weighted_stego import replaced_bits
from redjax.io.image import Image

CHANGES = {
    "none": lambda x: x,
    "clipped": lambda x: (2.0 * x - 120).clip(0, 255),
    "darkened": lambda x: x * (2 / 3),
    "gamma": lambda x: (255 * (x / 255) ** 0.6).round(),
    "seven bits": lambda x: x & 254 | x >> 7,
    "doubled": lambda x: x.repeat(2, 0).repeat(2, 1),
    "on white": lambda x: np.pad(x, ((90, 90), (90, 90), (0, 0)), constant_values=255),
    "matching": lambda x: redjax.embed(x[:256, :256], "lsbm", 1),
    "one row": lambda x: x[:1],
}


def found(*frames):
    return replaced_bits(Image("png", frames, 8, frames[0].shape[-1]))


@pytest.mark.parametrize("change", CHANGES)
def test_ordinary_processing_is_not_taken_for_replacement(change):
    for name in ("astronaut.png", "camera.png", "coffee.png", "moon.png", "page.png", "rocket.jpg"):
        assert not found(CHANGES[change](samples.picture(name, colour=True)).astype(np.uint8)), name


@pytest.mark.parametrize("payload", [0.2, 0.5, 1])
def test_the_share_of_replaced_bits_is_estimated(camera, payload):
    _, reason = found(redjax.embed(camera, "lsbr", payload)[..., None])
    assert int(re.search(r"(\d+)%", reason)[1]) / 100 == pytest.approx(payload, abs=0.06)


def test_the_last_rows_of_a_large_picture_and_one_frame_of_many_are_enough(camera):
    large = np.tile(camera.T, (3, 2))[..., None]
    large[-20:] = redjax.embed(large[-20:], "lsbr", 1)
    assert re.search(r"the bottom (19|20|21) rows", found(large)[1])
    frames = [camera[..., None]] * 30 + [redjax.embed(camera, "lsbr", 0.4)[..., None]]
    assert "frame 31" in found(*frames)[1]
