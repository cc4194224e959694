"""What all plots share: a style, a layout, and the way in which a user's names are written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from itertools import chain, cycle, zip_longest
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font, get_font_names
from rich.cells import cell_len

from grl_ppl.arrays import Floats
from grl_ppl.errors import printable

BLUE, PALE, ORANGE, GREY, GREEN = "#0072b2", "#b9d7ea", "#d55e00", "#8c8c8c", "#009e73"
COLOURS = BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000", GREY
"""Distinct to colour-blind readers."""
LINES = [(colour, dashes) for dashes in ("-", "--", ":", "-.") for colour in COLOURS]

_STYLE: Any = {
    "text.parse_math": False,  # A user's `$` is text.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "font.size": 9,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
}
_FALLBACKS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI"),
)
"""Fonts of Linux, macOS and Windows with scripts that Matplotlib's own lacks."""


@contextmanager
def styled() -> Iterator[None]:
    """Draw in our style without changing the caller's."""
    installed = set(get_font_names())
    families = [*mpl.rcParams["font.family"], *(name for name in _FALLBACKS if name in installed)]
    with mpl.rc_context(_STYLE | {"font.family": list(dict.fromkeys(families))}):
        yield


class _Displayed(Figure):
    """A notebook draws a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png")
        return png.getvalue()


def blank(size: tuple[float, float]) -> Figure:
    """A figure of this size in inches, which pyplot does not keep."""
    return _Displayed(figsize=size, layout="constrained")


@cache
def _glyphs(families: tuple[str, ...]) -> frozenset[int]:
    fonts = (get_font(findfont(FontProperties(family=[family]))) for family in families)
    return frozenset().union(*(font.get_charmap() for font in fonts))


def _legible(name: str) -> str:
    """What no font can draw is spelt out: as empty boxes, all such names would look alike."""
    glyphs = _glyphs(tuple(mpl.rcParams["font.family"]))
    return "".join(c if ord(c) in glyphs else ascii(c)[1:-1] for c in printable(name))


def _cut(text: str, most: int, differs_at: int | None = None) -> str:
    """The start and the end, or else the start and the place that sets the text apart."""
    if cell_len(text) <= most:
        return text
    most = most * len(text) // cell_len(text)
    if differs_at is None:
        return f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    head = most // 3
    room = most - head - 2
    start = min(differs_at - min(room // 3, 2), len(text) - room)
    kept = text[: most - 1] if start <= head else f"{text[:head]}…{text[start : start + room]}"
    return kept + "…" * (start + room < len(text))


def shortened(names: Iterable[object], most: int = 32) -> list[str]:
    """Names that fit about `most` letters, and still differ. Call it within `styled`."""
    texts = [_legible(str(name)) for name in names]
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(_cut(text, most), []).append(text)
    cuts: dict[str, str] = {}
    for group in alike.values():
        differ = (i for i, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1)
        differs_at = next(differ, None)
        cuts |= {text: _cut(text, most, differs_at) for text in group}
    uses = Counter(cuts.values())
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts), 1)}
    return [cuts[text] + f" #{numbers[text]}" * (uses[cuts[text]] > 1) for text in texts]


def titles(labels: Iterable[str], most: int = 24) -> list[str]:
    """Labels such as `state,action->next`, on up to three lines, so that no part is lost."""
    split = [re.split(r"(?<=[,:])(?! )|(?=->)", label, maxsplit=2) for label in labels]
    short = iter(shortened((part for parts in split for part in parts), most))
    split = [[next(short) for _ in parts] for parts in split]
    return [("" if cell_len("".join(parts)) <= most else "\n").join(parts) for parts in split]


def legend_labels(names: Iterable[object]) -> list[str]:
    """After a space, as Matplotlib leaves a label that starts with `_` out of a legend."""
    return [f" {name}" for name in shortened(names)]


def name_states(axes: Axes, states: Sequence[str]) -> None:
    """Label the x axis with every state, or with ten of many."""
    count = len(states) if len(states) <= 16 else 10
    ticks = np.linspace(0, len(states) - 1, count).round().astype(int)
    names = shortened((states[s] for s in ticks), 18)
    crowded = count * (max(map(cell_len, names)) + 1) > 44
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(ticks, names, **slant)
    axes.set_xlim(-0.5, len(states) - 0.5)


def panels(headings: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """A grid of small axes with these titles."""
    figure = blank(grid_size(headings))
    shape = -(-len(headings) // 4), min(len(headings), 4)
    return figure, [figure.add_subplot(*shape, i + 1, title=t) for i, t in enumerate(headings)]


def grid_size(headings: Sequence[str]) -> tuple[float, float]:
    """In inches, of panels with these titles, four to a line."""
    height = 1.9 + 0.15 * max(heading.count("\n") for heading in headings)
    return 2.3 * min(max(len(headings), 2), 4), height * -(-len(headings) // 4) + 0.2


def legend_above(figure: Figure, *axes: Axes) -> None:
    """One legend for the figure, with each label of these axes once."""
    drawn = (zip(*each.get_legend_handles_labels(), strict=True) for each in axes)
    keys = {label: handle for handle, label in chain(*drawn)}
    fit_legend(figure, list(keys.values()), [label.removeprefix(" ") for label in keys])


def fit_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend with as many columns as the figure has room for. The figure grows to hold it."""
    for columns in range(min(len(labels), 6), 0, -1):
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.2
        )
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        if columns == 1 or width < figure.get_figwidth() - 0.1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        legend.remove()


