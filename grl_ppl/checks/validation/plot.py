"""The closed form drawn over the referee's draws."""

from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.checks.validation.charts import StandardChart, on_log_scale
from grl_ppl.checks.validation.claims import Claims
from grl_ppl.checks.validation.referee import Sampling, natural
from grl_ppl.sampling.draws import pooled


@figures.styled()
def plot_validation(claims: Claims, sampling: Sampling, most: int) -> Figure:
    """One panel for each of the scalars that agree least."""
    table = sampling.table
    scalars = table[table["statistic"].str.startswith("share")]
    scalars = scalars.drop_duplicates(["site", "quantity"]).head(most)
    figure, panels = figures.panels(len(scalars))
    for axes, (_, line) in zip(panels, scalars.iterrows(), strict=True):
        site, chart = line["site"], claims.charts[line["site"]]
        at = claims.names(site).index(line["quantity"])
        both = claims.draws[site], pooled(sampling.run.draws[site])
        claimed, sampled = (natural(claims, site, values)[:, at] for values in both)
        bins = figures.shared_bins(claimed, sampled)
        heights = figures.density(claimed, bins) * (bins[1] - bins[0])
        if max(heights[0], heights[-1]) > 0.3 and not isinstance(chart, StandardChart):
            scaled = (on_log_scale(chart, values) for values in both)
            claimed, sampled = (values.reshape(len(values), -1)[:, at] for values in scaled)
            bins = figures.shared_bins(claimed, sampled)
            axes.set_xlabel("on a log scale")
        axes.stairs(
            figures.density(sampled, bins), bins, fill=True, color=figures.PALE, label="NUTS"
        )
        colour = figures.ORANGE if line["off"] else figures.BLUE
        middles = (bins[1:] + bins[:-1]) / 2
        axes.plot(middles, figures.density(claimed, bins), color=colour, label="closed form")
        axes.set_title(f"{figures.short(line['quantity'])}\n{abs(line['z']):.1f} standard errors")
        axes.set_yticks([])
        axes.locator_params("x", nbins=4)
    figures.legend_above(figure, panels[0])
    return figure
