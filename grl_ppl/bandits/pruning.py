"""Skipping the Beta draws and quantiles that cannot change a choice, in many runs at once.

Late in a run one arm leads by far. Both methods prove cheaply that the others lose, and score
those -∞. Neither approximates anything.
"""

from typing import TypeGuard

import numpy as np

from grl_ppl.arrays import ByArm, Floats
from grl_ppl.bandits.arms import Arms, Bernoulli, History

LEAST_RUNS = 100


def can_prune(belief: Arms, allowed: ByArm | None) -> TypeGuard[Bernoulli]:
    """Whether a belief (K, R) has enough runs to repay the bookkeeping, and no arm is masked."""
    if allowed is not None or not isinstance(belief, Bernoulli):
        return False
    return bool(belief.alpha.shape[0] > 1 and belief.alpha.shape[1] >= LEAST_RUNS)


def pruned_draws(belief: Bernoulli, rng: np.random.Generator) -> ByArm[Floats]:
    """(K, R) a draw for the best-known arm, and those of the others that exceed it.

    Another arm's draw is its upper quantile at exp(-E), with E exponential. A Beta exceeds its mean
    by g with probability at most exp(-2 (α + β + 1) g²) (Marchal and Arbel 2017), so most E are too
    small to need a closer look.
    """
    count, runs = belief.shape
    flat, size = belief.map(np.ravel), belief.alpha + belief.beta
    leader = size.argmax(0) * runs + np.arange(runs)
    cut = flat[leader].draw(rng)
    needed = 2 * (size + 1) * np.maximum(cut - belief.alpha / size, 0) ** 2
    needed.put(leader, np.inf)
    if np.exp(-needed[:, :32]).mean() > 0.1:  # A close race: drawing them all is quicker.
        draws = belief.draw(rng)
    else:
        draws, exponentials = (
            np.full((count, runs), -np.inf),
            rng.standard_exponential((count, runs)),
        )
        at = np.flatnonzero(exponentials > needed)
        tail = np.exp(-exponentials.take(at))
        wins = flat[at].sf(cut[at % runs]) > tail
        draws.put(at[wins], flat[at[wins]].isf(tail[wins]))
    draws.put(leader, cut)
    return np.asarray(draws)


class PrunedQuantiles:
    """Upper quantiles, worked out only in the runs whose leader may have changed.

    Each run keeps a cut point between its two highest quantiles, and the most mass that a rival
    has above it. While no rival is pulled, the leader still leads if it alone has more than `tail`
    there.
    """

    def __init__(self, runs: int) -> None:
        self.leader = np.arange(runs)
        """Positions in the flattened arrays."""
        self.cut, self.rival_mass, self.rival_pulls = np.zeros((3, runs))
        self.rival_mass += np.inf

    def scores(self, belief: Bernoulli, history: History, tail: float) -> ByArm[Floats]:
        """(K, R) with the same largest entries as `belief.isf(tail)`."""
        runs = len(self.leader)
        leads = (
            (history.steps - history.pulls.take(self.leader) == self.rival_pulls)
            & (self.rival_mass < tail)
            & (belief.map(np.ravel)[self.leader].sf(self.cut) > tail)
        )
        scores, unsure = np.full(belief.shape, -np.inf), np.flatnonzero(~leads)
        scores.put(self.leader, self.cut)
        scores[:, unsure] = upper = belief[:, unsure].isf(tail)
        first, cut = upper.argmax(0), np.sort(upper, axis=0)[-2:].mean(0)
        mass = belief[:, unsure].sf(cut)
        mass[first, np.arange(len(unsure))] = 0
        self.leader[unsure], self.cut[unsure] = first * runs + unsure, cut
        # No cut separates arms that tie.
        self.rival_mass[unsure] = np.where((upper >= cut).sum(0) == 1, mass.max(0), np.inf)
        self.rival_pulls[unsure] = history.steps - history.pulls[first, unsure]
        return scores
