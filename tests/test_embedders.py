import dataclasses
import functools
import hashlib

import conseal
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import redjax
from redjax.data.planes import Plane
from redjax.io import jpeg
from redjax.stego import randomness, sender
from redjax.stego.costs import mipod
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder
from redjax.stego.methods import EMBEDDERS
from redjax.stego.planes import embed_plane, solve_plane
from tests.files import DATA, load, needs_data

REFERENCE = DATA / "reference"
SPATIAL = [name for name, embedder in EMBEDDERS.items() if embedder.domain == "spatial"]
CODED = [name for name in EMBEDDERS if name not in ("lsbm", "lsbr", "juniward_fixed")]


def entropy(probabilities):
    p = np.asarray(probabilities, float)
    return scipy.special.entr([*p, 1 - p.sum(0)]).sum() / np.log(2)


def cover_for(method, pixels):
    if EMBEDDERS[method].domain == "spatial":
        return Cover(jnp.asarray(pixels, float))
    coefficients, table = jpeg.components(jpeg.compress(pixels, 75))[0]
    return Cover(jnp.asarray(coefficients, float), table=table)


def plane_of(cover):
    dtype = np.uint8 if cover.table is None else np.int16
    return Plane(np.asarray(cover.values, dtype), table=cover.table)


def as_blocks(plane):
    return np.asarray(plane).reshape(len(plane) // 8, 8, -1, 8).swapaxes(1, 2)


def assert_costs_match(ours, theirs, rtol=1e-4):
    dry = theirs < 1e7
    assert dry.mean() > 0.9
    np.testing.assert_allclose(np.asarray(ours)[dry], theirs[dry], rtol=rtol)


@pytest.fixture(scope="module")
def picture(camera):
    return camera[100:196, 200:280].copy()


@pytest.mark.parametrize("method", ["suniward", "wow", "hill"])
def test_spatial_costs_match_conseal(picture, method):
    theirs = getattr(conseal, method).compute_cost_adjusted(picture)[0]
    assert_costs_match(jax.jit(EMBEDDERS[method].cost)(cover_for(method, picture)), theirs)


def test_hugo_costs_match_conseal(picture):
    theirs = np.array(conseal.hugo.compute_cost_adjusted(picture))
    assert_costs_match(jax.jit(EMBEDDERS["hugo"].cost)(cover_for("hugo", picture)), theirs)


@pytest.mark.filterwarnings("ignore:invalid variance in flat areas")  # From conseal.
def test_mipod_information_matches_conseal(picture):
    ours = jax.jit(lambda c: mipod.fisher_information(c, mipod.noise_power(c)))
    assert_costs_match(ours(cover_for("mipod", picture)), conseal.mipod.compute_cost(picture))


def test_mipod_exponent_solves_its_equation():
    y = np.logspace(-8, 30, 500, dtype=np.float32)
    t = np.asarray(mipod.exponent(y), float)
    np.testing.assert_allclose(t * (np.exp(t) + 2), y, rtol=2e-5)


def test_jpeg_costs_match_conseal(picture):
    cover = cover_for("uerd", picture)
    blocks, pixels = (
        as_blocks(cover.values).astype(np.int16),
        jpeg.decode(jpeg.compress(picture, 75)),
    )
    theirs = {
        "uerd": conseal.uerd.compute_cost_adjusted(blocks, cover.table),
        "juniward": conseal.juniward.compute_cost_adjusted(
            pixels.frames[0][..., 0], blocks, cover.table
        ),
    }
    for method, (cost, _) in theirs.items():
        assert_costs_match(as_blocks(jax.jit(EMBEDDERS[method].cost)(cover)), cost)


def reference_cover(method):
    if EMBEDDERS[method].domain == "spatial":
        return Cover(jnp.asarray(load(REFERENCE / "cover/seal1.png"), float))
    coefficients, table = jpeg.components((REFERENCE / "cover/seal1.jpg").read_bytes())[0]
    return Cover(jnp.asarray(coefficients, float), table=table)


@needs_data
@pytest.mark.parametrize(
    ("method", "file", "keys", "rtol"),
    [
        ("suniward", "suniward/seal1_costmap.npz", ["rho"], 1e-4),
        ("wow", "wow/seal1_costmap.npz", ["rhoP1"], 1e-4),
        ("hugo", "hugo/seal1.npz", ["rhoP1", "rhoM1"], 1e-4),
        # docs/embedding.md explains this exception.
        ("juniward", "juniward/seal1_costmap_original.npz", ["rho"], 2e-4),
        ("juniward_fixed", "juniward/seal1_costmap_fix_off_by_one.npz", ["rho"], 2e-4),
    ],
)
def test_costs_match_the_authors_code(method, file, keys, rtol):
    theirs = np.array([np.load(REFERENCE / file)[key] for key in keys])
    ours = jax.jit(EMBEDDERS[method].cost)(reference_cover(method))
    assert_costs_match(ours.reshape(theirs.shape), theirs, rtol)


@needs_data
def test_mipod_probabilities_match_the_authors_code():
    theirs = np.load(REFERENCE / "mipod/seal1_embedding_change_probs.npz")["pChange"]
    # Their code lets pixels at 0 and 255 move both ways, and interpolates in a table.
    embedder = dataclasses.replace(
        EMBEDDERS["mipod"], movable=lambda _: jnp.ones((2, 512, 512), bool)
    )
    ours = jax.jit(lambda c: embedder.probabilities(c, embedder.solve(c, 0.4)))(
        reference_cover("mipod")
    )
    np.testing.assert_allclose(ours[0], theirs, rtol=1e-3)


@needs_data
@pytest.mark.parametrize("method", ["suniward", "wow", "hugo", "mipod", "juniward", "uerd", "nsf5"])
def test_change_rates_match_the_authors_stego_images(method):
    cover, embedder = reference_cover(method), EMBEDDERS[method]
    (path,) = (REFERENCE / method).glob("*seal1*.[pj][np]g")
    stego = load(path) if cover.table is None else jpeg.components(path.read_bytes())[0][0]
    p = jax.jit(lambda c: embedder.probabilities(c, embedder.solve(c, 0.4)).sum(0))(cover)
    assert abs((stego != cover.values).sum() - p.sum()) < 4 * np.sqrt((p * (1 - p)).sum())


@pytest.mark.parametrize("method", CODED)
def test_entropy_is_the_payload_and_padding_changes_nothing(picture, method):
    cover, embedder, payloads = cover_for(method, picture), EMBEDDERS[method], [0.01, 0.4, 0.95]
    # This solves on a padded plane; the probabilities come from the plain one.
    solutions = solve_plane(embedder, plane_of(cover), payloads)
    for payload, solution in zip(payloads, solutions, strict=True):
        bits = entropy(jax.jit(embedder.probabilities)(cover, solution))
        assert bits == pytest.approx(payload * int(cover.elements()), rel=1e-3)


@jax.jit
def solved(cost, bits):
    movable = jnp.ones((2, *cost.shape[1:]), bool)
    return sender.probabilities(
        cost, movable, sender.solve(cost, movable, bits, jnp.asarray), jnp.asarray
    )


@given(st.integers(0, 999), st.floats(0.005, 1.5), st.floats(0, 4), st.floats(-8, 12))
def test_solver_meets_the_payload_for_any_costs(seed, payload, spread, level):
    cost = np.random.default_rng(seed).lognormal(level, spread, (1, 40, 40)).astype(np.float32)
    assert entropy(solved(cost, payload * cost.size)) == pytest.approx(
        payload * cost.size, rel=1e-3
    )


def test_draws_follow_their_probabilities():
    changes = sender.draw(
        jax.random.key(0), jnp.ones((2, 300, 300)) * jnp.array([0.1, 0.3])[:, None, None]
    )
    np.testing.assert_allclose(
        [(changes == 1).mean(), (changes == -1).mean()], [0.1, 0.3], atol=0.006
    )


def test_random_numbers_are_those_of_jax():
    key = jax.random.key(2**31 + 5)
    ours = jax.jit(randomness.uniform)(key, jnp.arange(999, dtype=jnp.uint32))
    np.testing.assert_array_equal(ours, jax.random.uniform(key, (999,)))


@given(st.integers(1, 7), st.integers(1, 7))
def test_mirroring_at_the_real_border_is_numpys(height, width):
    values = np.arange(49, dtype=np.float32).reshape(7, 7)
    ours = mirrored(Cover(values, size=np.array([height, width])))[: height + 10, : width + 10]
    np.testing.assert_array_equal(ours, np.pad(values[:height, :width], 5, "symmetric"))


@jax.jit
def mirrored(cover):
    return cover.mirror(cover.values, 5)


@pytest.mark.parametrize("method", ["suniward", "mipod", "juniward", "nsf5"])
def test_tiles_give_the_stego_image_of_the_whole_plane(camera, method):
    cover = cover_for(method, camera[90:218, 100:484].copy())
    plane = plane_of(cover)
    ours = embed_plane(EMBEDDERS[method], plane, 0.4, "name")[0].values
    seed = np.frombuffer(hashlib.blake2b(b"('name',)", digest_size=8).digest(), "<u4")
    whole = jax.jit(EMBEDDERS[method])(jax.random.wrap_key_data(seed), cover, 0.4)
    assert (ours != plane.values).sum() > 500
    assert (ours != whole).sum() <= 1  # Rounding may tip one draw.


def test_many_sizes_share_three_programs(camera):
    traced = []

    def cost(cover):
        traced.append(cover.values.shape)
        return jnp.ones(cover.values.shape)

    embedder = Embedder(cost, margin=3)
    for height, width in np.random.default_rng(0).integers(1, 512, (12, 2)):
        embed_plane(embedder, Plane(camera[:height, :width]), 0.4)
    assert len(traced) == 3


def test_embedders_work_under_vmap(picture):
    embed = functools.partial(EMBEDDERS["suniward"], payload=0.4)
    images, keys = np.stack([picture, picture[::-1]]), jax.random.split(jax.random.key(0))
    batch = jax.jit(jax.vmap(lambda key, image: embed(key, Cover(image))))(keys, images)
    assert batch.dtype == np.uint8
    assert (batch[1] != jax.jit(embed)(keys[1], Cover(images[1]))).sum() <= 1
    assert 0.05 < (batch != images).mean() < 0.12


@pytest.mark.parametrize("method", SPATIAL)
def test_saturated_12_bit_pixels_stay_in_range(method):
    cover = np.random.default_rng(0).choice([0, 4095], (40, 50)).astype(np.uint16)
    stego = redjax.embed(cover, method, 0.5, bits=12)
    assert stego.max() <= 4095
    assert np.abs(stego.astype(int) - cover).max() == 1


def test_lsb_methods_change_half_of_the_pixels_that_they_use(camera):
    cover = camera[:128, :128]
    matched, replaced = (redjax.embed(cover, method, 0.4) for method in ("lsbm", "lsbr"))
    for stego in matched, replaced:
        assert (stego != cover).mean() == pytest.approx(0.2, abs=0.015)
    assert (replaced >> 1 == cover >> 1).all()
    assert (matched >> 1 != cover >> 1).any()


def test_nsf5_only_shrinks_ac_coefficients(picture):
    cover, table = jpeg.components(jpeg.compress(picture, 75))[0]
    stego = redjax.embed(cover, "nsf5", 0.4, table=table)
    assert (np.abs(stego) == np.abs(cover) - (stego != cover)).all()
    assert (stego[::8, ::8] == cover[::8, ::8]).all()
    assert (stego != cover).any()


def test_arrays_keep_their_shape_alpha_and_greyness(picture):
    rgba = np.dstack([picture, picture, picture, picture[::-1]])
    stego = redjax.embed(np.stack([rgba, rgba]), "hill", 0.4, seed=3)
    assert (stego[..., 3] == rgba[..., 3]).all()
    assert (stego[..., 0] == stego[..., 2]).all()
    assert (stego[0] != stego[1]).any()
    np.testing.assert_array_equal(redjax.embed(rgba, "hill", 0.4, seed=3), stego[0])
    assert (redjax.embed(rgba, "hill", 0.4, seed=4) != stego[0]).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((8, 8)), "hill"), "integer"),
        ((np.zeros((8, 8), "u1"), "hil"), "Did you mean hill"),
        ((np.zeros((8, 8), "u1"), "hill", 40), "bits per pixel"),
        ((np.zeros((8, 8), "u1"), "hill", 1.2), "room for a payload of only 1"),
        ((np.zeros((8, 8), "u1"), "uerd"), "coefficients"),
        ((np.zeros((8, 8), int), "hill"), "bits="),
    ],
)
def test_impossible_requests_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        redjax.embed(*arguments)
