import io

import chex
import jax
import jax.numpy as jnp
import numpy as np
import PIL.Image
import pytest
import pywt
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from redjax.io import jpeg
from redjax.ops import dct, haar
from redjax.ops.conv import conv, mean_conv, plain_conv
from redjax.ops.features import Features
from redjax.ops.filters import srm_kernels
from redjax.ops.norm import Norm, Statistics, conv_norm
from redjax.ops.pool import average_pool, energies
from redjax.ops.squash import squash


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_same_values_and_gradients(tuned, plain, *arguments):
    def outputs(function):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(jnp.asarray(normal(*value.shape, seed=9)))

    for got, wanted in zip(
        *(jax.jit(outputs, static_argnums=0)(f) for f in (tuned, plain)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=2e-4 * float(wanted.std()))


class TestHaar(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_matches_pywavelets(self):
        images = normal(2, 12, 8, 3)
        bands = self.variant(haar.analyse)(images)
        chex.assert_shape(bands, (2, 6, 4, 3, 4))
        approximation, details = pywt.dwt2(images, "haar", axes=(1, 2))
        np.testing.assert_allclose(bands, np.stack([approximation, *details], -1), atol=1e-6)


@given(st.integers(0, 999), st.sampled_from([(2, 2), (4, 10)]))
def test_haar_is_orthonormal_and_inverts(seed, size):
    images = normal(1, *size, 2, seed=seed)
    bands = haar.analyse(images)
    np.testing.assert_allclose((bands**2).sum(), (images**2).sum(), rtol=1e-5)
    np.testing.assert_allclose(haar.synthesise(bands), images, atol=1e-5)


@pytest.mark.parametrize("size", [1, 3])
def test_grouped_convolution_matches_xlas(size):
    assert_same_values_and_gradients(
        conv, plain_conv, normal(2, 5, 6, 8), normal(size, size, 2, 12)
    )


@jax.jit
def averages_of_a_part(x, kernel, gain, shift, extent):
    part = Features(x, gain, shift, extent=extent)
    return average_pool(part).array(), mean_conv(part, kernel), part.mirrored().array()


@given(st.integers(2, 8), st.integers(2, 8))
def test_a_part_of_an_array_is_pooled_averaged_and_mirrored_as_in_pytorch(height, width):
    x, kernel, (gain, shift) = normal(2, 8, 8, 3), normal(3, 3, 3, 4, seed=1), normal(2, 3, seed=2)
    real = torch.from_numpy(x[:, :height, :width] * gain + shift).permute(0, 3, 1, 2)
    x[:, height:], x[:, :, width:] = np.nan, np.nan
    pooled, mean, mirrored = averages_of_a_part(x, kernel, gain, shift, np.array([height, width]))
    y = functional.conv2d(real, torch.from_numpy(kernel).permute(3, 2, 0, 1), padding=1)
    np.testing.assert_allclose(mean, y.mean((2, 3)), atol=1e-5)
    wanted = functional.avg_pool2d(real, 3, 2, 1), functional.pad(real, [1] * 4, "reflect")
    for ours, theirs in zip((pooled, mirrored), wanted, strict=True):
        corner = ours[:, : theirs.shape[2], : theirs.shape[3]]
        np.testing.assert_allclose(corner, theirs.permute(0, 2, 3, 1), atol=1e-5)


@pytest.mark.parametrize(("relu", "frozen"), [(False, False), (True, False), (True, True)])
def test_a_convolution_with_batch_norm_and_a_skip_matches_its_definition(relu, frozen):
    def fused(x, kernel, scale, offset):
        norm = Norm(scale, offset, Statistics(offset, scale) if frozen else None)
        return conv_norm(Features(x), kernel, norm, relu=relu, skip=Features(x))[0].array()

    def plain(x, kernel, scale, offset):
        y, scale, offset = plain_conv(x, kernel), scale[None, None, None], offset[None, None, None]
        mean, variance = y.mean((0, 1, 2), keepdims=True), y.var((0, 1, 2), keepdims=True)
        mean, variance = (offset, scale) if frozen else (mean, variance)
        y = (y - mean) / jnp.sqrt(variance + 1e-5) * scale + offset + x
        return jax.nn.relu(y) if relu else y

    arguments = normal(3, 5, 4, 6) + 2, normal(3, 3, 6, 6), *(normal(2, 6, seed=1) + 3)
    assert_same_values_and_gradients(fused, plain, *arguments)


@pytest.mark.parametrize(
    ("fast", "plain"),
    [
        (squash, lambda x: x / jnp.sqrt(1 + x * x / 9)),
        (lambda x: energies(x, 4), lambda x: (x * x).reshape(2, 2, 4, 4, 4, 9).mean((2, 4))),
        (
            dct.transform,
            lambda x: jax.scipy.fft.dctn(
                x.reshape(2, 8, 2, 8, 9), axes=(1, 3), norm="ortho"
            ).reshape(x.shape),
        ),
    ],
)
def test_the_steps_of_rednet_lite_match_their_definitions(fast, plain):
    with jax.numpy_rank_promotion("allow"):
        assert_same_values_and_gradients(fast, plain, 5 * normal(2, 8, 16, 9))


def test_rich_model_kernels_are_distinct_residuals():
    kernels = srm_kernels()
    assert len(np.unique(kernels, axis=0)) == 30
    np.testing.assert_allclose(kernels.sum((1, 2)), 0, atol=1e-6)
    np.testing.assert_allclose(kernels[:, 2, 2], -1)


@pytest.mark.parametrize("quality", [30, 75, 98])
def test_jpeg_transforms_match_scipy_and_libjpeg(camera, quality):
    data = jpeg.compress(camera[128:256, 192:256], quality)
    coefficients, table = jpeg.components(data)[0]
    blocks = coefficients.reshape(16, 8, 8, 8) * table[None, :, None].astype(float)
    exact = scipy.fft.idctn(blocks, axes=(1, 3), norm="ortho").reshape(128, 64) + 128
    pixels = dct.decompress(coefficients, table)
    np.testing.assert_allclose(pixels, exact, atol=1e-3)
    np.testing.assert_array_equal(dct.quantise(pixels, table), coefficients)
    np.testing.assert_array_equal(dct.decode(coefficients, table), PIL.Image.open(io.BytesIO(data)))
