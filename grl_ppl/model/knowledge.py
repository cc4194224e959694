"""What a problem can know besides its priors and its opinions, as plain records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import betainc

from grl_ppl.arrays import Bools, Floats, Ints
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import Layout

CLEAR, SILENT = -1, -2
"""In place of a set: the edge alone explains its transition, or every outcome of its row does."""


@dataclass(frozen=True, eq=False)
class Statement:
    """A `share` statement says that Σθ[these] / (Σθ[these] + Σθ[those]) lies within `bounds`."""

    kind: Literal["never", "better", "share"]
    text: str
    content: Mapping[str, Any]
    """As in a problem file."""
    confidence: float = 1.0
    state: int = 0
    these: tuple[int, ...] = ()
    those: tuple[int, ...] = ()
    """Entries of θ in a `share` statement, and otherwise actions."""
    bounds: tuple[float, float] = 0.5, 1.0

    @property
    def chance(self) -> float:
        """The probability that it holds by chance: under a flat row, or between two actions."""
        low, high = betainc(len(self.these), len(self.those), self.bounds)
        return float(high - low)


@dataclass(frozen=True, eq=False)
class Choices:
    """An expert's recorded decisions."""

    counts: Floats
    """(S, A)"""
    scale: float | None
    """The logit scale, or its prior median; None for a default median."""
    spread: float
    """The prior standard deviation of the scale's log; 0 if the scale is given."""


class Ambiguity(NamedTuple):
    """The distinct sets of a shared row's outcomes that explain one transition."""

    sets: Bools
    """(G, D)"""
    set_of_edge: Ints
    """(E,) or CLEAR or SILENT."""

    @classmethod
    def of(cls, mdp: Layout, rows: Groups, keys: Ints) -> Self | None:
        """`keys` (E,) are sorted, and equal for the edges of one transition."""
        if not len(repeats := np.flatnonzero(keys[1:] == keys[:-1])):
            return None
        found: dict[tuple[int, ...], int] = {}
        set_of_edge, repeated = np.full(len(keys), CLEAR), np.unique(keys[repeats])
        ends = (np.searchsorted(keys, repeated, side) for side in ("left", "right"))
        for first, end in zip(*ends, strict=True):
            outcomes = tuple(mdp.parameter[first:end].tolist())
            whole = len(outcomes) == rows.sizes[rows.index[outcomes[0]]]
            set_of_edge[first:end] = SILENT if whole else found.setdefault(outcomes, len(found))
        sets = np.zeros((len(found), len(rows.index)), bool)
        for outcomes, index in found.items():
            sets[index, list(outcomes)] = True
        return cls(sets, set_of_edge)
