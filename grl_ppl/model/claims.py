"""Statements with a confidence c, as factors.

    factor = c · h / p + (1 - c) · (1 - h) / (1 - p)

h is 1 where the statement holds and 0 where it does not, with a soft edge, and p is the probability
that it holds by chance. So where the prior knows nothing, it then holds with probability c. Like an
opinion's, the factor is bounded, and enough data overrule it.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from grl_ppl.arrays import ByTerm, Floats, namespace
from grl_ppl.errors import InputError
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Factor
from grl_ppl.model.inputs import Place, PlacedError
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.problem import Problem
from grl_ppl.model.world import World


class Judged(NamedTuple):
    """n statements under some draws."""

    holds: ByTerm[Floats]
    """The probability that each does."""
    evidence: ByTerm[Floats]
    """The log of its factor's mean, which is 0 by chance; for draws without the expert."""


@dataclass(frozen=True, eq=False)
class Claims(Factor):
    """n statements of one kind. A kind says how one is written, and how far it holds in a world."""

    noun = "statements"
    keys: ClassVar[dict[str, Any]]
    """That an entry under `statements` may have, with their pydantic types."""
    forms: ClassVar[list[tuple[str, ...]]]
    """The sets of them that make one, besides `confidence`."""
    measure: ClassVar[str | None] = None
    """What a report calls its `size`; None if it is about which action is best in its state."""

    factors: ByTerm
    """(2, n) where each fails, and where it holds."""

    @classmethod
    @abstractmethod
    def read(cls, problem: Problem, place: Place, content: Mapping[str, Any]) -> Statement:
        """From an entry that has one of the `forms`."""

    @abstractmethod
    def size(self, world: World) -> ByTerm:
        """The quantity that each is about."""

    @abstractmethod
    def holds(self, world: World) -> ByTerm:
        """How far each holds: h."""

    @classmethod
    def among(cls, problem: Problem) -> list[Statement]:
        """The problem's statements that are terms of this factor."""
        return [each for each in problem.statements if each.kind == cls.name]

    @classmethod
    def subject(cls, problem: Problem, statement: Statement) -> object:
        """Statements can contradict each other only if they have the same subject."""
        return "state", statement.state

    @classmethod
    def can_hold(cls, problem: Problem, group: list[Statement]) -> bool:
        """Whether some world meets these statements, which have one subject."""
        return True

    @staticmethod
    def factors_of(statements: list[Statement]) -> ByTerm:
        """(2, n)."""
        c, p = np.array([(each.confidence, each.chance) for each in statements]).T
        return np.array([(1 - c) / (1 - p), c / p])

    def chances(self, problem: Problem) -> ByTerm[Floats]:
        """The probability p that each holds by chance."""
        return np.asarray([each.confidence for each in self.among(problem)] / self.factors[1])

    def log_factors(self, holds: ByTerm) -> ByTerm:
        """From h."""
        xp = namespace(holds, self.factors)
        return xp.log(self.factors[0] * (1 - holds) + self.factors[1] * holds)

    def log_terms(self, world: World) -> ByTerm:
        """One for each statement."""
        return self.log_factors(self.holds(world))

    @property
    def log_bounds(self) -> ByTerm:
        """The largest that each term can be."""
        return np.log(self.factors.max(0))

    def log_bound(self) -> float:
        """Their sum."""
        return float(self.log_bounds.sum())

    def judge(self, worlds: World, log: Counts) -> Judged:
        """On the host, for draws (n,) that have seen `log`."""
        holds = self.holds(worlds)
        return Judged((holds > 0.5).mean(0), self.log_factors(holds.mean(0)))


def action_in(problem: Problem, place: Place, state: int, key: str, label: str | None) -> int:
    """The number of an action that a statement names under `key`."""
    if label is None and problem.actions:
        raise PlacedError(place, "the action is missing. Add it.")
    action = 0 if label is None else number_of(problem, "action", (*place, key), label)
    if not problem.mdp.possible[state, action]:
        pair = problem.describe(state, action)
        raise PlacedError((*place, key), f"{pair} has no transitions. Remove this statement.")
    return action


def number_of(problem: Problem, kind: Literal["state", "action"], place: Place, label: str) -> int:
    """The number of a state or an action whose name stands at `place`."""
    try:
        return problem.number(kind, label)
    except InputError as error:
        raise PlacedError(place, str(error)) from None
