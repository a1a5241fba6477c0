import chex
import jax
import numpy as np
import pytest
import torch

from benchmarks import torch_dra_paper, torch_rednet
from redjax.api.presets import resolve
from redjax.bench.cases import random_variables
from redjax.core.config import flatten
from redjax.detect.catalogue import ModelConfig
from redjax.hiding.config import HidingModelConfig
from redjax.hiding.networks.invertible import Coupling

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("name", "count"),
    [("yenet", 107_700), ("pnet", 737_234), ("vnet", 301_778), ("ucnet", 637_282)],
)
def test_parameter_counts_are_the_published_networks(name, count):
    shapes = jax.eval_shape(ModelConfig(name).build().init, KEY, np.zeros((1, 256, 256, 1)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


@pytest.mark.parametrize("name", ["yenet", "pnet", "vnet", "ucnet", "cvt"])
def test_a_network_trains_on_its_smallest_crop_and_scores_any_larger_size(name):
    config = resolve({"model.name": name, "model.width": 0.3, "crop": 32})
    network, side = config.model.build("bfloat16"), config.crop
    assert side == (160 if name == "yenet" else 32)
    crops = np.zeros((2, side, side, 1), "f")
    variables = jax.eval_shape(network.init, KEY, crops)

    def loss(variables):
        return network.apply(variables, crops, train=True, mutable=True)[0].sum()

    chex.assert_trees_all_equal_shapes_and_dtypes(
        jax.eval_shape(jax.grad(loss), variables), variables
    )
    logits = jax.eval_shape(network.apply, variables, np.zeros((3, 203, 301, 1), np.uint8))
    assert (logits.shape, logits.dtype) == ((3, 2), np.float32)


@pytest.mark.parametrize(
    "config", [{"name": "baluja"}, {"name": "invertible"}, {"name": "invertible", "wavelet": False}]
)
def test_hiding_baselines_keep_their_pictures_shape(config):
    system, pictures = HidingModelConfig(**config, blocks=2).build(), np.zeros((2, 32, 48, 3), "f")
    outputs, _ = jax.eval_shape(system.init_with_output, KEY, pictures, pictures)
    chex.assert_shape(outputs, pictures.shape)


def test_a_coupling_inverts():
    block, halves = Coupling(4, np.float32), np.random.default_rng(0).normal(size=(2, 1, 6, 6, 3))
    variables = random_variables(jax.eval_shape(block.init, KEY, *halves))
    mixed = jax.jit(block.apply)(variables, *halves)
    assert np.abs(mixed - halves).mean() > 0.1
    restored = jax.jit(block.apply, static_argnames="method")(variables, *mixed, method="inverse")
    np.testing.assert_allclose(restored, halves, atol=1e-4)


def test_dra_paper_matches_its_pytorch_twin():
    system = HidingModelConfig("dra_paper", width=4).build()
    pictures = np.random.default_rng(0).integers(60, 200, (2, 1, 32, 32, 3)).astype("f")
    variables = random_variables(jax.eval_shape(system.init, KEY, *pictures))
    variables = jax.tree.map(lambda x: x / 30 if x.ndim == 1 else x, variables)
    twin = torch_dra_paper.PaperSystem(4, bands=24)
    twin.load_state_dict(torch_rednet.state_from_flax(flatten(variables["params"])))
    wanted = twin(*torch.from_numpy(pictures).permute(0, 1, 4, 2, 3))
    for ours, theirs in zip(jax.jit(system.apply)(variables, *pictures), wanted, strict=True):
        assert np.abs(ours - theirs.detach().permute(0, 2, 3, 1).numpy()).mean() < 0.01