def band(axes: Axes, curves: xr.Dataset, name: str, colour: str, **line: Any) -> None:
    """The mean `name` against `step`, within two of its standard errors, `name_se`."""
    steps, mean, error = (curves[key].to_numpy() for key in ("step", name, f"{name}_se"))
    axes.plot(steps, mean, color=colour, marker="o" if len(steps) == 1 else "", **line)
    axes.fill_between(steps, mean - 2 * error, mean + 2 * error, color=colour, alpha=0.18, lw=0)


@styled()
def learning_curves(curves: xr.Dataset, xlabel: str, **ylabels: str) -> Figure:
    """A panel for each mean named, from `curves.over_runs`, with a band for each learner."""
    figure = blank((3 + 2.5 * len(ylabels), 3.2))
    (learner,) = set(curves.dims) - {"step"}
    labels = legend_labels(curves[learner].to_numpy())
    for panel, (name, ylabel) in enumerate(ylabels.items(), 1):
        axes = figure.add_subplot(1, len(ylabels), panel, xlabel=xlabel, ylabel=ylabel)
        for i, (label, (colour, dashes)) in enumerate(zip(labels, cycle(LINES))):
            band(axes, curves.isel({learner: i}), name, colour, ls=dashes, label=label)
        axes.locator_params("x", nbins=6, integer=True)
    legend_above(figure, axes)
    return figure


def shared_bins(*samples: Floats) -> Floats:
    """Histogram bins over the bulk of all samples."""
    ends = np.array([np.quantile(sample, [0.002, 0.998]) for sample in samples])
    return np.histogram_bin_edges(ends, 36)


def density(sample: Floats, bins: Floats) -> Floats:
    """A histogram's heights, with draws outside the bins still counted in the total."""
    return np.asarray(np.histogram(sample, bins)[0] / (np.size(sample) * np.diff(bins)))


def histogram(axes: Axes, sample: Floats, bins: Floats, label: str) -> Floats:
    """Shade the density of some draws. Returns the middles of the bins, for curves over it."""
    axes.stairs(density(sample, bins), bins, fill=True, color=PALE, label=label)
    axes.set_yticks([])
    axes.locator_params("x", nbins=4 if np.ptp(bins) > 0.01 else 2)
    return (bins[1:] + bins[:-1]) / 2
