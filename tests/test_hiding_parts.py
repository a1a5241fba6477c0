import dataclasses
import functools

import chex
import jax
import numpy as np
import pytest
import pywt
import scipy.fft
import skimage.metrics

from redjax.api.presets import preset_settings, resolve
from redjax.data import samples
from redjax.hiding.format import blocks
from redjax.hiding.networks import paper
from redjax.hiding.training import attacks, baselines, losses, metrics
from redjax.nn.modules import attention, round_to_8_bits


@pytest.fixture(scope="module")
def picture():
    return samples.picture("astronaut.png", colour=True)[:256, 100:356].copy()


def paper_shapes(**changes):
    config = dataclasses.replace(resolve(preset_settings("dra_paper_literal")).model, **changes)
    blank = np.zeros((1, 256, 256, 3), np.float32)
    init = functools.partial(config.build().init_with_output, mutable=True)
    return jax.eval_shape(init, jax.random.key(0), blank, blank)


def test_the_papers_networks_have_the_parameters_of_their_layer_tables():
    params = paper_shapes()[1]["params"]
    counts = {name: sum(p.size for p in jax.tree.leaves(params[name])) for name in params}
    assert counts == {"hiding": 155_075, "recovery": 1_062_115}


@pytest.mark.parametrize("changes", [{"dense": False}, {"dra": False}, {"layout": "mosaic"}])
def test_each_ablation_changes_the_network_and_not_its_outputs_shape(changes):
    outputs, variables = paper_shapes(**changes)
    chex.assert_shape(list(outputs), (1, 256, 256, 3))
    assert variables != paper_shapes()[1]


def test_eight_haar_levels_match_pywavelets(picture):
    images = picture[None].astype(np.float32)
    levels = jax.jit(paper.pyramid)(images)
    _, *details = pywt.wavedec2(images, "haar", level=8, axes=(1, 2))
    for level, (ours, theirs) in enumerate(zip(levels, details[::-1], strict=True), 1):
        np.testing.assert_allclose(ours[..., 1:], np.stack(theirs, -1) / 2**level, atol=1e-3)
    planes = jax.jit(paper.aligned_planes)(images)
    chex.assert_shape(planes, (1, 128, 128, 33))
    np.testing.assert_allclose(
        planes[..., 9:].reshape(1, 128, 128, 8, 3).sum(3), levels[0][..., 0], atol=1e-3
    )
    np.testing.assert_allclose(
        jax.jit(paper.mosaic)(images)[0, 0, 0], picture.mean((0, 1)), atol=1e-3
    )


def test_attention_follows_fine_detail_only():
    rows, columns = np.mgrid[:64, :64]
    smooth, detail = 50 * np.sin(2 * np.pi * rows / 64), (-1.0) ** (rows + columns) * (columns < 32)
    weights = attention((smooth + detail)[None, ..., None].astype(np.float32))[0]
    assert weights[:, 4:28].min() > 0.9
    assert weights[:, 36:60].max() < 0.1


def test_losses_match_their_formulas(picture):
    a, b = picture[None, :8, :8].astype(np.float32), picture[None, 99:107, :8].astype(np.float32)
    grams = [x.reshape(64, 3).T @ x.reshape(64, 3) / 255**2 / 64 for x in (a, b)]
    wanted = (np.mean(((a - b) / 255) ** 2) + np.mean((grams[0] - grams[1]) ** 2)) / 2
    assert losses.errors(a, b).loss[0] == pytest.approx(wanted, rel=1e-4)


def test_rounding_is_exact_and_lets_the_gradient_through():
    value, gradient = jax.vmap(jax.value_and_grad(round_to_8_bits))(
        np.array([-3, 7.4, 99.7], np.float32)
    )
    assert (value.tolist(), gradient.tolist()) == ([0, 7, 100], [0, 1, 1])


def test_scores_agree_with_scikit_image_on_rgb(picture):
    # A change that brightness alone would hide.
    other = (picture + np.array([5, 0, -13])).clip(0, 255).astype(np.uint8)
    scores = metrics.quality(picture, other)
    assert scores["psnr"] == pytest.approx(skimage.metrics.peak_signal_noise_ratio(picture, other))
    assert scores["mse"] == pytest.approx(skimage.metrics.mean_squared_error(picture, other))
    assert scores["ape"] == pytest.approx(6, abs=0.5)


def test_attacks_do_what_they_say(picture):
    grey = np.full((64, 96, 3), 100, np.uint8)
    assert attacks.damage(grey, "noise", 10).std() == pytest.approx(10, rel=0.03)
    hit = attacks.damage(grey, "salt_pepper", 0.2)
    np.testing.assert_allclose([(hit == 0).mean(), (hit == 255).mean()], 0.1, atol=0.01)
    for quadrants, zeroed in {
        0b0010: np.s_[:32, 48:],
        0b1100: np.s_[32:],
        0: np.s_[16:48, 24:72],
    }.items():
        wanted = grey.copy()
        wanted[zeroed] = 0
        np.testing.assert_array_equal(attacks.damage(grey, "mask", quadrants), wanted)
    left, values, right = np.linalg.svd(picture[..., 1].astype(float))
    wanted = ((left[:, :22] * values[:22]) @ right[:22]).clip(0, 255)
    assert np.abs(attacks.damage(picture, "pca", 22)[..., 1] - wanted).max() < 0.6


def test_simulated_jpeg_is_close_to_the_codec(picture):
    real = attacks.damage(picture, "jpeg", 75)
    simulated = jax.jit(attacks.simulated_jpeg)(
        None, picture[None].astype(np.float32), np.full((1, 1, 1, 1), 75)
    )[0]
    assert metrics.psnr(np.clip(simulated, 0, 255), real) > metrics.psnr(picture, real) + 8


def test_baselines(picture):
    carrier, secret = picture, picture[::-1]
    assert (
        np.abs(baselines.reveal_lsb(baselines.hide_lsb(carrier, secret)) - secret.astype(int)).max()
        == 8
    )
    container = baselines.hide_jpeg(carrier, secret)
    assert (container >> 2 == carrier >> 2).all()
    assert metrics.psnr(baselines.reveal_jpeg(container), secret) > 40
    assert baselines.reveal_jpeg(attacks.damage(container, "noise", 1)) is None


def test_block_modes_are_an_orthonormal_dct(picture):
    modes = blocks.analyse(picture.astype(np.float32))
    wanted = scipy.fft.dctn(picture[8:16, 16:24].sum(-1) / np.sqrt(3), norm="ortho")
    np.testing.assert_allclose(modes[1, 2, :64], wanted.ravel(), atol=1e-2)
    np.testing.assert_allclose(blocks.synthesise(modes), picture, atol=1e-2)
