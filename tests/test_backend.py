"""Choosing between the kernels and the plain definitions, under JAX's transformations."""

import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from redjax.core.process import private_folder
from redjax.ops import backend
from redjax.ops.conv import conv, fused_conv, plain_conv
from redjax.ops.conv_arguments import Settings
from redjax.ops.cpu import library, object_code
from redjax.ops.features import Features
from redjax.ops.pool import average_pool

X, KERNEL = (
    np.random.default_rng(0).standard_normal(s, "f") for s in [(4, 37, 30, 16), (3, 3, 16, 24)]
)


def loss(convolve, x, kernel):
    return jnp.sin(convolve(x, kernel) / 12).sum()


def uses_kernels(lowered):
    return "redjax_" in lowered.as_text()


def test_one_trace_gives_kernels_for_a_cpu_and_the_definition_for_all_else():
    step = jax.jit(jax.grad(lambda x, kernel: loss(conv, x, kernel), (0, 1)))
    traced = step.trace(X, KERNEL)
    assert uses_kernels(traced.lower(lowering_platforms=("cpu",)))
    assert not uses_kernels(traced.lower(lowering_platforms=("cuda",)))
    with backend.plain_definitions():
        assert not uses_kernels(step.lower(X, KERNEL))
    assert uses_kernels(step.lower(X, KERNEL))
    exported = jax.export.export(step)(X, KERNEL)
    assert "redjax_" not in exported.mlir_module()
    chex.assert_trees_all_close(exported.call(X, KERNEL), step(X, KERNEL), atol=1e-3)


def test_an_export_takes_any_batch():
    free = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 37, 30, 16"), X.dtype)
    exported = jax.export.export(jax.jit(lambda x: conv(x, KERNEL)))(free)
    np.testing.assert_allclose(exported.call(X[:3]), plain_conv(X[:3], KERNEL), atol=1e-3)


@pytest.mark.parametrize(
    "transformed",
    [
        lambda f: f(X, KERNEL),
        lambda f: jax.grad(jax.checkpoint(f), (0, 1))(X, KERNEL),
        lambda f: jax.vmap(jax.grad(f, 1), (1, None))(X.reshape(2, 2, 37, 30, 16), KERNEL),
        lambda f: jax.grad(lambda k: jax.vmap(f, (None, 0))(X, k).sum())(
            np.stack([KERNEL, -KERNEL])
        ),
        lambda f: jax.grad(lambda k: jnp.sum(jax.grad(f)(X, k) ** 2))(KERNEL),
    ],
    ids=["eager", "remat", "vmap of grad", "grad of vmap", "second order"],
)
def test_transformations_give_what_they_give_of_xlas_convolution(transformed):
    ours, wanted = (transformed(lambda *a, c=c: loss(c, *a)) for c in (conv, plain_conv))
    chex.assert_trees_all_close(ours, wanted, atol=2e-3, rtol=1e-4)


def test_threads_that_take_parts_in_any_order_give_the_same_bits():
    x = np.tile(X, (4, 2, 2, 1))
    gradient = jax.jit(jax.grad(lambda k: fused_conv([x], k, Settings(sums=True))[1].sum()))
    assert len({np.asarray(gradient(KERNEL)).tobytes() for _ in range(30)}) == 1


def test_bfloat16_stays_bfloat16_and_nan_is_not_hidden():
    x = jnp.asarray(X, jnp.bfloat16).at[0, 8, 8].set(np.nan)
    y = fused_conv(Features(x, relu=True), KERNEL, Settings(slope=0.0))[0].values
    chex.assert_type(y, jnp.bfloat16)
    assert jnp.isnan(y[0, 8, 8]).all()
    assert jnp.isfinite(y[1:]).all()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: conv(X[0], KERNEL), r"\[N, H, W, C\]"),
        (lambda: conv([X, X[:, 1:]], np.tile(KERNEL, (1, 1, 2, 1))), "of one size"),
        (lambda: conv(X[..., :15], KERNEL), "does not fit 15 channels"),
        (lambda: conv(X, KERNEL[:2]), "does not fit"),
        (lambda: conv(X.astype(int), KERNEL), "floating-point"),
        (lambda: conv(X[:, :2], KERNEL, padded=False), "cannot be applied"),
        (lambda: conv(X, KERNEL, bias=np.ones(23, "f")), "bias"),
        (lambda: conv(X, KERNEL, skip=X), "skip"),
        (
            lambda: fused_conv(Features(X, *np.ones((2, 3), "f")), KERNEL, Settings()),
            "input's gain",
        ),
        (lambda: average_pool(Features(X[0])), r"\[N, H, W, C\]"),
        (lambda: jax.jit(conv)(X, KERNEL.astype(int)), "floating-point"),
    ],
)
def test_a_wrong_shape_or_dtype_is_a_python_error(wrong, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wrong()


@pytest.fixture
def reloaded():
    """Makes the next program load the kernels anew, and puts the real ones back afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "load", library.load.__wrapped__)
        library._load_native.cache_clear()
        jax.clear_caches()
        yield patch
    library._load_native.cache_clear()
    jax.clear_caches()


@pytest.mark.parametrize("cause", ["interface", "Numba"])
def test_without_kernels_it_says_so_once_and_gives_the_same(cause, reloaded, tmp_path, caplog):
    if cause == "interface":
        reloaded.setattr(library, "interface_version", lambda: (1, 0))
    else:
        (tmp_path / "numba.py").write_text("raise ImportError('Numba needs another NumPy')")
        reloaded.syspath_prepend(tmp_path)
        reloaded.setenv("REDJAX_CACHE", str(tmp_path / "cache"))
    for x in (X, X[:2]):
        np.testing.assert_allclose(conv(x, KERNEL), plain_conv(x, KERNEL), atol=1e-4)
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert cause in warning


def test_damaged_object_code_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("REDJAX_CACHE", str(tmp_path))
    versions = iter([b"first", b"second"])
    monkeypatch.setattr(object_code, "_compile", lambda *_: next(versions))
    assert [object_code._cached("program", [], {}, "") for _ in range(2)] == [b"first"] * 2
    (path,) = private_folder("kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert object_code._cached("program", [], {}, "") == b"second"


PROGRAM = """
import sys, jax, numpy as np
from redjax.ops.conv import conv, plain_conv

x, kernel = (np.random.default_rng(0).standard_normal(s, "f") for s in [(4, 9, 9, 8), (3, 3, 8, 8)])
step = jax.jit(jax.grad(lambda k, x, f: (f(x, k) ** 2).mean()), static_argnums=2)
step.trace(kernel, x, conv).lower(lowering_platforms=("cuda",))
assert "llvmlite" not in sys.modules
wanted = step(kernel, x, plain_conv)
with jax.set_mesh(jax.make_mesh((4,), ("data",), (jax.sharding.AxisType.Auto,))):
    rows = jax.device_put(x, jax.P("data"))
    np.testing.assert_allclose(step(kernel, rows, conv), wanted, atol=1e-3)
    text = step.lower(kernel, rows, conv).compile().as_text()
    assert "redjax_" in text and "all-gather" not in text
    places = {"in_specs": (jax.P(), jax.P("data")), "out_specs": jax.P()}
    own = jax.shard_map(lambda k, x: step(k, x, conv) / 4, **places)
    np.testing.assert_allclose(jax.jit(own)(kernel, rows), wanted, atol=1e-3)
assert "numba" not in sys.modules
"""


def test_a_mesh_gives_one_devices_gradient_and_a_warm_process_never_imports_numba(monkeypatch):
    assert library.native()
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "4")
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
