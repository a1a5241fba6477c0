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

from redjax.io import jpeg
from redjax.ops import dct, haar
from redjax.ops.conv import conv, grouped_conv, plain_conv
from redjax.ops.filters import srm_kernels
from redjax.ops.norm import batch_norm
from redjax.ops.pool import average_pool
from redjax.ops.reduced import masked, mean_conv, pooled_conv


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


@pytest.mark.parametrize(
    ("size", "kernel", "stride"),
    [
        ((8, 8), (3, 3, 128, 128), 1),
        ((7, 10), (3, 3, 128, 160), 1),
        ((9, 5), (3, 3, 64, 128), 1),
        ((1, 2), (3, 3, 128, 128), 1),
        ((6, 9), (3, 3, 16, 16), 1),
        ((40, 64), (3, 3, 64, 16), 1),
        ((6, 8), (5, 5, 4, 8), 1),
        ((9, 10), (3, 3, 8, 8), 2),
        ((7, 8), (1, 1, 16, 32), 2),
        ((7, 8), (2, 2, 16, 32), 2),
    ],
)
def test_tuned_convolution_matches_the_plain_one(size, kernel, stride, monkeypatch):
    monkeypatch.setattr("redjax.ops.conv._LEAST_PRODUCTS", 0)
    assert_same_values_and_gradients(
        lambda x, k: conv(x, k, stride),
        lambda x, k: plain_conv(x, k, stride),
        normal(2, *size, kernel[2]),
        normal(*kernel, seed=1),
    )


@pytest.mark.parametrize("size", [1, 3])
def test_grouped_convolution_matches_xlas(size):
    assert_same_values_and_gradients(
        grouped_conv, plain_conv, normal(2, 5, 6, 8), normal(size, size, 2, 12)
    )


@jax.jit
def averaged_first(x, kernel, bias, extent):
    x = masked(x, extent)
    weights = [(jnp.arange(8) < side) / side for side in extent]
    return pooled_conv(x, kernel, bias, extent), mean_conv(x, kernel, bias, *weights)


@given(st.integers(1, 8), st.integers(1, 8))
def test_averaging_before_a_convolution_equals_averaging_after_it(height, width):
    x, kernel, bias = normal(2, 8, 8, 3), normal(3, 3, 3, 4, seed=1), normal(4, seed=2)
    pooled, mean = averaged_first(x, kernel, bias, np.array([height, width]))
    real = torch.from_numpy(x[:, :height, :width]).permute(0, 3, 1, 2)
    weights = torch.from_numpy(kernel).permute(3, 2, 0, 1)
    y = torch.nn.functional.conv2d(real, weights, torch.from_numpy(bias), padding=1)
    wanted = torch.nn.functional.avg_pool2d(y, 3, 2, 1).permute(0, 2, 3, 1)
    np.testing.assert_allclose(pooled[:, : wanted.shape[1], : wanted.shape[2]], wanted, atol=1e-5)
    np.testing.assert_allclose(mean, y.mean((2, 3)), atol=1e-5)


def test_wide_layers_take_the_tuned_path_by_default():
    assert "conv_general" not in str(
        jax.make_jaxpr(conv)(normal(4, 8, 8, 128), normal(3, 3, 128, 128))
    )


@pytest.mark.parametrize("relu", [False, True])
def test_batch_norm_matches_its_definition(relu):
    def plain(x, scale, offset):
        y = (x - x.mean((0, 1, 2))) / jnp.sqrt(x.var((0, 1, 2)) + 1e-5) * scale + offset
        return jax.nn.relu(y) if relu else y

    arguments = normal(3, 5, 4, 6) + 2, normal(6, seed=1), normal(6, seed=2)
    assert_same_values_and_gradients(lambda *a: batch_norm(*a, relu)[0], plain, *arguments)


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
def test_average_pool_matches_its_definition(size):
    def plain(x):
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return (
            sum(padded[:, i : i + size[0] : 2, j : j + size[1] : 2] for i, j in np.ndindex(3, 3))
            / 9
        )

    assert_same_values_and_gradients(average_pool, plain, normal(2, *size, 3))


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
