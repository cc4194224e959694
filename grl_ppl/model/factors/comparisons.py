"""Statements that one action is better than another: h = sigmoid((Q*(s, a) - Q*(s, b)) / t_s)."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Self

import jax
import numpy as np

from grl_ppl.arrays import ByTerm
from grl_ppl.model.claims import Claims, Judged, action_in, number_of
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Reads
from grl_ppl.model.inputs import Place, PlacedError
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.priors.dirichlet import special_functions
from grl_ppl.model.problem import Problem
from grl_ppl.model.schema import Label
from grl_ppl.model.temperature import state_temperatures, values_vary
from grl_ppl.model.world import World


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Comparisons(Claims):
    """Each field is (n,)."""

    name = "better"
    keys: ClassVar[dict[str, Any]] = {"state": Label, "better": Label, "than": Label}
    forms: ClassVar[list[tuple[str, ...]]] = [("state", "better", "than")]

    state: ByTerm
    better: ByTerm
    worse: ByTerm
    temperature: ByTerm

    @classmethod
    def read(cls, problem: Problem, place: Place, content: Mapping[str, Any]) -> Statement:
        """By chance, either action is the better one."""
        state = number_of(problem, "state", (*place, "state"), content["state"])
        if problem.discount is None:
            raise PlacedError(
                place, "no action is better without rewards. Add some, and a discount."
            )
        these, those = (
            (action_in(problem, place, state, k, content[k]),) for k in ("better", "than")
        )
        text = "{better} is better than {than} in {state}".format_map(content)
        return Statement(cls.name, text, content, state, these, those)

    @classmethod
    def among(cls, problem: Problem) -> list[Statement]:
        """A comparison with a forbidden action says nothing."""
        found = super().among(problem)
        return [each for each in found if problem.available[each.state, each.those[0]]]

    @classmethod
    def can_hold(cls, problem: Problem, group: list[Statement]) -> bool:
        """They must have no cycle, and favour no action that a rule forbids."""
        banned = {each.these[0] for each in group if each.kind == "never"}
        order: TopologicalSorter[int] = TopologicalSorter()
        for each in group:
            if each.kind == cls.name:
                order.add(*each.these, *each.those)
                if each.these[0] in banned:
                    return False
        try:
            order.prepare()
        except CycleError:
            return False
        return True

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """Q* in their states."""
        if not cls.among(problem):
            return None
        return "optimum" if values_vary(problem) else "nothing"

    @classmethod
    def of(cls, log: Counts) -> Self:
        """They share the opinions' temperatures."""
        found = cls.among(log.problem)
        state, *actions = np.array([(each.state, *each.these, *each.those) for each in found]).T
        better, worse = actions
        return cls(
            cls.factors_of(found), state, better, worse, state_temperatures(log.problem)[state]
        )

    def size(self, world: World) -> ByTerm:
        """The lead of the action that is said to be better."""
        q = world.optimum.q
        return q[..., self.state, self.better] - q[..., self.state, self.worse]

    def holds(self, world: World) -> ByTerm:
        """Softly, by the temperature."""
        lead = self.size(world) / self.temperature
        return special_functions(lead).expit(lead)

    def judge(self, worlds: World, log: Counts) -> Judged:
        """A tie counts as half."""
        leads, ties = self.size(worlds), 1e-9 * np.abs(worlds.optimum.q[:, self.state, self.better])
        holds = ((leads > ties).mean(0) + (leads >= -ties).mean(0)) / 2
        # Where the lead is certain the factor is 1, but the statement can still be plainly false.
        mean = np.where(np.isinf(self.temperature), holds, self.holds(worlds).mean(0))
        return Judged(holds, self.log_factors(mean))

    @classmethod
    def require_coherent(cls, problem: Problem) -> None:
        """An action that is worth minus infinity is better than none."""
        for each in cls.among(problem):
            if problem.trapping[each.state, each.these[0]]:
                raise PlacedError(
                    ("statements", problem.statements.index(each)),
                    f"this cannot hold: “{each.text}”. At discount 1 that action risks a run of "
                    "costs that never ends. Remove the statement, or use a discount below 1.",
                )
