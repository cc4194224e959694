"""Percentile measures (Chen and Bowling 2012): averages of a return's quantiles.

A measure is ∫ quantile(x) dW(x), for a distribution function W on [0, 1]. On n draws that is a
weighted sum of the sorted returns, and on a normal return it is mean - caution · sd.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from grl_ppl.arrays import Floats

DRAWS_IN_A_TAIL = 10
"""A percentile is smoothed like the one of so small a sample that only this many lie below it."""


class Measure(NamedTuple):
    """What a criterion maximises."""

    cdf: Callable[[Floats], Floats]
    """W: the weight on the quantiles below each x."""
    caution: float
    """How many standard deviations the measure of a normal return lies below its mean."""

    def weights(self, returns: Floats, masses: Floats | None = None) -> Floats:
        """(n,) the weight of each return, by its rank. `masses` are their probabilities."""
        masses = np.ones(len(returns)) if masses is None else masses
        order, weights = np.argsort(returns), np.empty(len(returns))
        below = np.append(0, masses[order].cumsum())
        weights[order] = np.diff(self.cdf(below / below[-1]))
        return masses / below[-1] if self is MEAN else weights

    def of(self, returns: Floats, masses: Floats | None = None) -> float:
        """The measure of the draws' own distribution."""
        return float(self.weights(returns, masses) @ returns)


MEAN = Measure(lambda x: x, 0.0)


def percentile(tail: float) -> Measure:
    """The `tail` quantile.

    A sample's quantile is one draw, and its gradient is that draw's. So on draws it is averaged
    with its neighbours, by Beta weights as in Harrell and Davis (1982).
    """
    a, b = DRAWS_IN_A_TAIL, DRAWS_IN_A_TAIL * (1 - tail) / tail
    # The thirds put the median of the weights, and not their mean, at the tail.
    return Measure(lambda x: special.betainc(a + 1 / 3, b + 1 / 3, x), float(-special.ndtri(tail)))


def k_of_n(k: int, n: int) -> Measure:
    """The mean of the k worst of n draws. W(x) = E[min(B, k)] / k, with B ~ Binomial(n, x)."""

    def cdf(x: Floats) -> Floats:
        return np.asarray(n / k * x * stats.binom.cdf(k - 1, n - 1, x) + stats.binom.sf(k, n, x))

    z = np.linspace(-10, 10, 4001)
    return MEAN if k == n else Measure(cdf, float(np.trapezoid(cdf(special.ndtr(z)), z) - 10))


def cvar(tail: float) -> Measure:
    """The mean of the worst `tail` of the returns: the limit of k of n, as k/n stays at `tail`."""
    caution = float(stats.norm.pdf(special.ndtri(tail)) / tail)
    return Measure(lambda x: np.minimum(x / tail, 1), caution)


def blend(measure: Measure, share: float) -> Measure:
    """`share` of a measure, and the rest of the mean."""
    return Measure(lambda x: share * measure.cdf(x) + (1 - share) * x, share * measure.caution)
