"""Importance weights, with a measure of whether they can be trusted."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from grl_ppl.arrays import Floats

MOST_PARETO_K = 0.7


def smoothed(log_weights: Floats) -> tuple[Floats, float]:
    """Pareto-smoothed weights that sum to 1, and the effective share of the draws.

    The share is 0 where the weights' tail is too heavy for any estimate.
    """
    weights = softmax(log_weights)
    # ArviZ cannot fit a tail to weights that are tied at the top, and such weights need no fit.
    if weights.max() > 2 * np.quantile(weights, 0.99):
        # ArviZ takes the negated log weights, as it would log likelihoods.
        fitted, k = array_stats.psislw(-log_weights)
        if not k <= MOST_PARETO_K:
            return weights, 0.0
        weights = softmax(fitted)
    return weights, float(1 / (len(weights) * np.square(weights).sum()))


def has_unreliable_mean(draws: Floats) -> bool:
    """Whether a tail of the draws is so heavy that their average says little about their mean."""
    low, near_low, median, near_high, high = np.quantile(draws, [0, 0.1, 0.5, 0.9, 1])
    if max(high - median, median - low) <= 20 * (near_high - near_low) + 1e-9 * abs(median):
        return False
    size = np.abs(draws - median)
    return bool(array_stats.pareto_khat(size[None], r_eff=1, tail="right") > MOST_PARETO_K)
