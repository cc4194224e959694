"""What a problem can know besides its priors and its opinions, as plain records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from grl_ppl.arrays import Bools, ByEdge, ByPair, ByParameter, Floats, Ints
from grl_ppl.errors import InputError
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import Layout

CLEAR, SILENT = -1, -2
"""In place of a set: the edge alone explains its transition, or every outcome of its row does."""


@dataclass(frozen=True, eq=False)
class Statement:
    """A hard rule, whose kind is `never`, or a claim, whose kind is the name of its factor."""

    kind: str
    text: str
    content: Mapping[str, Any]
    """As in a problem file."""
    state: int = 0
    these: tuple[int, ...] = ()
    those: tuple[int, ...] = ()
    """The actions, or the entries of θ, that it sets against each other."""
    bounds: tuple[float, float] = 0.5, 1.0
    chance: float | None = 0.5
    """The probability that it holds by chance; None until it is worked out from the priors."""
    edge: float = 1.0
    """The width of its bounds' soft edges, where that too comes from the priors."""

    @property
    def confidence(self) -> float:
        """1 for a hard rule."""
        return float(self.content.get("confidence", 1))


@dataclass(frozen=True, eq=False)
class Code:
    """A function of the user's. Compiled code knows it by this record."""

    name: str
    function: Callable[..., Any] | None
    """None in the problem of a belief that was loaded from a file."""
    sites: tuple[str, ...] = ()
    """The names of its NumPyro sites."""
    observes: bool = False
    """Whether it has observed sites or factors, so that running it does not draw from it."""
    probe: tuple[float, ...] = ()
    """What it does at fixed inputs. See `probing`."""

    def __call__(self, *arguments: Any) -> Any:
        """Run it."""
        if self.function is None:
            raise InputError(
                f"This needs your own {self.name}, which a file cannot hold. Load the belief in "
                "Python together with its problem: load_belief(path, problem)."
            )
        return self.function(*arguments)


class Habit(NamedTuple):
    """A reward of the chooser's own: a weight with a normal prior, times `values` (S, A)."""

    mean: float
    sd: float
    values: Floats


@dataclass(frozen=True, eq=False)
class Choices:
    """An expert's recorded decisions."""

    counts: ByPair[Floats]
    scale: float | None
    """The logit scale, or its prior median; None for a default median."""
    spread: float
    """The prior standard deviation of the scale's log; 0 if the scale is given."""
    habits: Mapping[str, Habit] = field(default_factory=dict)

    @property
    def sites(self) -> list[str]:
        """The names of their unknowns."""
        unknown = {"scale": self.spread, "habit": self.habits}
        return [name for name, present in unknown.items() if present and self.counts.any()]


class Ambiguity(NamedTuple):
    """The distinct sets of a shared row's outcomes that explain one transition."""

    sets: ByParameter[Bools]
    """(G, D)"""
    set_of_edge: ByEdge[Ints]
    """The number of each edge's set, or CLEAR or SILENT."""

    @classmethod
    def of(cls, mdp: Layout, rows: Groups, keys: ByEdge[Ints]) -> Self | None:
        """`keys` are sorted, and equal for the edges of one transition."""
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
