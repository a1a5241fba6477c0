"""95% intervals, from a bootstrap that does not trust a small or faultless sample.

A plain bootstrap of four images without an error gives "0 to 0", since no resample can hold what
the sample does not. So each resample here also holds one imaginary group: the lowest there could
be for the lower limit, and the highest for the upper. Groups get Dirichlet weights (Rubin's
Bayesian bootstrap). For a share of independent items, that is Clopper and Pearson's exact interval.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

# Enough to fix each limit to about a fortieth of the interval's width.
RESAMPLES = 1000


def bootstrap(
    statistic: Callable[[np.ndarray], ArrayLike],
    groups: Sequence[str] | np.ndarray,
    seed: int = 0,
) -> np.ndarray:
    """Return the lower and upper limits [2, ...] of a statistic of N items.

    Args:
        statistic: Takes weights [N + 2]: one for each item, and then one for each of the two most
            extreme items that there could be.
        groups: A label [N] for each item. Items with one label, such as a patient's images, are
            not independent, and are weighted together.
        seed: Of the weights.
    """
    names, members = np.unique(groups, return_inverse=True)
    random, mean_size = np.random.default_rng(seed), len(members) / len(names)
    samples = []
    for _ in range(RESAMPLES):
        drawn = random.standard_exponential(len(names) + 1)
        weights, imaginary = drawn[members], drawn[-1] * mean_size
        samples.append([statistic(np.append(weights, imaginary * side)) for side in np.eye(2)])
    low, high = np.percentile(np.array(samples), [2.5, 97.5], axis=0)
    measured = np.asarray(statistic(np.append(np.ones(len(members)), [0, 0])))
    return np.stack([np.minimum(low.min(0), measured), np.maximum(high.max(0), measured)])


def mean_interval(
    values: ArrayLike, bounds: tuple[float, float] | None = None
) -> list[float] | None:
    """Return the limits of the mean of independent values [N].

    Args:
        values: The sample.
        bounds: The least and most that a value can be, such as (0, 1) for a share. By default,
            Student's 95% range for one more value, which a single value does not give: the result
            is then None.
    """
    sample = np.asarray(values, float)
    count = len(sample)
    if bounds is None:
        if count < 2:
            return None
        spread = sample.std(ddof=1) * np.sqrt(1 + 1 / count)
        reach = scipy.special.stdtrit(count - 1, 0.975) * spread
        bounds = sample.mean() - reach, sample.mean() + reach
    extended = np.append(sample, bounds)
    return bootstrap(lambda weights: extended @ weights / weights.sum(), np.arange(count)).tolist()
