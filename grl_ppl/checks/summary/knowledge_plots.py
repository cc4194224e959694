"""Plots of unknown rewards and of recorded choices."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.checks.findings import Inference
from grl_ppl.checks.rationality import Rationality
from grl_ppl.checks.summary.posterior_plots import MOST_PANELS
from grl_ppl.model.problem import Problem
from grl_ppl.model.registry import expert_matters
from grl_ppl.sampling.draws import pooled

MOST_ACTIONS = 6


@figures.styled()
def plot_rewards(inference: Inference) -> Figure:
    """The posterior of the unknown rewards that the expert moves most."""
    problem = inference.draws.problem
    rho, plain = pooled(inference.draws.rho), pooled(inference.without_expert.rho)
    moved = np.abs(rho.mean(0) - plain.mean(0)) / (plain.std(0) + 1e-300)
    chosen = np.sort(np.argsort(-moved, kind="stable")[:MOST_PANELS])
    figure, panels = figures.panels(figures.titles(problem.reward_labels[i] for i in chosen))
    for axes, i in zip(panels, chosen, strict=True):
        comparable = plain[:, i].std() < 5 * rho[:, i].std()
        bins = figures.shared_bins(rho[:, i], *[plain[:, i]] * int(comparable))
        middles = figures.histogram(axes, rho[:, i], bins, "exact posterior")
        if expert_matters(problem):
            heights = figures.density(plain[:, i], bins)
            axes.plot(middles, heights, "--", color=figures.ORANGE, label="without the expert")
    figures.legend_above(figure, panels[0])
    return figure


@figures.styled()
def plot_choices(problem: Problem, found: Rationality) -> Figure:
    """The probability of each action against the state. Of two actions, the rarer says it all."""
    assert problem.choices is not None
    counts, (low, mean, high) = problem.choices.counts, found.probability
    order = np.lexsort((-mean.sum(0), -counts.sum(0)))
    actions = order[1:] if len(order) == 2 else np.sort(order[:MOST_ACTIONS])
    states, visits = np.arange(len(counts)), counts.sum(1)
    seen, live = visits > 0, np.where(problem.available.any(1), 1, np.nan)
    names = figures.shortened((problem.actions[a] for a in actions), 36)
    figure = figures.blank((7.5, 1.6 + 1.3 * len(actions)))
    grid = figure.subplots(len(actions), sharex=True, squeeze=False)[:, 0]
    for axes, a, name in zip(grid, actions, names, strict=True):
        band = live * low[:, a], live * high[:, a]
        if len(states) > 20:
            axes.fill_between(states, *band, color=figures.PALE, label="90% interval")
            axes.plot(states, live * mean[:, a], color=figures.BLUE, label="posterior mean")
        else:
            axes.vlines(states, *band, color=figures.PALE, linewidth=8, label="90% interval")
            look: Any = {"color": figures.BLUE, "ms": 14, "mew": 1.5}
            axes.plot(states, live * mean[:, a], "_", label="posterior mean", **look)
        shares, top = counts[seen, a] / visits[seen], min(2 * high[:, a].max() + 1e-9, 1)
        kinds = (shares <= top, "o", "recorded share"), (shares > top, "^", "above the scale")
        for chosen, marker, label in (kind for kind in kinds if kind[0].any()):
            where = states[seen][chosen], np.minimum(shares[chosen], top)
            sizes = 10 + 36 * visits[seen][chosen] / max(visits.max(), 1)
            axes.scatter(*where, sizes, figures.ORANGE, marker=marker, label=label, zorder=3)
        axes.set(title=name, ylabel="probability", ylim=(-0.06 * top, 1.06 * top))
    figures.name_states(axes, problem.states)
    axes.set_xlabel("state")
    figures.legend_above(figure, *grid)
    return figure
