"""The one place that picks between an operation's plain definition and its CPU kernels.

It picks when a program is lowered, by the platform that it is lowered for. So one traced function
serves a CPU, a GPU and `jax.export` alike, and no cache can hold the wrong choice.
"""

import functools
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from redjax.ops.cpu import library

T = TypeVar("T")
# Takes static settings, a tree of arrays whose first axis is the batch, and a tree of others.
# Gives a tree of arrays whose first axis is the batch, and a tree of sums over the batch.
Function = Callable[[Any, Any, Any], tuple[Any, Any]]

_plain = jax.make_user_context(default_value=False)


def plain_definitions() -> AbstractContextManager:
    """Make whatever is traced inside use the plain definitions, to count or to check it."""
    return _plain(True)


def is_plain() -> bool:
    """Whether `plain_definitions` is in force."""
    return _plain.value


class Operation(NamedTuple):
    """A fused operation.

    Attributes:
        plain: Its definition, in JAX.
        forward: The same for float32, by kernels.
        backward: Its gradient by kernels, if it has any. It takes (batched arguments, batched
            results, their cotangents) and (other arguments, the sums' cotangents).
    """

    plain: Function
    forward: Function
    backward: Function | None = None


def _splitting_mesh(batch: int) -> Any:
    """The mesh in use, if XLA would share this batch among its devices."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh if mesh.size > 1 and mesh.are_all_axes_auto and batch % mesh.size == 0 else None


def per_device(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Apply a function of a batch to each device's own rows, where XLA would gather them all."""

    def apply(batch: Array) -> Array:
        if (mesh := _splitting_mesh(len(batch))) is None:
            return function(batch)
        rows = jax.P(mesh.axis_names)
        return jax.shard_map(function, in_specs=rows, out_specs=rows, check_vma=False)(batch)

    return apply


def for_each_platform(cpu: Callable[..., T], others: Callable[..., T], *arguments: Any) -> T:
    """The result of one of two JAX functions that compute the same. `others` is the definition."""
    if _plain.value:
        return others(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=others)


# Its parameters are two functions of flat lists of arrays, and the types of their results.
_choice = Primitive("fused")
_choice.multiple_results = True
_choice.def_impl(lambda *arrays, plain, **_: plain(*arrays))
_choice.def_abstract_eval(lambda *_, results, **__: results)


def _lower_plain(context: Any, *arrays: Any, plain: Callable, **_: Any) -> Any:
    return mlir.lower_fun(plain)(context, *arrays)


def _lower_for_cpu(context: Any, *arrays: Any, plain: Callable, kernels: Callable, **_: Any) -> Any:
    usable = not context.module_context.lowering_parameters.for_export and library.native()
    return mlir.lower_fun(kernels if usable else plain)(context, *arrays)


def _differentiate(arrays: Any, tangents: Any, plain: Callable, **_: Any) -> Any:
    return jax.jvp(plain, tuple(arrays), tuple(map(ad.instantiate_zeros, tangents)))


def _vectorise(arrays: Any, axes: Any, plain: Callable, kernels: Callable, **_: Any) -> Any:
    def in_turn(*arrays: Array) -> Any:
        mapped = {n: jnp.moveaxis(arrays[n], a, 0) for n, a in enumerate(axes) if a is not None}
        return lax.map(lambda own: kernels(*(own.get(*each) for each in enumerate(arrays))), mapped)

    together = jax.vmap(plain, tuple(axes))
    results = tuple(jax.make_jaxpr(together)(*arrays).out_avals)
    outputs = _choice.bind(*arrays, plain=together, kernels=in_turn, results=results)
    return outputs, [0] * len(outputs)


mlir.register_lowering(_choice, _lower_plain)
mlir.register_lowering(_choice, _lower_for_cpu, platform="cpu")
ad.primitive_jvps[_choice] = _differentiate
batching.primitive_batchers[_choice] = _vectorise


def _on_each_device(kernels: Function, settings: Any, batched: Any, shared: Any) -> Any:
    """XLA cannot split a foreign call, so each device makes its own and the sums are added."""
    if (mesh := _splitting_mesh(len(jax.tree.leaves(batched)[0]))) is None:
        return kernels(settings, batched, shared)

    def own_share(batched: Any, shared: Any) -> Any:
        results, sums = kernels(settings, batched, shared)
        return results, lax.psum(sums, mesh.axis_names)

    places = jax.P(mesh.axis_names), jax.P()
    return jax.shard_map(own_share, in_specs=places, out_specs=places, check_vma=False)(
        batched, shared
    )


def _widened(x: Array) -> Array:
    return x.astype(jnp.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x


def _choose(plain: Function, kernels: Function, settings: Any, arguments: Any, like: Any) -> Any:
    """Leave the choice to the lowering. The results have the structure and the types of `like`."""
    arrays, structure = jax.tree.flatten(arguments)
    wanted, result_structure = jax.tree.flatten(like)

    def flat_plain(*arrays: Array) -> list[Array]:
        return jax.tree.leaves(plain(settings, *jax.tree.unflatten(structure, arrays)))

    def flat_kernels(*arrays: Array) -> list[Array]:
        given = jax.tree.unflatten(structure, map(_widened, arrays))
        results = jax.tree.leaves(_on_each_device(kernels, settings, *given))
        return [result.astype(kind.dtype) for result, kind in zip(results, types, strict=True)]

    types = tuple(jax.core.ShapedArray(each.shape, each.dtype) for each in wanted)
    outputs = _choice.bind(*arrays, plain=flat_plain, kernels=flat_kernels, results=types)
    return jax.tree.unflatten(result_structure, outputs)


def _forward(operation: Operation, settings: Any, batched: Any, shared: Any) -> Any:
    like = jax.eval_shape(functools.partial(operation.plain, settings), batched, shared)
    return _choose(operation.plain, operation.forward, settings, (batched, shared), like)


def _save(operation: Operation, settings: Any, batched: Any, shared: Any) -> Any:
    results = _forward(operation, settings, batched, shared)
    return results, (batched, shared, results[0])


def _backward(operation: Operation, settings: Any, saved: Any, cotangents: Any) -> Any:
    def plain(settings: Any, batched: Any, shared: Any) -> Any:
        # XLA finds that it has computed the forward pass already.
        pull_back = jax.vjp(functools.partial(operation.plain, settings), batched[0], shared[0])[1]
        return pull_back((batched[2], shared[1]))

    assert operation.backward is not None
    batched, shared, results = saved
    arguments = (batched, results, cotangents[0]), (shared, cotangents[1])
    return _choose(plain, operation.backward, settings, arguments, (batched, shared))


_with_gradient = jax.custom_vjp(_forward, nondiff_argnums=(0, 1))
_with_gradient.defvjp(_save, _backward)


def _suits_kernels(x: Array) -> bool:
    """Kernels compute in float32, and know nothing of types that name a mesh's axes."""
    kind = jax.typeof(x)
    is_sharded = any(kind.sharding.spec) or kind.manual_axis_type.varying
    return x.size != 0 and x.dtype != jnp.float64 and not is_sharded


@functools.partial(jax.jit, static_argnums=(0, 1))
def apply(operation: Operation, settings: Hashable, batched: Any, shared: Any = ()) -> Any:
    """The operation's batched results, and its sums."""
    if _plain.value or not all(map(_suits_kernels, jax.tree.leaves((batched, shared)))):
        return operation.plain(settings, batched, shared)
    return (_with_gradient if operation.backward else _forward)(
        operation, settings, batched, shared
    )
