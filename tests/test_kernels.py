"""The CPU kernels against the plain definitions, at each vector width and between guard pages."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from redjax.ops import backend
from redjax.ops.conv import applied, fused_conv
from redjax.ops.conv_arguments import Settings
from redjax.ops.cpu import calls, tables
from redjax.ops.features import Features
from redjax.ops.pool import average_pool
from tests import guarded

WAYS = list(itertools.product([16, 8, 4], [False, True]))
WAY = {}


@pytest.fixture(scope="module", autouse=True)
def _between_guards():
    def invoke(operands, kinds):
        return jax.pure_callback(lambda *x: guarded.call(*WAY["now"], kinds, *x), kinds, *operands)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calls, "invoke", invoke)
        patch.setattr(tables, "_STREAMED", 3000)
        patch.setattr(calls, "_LEAST_WORK", 1e5)
        jax.clear_caches()
        yield
    jax.clear_caches()


def assert_matches_the_definition(function, arguments, gradients=True):
    def everything(arguments):
        if not gradients:
            return function(arguments)
        results, pull_back = jax.vjp(function, arguments)
        random = np.random.default_rng(1)
        cotangents = jax.tree.map(
            lambda y: random.normal(0, y.size**0.5, y.shape).astype("f"), results
        )
        return results, pull_back(cotangents)

    with backend.plain_definitions():
        wanted = jax.tree.leaves(jax.jit(everything)(arguments))
    compiled = jax.jit(everything).lower(arguments).compile()
    assert "callback" in compiled.as_text()
    for WAY["now"] in WAYS:
        for ours, theirs in zip(jax.tree.leaves(compiled(arguments)), wanted, strict=True):
            np.testing.assert_allclose(
                ours, theirs, atol=1e-4 * np.abs(theirs).max(), equal_nan=False
            )


def draw(seed, **shapes):
    random = np.random.default_rng(seed)
    return {k: random.standard_normal(shape, np.float32) for k, shape in shapes.items() if shape}


SIZES = st.tuples(st.integers(1, 3), st.integers(5, 23), st.integers(5, 40))
OPTIONS = st.sets(st.sampled_from(["unpadded", "normed", "gain", "bias", "skip", "slope", "sums"]))


@settings(max_examples=8)
@given(
    size=SIZES,
    channels=st.lists(st.integers(1, 40), min_size=1, max_size=2),
    outputs=st.integers(1, 40),
    side=st.sampled_from([1, 2, 3, 3, 3, 4, 5]),
    stride=st.sampled_from([1, 1, 2, 3]),
    options=OPTIONS,
)
@example((2, 21, 45), [16], 16, 3, 1, {"normed", "sums"})  # Whole tiles, written past the cache.
@example((1, 13, 14), [32, 7], 35, 3, 1, {"gain", "bias", "skip", "slope", "sums"})
@example((2, 25, 22), [130], 150, 3, 1, {"normed", "bias"})  # Weights in chunks.
@example((1, 1, 2), [20], 3, 3, 1, {"bias"})
@example((2, 9, 11), [24], 40, 1, 2, {"normed", "sums"})  # Phases without weights.
@example((1, 13, 12), [90], 100, 5, 2, {"bias", "slope"})
@example((2, 9, 83), [1], 70, 3, 1, {"sums"})
@example((1, 11, 37), [3], 16, 7, 1, {"unpadded", "normed", "bias", "slope"})
def test_a_convolution_and_its_gradients(size, channels, outputs, side, stride, options):
    slope, normed = 0.2 if "slope" in options else 1.0, "normed" in options and len(channels) == 1
    how = Settings(stride, "unpadded" not in options, slope, "sums" in options)
    output = size[0], how.output_size(size[1], side), how.output_size(size[2], side), outputs
    arguments = draw(
        outputs,
        **{f"x{n}": (*size, count) for n, count in enumerate(channels)},
        kernel=(side, side, sum(channels), outputs),
        norm=normed and (2, channels[0]),
        gain="gain" in options and outputs,
        bias="bias" in options and outputs,
        skip="skip" in options and output,
    )

    def function(a):
        x = (
            Features(a["x0"], *a["norm"], relu=True)
            if normed
            else [a[f"x{n}"] for n in range(len(channels))]
        )
        y, sums = fused_conv(x, a["kernel"], how, a.get("gain"), a.get("bias"), a.get("skip"))
        return y.values, sums

    assert_matches_the_definition(function, arguments)


@settings(max_examples=3)
@given(size=SIZES, channels=st.integers(1, 40))
@example((1, 1, 1), 16)
def test_a_pool_and_a_residual_addition_and_their_gradients(size, channels):
    def function(a):
        added = applied(Features(a["x"], *a["norm"], relu=True), a["skip"])
        return added.values, average_pool(added).values

    shape = *size, channels
    assert_matches_the_definition(function, draw(0, x=shape, skip=shape, norm=(2, channels)))


@pytest.mark.parametrize("extent", [(11, 6), (99, -5)])
def test_only_an_extent_is_read_and_a_wild_one_stays_inside_the_arrays(extent):
    arguments = draw(
        0, x=(2, 16, 24, 1), first=(3, 3, 1, 16), second=(3, 3, 16, 20), third=(1, 1, 20, 5)
    )
    arguments["x"][:, extent[0] :], arguments["x"][:, :, max(extent[1], 0) :] = np.nan, np.nan

    def function(a):
        x = Features(a["x"], extent=a["extent"])
        for name, stride in (("first", 1), ("second", 1), ("third", 2)):
            x, _ = fused_conv(x, a[name], Settings(stride))
        return average_pool(x).array()

    assert_matches_the_definition(
        function, arguments | {"extent": np.array(extent)}, gradients=False
    )
