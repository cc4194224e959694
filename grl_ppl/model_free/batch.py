"""Batch GPTD (Engel, Mannor and Meir 2005): the exact posterior of a policy's values.

With V ~ GP(0, k) and rewards r ~ N(H V, σ² H Hᵀ), the mean at x is k(x)ᵀα and the variance is
k(x, x) - k(x)ᵀ C k(x), where α = HᵀM r, C = HᵀM H and M = (H K Hᵀ + σ² H Hᵀ)⁻¹.

H has a column for each distinct state. Once the noise is independent, a QR factorisation leaves no
more rows than columns, so repeated states cost little.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grl_ppl.arrays import ByCoordinate, Floats, in_float64
from grl_ppl.model_free.episodes import Episode, transitions
from grl_ppl.model_free.inputs import MOST_CELLS, MOST_POINTS, points
from grl_ppl.model_free.kernels import Kernel, checked_kernel, diagonal, finite_gram
from grl_ppl.model_free.noise import decorrelated
from grl_ppl.model_free.regression import Spectrum
from grl_ppl.model_free.results import Normal
from grl_ppl.options import at_most, between, positive
from grl_ppl.report.phrases import Section, counted
from grl_ppl.report.result import Tabular


@dataclass(frozen=True, eq=False, repr=False)
class ValuePosterior(Tabular):
    """What `gptd` returns: a Gaussian process. It prints the values of the states seen."""

    _stem = "value_posterior"

    kernel: Kernel
    states: ByCoordinate[Floats]
    """(n, D) the distinct states seen."""
    alpha: Floats
    root: Floats
    """C = rootᵀ root."""

    def _covariances(self, states: ArrayLike) -> tuple[Floats, Floats]:
        xs = points("states", states, self.states.shape[1])
        return xs, finite_gram(self.kernel, self.states, xs)

    @in_float64
    def value(self, states: ArrayLike) -> Normal:
        """The mean and the variance of each state's value."""
        xs, k = self._covariances(states)
        variance = np.asarray(diagonal(self.kernel, xs)) - ((self.root @ k) ** 2).sum(0)
        return Normal(self.alpha @ k, np.maximum(variance, 0))

    @in_float64
    def covariance(self, states: ArrayLike) -> Floats:
        """The covariance (n, n) of these states' values."""
        xs, k = self._covariances(states)
        explained = self.root @ k
        return np.asarray(finite_gram(self.kernel, xs, xs) - explained.T @ explained)

    @property
    def table(self) -> pd.DataFrame:
        """The coordinates of each state that was seen, and the `mean` and `sd` of its value."""
        value, table = self.value(self.states), pd.DataFrame(self.states).add_prefix("state_")
        return table.assign(mean=value.mean, sd=value.sd)

    def _heading(self) -> Section:
        return Section(f"GPTD posterior from {counted(len(self.states), 'distinct state')}", [])


@in_float64
def gptd(
    episodes: Episode | Iterable[Episode],
    kernel: Kernel,
    discount: float,
    noise: float = 1.0,
    *,
    correlation: float = 1.0,
) -> ValuePosterior:
    """The posterior of the values of the policy that made these episodes.

    Args:
        episodes: their states and rewards.
        kernel: the prior covariance of two states' values, whose prior mean is 0.
        discount: γ.
        noise: σ, the standard deviation of a return about its state's value.
        correlation: 1 for the noise σ² H Hᵀ; 0 for σ² I, which suits only deterministic worlds.
    """
    steps, noise = transitions(episodes), positive("noise", noise)
    discounts = between("discount", discount) * ~steps.terminated
    states, index = np.unique(
        np.vstack([steps.state, steps.next_state]), axis=0, return_inverse=True
    )
    (here, ahead), kernel = index.reshape(2, -1), checked_kernel(kernel, states.shape[1])
    at_most("episodes", len(states), MOST_POINTS, "distinct states", "Use OnlineGPTD.")
    at_most("episodes", len(states) * len(here), MOST_CELLS, "entries of H", "Use OnlineGPTD.")

    rows, time = np.zeros((len(here), len(states) + 1)), np.arange(len(here))
    rows[time, here], rows[:, -1] = 1, steps.reward
    rows[time, ahead] -= discounts
    links = between("correlation", correlation) * discounts
    lasts = steps.terminated | steps.truncated
    rows = np.linalg.qr(np.asarray(decorrelated(rows, links, lasts)), mode="r")[: len(states)]
    h, k = rows[:, :-1], finite_gram(kernel, states, states)
    white = Spectrum.of(h @ k @ h.T).whiten(rows, noise)
    return ValuePosterior(kernel, states, white[:, -1] @ white[:, :-1], white[:, :-1])
