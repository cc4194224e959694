"""How rational do the recorded choices look, under the posterior that they helped to make?"""

from dataclasses import dataclass

import numpy as np

from grl_ppl.arrays import Floats
from grl_ppl.model.factors.choices import RecordedChoices
from grl_ppl.sampling.draws import Draws

MOST_DRAWS = 1000


@dataclass(frozen=True)
class Rationality:
    """The shares are None if no choice was recorded in a state with several actions."""

    scale: Floats
    """Its draws, or its one value."""
    probability: Floats
    """(3, S, A) the 5% quantile, the mean and the 95% quantile of each choice's probability."""
    best_share: float | None = None
    """The expected share of the choices that took a best action."""
    best_share_by_chance: float | None = None
    explained: float | None = None
    """McFadden's R²: 0 if the model predicts no better than random choice, and 1 if perfectly."""


def rationality(draws: Draws) -> Rationality | None:
    """None unless the problem has choices, or at least their scale."""
    problem, worlds = draws.problem, draws.worlds.flat
    if problem.choices is None:
        return None
    choices, step = RecordedChoices.of(draws.counts), -(-len(worlds.theta) // MOST_DRAWS)
    logs = choices.log_policies(worlds.map(lambda a: a[::step]))
    chances = np.exp(logs) * problem.available
    low, high = np.quantile(chances, [0.05, 0.95], axis=0)
    scales = choices.median[None] if choices.spread is None else worlds.sites["scale"]
    band, options = np.array([low, chances.mean(0), high]), problem.available.sum(1, keepdims=True)
    counts, options = problem.choices.counts * (options > 1), np.maximum(options, 1)
    if not counts.any():
        return Rationality(scales, band)
    shares, best = counts / counts.sum(), draws.best > 0
    by_chance = (shares * best.sum(-1, keepdims=True).mean((0, 1)) / options).sum()
    explained = 1 + (shares * logs.mean(0)).sum() / (shares * np.log(options)).sum()
    return Rationality(scales, band, (shares * best.mean((0, 1))).sum(), by_chance, explained)
