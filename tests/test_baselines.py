"""The comparison detectors. The published counts are those of the RED-Net paper's Table VIII."""

import jax
import numpy as np
import optax
import pytest

from redjax.api.presets import resolve
from redjax.bench.workloads import random_variables
from redjax.core.config import flatten
from redjax.detect.catalogue import ModelConfig

KEY = jax.random.key(0)


def sizes(name):
    shapes = jax.eval_shape(ModelConfig(name).build().init, KEY, np.zeros((1, 256, 256, 1)))
    return {key: leaf.size for key, leaf in flatten(shapes["params"]).items()}


def biases(counts):
    """The table's PNet and VNet have a bias for each channel that is normalised."""
    return sum(size for key, size in counts.items() if key.endswith("scale"))


def test_vnet_with_biases_has_the_published_count():
    counts = sizes("vnet")
    assert sum(counts.values()) + biases(counts) == 302_698


def test_pnet_with_biases_and_one_branch_for_all_phases_has_the_published_count():
    branches = "layer3", "layer4", "layer5"
    counts = {key: n // 64 if key.startswith(branches) else n for key, n in sizes("pnet").items()}
    assert sum(counts.values()) + biases(counts) == 31_882


def test_ucnet_for_colour_with_a_wider_last_block_has_the_published_count():
    counts, fixed_filters = sizes("ucnet"), 62 * 25
    counts["block1_first.kernel"] *= 3
    for key in counts:
        counts[key] *= 2 if key.startswith(("block5_first", "block5_second.kernel")) else 1
    assert sum(counts.values()) + fixed_filters == 1_117_296


def test_yenet_has_the_layers_of_its_paper():
    layers = [
        (5, 1, 30),
        *[(3, 30, 30)] * 3,
        (5, 30, 32),
        *[(5, 32, 32)] * 2,
        (3, 32, 16),
        (3, 16, 16),
        (3, 16, 2),
    ]
    assert sum(sizes("yenet").values()) == sum((side**2 * i + 1) * o for side, i, o in layers)


@pytest.mark.parametrize("name", ["yenet", "pnet", "vnet", "ucnet", "cvt"])
def test_a_network_learns_on_its_smallest_crop_and_takes_any_larger_size(name, camera):
    config = resolve({"model.name": name, "model.width": 0.25, "crop": 32})
    network, side = config.model.build(), config.crop
    assert side == (160 if name == "yenet" else 32)
    random, labels = np.random.default_rng(0), np.arange(4) % 2
    crops = camera[None, :side, :side, None] + labels[:, None, None, None] * random.integers(
        -1, 2, (4, side, side, 1)
    )
    variables = random_variables(jax.eval_shape(network.init, KEY, crops))
    variables["params"] = jax.tree.map(
        lambda x: x / 10 if name == "yenet" and x.ndim == 1 else x, variables["params"]
    )

    @jax.jit
    @jax.value_and_grad
    def loss(params):
        logits, _ = network.apply({**variables, "params": params}, crops, train=True, mutable=True)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    params, losses = variables["params"], []
    for _ in range(40):
        value, gradient = jax.device_get(loss(params))
        params = jax.tree.map(lambda p, g: p - 2e-3 * np.sign(g), params, gradient)
        losses.append(value)
    assert min(losses) < 0.6 * min(losses[0], np.log(2))
    in_halves = config.model.build("bfloat16").apply
    logits = jax.eval_shape(in_halves, variables, np.zeros((3, 203, 301, 1), np.uint8))
    assert (logits.shape, logits.dtype) == ((3, 2), np.float32)
