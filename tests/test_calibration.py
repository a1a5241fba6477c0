import numpy as np
import pytest

from redjax.detect.calibration.thresholds import Calibration
from redjax.detect.inference.scoring import pooled
from redjax.detect.inference.tiles import places


def stored(covers, **shifts):
    stegos = [
        {"method": name, "payload": 0.4, "scores": covers + shift} for name, shift in shifts.items()
    ]
    return {
        "domain": "spatial",
        "covers": covers,
        "stegos": stegos,
        "noise": np.linspace(0, 1, len(covers)),
    }


def test_the_threshold_gives_the_rate_and_its_interval_covers_the_truth():
    draws = np.random.default_rng(0).random((1000, 199))
    calibrations = [Calibration(stored(covers, hill=1), 0.02, "m") for covers in draws]
    rates = np.array([1 - calibration.threshold(0) for calibration in calibrations])
    assert rates.mean() == pytest.approx(0.02, rel=0.05)
    assert "0.55% to 4.34%" in calibrations[0].statement
    assert ((rates > 0.0055) & (rates < 0.0434)).mean() == pytest.approx(0.95, abs=0.02)


def test_noisy_images_get_no_more_than_their_share_of_false_alarms():
    spreads = np.repeat([1, 2, 4], 199)
    draws = np.random.default_rng(0).random((500, len(spreads))) * spreads
    calibrations = [Calibration(stored(covers, hill=1), 0.02, "m") for covers in draws]
    rates = [1 - calibration.threshold([0, 0.5, 1]) / [1, 2, 4] for calibration in calibrations]
    np.testing.assert_allclose(np.mean(rates, 0), 0.02, rtol=0.1)
    assert "in each band at 0.55% to 4.34%" in calibrations[0].statement


def test_a_stego_image_is_held_to_the_threshold_for_its_own_noise():
    record = stored(np.repeat([0, 5], 100), hill=1)
    assert Calibration(record, 0.01, "m").detection_rate == 1
    record["stegos"][0]["noise"] = np.ones(200)
    assert Calibration(record, 0.01, "m").detection_rate == 0.5


def test_a_rate_that_the_images_cannot_support_is_refused():
    Calibration(stored(np.arange(99.0), hill=1), 0.01, "m")
    with pytest.raises(
        ValueError, match="at least 99 clean validation images, and the model m has 98"
    ):
        Calibration(stored(np.arange(98.0), hill=1), 0.01, "m")


def test_reach_is_judged_on_images_of_similar_noise():
    calibration = Calibration(stored(np.zeros(200), lsbr=1, hill=np.repeat([1, 0], 100)), 0.01, "m")
    assert calibration.reach(0.1) == "lsbr, hill from 0.4 bpp"
    assert calibration.reach(0.9) == "lsbr from 0.4 bpp; but not hill"


def test_more_frames_raise_no_more_alarms_and_one_stego_frame_still_shows():
    clean = np.random.default_rng(0).normal(-8, 4, (3000, 50))  # Calibrated log odds.
    threshold = np.quantile(clean, 0.99)
    assert np.mean([pooled(frames) > threshold for frames in clean]) <= 0.03
    assert pooled(np.append(clean[0], 12)) > threshold


@pytest.mark.parametrize("shape", [(32, 45), (256, 256), (299, 299), (130, 900), (1027, 1500)])
def test_tiles_cover_a_plane_on_the_jpeg_grid(shape):
    covered = np.zeros(shape, bool)
    for rows, columns in places(shape):
        assert rows.start % 8 == columns.start % 8 == 0
        assert covered[rows, columns].shape == (rows.stop - rows.start,) * 2
        covered[rows, columns] = True
    assert covered[: shape[0] // 8 * 8, : shape[1] // 8 * 8].all()
