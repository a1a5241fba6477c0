import itertools

import jax
import numpy as np
import pytest
import scipy.io
import scipy.signal

import redjax
from benchmarks.sealwatch_peer import sealwatch
from redjax.detect.catalogue import ModelConfig
from redjax.detect.features import dctr, ensemble, psrm, srm
from redjax.detect.features.submodels import groups
from redjax.io import jpeg
from redjax.ops import dct
from tests.files import DATA, needs_data, words


@pytest.fixture(scope="module")
def picture(camera):
    return camera[150:214, 200:264]


def test_srm_matches_sealwatch(picture):
    ours, theirs = srm.submodels(picture), sealwatch.srm.extract(picture)
    assert ours.keys() == theirs.keys()
    for name, wanted in theirs.items():
        np.testing.assert_allclose(ours[name], wanted, atol=1e-6, err_msg=name)


def test_maxsrm_with_a_flat_map_is_srm_and_a_weight_of_zero_hides_a_region(picture):
    flat = srm.features(picture, np.full(picture.shape, 0.25, np.float32))
    np.testing.assert_allclose(flat, srm.features(picture), atol=1e-6)
    weights, changed = np.zeros(picture.shape, np.float32), picture.copy()
    weights[:20], changed[30:] = 1, 0
    np.testing.assert_array_equal(srm.features(picture, weights), srm.features(changed, weights))


def test_the_d2_scan_matches_a_plain_count(picture):
    x, weights = picture.astype(int), np.random.default_rng(0).random(picture.shape, np.float32)
    ours = srm.submodels(picture, weights, ("q1",), srm.D2)["s1_spam14hv_q1"]
    right, up = (
        (x[1:-1, 2:] - x[1:-1, 1:-1]).clip(-2, 2),
        (x[:-2, 1:-1] - x[1:-1, 1:-1]).clip(-2, 2),
    )

    def share_of_zeros(residual, chances):
        zeros = total = 0
        for i, j, run in itertools.product(range(61), range(59), srm.D2):
            places = tuple((np.array(run) + np.array([i, j])).T)
            total += chances[places].max()
            zeros += chances[places].max() * (not residual[places].any())
        return zeros / total

    inner = weights[1:-1, 1:-1]
    assert ours[0] == pytest.approx(
        share_of_zeros(right, inner) + share_of_zeros(up.T, inner.T), 1e-4
    )


def test_psrm_matches_a_plain_projection(picture):
    features = psrm.features(picture, 1)
    number = [group.submodel for group in groups()].index("s2_minmax21")
    x, kernels = picture.astype(float), psrm.kernels(1)[number, :, :, 0]
    both = np.diff(x, 2, 0)[:, 1:-1] / 2, np.diff(x, 2, 1)[1:-1] / 2
    counts = [
        np.histogram(scipy.signal.correlate2d(r, k, "valid"), np.arange(-3, 4) - 1e-9)[0] / 55**2
        for r in (np.minimum(*both), -np.maximum(*both))
        for flip in np.moveaxis(kernels, -1, 0)
        for k in (flip, flip.T)
    ]
    row = sum(not group.is_linear for group in groups()[:number])
    np.testing.assert_allclose(features[6 * row :][:6], np.sum(counts, 0) / 4, atol=2e-3)


def test_dctr_matches_sealwatch(picture):
    coefficients, table = jpeg.components(jpeg.compress(picture[:, :56], 85))[0]
    pixels = dct.decompress(coefficients, table)
    wanted = sealwatch.tools.flatten(sealwatch.dctr.extract(np.array(pixels, float) - 128, 2.4))
    assert (np.abs(dctr.features(pixels, table) - wanted) > 1e-6).mean() < 0.005


@needs_data
def test_features_match_the_authors_code():
    def reference(name):
        return scipy.io.loadmat(DATA / f"reference/{name}/seal1.mat")

    cover, wanted = (
        redjax.read(DATA / "reference/cover/seal1.png").frames[0][..., 0],
        reference("srm"),
    )
    for name, ours in srm.submodels(cover).items():
        np.testing.assert_allclose(ours, wanted[name][0], atol=1e-6, err_msg=name)
    coefficients, table = jpeg.components((DATA / "reference/cover/seal1.jpg").read_bytes())[0]
    errors = np.abs(
        np.asarray(dctr.features(dct.decompress(coefficients, table), table))
        - reference("dctr")["features"]
    )
    # Where a value lies on a threshold, rounding decides its bin in their code too.
    assert errors.max() < 2e-3
    assert errors.mean() < 1e-5


@pytest.mark.parametrize(
    ("name", "count"),
    [("srm", 34_671), ("srmq1", 12_753), ("maxsrmd2", 34_671), ("psrm", 12_870), ("dctr", 8000)],
)
def test_dimensions(name, count):
    table = np.ones((1, 8, 8), "f") if name == "dctr" else None
    program = ModelConfig(name).detector().tile_program
    features = jax.eval_shape(program, {}, np.zeros((1, 32, 40), "f"), table)
    assert features.shape == (1, count)


def test_the_ensembles_error_agrees_with_sealwatchs():
    random = np.random.default_rng(0)
    covers = random.normal(size=(1500, 20)) @ random.normal(size=(20, 120)) + random.normal(
        size=(1500, 120)
    )
    stegos = covers + random.normal(0, 0.25, 120) + random.normal(0, 0.3, covers.shape)
    training, test = (covers[:300], stegos[:300]), np.vstack([covers[300:], stegos[300:]])
    labels = np.repeat([-1, 1], 1200)
    ours = (np.sign(ensemble.log_odds(ensemble.fit(*training), test)) != labels).mean()
    trainer = sealwatch.ensemble_classifier.FldEnsembleTrainer(*training, seed=1, verbose=0)
    theirs = (trainer.train()[0].predict(test) != labels).mean()
    assert 0.05 < theirs < 0.3
    assert ours == pytest.approx(theirs, abs=0.025)


def test_a_feature_detector_trains_exports_and_scans(cli, covers, tmp_path):
    settings = {
        "model.name": "srmq1",
        "data.path": covers,
        "out": tmp_path / "run",
        "stego.payload": 1,
    }
    assert cli("train", "rednet", *words(settings))[0] == 0
    assert redjax.evaluate(tmp_path / "run")["p_e"] <= 0.125
    redjax.export(tmp_path / "run", tmp_path / "model.safetensors")
    redjax.embed_files(covers, tmp_path / "stego", "suniward", 1)
    scores = [
        np.array([r["score"] for r in redjax.scan(folder, tmp_path / "model.safetensors", 0.2)])
        for folder in (covers, tmp_path / "stego")
    ]
    assert (scores[1] > scores[0]).mean() > 0.9
    settings |= {"model.name": "dctr", "out": tmp_path / "other"}
    assert "jpeg method" in cli("train", "rednet", *words(settings))[2]
