"""Means and quantiles of draws, with their Monte Carlo errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Floats
from grl_ppl.mdp.bellman import best_actions
from grl_ppl.model.world import World


@dataclass(frozen=True, eq=False)
class Weighted:
    """In each chain its own draws come first, and then any that stand for rare outcomes."""

    worlds: World
    weights: Floats
    """(chain, draw) they sum to 1."""
    length: int
    """Of a chain, without the extra draws."""
    extra: Floats | float = 0
    """(D,) how many extra draws each entry of θ has."""

    def mean(self, values: Floats) -> Floats:
        """(chain, draw, ...) -> (...)."""
        # A plain sum of many numbers that are nearly alike would lose their last digits.
        first = np.nan_to_num(values[0, 0], posinf=0, neginf=0)
        return np.asarray(first + np.tensordot(self.weights, values - first, 2))

    @property
    def p_best(self) -> Floats:
        """(S, A) the probability that each action is best."""
        return self.mean(best_actions(self.worlds.optimum.q, self.worlds.process.mdp.available))

    def error(self, values: Floats, ess: float) -> Floats:
        """Of that mean."""
        return error_of_mean(values, self.weights, self.length, ess)


def error_of_mean(values: Floats, weights: Floats, length: int, ess: float) -> Floats:
    """The first `length` of each chain are worth `ess` independent draws, and the rest are such."""
    terms = np.einsum("cd,cd...->cd...", weights, values - np.tensordot(weights, values, 2))
    own, extra = terms[:, :length], terms[:, length:]
    variance = own.var((0, 1)) * (len(own) * length) ** 2 / ess
    if extra.size:
        variance = variance + extra.var((0, 1)) * len(extra) * extra.shape[1]
    return np.asarray(np.sqrt(variance))


def quantiles(draws: Floats, levels: ArrayLike, ess: float) -> tuple[Floats, Floats]:
    """(levels, ...) of draws (n, ...), and their errors.

    The share of the draws below a quantile is binomial, so its error is half the distance between
    the quantiles a binomial standard error to either side (Vehtari et al. 2021).
    """
    levels = np.asarray(levels)
    step = np.sqrt(levels * (1 - levels) / max(np.nan_to_num(ess), 1))
    low, middle, high = np.quantile(draws, np.clip([levels - step, levels, levels + step], 0, 1), 0)
    return middle, (high - low) / 2
