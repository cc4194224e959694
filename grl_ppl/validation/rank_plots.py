"""Plots of ranks, by ArviZ."""

import warnings
from itertools import zip_longest
from typing import Any

import numpy as np
from arviz_base import from_dict
from arviz_plots import plot_ecdf_pit
from matplotlib import pyplot
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.arrays import Floats
from grl_ppl.validation.ranks import Ranks


@figures.styled()
def plot_ranks(ranks: Ranks, most: int) -> Figure:
    """ArviZ's ECDF plot of the least uniform quantities. It marks those that fail."""
    chosen = np.argsort(ranks.p_values)[:most]
    titles = figures.titles(ranks.labels[i] for i in chosen)
    labels = [
        f"{title}\np = {p:.1g}" for title, p in zip(titles, ranks.p_values[chosen], strict=True)
    ]
    options = {"envelope_prob": 1 - ranks.limit, "visuals": {"p_value_text": False}}
    return by_arviz(
        plot_ecdf_pit, "prior_sbc", ranks.positions[None][..., chosen], labels, **options
    )


def by_arviz(plot: Any, group: str, values: Floats, labels: list[str], **options: Any) -> Figure:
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
