"""The policies. Each scores the arms, for one bandit or for many runs, and the highest is pulled.

After n pulls in all, n_a of them of arm a:

    ucb1        average reward + 2σ √(2 ln n / n_a)        Auer, Cesa-Bianchi and Fischer 2002
    bayes_ucb   the posterior's 1 - 1/(n + 2) quantile     Kaufmann, Cappé and Garivier 2012
    thompson    a draw from the posterior                  Thompson 1933
    gittins     the Gittins index                          Gittins 1979

σ is the rewards' noise: 1/2 for Bernoulli arms, which gives UCB1 as published.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from grl_ppl.arrays import Array, Floats
from grl_ppl.bandits.arms import History
from grl_ppl.bandits.gittins import Indices
from grl_ppl.bandits.opinion import tilted_draw, tilted_isf
from grl_ppl.bandits.pruning import PrunedQuantiles, can_prune, pruned_draws


class Policy(Protocol):
    """It may remember its own work, but nothing that changes a choice, so it is never saved."""

    def scores(self, history: History, allowed: Array | None, rng: np.random.Generator) -> Array:
        """In the history's shape. Only which of the allowed arms score highest has to be right."""


class UCB1:
    """Optimism without a prior. Each arm is pulled once first."""

    def scores(self, history: History, allowed: Array | None, rng: np.random.Generator) -> Array:
        """Upper confidence bounds."""
        pulls = np.maximum(history.pulls, 1)
        bonus = 2 * history.belief.noise * np.sqrt(2 * np.log(max(history.steps, 1)) / pulls)
        return np.where(history.pulls > 0, history.totals / pulls + bonus, np.inf)


@dataclass
class BayesUCB:
    """Optimism from the posterior. It starts at the median, so the prior guides the first pull."""

    weights: Floats | None
    contending: PrunedQuantiles | None = None

    def scores(self, history: History, allowed: Array | None, rng: np.random.Generator) -> Array:
        """Upper quantiles."""
        belief, tail = history.belief, 1 / (history.steps + 2)
        if self.weights is not None:
            return tilted_isf(belief, self.weights, tail)
        if can_prune(belief, allowed):
            self.contending = self.contending or PrunedQuantiles(belief.shape[1])
            return self.contending.scores(belief, history, tail)
        return belief.isf(tail)


@dataclass
class Thompson:
    """Each arm is pulled with the probability that it is best."""

    weights: Floats | None

    def scores(self, history: History, allowed: Array | None, rng: np.random.Generator) -> Array:
        """A draw of the means."""
        belief = history.belief
        if self.weights is not None:
            return tilted_draw(belief, self.weights, rng)
        return pruned_draws(belief, rng) if can_prune(belief, allowed) else belief.draw(rng)


@dataclass
class Gittins:
    """The optimum for discounted rewards from independent arms that are always available."""

    indices: Indices

    def scores(self, history: History, allowed: Array | None, rng: np.random.Generator) -> Array:
        """An index is at least the mean, which spares solving for an arm that is well ahead."""
        belief, pulls = history.belief, history.pulls
        leading = pulls > history.steps / 2
        scores = np.array(belief.mean)
        scores[~leading] = self.indices.of(belief[~leading])
        unsure = leading & ((scores >= np.where(leading, scores, -np.inf).max(0)).sum(0) > 1)
        scores[unsure] = self.indices.of(belief[unsure])
        return scores
