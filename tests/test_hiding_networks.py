import chex
import jax
import numpy as np
import pytest
import pywt
import torch

from benchmarks import torch_dra_paper, torch_rednet
from redjax.api.presets import preset_settings, resolve
from redjax.core.config import flatten
from redjax.data import samples
from redjax.hiding import messages
from redjax.hiding.config import HidingModelConfig
from redjax.hiding.containers import DestroyedError, NoSecretError
from redjax.hiding.format import blocks, recognise
from redjax.hiding.networks import linear_path
from redjax.hiding.networks.invertible import Coupling
from redjax.hiding.networks.pixels import PixelSystem
from redjax.hiding.networks.tiles import PixelCodec
from redjax.hiding.training import attacks
from redjax.hiding.training.metrics import psnr

KEY = jax.random.key(0)


def drawn(shapes, bias=0.02):
    random = np.random.default_rng(0)

    def draw(leaf):
        size = bias if leaf.ndim == 1 else np.prod(leaf.shape[:-1]) ** -0.5
        return random.normal(0, size, leaf.shape).astype(np.float32)

    return jax.tree.map(draw, shapes)


@pytest.fixture(scope="module")
def photo():
    return samples.picture("astronaut.png", colour=True)


@pytest.mark.parametrize(
    "config", [{"name": "baluja"}, {"name": "invertible"}, {"name": "invertible", "wavelet": False}]
)
def test_hiding_baselines_keep_their_pictures_shape(config):
    system, pictures = HidingModelConfig(**config, blocks=2).build(), np.zeros((2, 32, 48, 3), "f")
    outputs, _ = jax.eval_shape(system.init_with_output, KEY, pictures, pictures)
    chex.assert_shape(outputs, pictures.shape)


def test_the_literal_networks_take_other_sizes_than_their_crops():
    system, crop = HidingModelConfig("dra_paper", 2).build(), np.zeros((1, 32, 32, 3), "f")
    variables, larger = (
        jax.eval_shape(system.init, KEY, crop, crop),
        np.zeros((1, 256, 336, 3), "f"),
    )
    chex.assert_shape(jax.eval_shape(system.apply, variables, larger, larger), larger.shape)


def test_a_coupling_inverts():
    block, halves = Coupling(4, np.float32), np.random.default_rng(0).normal(size=(2, 1, 6, 6, 3))
    variables = drawn(jax.eval_shape(block.init, KEY, *halves), bias=0.5)
    mixed = jax.jit(block.apply)(variables, *halves)
    assert np.abs(mixed - halves).mean() > 0.1
    restored = jax.jit(block.apply, static_argnames="method")(variables, *mixed, method="inverse")
    np.testing.assert_allclose(restored, halves, atol=1e-4)


def test_the_linear_path_scales_eight_haar_levels_and_inverts(photo):
    picture = photo[None, :256, :256].astype(np.float32)
    values = jax.jit(linear_path.analyse)(picture)
    _, *wanted = pywt.wavedec2((picture - 128) @ blocks.AXES.T, "haar", level=8, axes=(1, 2))
    first, second, rest = map(np.asarray, linear_path.unpack(np.asarray(values)))
    _, *coarse = pywt.wavedec2(rest[..., 9:12] + rest[..., 12:], "haar", level=5, axes=(1, 2))
    ours = [level[..., 0] for level in (first, second, rest)] + [b[0][..., 0] for b in coarse[::-1]]
    for level, (sent, bands) in enumerate(zip(ours, wanted[::-1], strict=True)):
        size = 24 * 2.4**level * (0.86 if level > 2 else 1)
        np.testing.assert_allclose(sent, bands[0][..., 0] * 0.25 * size**-0.4, atol=2e-3)

    @jax.jit
    def undone(values):
        estimate = linear_path.estimate(1e6 * values, 1e6 + 0 * values)
        return linear_path.synthesise(linear_path.unpack(estimate.coefficients))

    np.testing.assert_allclose(undone(values), picture, atol=0.02)


def test_dra_paper_matches_its_pytorch_twin(photo):
    config = resolve(preset_settings("dra_paper")).model
    assert (config.width, config.psnr) == (torch_dra_paper.WIDTH, torch_dra_paper.PSNR)
    system = resolve(preset_settings("dra_paper") | {"model.width": 4}).model.build()
    pictures = np.stack([photo[None, 64:112, 200:232], photo[None, 300:348, 100:132]]).astype("f")
    variables = drawn(jax.eval_shape(system.init, KEY, *pictures))
    twin = torch_dra_paper.PaperSystem(4)
    twin.load_state_dict(torch_rednet.state_from_flax(flatten(variables["params"])))
    wanted = twin(*torch.from_numpy(pictures).permute(0, 1, 4, 2, 3))
    for ours, theirs in zip(jax.jit(system.apply)(variables, *pictures), wanted, strict=True):
        assert np.abs(ours - theirs.detach().permute(0, 2, 3, 1).numpy()).mean() < 0.03


class HalfSize(PixelSystem):
    """Stands for a trained network: it writes a half-size secret over the finest diagonal band."""

    SIGNS = np.array([[1, -1], [-1, 1]], np.float32).reshape(1, 1, 2, 1, 2, 1)

    def cells(self, x):
        return x.reshape(1, x.shape[1] // 2, 2, x.shape[2] // 2, 2, 3)

    def band(self, x):
        return (self.cells(x) * self.SIGNS).mean((2, 4), keepdims=True)

    def embed(self, carrier, secret):
        wanted = (self.cells(secret).mean((2, 4), keepdims=True) - 128) / 16
        return carrier + ((wanted - self.band(carrier)) * self.SIGNS).reshape(carrier.shape)

    def reveal(self, container):
        return (128 + 16 * self.band(container) * self.SIGNS**2).reshape(container.shape)


def test_networks_that_write_pixels_get_any_size_a_header_and_a_key(photo):
    codec = PixelCodec(HalfSize(), {"params": {}})
    carrier = np.tile(photo[:150, :270] // 2 + 60, (1, 2, 1))
    secret = samples.picture("chelsea.png", colour=True)[:171, :203]
    container = codec.hide(carrier, secret, salt=b"salted")
    assert container.shape == carrier.shape
    assert psnr(container, carrier) > 33
    assert recognise.holds_container(container)
    assert psnr(messages.reveal([codec], container, ""), secret) > 25
    with pytest.raises(NoSecretError, match="the key"):
        messages.reveal([codec], container, "guess")
    # Brightness noise spares the header, which lies in colour.
    noisy = container + np.random.default_rng(0).normal(0, 8, (150, 540, 1)).round()
    with pytest.raises(DestroyedError):
        messages.reveal([codec], noisy.clip(0, 255).astype(np.uint8), "")
    with pytest.raises(ValueError, match="8-bit pixels"):
        codec.hide(carrier.astype(np.uint16), secret)


def test_each_image_of_a_batch_gets_a_strength_of_its_own():
    grey = np.full((4, 32, 32, 3), 100, np.float32)
    attack = jax.jit(lambda x, turn: attacks.random_attack(KEY, x, ["clean", "noise"], turn))
    np.testing.assert_array_equal(attack(grey, 0), grey)
    sigmas = np.asarray(attack(grey, 1)).std((1, 2, 3))
    assert 0.6 < sigmas.min() < 0.8 * sigmas.max() < 5
