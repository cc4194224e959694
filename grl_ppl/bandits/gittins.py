"""Gittins indices (Gittins 1979). Pulling the arm with the largest is Bayes-optimal.

    index = max over stopping times τ ≥ 1 of  E[Σ_{t<τ} γ^t r_t] / E[Σ_{t<τ} γ^t]

It is the sure reward λ a step for which one would just give up the arm. Both solvers work backwards
from a horizon, at which the better of the arm and λ is kept for ever.
"""

from collections.abc import Callable
from itertools import count

import numpy as np
from scipy.special import ive

from grl_ppl.arrays import Array, Floats
from grl_ppl.bandits.arms import Arms, Bernoulli
from grl_ppl.options import between

TOLERANCE = 1e-4
MOST_DISCOUNT = 0.999
CACHE_SIZE = 200_000


def horizon(discount: float) -> int:
    """Learning nothing after H pulls loses at most 1 / (4 √H) a step, which bounds the error."""
    return next(h for h in count(1) if discount**h / (4 * h**0.5 * (1 - discount)) < TOLERANCE)


def bernoulli_index(alpha: Floats, beta: Floats, discount: float) -> Floats:
    """Stop as well as possible against λ, set λ to that rule's ratio, and repeat (Dinkelbach)."""
    depth, index = horizon(discount), alpha / (alpha + beta)
    successes = alpha + np.arange(depth + 1)[:, None]
    while True:
        # The discounted sums of r - λ and of 1 until stopping, by the number of successes.
        excess = (successes / (alpha + beta + depth) - index) / (1 - discount)
        time = np.full(excess.shape, 1 / (1 - discount))
        for pulls in reversed(range(depth)):
            p, going = successes[: pulls + 1] / (alpha + beta + pulls), discount * (excess > 0)
            excess, time = going * excess, going * time
            excess = p - index + excess[:-1] + p * (excess[1:] - excess[:-1])
            time = 1 + time[:-1] + p * (time[1:] - time[:-1])
        gain = excess[0] / time[0]
        index = index + gain
        if gain.max() < 1e-9:
            return np.asarray(index)


def gaussian_bonus(size: float, discount: float) -> float:
    """(index - mean) / noise, for a belief whose sample size, (noise / sd)², is `size`.

    The posterior mean is a random walk with shrinking steps. With λ = 0, its value is kept on a
    grid, and the bonus is how far below 0 the walk can start and still be worth a pull.
    """
    pulls = size + np.arange(horizon(discount))
    variances = 1 / (pulls * (pulls + 1))
    mean, width = np.linspace(-6, 6, 1201, retstep=True)
    scale = np.sqrt(variances.sum())
    value = mean / (1 - discount)
    for variance in variances[::-1] / (scale * width) ** 2:
        reach = int(6 * np.sqrt(variance)) + 4
        # The discrete Gaussian keeps its variance even where a step is smaller than a cell.
        kernel = ive(np.arange(-reach, reach + 1), variance)
        ahead = np.pad(value.clip(0), reach, "reflect", reflect_type="odd")
        value = mean + discount * np.convolve(ahead, kernel / kernel.sum(), "valid")
    return float(-scale * np.interp(0, value, mean))


class Indices:
    """The indices at one discount, remembering those that have been solved."""

    def __init__(self, discount: float | None) -> None:
        self.discount = between("the discount for Gittins indices", discount, 0, MOST_DISCOUNT)
        self.solved: dict[complex, float] = {}

    def of(self, belief: Arms) -> Array:
        """The index of each arm, for a belief with one axis."""
        if isinstance(belief, Bernoulli):
            return self._look_up(belief.alpha + 1j * belief.beta, self._bernoulli)
        size = (belief.noise / belief.sd) ** 2
        return belief.mean + belief.noise * self._look_up(size, self._gaussian)

    def _bernoulli(self, keys: Array) -> Array:
        parts = np.array_split(keys, -(-len(keys) // 64))  # Small enough to stay in the cache.
        return np.concatenate([bernoulli_index(k.real, k.imag, self.discount) for k in parts])

    def _gaussian(self, keys: Array) -> Array:
        return [gaussian_bonus(size, self.discount) for size in keys]

    def _look_up(self, keys: Array, solve: Callable[[Array], Array]) -> Array:
        if len(self.solved) > CACHE_SIZE:
            self.solved.clear()
        distinct, where = np.unique(keys, return_inverse=True)
        if new := [key for key in distinct.tolist() if key not in self.solved]:
            self.solved.update(zip(new, solve(np.array(new)), strict=True))
        return np.take([self.solved[key] for key in distinct.tolist()], where)
