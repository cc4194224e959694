"""A learned value and its uncertainty, side by side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grl_ppl import figures
from grl_ppl.arrays import Bools, Floats
from grl_ppl.errors import InputError
from grl_ppl.model_free.results import Normal
from grl_ppl.model_free.spaces import Spaces

SIDE = 60


def _dots(axes: Axes, states: Floats, heights: Floats, learned: Bools) -> None:
    """A state that was never acted in keeps its prior, which can be the highest value of all."""
    axes.plot(states[learned], heights[learned], "o", color=figures.BLUE, label="learned")
    if not learned.all():
        label = "outside the dictionary, such as terminal and unseen states"
        axes.plot(states[~learned], heights[~learned], "o", c=figures.GREY, mfc="none", label=label)
    axes.locator_params("x", integer=True)


@figures.styled()
def plot_value(
    value: Callable[[Floats], Normal],
    spaces: Spaces,
    kept: Floats,
    names: Sequence[str] | None,
    shown: Sequence[int],
) -> Figure:
    """Maps over two coordinates, or lines if a state is one number."""
    size = len(spaces.span)
    names = [f"state[{i}]" for i in range(size)] if names is None else names
    shown = [0] if size == 1 else list(shown)
    if len(names) != size or not len(set(shown) & set(range(size))) == len(shown) == min(size, 2):
        raise InputError(f"Give {size} names, and two different axes from 0 to {size - 1}.")
    ticks = [spaces.middle[i] + spaces.span[i] * np.linspace(-0.5, 0.5, SIDE) for i in shown]
    grid = np.meshgrid(*([np.array(spaces.states)] if spaces.states else ticks))
    states = np.tile(spaces.middle, (grid[0].size, 1))
    states[:, shown] = np.stack(grid, -1).reshape(len(states), -1)
    posterior = value(states)
    figure = figures.blank((8, 3.2))
    labels = figures.shortened((names[i] for i in shown), 36)
    parts = (
        ("value of the best action", posterior.mean, "viridis"),
        ("its standard deviation", posterior.sd, "magma"),
    )
    for axes, (title, heights, colours) in zip(figure.subplots(1, 2), parts, strict=True):
        axes.set(title=title, xlabel=labels[0])
        if spaces.states:
            _dots(axes, grid[0], heights, np.isin(grid[0], kept))
        elif size == 1:
            axes.plot(grid[0], heights, color=figures.BLUE)
        else:
            figure.colorbar(axes.pcolormesh(*grid, heights.reshape(SIDE, SIDE), cmap=colours))
            axes.set_ylabel(labels[1])
    if spaces.states:
        figures.legend_above(figure, axes)
    elif size == 2:
        look: Any = {"color": "white", "mec": "black", "mew": 0.3, "ms": 5}
        axes.plot(*kept[:, shown].T, ".", scalex=False, scaley=False, **look)
        axes.set_title(f"{title} (dots: the dictionary)")
    elif size > 2:
        figure.suptitle("The other coordinates are at the middle of their ranges.", size=9)
    return figure
