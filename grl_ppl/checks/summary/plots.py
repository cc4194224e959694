"""Plots of chains and of calibration ranks, mostly by ArviZ."""

import warnings
from itertools import zip_longest
from typing import Any

import numpy as np
from arviz_base import from_dict
from arviz_plots import plot_ecdf_pit, plot_rank
from matplotlib import pyplot
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.arrays import Floats
from grl_ppl.checks.calibration import Ranks
from grl_ppl.checks.summary.posterior_plots import most_telling
from grl_ppl.sampling.draws import Draws
from grl_ppl.sampling.health import diagnose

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
    return figure, _by_arviz(plot_rank, "posterior", thinned(theta), labels)


@figures.styled()
def plot_ranks(ranks: Ranks, most: int) -> Figure:
    """ArviZ's ECDF plot of the least uniform quantities. It marks those that fail."""
    chosen = np.argsort(ranks.p_values)[:most]
    titles = figures.titles(ranks.labels[i] for i in chosen)
    labels = [
        f"{title}\np = {p:.1g}" for title, p in zip(titles, ranks.p_values[chosen], strict=True)
    ]
    options = {"envelope_prob": 1 - ranks.limit, "visuals": {"p_value_text": False}}
    return _by_arviz(
        plot_ecdf_pit, "prior_sbc", ranks.positions[None][..., chosen], labels, **options
    )


def _by_arviz(plot: Any, group: str, values: Floats, labels: list[str], **options: Any) -> Figure:
    """One of ArviZ's plots of (chain, draw, n), with our titles, and out of pyplot's hands."""
    tree = from_dict({group: {"x": values}})
    size = {"figsize": np.add(figures.grid_size(labels), (0, 0.4)), "layout": "constrained"}
    with warnings.catch_warnings():  # They are about ArviZ's use of xarray, not about the user's.
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        collection = plot(tree, backend="matplotlib", col_wrap=4, figure_kwargs=size, **options)
    figure: Figure = collection.viz["figure"].item()
    for axes, label in zip_longest(figure.axes, labels):
        if label is None:
            axes.remove()
        else:
            axes.set(title=label, xlabel="", ylabel="")
            axes.tick_params(labelleft=True, labelbottom=True)
    figure.supxlabel("rank, as a share of the draws", size=9)
    figure.supylabel("ECDF less a uniform's", size=9)
    pyplot.close(figure)
    return figure
