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
from jax.typing import DTypeLike

from redjax.ops import dct
from redjax.ops.conv import conv, residuals
from redjax.ops.filters import derivative_kernels, srm_kernels
from redjax.stego import uniward
from redjax.stego.cover import Cover

_SIZE = 7
_FILTERS = 16


def _log_cost(images: Array, table: Array | None) -> Array:
    """The log [N, H, W] of S-UNIWARD's cost or, given tables, J-UNIWARD's."""
    pixels = images[..., 0].astype(jnp.float32)
    if table is None:
        return jnp.log(jax.vmap(lambda x: uniward.suniward_cost(Cover(x)))(pixels))
    costs = jax.vmap(lambda x, q: uniward.cost_of_modes(Cover(x, table=q), x))(pixels, table)
    return jnp.log(costs)


def _first_kernels() -> np.ndarray:
    """[7, 7, filters]: four compact residuals, then the derivatives of the highest orders."""
    srm = np.pad(srm_kernels(), ((0, 0), (1, 1), (1, 1)))
    kernels, _ = derivative_kernels(_SIZE)
    chosen = [
        (6, 6),
        (5, 6),
        (6, 5),
        (4, 6),
        (6, 4),
        (5, 5),
        (4, 4),
        (2, 6),
        (6, 2),
        (0, 6),
        (6, 0),
        (3, 3),
    ]
    bank = np.array(
        [srm[12], srm[25], srm[8] + srm[10], srm[9] + srm[11], *(kernels[at] for at in chosen)]
    )
    return np.moveaxis(bank / np.linalg.norm(bank, axis=(1, 2), keepdims=True), 0, -1)


def _cells(x: Array, side: int) -> Array:
    """Means over squares of x [N, H, W, C]."""
    n, h, w, c = x.shape
    return x.reshape(n, h // side, side, w // side, side, c).mean((2, 4))


def _squash(x: Array) -> Array:
    return x * lax.rsqrt(1 + x * x / 9)


class Layer(nn.Module):
    features: int
    size: int = 1
    stride: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return conv(x, kernel.astype(x.dtype), self.stride) + bias.astype(x.dtype)


class REDNetLite(nn.Module):
    """Tells cover from stego, and where the changes are. It has no batch norm.

    It sows `features` [N, C], of which the logits are a linear function, and `changes`
    [N, H, W, 3]: the logits that each pixel or coefficient changed by -1, 0 and +1.
    """

    width: float = 1.0
    dtype: DTypeLike = jnp.float32
    gives_map: ClassVar[bool] = True
    cpu_batch: ClassVar[int] = 1

    def moments(self, images: Array, table: Array | None = None) -> Array:
        """The mean and variance [N, 2] of the log cost, which say where a payload would go."""
        cost = _log_cost(_whole_blocks(images), table)
        return jnp.stack([cost.mean((1, 2)), cost.var((1, 2))], -1)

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
        """The residuals in the DCT domain, in units of a one-step change, and the coefficients."""
        h, w = images.shape[1:3]
        modes = np.einsum("uy,vx->uvyx", dct.basis(), dct.basis()).reshape(64, 8, 8, 1)
        impact = residuals(np.pad(modes, ((0, 0), (6, 6), (6, 6), (0, 0))).astype("f"), kernel)
        sizes = jnp.sqrt((impact**2).sum((1, 2))).reshape(8, 8, -1)
        steps = table.astype(jnp.float32)[..., None]

        def tiled(x: Array | np.ndarray) -> Array:
            return jnp.tile(x, (1, h // 8, w // 8, 1))

        coefficients = jax.vmap(dct.quantise)(images[..., 0], table)[..., None]
        coefficients = coefficients * tiled(np.arange(64).reshape(1, 8, 8, 1) > 0)
        return [
            _squash(4 * dct.transform(bands) / tiled(steps * sizes)),
            coefficients.clip(-1, 1),
            coefficients.clip(-3, 3) - coefficients.clip(-1, 1),
            jnp.abs(coefficients).clip(0, 1),
            tiled(jnp.log(steps) - 2.5),
        ]

    @nn.compact
    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        moments: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """Return the logits [N, 2] of cover and stego. See `REDNet` for the other arguments.

        Args:
            table: The quantisation tables [N, 8, 8] of decompressed JPEG images. A model is
                made either with them or without.
        """

        def layer(name: str, x: Array, features: int, size: int = 1, stride: int = 1) -> Array:
            return Layer(max(round(features * self.width), 8), size, stride, name=name)(
                x.astype(self.dtype)
            )

        images = _whole_blocks(images).astype(jnp.float32)
        n, h, w, _ = images.shape
        moments = self.moments(images, table) if moments is None else moments
        kernel = self._kernel()
        padded = jnp.pad(images - images[:, :1, :1], ((0, 0), (3, 3), (3, 3), (0, 0)), "reflect")
        bands = residuals(padded, kernel)
        energy = _cells(bands * bands, 4)
        mean, variance = moments.T[:, :, None, None, None]
        cost = (_log_cost(images, table)[..., None] - mean) * lax.rsqrt(variance + 0.01)
        if table is None:
            samples = [_squash(2 * bands)]
        else:
            samples = self._per_coefficient(images, bands, kernel, table)
        x = layer("samples", jnp.concatenate(samples, -1), 32)
        x += (
            cost * self.param("cost", nn.initializers.normal(0.3), x.shape[-1:])[None, None, None]
        ).astype(x.dtype)
        if table is not None:
            places = self.param("modes", nn.initializers.zeros, (64 * x.shape[-1],))
            x += jnp.tile(4 * places.reshape(1, 8, 8, -1), (1, h // 8, w // 8, 1)).astype(x.dtype)
        x = nn.relu(layer("half", nn.relu(x), 32, 2, 2))
        changes = Layer(8, name="map")(x).astype(jnp.float32)
        changes = changes.reshape(n, h // 2, w // 2, 2, 2, 2).swapaxes(2, 3).reshape(n, h, w, 2)
        self.sow("intermediates", "changes", jnp.insert(changes - 4, 1, 0, -1))
        whole = jnp.concatenate(
            [mean - (2 if table is None else 7), jnp.log(variance + 0.01) / 2 + 1], -1
        )
        context = [
            jnp.log(energy + 0.02) + 1,
            _cells(cost, 4),
            jnp.broadcast_to(whole, (n, h // 4, w // 4, 2)),
        ]
        x = nn.relu(
            layer("quarter", x, 64, 2, 2) + layer("energies", jnp.concatenate(context, -1) / 2, 64)
        )
        x = nn.relu(layer("eighth", x, 64, 4, 2))
        x = nn.relu(x + layer("around", x, 64, 3))
        features = nn.relu(layer("evidence", x, 128)).mean((1, 2), jnp.float32)
        features = jnp.log(features + 0.01) + 2  # So that a few strong edges cannot dominate.
        self.sow("intermediates", "features", features)
        return nn.Dense(2, kernel_init=nn.initializers.normal(0.01), name="classify")(features)


def _whole_blocks(images: Array) -> Array:
    return images[:, : images.shape[1] // 8 * 8, : images.shape[2] // 8 * 8]
