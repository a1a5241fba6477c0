"""A detector and an embedder of one's own. docs/studies.md shows how to use them."""

import flax.linen as nn
import jax.numpy as jnp

import redjax


class Tiny(redjax.Network):
    @nn.compact
    def logits(self, images, *, train):
        """From float32 [N, H, W, 1] in grey levels, to the logits [N, 2] of cover and stego."""
        residual = jnp.diff(jnp.diff(images, 2, axis=1), 2, axis=2)
        x = nn.relu(nn.Conv(16, (3, 3))(jnp.tanh(residual / 4)))
        return nn.Dense(2)(x.mean((1, 2)))


def cost(cover):
    """The cost [H, W] of changing each pixel: low where its neighbours differ."""
    x = cover.mirror(cover.values, 1)
    return 1 / (1 + (x[2:, 1:-1] - x[:-2, 1:-1]) ** 2 + (x[1:-1, 2:] - x[1:-1, :-2]) ** 2)


redjax.add_detector("tiny", Tiny)
redjax.add_embedder("variance", redjax.Embedder(cost, margin=1))
