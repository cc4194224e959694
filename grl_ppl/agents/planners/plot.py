"""The first levels of a Bayes-adaptive MDP, from left to right."""

from collections.abc import Callable, Sequence
from itertools import chain, cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from grl_ppl.agents.planners.hyperstates import HyperState
from grl_ppl.agents.planners.tree import Tree
from grl_ppl.figures import GREY, LINES, blank, fit_legend, shortened, styled, titles

_BOX = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": GREY}
_GAP = 1.6
"""Inches between the boxes of two levels."""

type _Point = tuple[float, float]


def _link(axes: Axes, start: _Point, end: _Point, margin: float, text: str, look: Any) -> None:
    """`margin` is the share of the distance between levels that a box takes on each side."""
    x, y = (start[0] + margin, end[0] - margin), (start[1], end[1])
    axes.plot([start[0], *x, end[0]], np.repeat(y, 2), **look)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
    spots = np.linspace((x[0], y[0]), (x[1], y[1]), 21)[3:-2]
    taken = np.array([(np.inf, np.inf), *(label.get_position() for label in axes.texts)])
    label_size = 0.32 / _GAP * (1 - 2 * margin), 0.16
    room = np.abs((spots[:, None] - taken) / label_size).max(2).min(1)
    place: _Point = tuple(spots[np.minimum(room, 1).argmax()])  # The first that is clear.
    axes.text(*place, text, color=look["color"], size=7, ha="center", va="center", bbox=backing)


@styled()
def plot_levels(
    levels: list[list[HyperState]],
    tree: Tree,
    names: Sequence[str],
    describe: Callable[[HyperState], list[str]],
) -> Figure:
    """A box for each hyper-state, and a line for each successor of the actions with `names`."""
    depth, lines = len(levels) - 1, {at: describe(at) for at in chain(*levels)}
    short = iter(titles(chain(*lines.values())))
    texts = {at: "\n".join(next(short) for _ in each) for at, each in lines.items()}
    looks: list[Any] = [
        {"color": colour, "ls": dashes} for _, (colour, dashes) in zip(names, cycle(LINES))
    ]
    box = 0.2 + 0.065 * max(12, *(len(line) for t in texts.values() for line in t.split("\n")))
    height = max(
        len(level) * (0.42 + 0.125 * max(texts[at].count("\n") for at in level))
        for level in levels
        if level
    )
    places = [
        {at: (float(step), -(i + 0.5) / len(level) * height) for i, at in enumerate(level)}
        for step, level in enumerate(levels)
    ]
    margin = box / 2 / (box + _GAP)
    size = max(depth * (box + _GAP) + box + 0.4, 4.6), height + 0.7
    figure = blank(size)
    axes = figure.subplots()
    for step, level in enumerate(places):
        for at, place in level.items():
            text = texts[at]
            if step < depth:
                node = tree.nodes[at, depth - step]
                text += f"\nvalue {node.lower:.4g}"
                for action, (q, _) in node.q.items():
                    best = np.isclose(q, node.lower, 1e-9, 0)
                    look = looks[action] | ({"lw": 1.8} if best else {"lw": 0.7, "alpha": 0.55})
                    moves, chances, _ = tree.dynamics.forecast(at, action)
                    for move, chance in zip(moves, chances, strict=True):
                        end = places[step + 1][at.after(move)]
                        _link(axes, place, end, margin, f"{chance:.2g}", look)
            axes.text(*place, text, size=7.5, ha="center", va="center", bbox=_BOX)
    axes.set(xlim=(-margin - 0.05, depth + margin + 0.05), ylim=(-height - 0.05, 0.05))
    axes.set(xticks=range(depth + 1), yticks=[])
    axes.set_xlabel("step\nBold lines are the best actions. Numbers on lines are probabilities.")
    axes.spines["left"].set_visible(False)
    fit_legend(figure, [Line2D([], [], **look) for look in looks], shortened(names))
    return figure
