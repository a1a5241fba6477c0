"""Embedding in planes of any size on the host, with few compilations."""

import functools
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder


def _bucket(side: int) -> int:
    """The next of 128, 192, 256, 384, 512, ...; from 1024 on, in four steps to the octave."""
    step = max(1 << max(side - 1, 1).bit_length() - (3 if side > 1024 else 2), 64)
    return max(-(-side // step) * step, 128)


def _as_cover(plane: Plane) -> Cover:
    h, w = plane.values.shape
    padding = (0, _bucket(h) - h), (0, _bucket(w) - w)
    if padding == ((0, 0), (0, 0)):
        return Cover(plane.values, plane.peak, plane.table)  # type: ignore[arg-type]
    return Cover(np.pad(plane.values, padding), plane.peak, plane.table, np.array([h, w]))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=0)
def _solve(embedder: Embedder, cover: Cover, payloads: Array) -> Array:
    return jax.lax.map(lambda payload: embedder.solve(cover, payload), payloads)


def solve_plane(embedder: Embedder, plane: Plane, payloads: list[float]) -> np.ndarray:
    """`Embedder.solve` for each payload: [payloads, 2]."""
    return np.asarray(_solve(embedder, _as_cover(plane), np.array(payloads, np.float32)))


@functools.partial(jax.jit, static_argnums=0)
def _embed(embedder: Embedder, cover: Cover, payload: Array, seed: Array) -> tuple[Array, Array]:
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    room = jnp.log2(1.0 + embedder.movable(cover).sum(0)).sum()
    return embedder(key, cover, payload), jnp.where(
        cover.elements() > 0, room / cover.elements(), 0
    )


def embed_plane(
    embedder: Embedder, plane: Plane, payload: float, *identity: object
) -> tuple[Plane, float]:
    """A stego plane, and the largest payload that the plane has room for.

    The changes depend on `identity` (a seed, a name, ...) and on no other plane.
    """
    seed = np.frombuffer(hashlib.blake2b(ascii(identity).encode(), digest_size=8).digest(), "<u4")
    values, room = _embed(embedder, _as_cover(plane), np.float32(payload), seed)
    h, w = plane.values.shape
    return plane._replace(values=np.asarray(values)[:h, :w]), float(room)
