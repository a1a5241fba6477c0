import chex
import jax
import numpy as np
import pytest

from redjax.ops.backend import plain_definitions
from redjax.ops.features import Features
from redjax.ops.norm import Norm, conv_norm
from redjax.ops.stem import stem


@pytest.mark.parametrize("padded", [True, False])
def test_the_stem_by_taps_is_its_two_layers(padded, tiles):
    random = np.random.default_rng(0)
    image = (np.array(tiles[:2], np.float32)[:, :19, :24, None] - 110) / 10
    first, second = (random.normal(size=s).astype("f") for s in [(3, 3, 1, 6), (3, 3, 6, 4)])
    kernels = first - first.mean((0, 1), keepdims=True), second
    norms = [Norm(*random.normal(size=(2, width)).astype("f"), None) for width in (6, 4)]

    def two_layers(image, kernels, norms, padded, dtype):
        x, of_first = conv_norm(Features(image), kernels[0], norms[0], 1, padded, relu=True)
        y, of_second = conv_norm(x, kernels[1], norms[1], relu=True)
        return y, [of_first, of_second]

    def results(function):
        def loss(*arguments):
            y, statistics = function(*arguments, padded, np.float32)
            return jax.numpy.sin(y.array()).mean(), statistics

        return jax.jit(jax.value_and_grad(loss, (0, 1, 2), has_aux=True))(image, kernels, norms)

    with plain_definitions():
        chex.assert_trees_all_close(results(stem), results(two_layers), rtol=1e-3, atol=1e-5)
