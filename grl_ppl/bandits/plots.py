"""The arms' posteriors over time."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from grl_ppl.arrays import Floats
from grl_ppl.bandits.arms import Bernoulli
from grl_ppl.bandits.opinion import Marginals
from grl_ppl.figures import BLUE, PALE, blank, shortened, styled


def plot_posteriors(
    moments: Mapping[int, tuple[Marginals, Floats]], names: Mapping[int, str]
) -> Figure:
    """A line of panels for each arm, and a column for each number of pulls."""
    with styled():
        labels = [fill(name, 16) for name in shortened(names.values(), 44)]
        margin = 0.5 + 0.08 * min(max(map(len, labels)), 16)
        size = max(1.9 * len(moments) + margin, 4.6), 1.15 * len(names) + 0.9
        figure = blank(size)
        grid = figure.subplots(len(names), len(moments), sharex="col", squeeze=False)
        ends: tuple[float, float] | None = None
        for column, (steps, (posterior, pulls)) in zip(grid.T, moments.items(), strict=True):
            low, high, p_best = posterior.isf(0.999), posterior.isf(0.001), posterior.p_best
            bulk = low[list(names)].min(), high[list(names)].max()
            ends = ends or ((0, 1) if isinstance(posterior.belief, Bernoulli) else bulk)
            # The axis stays as it was, to show the narrowing, until the curves become needles.
            ends = min(ends[0], bulk[0]), max(ends[1], bulk[1])
            ends = bulk if np.ptp(bulk) < 0.15 * np.ptp(ends) else ends
            for axes, arm in zip(column, names, strict=True):
                # Open at both ends, where a Beta's density may be infinite.
                x = np.unique(np.linspace([ends[0], low[arm]], [ends[1], high[arm]], 202)[1:-1])
                height = posterior.pdf(arm, x)
                axes.fill_between(x, height, color=PALE, lw=0)
                axes.plot(x, height, color=BLUE, lw=1.2)
                axes.set(xlim=ends, ylim=(0, 1.35 * height[np.isfinite(height)].max()), yticks=[])
                chance = f"{p_best[arm]:.2f}".replace("1.00", "> 0.99").replace("0.00", "< 0.01")
                note = f"pulled {pulls[arm]:,.0f}, P(best) {chance}"
                axes.text(0.03, 0.98, note, transform=axes.transAxes, va="top", size=7.5)
            column[0].set_title(f"after {steps:,} pull{'s' * (steps != 1)}" if steps else "prior")
        for axes, label in zip(grid[:, 0], labels, strict=True):
            axes.set_ylabel(label, rotation=0, ha="right", va="center")
        figure.supxlabel("mean reward", size=9)
        figure.supylabel("posterior density, by arm", size=9)
    return figure
