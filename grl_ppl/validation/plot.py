"""The closed form drawn over the draws of the posterior."""

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.arrays import Floats
from grl_ppl.sampling.draws import pooled
from grl_ppl.validation.charts import StandardChart, on_log_scale
from grl_ppl.validation.drawn import Drawn
from grl_ppl.validation.referee import Sampling, on_natural_scale


def _least_agreeing(
    claims: Drawn, table: pd.DataFrame
) -> Iterator[tuple[dict[Hashable, Any], int]]:
    """Lines of the table, each with its place in its site. Of x and 1 - x, only the first."""
    scalars = table[table["statistic"].str.startswith("share") & (table["site"] != "")]
    shown: list[Floats] = []
    for line in scalars.drop_duplicates(["site", "quantity"]).to_dict("records"):
        site = line["site"]
        at = claims.names(site).index(line["quantity"])
        draws = on_natural_scale(claims, site, claims.draws[site])[:, at]
        if not any(np.allclose(draws + other, 1, 0, 1e-9) for other in shown):
            shown.append(draws)
            yield line, at


@figures.styled()
def plot_validation(claims: Drawn, sampling: Sampling, most: int) -> Figure:
    """One panel for each of the scalars that agree least."""
    chosen = list(islice(_least_agreeing(claims, sampling.table), most))
    titles = figures.titles(line["quantity"] for line, _ in chosen)
    gaps = (f"{abs(line['z']):.1f} standard errors" for line, _ in chosen)
    figure, panels = figures.panels(list(map("{}\n{}".format, titles, gaps, strict=True)))
    for axes, (line, at) in zip(panels, chosen, strict=True):
        site, chart = line["site"], claims.charts.get(line["site"])
        both = claims.draws[site], pooled(sampling.run.draws[site])
        claimed, sampled = (on_natural_scale(claims, site, values)[:, at] for values in both)
        bins = figures.shared_bins(claimed, sampled)
        if chart is None and np.ptp(bins) < 40:
            bins = np.arange(np.floor(bins[0] + 0.5) - 0.5, np.ceil(bins[-1] - 0.5) + 1)
        heights = figures.density(claimed, bins) * (bins[1] - bins[0])
        if max(heights[0], heights[-1]) > 0.3 and chart and not isinstance(chart, StandardChart):
            scaled = (on_log_scale(chart, values) for values in both)
            claimed, sampled = (values.reshape(len(values), -1)[:, at] for values in scaled)
            bins = figures.shared_bins(claimed, sampled)
            axes.set_xlabel("on a log scale")
        middles = figures.histogram(axes, sampled, bins, sampling.source)
        colour = figures.ORANGE if line["off"] else figures.BLUE
        label = "closed form, which is off" if line["off"] else "closed form"
        style = "-" if chart else "o"
        axes.plot(middles, figures.density(claimed, bins), style, color=colour, label=label)
        axes.locator_params("x", integer=not chart)
    figures.legend_above(figure, *panels)
    return figure
