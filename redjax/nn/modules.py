"""The building blocks of Li et al. 2024. Features are [N, H, W, C], in any float dtype."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops.backend import per_device
from redjax.ops.conv import conv
from redjax.ops.filters import Values

# What happens to containers [N, H, W, 3] between hiding and revealing.
Channel = Callable[[Array], Array]

# In cycles per pixel: DRA attends to whatever is finer than this.
_CUTOFF = 1 / 16


class Conv(nn.Module):
    """A convolution with a bias and, unless `linear`, a leaky ReLU.

    Attributes:
        gain: A factor on the first weights.
        slope: Of the leaky ReLU below zero.
    """

    features: int
    size: int = 3
    stride: int = 1
    linear: bool = False
    gain: float = 1.0
    slope: float = 0.2

    @nn.compact
    def __call__(self, *inputs: Array, skip: Array | None = None) -> Array:
        """Convolve the inputs, joined along their channels. `skip` is added before the ReLU."""
        channels = sum(x.shape[-1] for x in inputs)
        variance = self.gain**2 * (1 if self.linear else 2)
        start = nn.initializers.variance_scaling(variance, "fan_in", "uniform")
        kernel = self.param("kernel", start, (self.size, self.size, channels, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        slope = 1.0 if self.linear else self.slope
        return conv(inputs, kernel, self.stride, bias=bias, skip=skip, slope=slope)


def attention(x: Array) -> Array:
    """Where the features have fine detail: float32 weights [N, H, W] from 0 to 1."""
    _, h, w, _ = x.shape
    radius = np.hypot(np.fft.fftfreq(h)[:, None], np.fft.rfftfreq(w))

    def highpass(planes: Array) -> Array:
        return jnp.fft.irfft2(jnp.fft.rfft2(planes) * (radius >= _CUTOFF)[None], (h, w))

    detail = jnp.abs(per_device(highpass)(x.mean(-1, jnp.float32)))
    low, high = detail.min((1, 2), keepdims=True), detail.max((1, 2), keepdims=True)
    return (detail - low) / (high - low + 1e-6)


class DRA(nn.Module):
    """Dynamic region attention: a 1x1 convolution, weighted by `attention`.

    With `enabled` off it is the convolution alone, as in the paper's ablation.
    """

    enabled: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        projected = Conv(x.shape[-1], 1, linear=True, name="project")(x)
        if not self.enabled:
            return projected
        weights = attention(x)
        self.sow("intermediates", "attention", weights)
        return projected * weights[..., None].astype(x.dtype)


class Dense(nn.Module):
    """Four convolutions that each see all earlier ones, added back to the input.

    With `enabled` off it is a plain chain of four, as in the paper's ablation.
    """

    enabled: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width, seen = x.shape[-1], [x]
        for layer in range(1, 5):
            if self.enabled:
                seen.append(Conv(width // 2, name=f"layer{layer}")(*seen))
            else:
                x = Conv(width, name=f"layer{layer}")(x)
        if not self.enabled:
            return x
        return Conv(width, 1, linear=True, gain=0.3, name="fuse")(*seen, skip=x)


def pixel_shuffle(x: Values, factor: int = 2) -> Values:
    """[N, H, W, factor * factor * C] to [N, factor H, factor W, C]."""
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, factor, -1).swapaxes(2, 3).reshape(n, factor * h, factor * w, -1)


def enlarge(x: Array, factor: int) -> Array:
    """Repeat each pixel of x [N, H, W, C]."""
    return x.repeat(factor, 1).repeat(factor, 2)


def round_to_8_bits(pixels: Array) -> Array:
    """Clip to 0..255 and round. The gradient passes straight through the rounding."""
    clipped = pixels.clip(0, 255)
    return lax.stop_gradient(clipped.round()) + (clipped - lax.stop_gradient(clipped))
