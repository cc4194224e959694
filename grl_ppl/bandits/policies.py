"""The policies. Each scores the arms, for one bandit or for many runs, and the highest is pulled.

After n pulls in all, n_a of them of arm a:

    ucb1        average reward + 2σ √(2 ln n / n_a)        Auer, Cesa-Bianchi and Fischer 2002
    bayes_ucb   the posterior's 1 - 1/(n + 2) quantile     Kaufmann, Cappé and Garivier 2012
    thompson    a draw from the posterior                  Thompson 1933
    gittins     the Gittins index                          Gittins 1979

σ is the rewards' noise: 1/2 for Bernoulli arms, which gives UCB1 as published.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import numpy as np

from grl_ppl.arrays import ByArm, Floats
from grl_ppl.bandits.arms import History
from grl_ppl.bandits.gittins import Indices
from grl_ppl.bandits.opinion import tilted_draw, tilted_isf
from grl_ppl.bandits.pruning import PrunedQuantiles, can_prune, pruned_draws

type Policy = Callable[[History, ByArm | None, np.random.Generator], ByArm]
"""From the history and the arms allowed to a score for each arm, in the history's shape.

Only which of the allowed arms score highest has to be right. A policy may cache its own work, but
nothing that changes a choice, so it is never saved. `weights` are an opinion's; see `opinion.py`.
"""


def ucb1(history: History, allowed: ByArm | None, rng: np.random.Generator) -> ByArm:
    """Upper confidence bounds, which use no prior. Each arm is pulled once first."""
    pulls = np.maximum(history.pulls, 1)
    bonus = 2 * history.belief.noise * np.sqrt(2 * log(max(history.steps, 1)) / pulls)
    return np.where(history.pulls > 0, history.totals / pulls + bonus, np.inf)


@dataclass
class BayesUCB:
    """Upper posterior quantiles. They start at the median, so the prior guides the first pull."""

    weights: ByArm[Floats] | None
    pruned: PrunedQuantiles | None = None

    def scores(self, history: History, allowed: ByArm | None, rng: np.random.Generator) -> ByArm:
        """The policy."""
        belief, tail = history.belief, 1 / (history.steps + 2)
        if self.weights is not None:
            return tilted_isf(belief, self.weights, tail)
        if history.runs and can_prune(belief, allowed):
            self.pruned = self.pruned or PrunedQuantiles(belief.shape[1])
            return self.pruned.scores(belief, history, tail)
        return belief.isf(tail)


def thompson(
    weights: ByArm[Floats] | None, history: History, allowed: ByArm | None, rng: np.random.Generator
) -> ByArm:
    """A posterior draw, so that each arm is pulled with the probability that it is best."""
    belief = history.belief
    if weights is not None:
        return tilted_draw(belief, weights, rng)
    if history.runs and can_prune(belief, allowed):
        return pruned_draws(belief, rng)
    return belief.draw(rng)


def gittins(
    indices: Indices, history: History, allowed: ByArm | None, rng: np.random.Generator
) -> ByArm:
    """Optimal for discounted rewards from independent arms that are always available.

    An index is at least the mean, which spares solving for an arm that is well ahead.
    """
    belief, leading = history.belief, history.pulls > history.steps / 2
    scores = np.array(belief.mean)
    scores[~leading] = indices.of(belief[~leading])
    unsure = leading & ((scores >= np.where(leading, scores, -np.inf).max(0)).sum(0) > 1)
    scores[unsure] = indices.of(belief[unsure])
    return scores
