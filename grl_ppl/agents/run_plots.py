"""Agents' learning curves."""

from itertools import cycle

import xarray as xr
from matplotlib.figure import Figure

from grl_ppl import figures


@figures.styled()
def plot_curves(curves: xr.Dataset) -> Figure:
    """Total reward and regret, side by side."""
    figure = figures.blank((8, 3.2))
    labels = figures.legend_labels(curves["agent"].to_numpy())
    for axes, name in zip(figure.subplots(1, 2), ("total_reward", "regret"), strict=True):
        for i, (label, (colour, dashes)) in enumerate(zip(labels, cycle(figures.LINES))):
            figures.band(axes, curves.isel(agent=i), name, colour, ls=dashes, label=label)
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
        axes.locator_params("x", nbins=6, integer=True)
    figures.legend_above(figure, axes)
    return figure
