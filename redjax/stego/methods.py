"""The embedders, by name."""

import functools

from redjax.core.config import choose
from redjax.stego.costs import hill, hugo, mipod, uerd, uniform, uniward
from redjax.stego.embedder import Embedder

_juniward = functools.partial(Embedder, margin=uniward.REACH + 1, domain="jpeg")

EMBEDDERS = {
    "suniward": Embedder(uniward.suniward_cost, uniward.REACH),
    "wow": Embedder(uniward.wow_cost, uniward.REACH),
    "hill": Embedder(hill.cost, hill.REACH),
    "hugo": Embedder(hugo.cost, hugo.REACH),
    "mipod": Embedder(
        mipod.fisher_information, mipod.REACH, context=mipod.noise_power, exponent=mipod.exponent
    ),
    "lsbm": uniform.Uncoded(uniform.cost, 0, capacity=1),
    "lsbr": uniform.Uncoded(uniform.cost, 0, movable=uniform.flip_lowest_bit, capacity=1),
    "juniward": _juniward(uniward.juniward_cost),
    "juniward_fixed": _juniward(functools.partial(uniward.juniward_cost, fix_off_by_one=True)),
    "uerd": Embedder(uerd.cost, uerd.REACH, "jpeg"),
    "nsf5": uniform.Uniform(uniform.cost, 0, "jpeg", movable=uniform.shrink, capacity=1),
}


def find_embedder(method: str, *payloads: float) -> Embedder:
    """The embedder called `method`, after checking that it can carry `payloads`."""
    embedder = choose(EMBEDDERS, method, "embedding method", plugins=True)
    for payload in payloads:
        if not 0 < payload <= embedder.capacity:
            unit = "pixel" if embedder.domain == "spatial" else "non-zero AC coefficient"
            raise ValueError(
                f"payload {payload:g} is impossible for {method}: give bits per {unit}, "
                f"above 0 and at most {embedder.capacity:.3g}, such as 0.4"
            )
    return embedder
