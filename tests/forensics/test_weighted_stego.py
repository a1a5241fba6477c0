import re

import numpy as np
import pytest

from benchmarks.checks_places import tiff
from redjax.data import samples
from redjax.forensics import weighted_stego
from redjax.forensics.findings import Frame
from redjax.io.image import Image
from tests.forensics.looking import findings

CHANGES = {
    "none": lambda x: x,
    "clipped": lambda x: (2.0 * x - 120).clip(0, 255),
    "darkened": lambda x: x * (2 / 3),
    "gamma": lambda x: (255 * (x / 255) ** 0.6).round(),
    "seven bits": lambda x: x & 254 | x >> 7,
    "doubled": lambda x: x.repeat(2, 0).repeat(2, 1),
    "on white": lambda x: np.pad(x, ((90, 90), (90, 90), (0, 0)), constant_values=255),
    "matching": lambda x: (x + np.random.default_rng(0).choice([-1, 0, 0, 1], x.shape)).clip(
        0, 255
    ),
    "one row": lambda x: x[:1],
}


def found(pixels):
    outcomes = weighted_stego.check(Frame(Image("png", [pixels], 8, pixels.shape[-1])))
    return next(outcomes or iter(()), None)


def replaced(pixels, rate):
    return pixels ^ (np.random.default_rng(0).random(pixels.shape) < rate / 2)


@pytest.mark.parametrize("change", CHANGES)
def test_ordinary_processing_is_not_taken_for_replacement(change):
    for name in ("astronaut.png", "camera.png", "coffee.png", "moon.png", "page.png", "rocket.jpg"):
        assert not found(CHANGES[change](samples.picture(name, colour=True)).astype(np.uint8)), name


@pytest.mark.parametrize("payload", [0.2, 0.5, 1])
def test_an_even_change_is_estimated_and_not_put_in_the_smoothest_rows(camera, payload):
    rocket = samples.picture("rocket.jpg", colour=True)
    for picture in (camera[..., None], camera[::-1, :, None], rocket):
        finding = found(replaced(picture, payload))
        assert "rows" not in finding.detail
        assert int(re.search(r"(\d+)%", finding.detail)[1]) / 100 == pytest.approx(
            payload, abs=0.06
        )
        assert 8 * finding.size / picture.size == pytest.approx(payload, abs=0.06)


def test_the_last_rows_of_a_large_picture_and_one_frame_of_many_are_enough(camera):
    large = np.tile(camera.T, (3, 2))[..., None]
    large[-20:] = replaced(large[-20:], 1)
    assert re.search(r"the bottom (19|20|21) rows", found(large).detail)
    part = camera[:256, :256]
    (finding,) = findings(tiff(np.array([part] * 30 + [replaced(part, 0.4)])))
    assert "frame 31" in finding.detail
