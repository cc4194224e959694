"""The posterior of the arms' means θ, given an opinion m about which arm is best.

    p(θ | data) ∝ Π_a p(θ_a | data) · W_argmax(θ),    W_a = (1 - ε) m_a / E_prior[m_argmax(θ)] + ε

This is the `per_state` tilt of a problem with one state, at temperature 0. With probability ε, the
*doubt*, the expert knows nothing. Draws are exact, by rejection.

The marginals are integrals over the largest mean alone. With F_a an arm's distribution function
before the tilt, let M(x) = E[W; max θ > x], and M_-a the same with arm a left out. Then

    P(θ_a > x) = (M(x) - F_a(x) M_-a(x)) / M(-∞)

The grid joins quantiles of every arm, so that it resolves narrow and wide beliefs alike. The chance
that the maximum falls in a cell, Δ Π F, is exact. It is shared among the arms in proportion to
Δ log F_a, which is right to second order.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from grl_ppl.arrays import Array, ByArm, Floats
from grl_ppl.bandits.arms import Arms, random_argmax

REACH = 6.5
"""How far each arm's grid of quantiles extends, in normal scores."""
FINE, COARSE = 209, 33
"""Quantiles of each arm: for figures that are reported, and for Bayes-UCB's decisions."""
CHUNK = 200_000
"""The most numbers in a working array."""


def tilt_weights(prior: Arms, opinion: ByArm[Floats], doubt: float) -> ByArm[Floats]:
    """W, the factor on the posterior density where each arm is best."""
    chance = Marginals(prior, None).p_best
    return np.asarray((1 - doubt) * opinion / (chance @ opinion) + doubt)


def tilted_draw(belief: Arms, weights: ByArm[Floats], rng: np.random.Generator) -> ByArm[Floats]:
    """One exact draw of θ for each run, in the belief's shape."""
    count = len(weights)
    columns = belief.map(lambda value: value.reshape(count, -1))
    draws, waiting, tries = np.empty(columns.shape), np.arange(columns.shape[1]), 2
    while len(waiting):
        tries = max(1, min(2 * tries, CHUNK // (count * len(waiting))))
        offered = columns[:, np.repeat(waiting, tries)].draw(rng)
        uniform = rng.random(offered.shape[1])
        weight = weights[random_argmax(offered, None, rng)]
        accepted = uniform * weights.max() < weight
        done, first = np.unique(np.flatnonzero(accepted) // tries, return_index=True)
        draws[:, waiting[done]] = offered[:, accepted][:, first]
        waiting = np.delete(waiting, done)
    return draws.reshape(belief.shape)


def tilted_isf(belief: Arms, weights: ByArm[Floats], tail: float) -> ByArm[Floats]:
    """Each arm's upper quantile under the tilt, for a few runs at a time."""
    count = len(weights)
    columns = belief.map(lambda value: value.reshape(count, -1))
    size = max(1, CHUNK // (COARSE * count**2))
    parts = (columns[:, start : start + size] for start in range(0, columns.shape[1], size))
    uppers = [Marginals(part, weights, COARSE).isf(tail) for part in parts]
    return np.hstack(uppers).reshape(belief.shape)


def _tail_sums(cells: Floats) -> Floats:
    return cells[::-1].cumsum(0)[::-1]


class Marginals:
    """Each arm's posterior, tilted unless `weights` is None. Arrays are (grid, K[, R])."""

    def __init__(self, belief: Arms, weights: ByArm[Floats] | None, points: int = FINE) -> None:
        count, *runs = belief.shape
        column = (-1, *(1 for _ in runs))
        self.belief, self.tilted = belief, weights is not None
        self.weights = w = (np.ones(count) if weights is None else weights).reshape(column)
        tails = ndtr(np.linspace(-REACH, REACH, points)).reshape(column)[:, None]
        self.x = np.sort(belief.isf(tails).reshape(-1, 1, *runs), axis=0)
        self.below = np.maximum.accumulate(belief.cdf(self.x))
        log_f = np.log(np.concatenate([self.below.clip(1e-300), np.ones((1, count, *runs))]))
        self.rise = np.diff(log_f, axis=0)
        log_all, rise_all, weighted_all = (
            part.sum(1, keepdims=True) for part in (log_f, self.rise, w * self.rise)
        )

        def cells(log_cdf: Floats, weighted: Floats, rise: Floats) -> Array:
            # Where hardly any mass falls, the mean weight is rounding over rounding.
            weight = (weighted / rise.clip(1e-100)).clip(w.min(), w.max())
            return np.diff(np.exp(log_cdf), axis=0) * weight

        self.cells = cells(log_all, weighted_all, rise_all)
        self.total = self.cells.sum(0)
        self.others_below = np.exp(log_all - log_f)[:-1]
        self.others = _tail_sums(
            cells(log_all - log_f, weighted_all - w * self.rise, rise_all - self.rise)
        )
        self.above = (_tail_sums(self.cells) - self.below * self.others) / self.total

    @property
    def p_best(self) -> ByArm:
        """The chance that each arm has the largest mean."""
        share = self.weights * self.rise
        return (self.cells * share / share.sum(1, keepdims=True).clip(1e-100)).sum(0) / self.total

    @property
    def mean(self) -> ByArm:
        """The expected reward: the tilt moves it by the area between the two tails."""
        moved = np.trapezoid(self.above - (1 - self.below), self.x, axis=0) if self.tilted else 0
        return self.belief.mean + moved

    def isf(self, tail: float) -> ByArm:
        """The x that each mean exceeds with probability `tail`."""
        if not self.tilted:
            return self.belief.isf(tail)
        past = (self.above < tail).argmax(0).clip(1)
        ends = np.stack([past - 1, past])
        # In normal scores the tilted tail is nearly a straight line in the untilted one.
        own, tilted = (
            ndtri(np.take_along_axis(chance, ends, 0).clip(1e-15, 1 - 1e-15))
            for chance in (1 - self.below, self.above)
        )
        share = ((tilted[0] - ndtri(tail)) / (tilted[0] - tilted[1]).clip(1e-100)).clip(0, 1)
        return self.belief.isf(ndtr(own[0] + share * (own[1] - own[0])))

    def pdf(self, arm: int, x: Floats) -> Array:
        """The density of one arm's mean in one run: the untilted one times E[W | θ_a] / E[W]."""
        factor = (self.weights[arm] * self.others_below[:, arm] + self.others[:, arm]) / self.total
        return self.belief[arm].pdf(x) * np.interp(x, self.x[:, 0], factor)
