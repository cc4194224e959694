"""Plots of chains, partly by ArviZ."""

import numpy as np
from arviz_plots import plot_rank
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.arrays import Floats
from grl_ppl.checks.summary.posterior_plots import most_telling
from grl_ppl.sampling.draws import Draws
from grl_ppl.sampling.health import diagnose
from grl_ppl.validation.rank_plots import by_arviz

LEAST_RANKED = 50
"""Draws of each chain."""


def _slowest(draws: Draws) -> tuple[list[str], Floats]:
    rows, order = draws.problem.rows, draws.slow_rows
    slow = np.arange(rows.count) if order is None else order
    candidates = np.flatnonzero(np.isin(rows.index, slow[:40]))[:200]
    ess = np.full(len(rows.index), np.inf)
    ess[candidates] = diagnose("ess", draws.logs(candidates))
    ess = np.where(np.isnan(ess) | (draws.unresolved & bool(draws.problem.own_prior)), np.inf, ess)
    chosen, labels = most_telling(draws.problem, -ess, 4)
    return labels, draws.theta[..., chosen]


def thinned(theta: Floats) -> Floats:
    """(chain, draw, n) down to about its effective draws: the test of ranks needs independence."""
    chains, length = theta.shape[:2]
    ess = np.nan_to_num(diagnose("ess", theta), nan=np.inf).min()
    return theta[:, :: max(int(min(np.ceil(chains * length / ess), length / LEAST_RANKED)), 1)]


@figures.styled()
def plot_chains(draws: Draws) -> tuple[Figure, Figure]:
    """Traces, then ArviZ's rank plots, of the parameters with the fewest effective draws."""
    labels, theta = _slowest(draws)
    figure, panels = figures.panels(labels)
    for i, axes in enumerate(panels):
        axes.plot(theta[:, :500, i].T, linewidth=0.4, alpha=0.7)
    figure.supxlabel("draw, with a colour for each chain", size=9)
    figure.supylabel("probability", size=9)
    return figure, by_arviz(plot_rank, "posterior", thinned(theta), labels)
