"""Conjugate distributions of the arms' mean rewards, with SciPy's names for their functions.

Arrays have the arms on their first axis: (K,) for one bandit, and (K, R) for R simulated runs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special, stats

from grl_ppl.arrays import Array, ByArm
from grl_ppl.model.priors.families import beta_update, normal_update


class _Family:
    def map(self, function: Callable[[Array], Array]) -> Self:
        """With `function` applied to each parameter."""
        return type(self)(**{name: function(value) for name, value in vars(self).items()})

    def __getitem__(self, at: Any) -> Self:
        return self.map(lambda value: value[at])

    @property
    def shape(self) -> tuple[int, ...]:
        """(K,) or (K, R)."""
        return tuple(np.shape(next(iter(vars(self).values()))))


@dataclass(frozen=True, eq=False)
class Bernoulli(_Family):
    """Rewards of 0 or 1, with a Beta(alpha, beta) belief about each arm's chance of a 1.

    Give one number for all the arms, or one for each.
    """

    alpha: Array = 1.0
    beta: Array = 1.0

    def update(self, prior: Self, at: Any, pulls: Array, total: Array) -> None:
        """Make the arms `at` the posterior of `prior`, in place."""
        self.alpha[at], self.beta[at] = beta_update(prior.alpha[at], prior.beta[at], pulls, total)

    @property
    def mean(self) -> Array:
        """The expected reward."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def noise(self) -> float:
        """The largest standard deviation that a reward can have."""
        return 0.5

    def draw(self, rng: np.random.Generator) -> Array:
        """A mean reward for each arm."""
        return rng.beta(self.alpha, self.beta)

    def cdf(self, x: Array) -> Array:
        """P(mean reward ≤ x)."""
        return special.betainc(self.alpha, self.beta, x)

    def sf(self, x: Array) -> Array:
        """P(mean reward > x). By symmetry, which is several times faster than `betaincc`."""
        return special.betainc(self.beta, self.alpha, 1 - x)

    def isf(self, tail: Array) -> Array:
        """The x at which `sf` is `tail`."""
        return special.betainccinv(self.alpha, self.beta, tail)

    def pdf(self, x: Array) -> Array:
        """The density of the mean reward."""
        return stats.beta.pdf(x, self.alpha, self.beta)

    def rewards(self, means: Array, at: Any, rng: np.random.Generator) -> Array:
        """Simulate pulls of the arms `at`, whose true means are `means`."""
        return (rng.random(len(means)) < means).astype(float)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussian(_Family):
    """Rewards with the known standard deviation `noise`, and a N(mean, sd²) belief about the means.

    Give one number for all the arms, or one for each. No default would suit rewards of every scale.
    """

    mean: Array
    sd: Array
    noise: Array

    def update(self, prior: Self, at: Any, pulls: Array, total: Array) -> None:
        """Make the arms `at` the posterior of `prior`, in place."""
        self.mean[at], self.sd[at] = normal_update(
            prior.mean[at], prior.sd[at], prior.noise[at], pulls, total
        )

    def draw(self, rng: np.random.Generator) -> Array:
        """A mean reward for each arm."""
        return self.mean + self.sd * rng.standard_normal(self.mean.shape)

    def cdf(self, x: Array) -> Array:
        """P(mean reward ≤ x)."""
        return special.ndtr((x - self.mean) / self.sd)

    def isf(self, tail: Array) -> Array:
        """The x that the mean reward exceeds with probability `tail`."""
        return self.mean - self.sd * special.ndtri(tail)

    def pdf(self, x: Array) -> Array:
        """The density of the mean reward."""
        return stats.norm.pdf(x, self.mean, self.sd)

    def rewards(self, means: Array, at: Any, rng: np.random.Generator) -> Array:
        """Simulate pulls of the arms `at`, whose true means are `means`."""
        return means + self.noise[at] * rng.standard_normal(len(means))


type Arms = Bernoulli | Gaussian


class History:
    """Each arm's pulls and total reward, and the conjugate posterior, which has no opinion."""

    def __init__(self, prior: Arms, runs: int | None = None) -> None:
        self.prior: Any = prior.map(lambda a: a if runs is None else np.repeat(a[:, None], runs, 1))
        self.belief: Arms = self.prior.map(np.copy)
        self.pulls = np.zeros(self.belief.shape)
        self.totals = np.zeros(self.belief.shape)
        self.runs = runs
        self.steps = 0
        """The pulls of each run, over all its arms."""

    def add(self, at: Any, total: Array, pulls: Array = 1.0) -> None:
        """Count rewards of the arms `at`. The caller advances `steps`."""
        self.pulls[at] = pulls = self.pulls[at] + pulls
        self.totals[at] = total = self.totals[at] + total
        self.belief.update(self.prior, at, pulls, total)


def random_argmax(scores: ByArm, allowed: ByArm | None, rng: np.random.Generator) -> Array:
    """The allowed arm with the highest score, in each run. Ties break at random."""
    if allowed is not None:
        return np.flatnonzero(allowed)[random_argmax(scores[allowed], None, rng)]
    if scores.ndim == 1:
        first = scores.argmax()
        if scores.tolist().count(scores.item(first)) == 1:
            return first
        return rng.choice(np.flatnonzero(scores == scores[first]))
    top = scores == scores.max(0)
    if np.count_nonzero(top) == top.shape[1]:
        return (np.arange(len(top), dtype=float) @ top).astype(int)  # Faster than argmax.
    return np.where(top, rng.random(top.shape), -1).argmax(0)
