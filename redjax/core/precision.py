"""The dtype in which a network computes."""

import jax
import jax.numpy as jnp
import numpy as np

from redjax.core.process import miscompiles_bfloat16


def _uses_ynnpack() -> bool:
    """Asks the compiler, since XLA reads its flags only once and may not have seen ours."""
    matrix = jax.ShapeDtypeStruct((512, 512), jnp.bfloat16)
    return "ynn_fusion" in (jax.jit(jnp.dot).lower(matrix, matrix).compile().as_text() or "")


def compute_dtype(precision: str) -> np.dtype:
    """The dtype that `precision` names, unless this process would get wrong results with it."""
    if precision == "bfloat16" and miscompiles_bfloat16() and _uses_ynnpack():
        raise ValueError(
            f"jax {jax.__version__} computes bfloat16 wrongly on a CPU. Upgrade it, use "
            "precision=float32, or call redjax.tune_process() before JAX is imported"
        )
    return jnp.dtype(precision)
