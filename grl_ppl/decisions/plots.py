"""The value distributions of some policies, and their means against their tails."""

from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from grl_ppl.decisions.words import percent
from grl_ppl.figures import COLOURS, GREY, blank, density, legend_above, legend_labels, styled


def plot_decision(
    values: xr.DataArray, table: pd.DataFrame, frontier: pd.DataFrame, tail: float
) -> Figure:
    """`values` is (policy, chain, draw). The tables are those of an `Evaluation`."""
    with styled():
        figure = blank((8, 3.2))
        left, right = figure.subplots(1, 2)
        if len(frontier.drop_duplicates()) > 1:
            line = frontier["tail"], frontier["mean"]
            right.plot(*line, ".-", color=GREY, lw=1, label="from best mean to best tail")
        looks = zip(legend_labels(table.index), cycle(COLOURS), cycle("os^DvPX"))
        for i, (label, colour, marker) in enumerate(looks):
            draws = values.sel(policy=table.index[i]).to_numpy().ravel()
            low, high = np.quantile(draws, [0.002, 0.998])
            # Policies often nearly coincide, so the first is drawn wide and beneath the others.
            width, size = (1.2, 5) if i else (2.6, 10)
            if i and table["p_equal"].iloc[i] == 1:
                label += " (the same)"
            elif high - low > 1e-9 * abs(high):
                bins = np.linspace(low, high, int(np.clip(np.sqrt(len(draws)) / 2, 8, 36)))
                left.stairs(density(draws, bins), bins, color=colour, lw=width)
            else:
                left.axvline(low, color=colour, lw=width)
            at = table["tail"].iloc[i], table["mean"].iloc[i]
            right.plot(*at, marker, color=colour, ms=size, label=label)
        left.set(xlabel="value at the start", ylabel="posterior density", yticks=[])
        right.set(xlabel=f"{percent(tail)} quantile of the value", ylabel="mean value")
        for axes in left, right:
            axes.ticklabel_format(axis="x", useOffset=False)
            axes.locator_params("x", nbins=5)
        right.ticklabel_format(axis="y", useOffset=False)
        right.margins(0.08)
        legend_above(figure, right)
    return figure
