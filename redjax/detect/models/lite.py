"""`rednet_lite`: our own detector, for the least error per unit of time.

Embedding adds white noise where its costs are low. So the network looks at a bank of steep
high-pass residuals, both sample by sample and as local energies, beside the UNIWARD cost.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.detect.models import texture
from redjax.detect.models.base import Network, as_planes, mean_and_variance
from redjax.detect.models.layers import whole_blocks
from redjax.nn.modules import Conv, pixel_shuffle
from redjax.ops import dct
from redjax.ops.conv import conv, residuals
from redjax.ops.features import Features, per_channel
from redjax.ops.filters import derivative_kernels, srm_kernels
from redjax.ops.pool import energies, square_means
from redjax.ops.squash import squash
from redjax.stego.costs import uniward
from redjax.stego.cover import Cover

_SIZE = 7
_FILTERS = 16


def _log_cost(images: Array, table: Array | None) -> Array:
    """The log [N, H, W, 1] of S-UNIWARD's cost or, given tables, J-UNIWARD's."""
    pixels = images[..., 0]
    if table is None:
        costs = jax.vmap(lambda x: uniward.suniward_cost(Cover(x)))(pixels)
    else:
        costs = jax.vmap(lambda x, q: uniward.cost_of_modes(Cover(x, table=q), x))(pixels, table)
    return jnp.log(costs)[..., None]


def _first_kernels() -> np.ndarray:
    """[7, 7, filters]: four compact residuals, then the derivatives of the highest orders."""
    srm = np.pad(srm_kernels(), ((0, 0), (1, 1), (1, 1)))
    kernels, _ = derivative_kernels(_SIZE)
    down, across = [6, 5, 6, 4, 6, 5, 4, 2, 6, 0, 6, 3], [6, 6, 5, 6, 4, 5, 4, 6, 2, 6, 0, 3]
    compact = [srm[12], srm[25], srm[8] + srm[10], srm[9] + srm[11]]  # KB, KV and two Laplacians
    bank = np.concatenate([compact, kernels[down, across]])
    return np.moveaxis(bank / np.linalg.norm(bank, axis=(1, 2), keepdims=True), 0, -1)


def _tiled(block: Array, like: Array) -> Array:
    """Repeat [N, 8, 8, C] over the blocks of [N, H, W, C]."""
    return jnp.tile(block, (1, like.shape[1] // 8, like.shape[2] // 8, 1))


class Fitted(nn.Module):
    """A dense layer that is fitted after training. Its variables are in the `refit` collection."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """It takes as many of the first features [N, C] as it was fitted to."""
        kernel: Array = self.get_variable("refit", "kernel")
        bias: Array = self.get_variable("refit", "bias")
        return jnp.dot(x[:, : len(kernel)], kernel, precision="highest") + bias[None]


class _Weights(nn.Module):
    """The parameters of a 1x1 `Conv`, for a layer that has more to add to them."""

    features: int

    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:
        start = nn.initializers.variance_scaling(2, "fan_in", "uniform")
        kernel = self.param("kernel", start, (1, 1, inputs, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


class REDNetLite(Network):
    """Tells cover from stego, and where the changes are. It has no batch norm.

    It sows `kinds` [N, 1 + heads], the logits of cover and of each kind of stego; `changes`
    [N, H, W, 3], the logits that each pixel or coefficient changed by -1, 0 and +1; and `features`
    [N, C], its last layer's inputs and then the image's texture. Layers in the `refit` collection,
    fitted to those on whole images after training, take the place of `kinds`.

    Attributes:
        heads: The kinds of stego. Embedders whose traces point opposite ways need one each.
    """

    heads: int = 1
    gives_map: ClassVar[bool] = True

    def image_stats(self, images: Array, table: Array | None = None) -> Array:
        """The mean and variance [N, 2] of the log cost, which say where a payload would go."""
        return mean_and_variance(Features(_log_cost(whole_blocks(as_planes(images)), table)))

    def _kernel(self) -> Array:
        # Steps are taken in a basis of derivatives, and are smaller for the lower orders, to
        # which images respond far more. Order zero is left out, so the kernels stay zero-sum.
        kernels, orders = derivative_kernels(_SIZE)
        basis = kernels * (np.minimum(1.7 ** (orders - 8.0), 1) * (orders > 0))[..., None, None]
        steps = self.param("filters", nn.initializers.zeros, (_SIZE**2 * _FILTERS,))
        change = jnp.einsum(
            "uvyx,uvf->yxf", basis, steps.reshape(_SIZE, _SIZE, -1), precision=lax.Precision.HIGHEST
        )
        return (_first_kernels() + change)[:, :, None]

    def _per_coefficient(
        self, images: Array, bands: Array, kernel: Array, table: Array
    ) -> list[Array]:
        """The residuals in the DCT domain, in units of a one-step change; and the coefficients."""
        modes = np.einsum("uy,vx->uvyx", dct.basis(), dct.basis()).reshape(64, 8, 8, 1)
        impact = residuals(np.pad(modes, ((0, 0), (6, 6), (6, 6), (0, 0))).astype("f"), kernel)
        sizes = jnp.sqrt((impact**2).sum((1, 2))).reshape(1, 8, 8, -1)
        steps = table.astype(jnp.float32)[..., None]
        ac = jax.vmap(dct.quantise)(images[..., 0], table)[..., None].at[:, ::8, ::8].set(0)
        sizes_and_signs = [ac.clip(-1, 1), ac.clip(-3, 3) - ac.clip(-1, 1), jnp.abs(ac).clip(0, 1)]
        scaled = dct.transform(bands).reshape(len(bands), -1, 8, bands.shape[2] // 8, 8, _FILTERS)
        scaled *= (4 / (steps * sizes))[:, None, :, None]
        return [
            squash(scaled.reshape(bands.shape)),
            *sizes_and_signs,
            _tiled(jnp.log(steps) - 2.5, images),
        ]

    def _layer(
        self, name: str, features: int, size: int = 1, stride: int = 1, linear: bool = False
    ) -> Conv:
        gain = 2**0.5 if linear else 1
        return Conv(self.scaled(features), size, stride, linear, gain, slope=0.0, name=name)

    def _samples(self, images: Array, cost: Array, table: Array | None) -> tuple[Array, Array]:
        """Features of each pixel or coefficient, and the residuals' energy in 4x4 cells."""
        padded = jnp.pad(images - images[:, :1, :1], ((0, 0), (3, 3), (3, 3), (0, 0)), "reflect")
        filters, width, modes = self._kernel(), self.scaled(32), None
        bands = residuals(padded, filters)
        inputs = [squash(2 * bands)]
        if table is not None:
            inputs = self._per_coefficient(images, bands, filters, table)
            # A bias for each DCT mode. It is flat, so that weight decay leaves it alone.
            block = 4 * self.param("modes", nn.initializers.zeros, (64 * width,)).reshape(
                1, 8, 8, -1
            )
            modes = _tiled(block.repeat(len(images), 0), images)
        kernel, bias = _Weights(width, name="samples")(sum(x.shape[-1] for x in inputs))
        weights = self.param("cost", nn.initializers.normal(0.3), (width,))
        kernel = jnp.concatenate([kernel, per_channel(weights)], 2)
        inputs = [
            x.astype(self.dtype) for x in (inputs[0], jnp.concatenate([*inputs[1:], cost], -1))
        ]
        return conv(inputs, kernel, bias=bias, skip=modes, slope=0.0), energies(bands, 4)

    @nn.compact
    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        image_stats: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """See `Network`. A model is made either with tables or without."""
        images = whole_blocks(as_planes(images))
        cost = _log_cost(images, table)
        image_stats = mean_and_variance(Features(cost)) if image_stats is None else image_stats
        mean, variance = image_stats.T[:, :, None, None, None]
        cost = (cost - mean) * lax.rsqrt(variance + 0.01)
        x, energy = self._samples(images, cost, table)
        x = self._layer("half", 32, 2, 2)(x)
        changes = pixel_shuffle(Conv(8, 1, linear=True, gain=2**0.5, name="map")(x))
        self.sow("intermediates", "changes", jnp.insert(changes.astype(jnp.float32) - 4, 1, 0, -1))
        # The constants bring typical values near zero.
        whole = mean - (2 if table is None else 7), jnp.log(variance + 0.01) / 2 + 1
        costs = jnp.broadcast_arrays(square_means(cost, 4), *whole)
        context = jnp.concatenate([jnp.log(energy + 0.02) + 1, *costs], -1) / 2
        context = self._layer("energies", 64, linear=True)(context.astype(self.dtype))
        x = self._layer("quarter", 64, 2, 2)(x, skip=context)
        x = self._layer("eighth", 64, 4, 2)(x)
        x = self._layer("around", 64, 3)(x, skip=x)
        features = Features(self._layer("evidence", 128)(x)).mean()
        features = jnp.log(features + 0.01) + 2  # So that a few strong edges cannot dominate.
        # What noise is suspect depends on the source. A fit would learn JPEG spectra by heart.
        source = [texture.statistics(images, table)]
        source += [texture.spectrum(images)] if table is None else []
        described = jnp.concatenate([features, *source], -1)
        self.sow("intermediates", "features", described)
        if "refit" in self.variables:
            odds = Fitted(name="layer0")(described)
            if "layer1" in self.variables["refit"]:
                odds = Fitted(name="layer1")(jnp.tanh(odds))
            return jnp.pad(odds, ((0, 0), (1, 0)))
        kinds = self.classifier(1 + self.heads)(features)
        self.sow("intermediates", "kinds", kinds)
        return jnp.stack([kinds[:, 0], nn.logsumexp(kinds[:, 1:], 1) - np.log(self.heads)], 1)
