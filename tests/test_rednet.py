import functools

import chex
import jax
import numpy as np
import optax
import pytest
import pywt
import torch

import redjax
from benchmarks import torch_rednet
from redjax.bench.cases import random_variables
from redjax.core.config import flatten
from redjax.data.planes import Plane, coefficient_planes
from redjax.detect.catalogue import ModelConfig
from redjax.detect.inference.tiles import network_input
from redjax.detect.inference.tiling import whole_plane_logits
from redjax.detect.models.layers import siem
from redjax.io import jpeg
from redjax.ops.backend import plain_definitions


def shapes(config, side=32, precision="float32"):
    network = ModelConfig(**config).build(precision)
    return jax.eval_shape(
        network.init_with_output, jax.random.key(0), np.zeros((2, side, side + 3, 1))
    )


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ({}, 4_790_895),
        ({"highpass": True}, 4_790_895),
        ({"siem": False, "instance_norm": False}, 4_790_895),
        ({"sidm": False}, 4_779_618),
        ({"name": "srnet"}, 4_779_618),
    ],
)
def test_parameter_counts_are_the_papers(config, count):
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes(config)[1]["params"])) == count


@pytest.mark.parametrize("name", ["rednet", "rednet_lite"])
@pytest.mark.parametrize(
    ("side", "precision"), [(32, "float32"), (45, "bfloat16"), (256, "float32")]
)
def test_any_size_gives_two_float32_logits(name, side, precision):
    logits, _ = shapes({"name": name}, side, precision)
    chex.assert_shape(logits, (2, 2))
    chex.assert_type(logits, np.float32)


def test_siem_adds_the_detail_bands(camera):
    image = camera[:32, :48].astype(np.float32)
    details = pywt.idwt2((None, pywt.dwt2(image, "haar")[1]), "haar")
    np.testing.assert_allclose(siem(image[None, ..., None])[0, ..., 0], image + details, atol=1e-3)


def test_logits_and_gradients_match_the_pytorch_twin(tiles):
    network = ModelConfig().build()
    images, labels = np.array(tiles[:4], np.float32)[..., None], np.arange(4) % 2
    variables = random_variables(shapes({})[1])
    twin = torch_rednet.REDNet().double()
    state = torch_rednet.state_from_flax(
        flatten(variables["params"]) | flatten(variables["batch_stats"])
    )
    missing, unexpected = twin.load_state_dict(state, strict=False)
    assert not unexpected
    assert all(name.endswith("num_batches_tracked") for name in missing)
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2).double()
    wanted = twin.eval()(inputs).detach()
    np.testing.assert_allclose(jax.jit(network.apply)(variables, images), wanted, atol=1e-3)

    def loss(params):
        logits, updates = network.apply(
            {**variables, "params": params}, images, train=True, mutable=True
        )
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), (
            logits,
            updates,
        )

    grads, (logits, updates) = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    wanted = twin.train()(inputs)
    np.testing.assert_allclose(logits, wanted.detach(), atol=1e-4)
    mean = updates["batch_stats"]["enhance2"]["mean"]
    np.testing.assert_allclose(mean, twin.enhance2[1].running_mean, atol=1e-5)
    torch.nn.functional.cross_entropy(wanted, torch.from_numpy(labels)).backward()
    ours = torch_rednet.state_from_flax(flatten(grads))
    for name, parameter in twin.named_parameters():
        # A ReLU whose input is within rounding of zero may fall on either side.
        assert (ours[name] - parameter.grad).norm() <= 0.02 * parameter.grad.norm() + 1e-6, name


@pytest.mark.parametrize(("highpass", "in_jpeg", "tile"), [(True, False, 96), (False, True, 1024)])
def test_tiled_logits_equal_untiled_ones(camera, highpass, in_jpeg, tile):
    config = {"width": 0.06, "highpass": highpass}
    network, variables = ModelConfig(**config).build(), random_variables(shapes(config)[1])
    pixels = camera[100:235, 200:371]
    plane = coefficient_planes(jpeg.compress(pixels, 90))[0] if in_jpeg else Plane(pixels)
    images = network_input(plane.values[None], plane.table[None] if in_jpeg else None)
    with plain_definitions():
        whole = jax.jit(network.apply)(variables, images)[0]
    np.testing.assert_allclose(
        whole_plane_logits(network, variables, plane, tile), whole, rtol=2e-5
    )


@pytest.mark.parametrize("name", ["rednet", "rednet_lite", "ucnet", "yenet"])
def test_colour_is_refused_and_not_scored_as_nonsense(name):
    with pytest.raises(ValueError, match="each colour channel"):
        ModelConfig(name).build().init(jax.random.key(0), np.zeros((1, 160, 160, 3)))


def test_rematerialising_keeps_less_for_the_backward_pass():
    images, variables = np.zeros((2, 64, 64, 1), "f"), shapes({})[1]

    def kept(remat):
        apply = functools.partial(ModelConfig(remat=remat).build().apply, train=True, mutable=True)
        pull_back = jax.eval_shape(
            lambda v: jax.vjp(lambda v: apply(v, images)[0], v)[1], variables
        )
        return sum(x.size for x in jax.tree.leaves(pull_back) if x.ndim == 4 and len(x) == 2)

    assert kept(True) < 0.6 * kept(False)


@pytest.mark.parametrize(
    ("name", "odds"),
    [("rednet", 7.8946), ("xray", 43.6160), ("spatial", 5.0526), ("jpeg", -2.8242)],
)
def test_the_shipped_detectors_score_as_when_they_were_released(camera, name, odds):
    model, table = redjax.load(name), np.full((1, 8, 8), 6.0) if name == "jpeg" else None
    logits = jax.jit(model.module.apply)(model.variables, camera[None, :64, :72, None], table=table)
    assert np.diff(logits)[0, 0] == pytest.approx(odds, abs=2e-3)
