"""Statements that a state's optimal value, or its value under a policy, lies between two numbers.

Values have no flat prior to stand for chance, so p is the statement's probability under the
problem's own priors. One that they already make as likely as its confidence adds nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from grl_ppl.arrays import ByPair, ByState, ByTerm, generator, on_host
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import policy_value
from grl_ppl.model.claims import Claims, action_in, number_of
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Reads
from grl_ppl.model.inputs import Place, PlacedError
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.priors.dirichlet import special_functions
from grl_ppl.model.priors.own import prior_worlds
from grl_ppl.model.problem import Problem, remembered
from grl_ppl.model.schema import Label, Number, OneOrBy
from grl_ppl.model.temperature import values_vary
from grl_ppl.model.world import World, in_each_world

DRAWS, LEAST_INSIDE = 8000, 20
"""Of the priors, to find p; and how many must lie between the bounds for it to be of use."""
EDGE = 0.02
"""The width of a bound's soft edge, as a share of the interval or of the prior's spread."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Values(Claims):
    """Without a `state`, a statement is about the start."""

    name = measure = "value"
    keys: ClassVar[dict[str, Any]] = {
        "state": Label,
        "policy": OneOrBy[Label, Label],
        "value": Annotated[list[Number], Field(min_length=2, max_length=2)],
    }
    forms: ClassVar[list[tuple[str, ...]]] = [
        (*state, *policy, "value") for state in [("state",), ()] for policy in [(), ("policy",)]
    ]

    weights: ByState
    """(n, S) of the states."""
    policies: ByPair | None
    """(n, S, A), with all 0 for an optimal value; None if every one is that."""
    low: ByTerm
    high: ByTerm
    edge: ByTerm

    @classmethod
    def read(cls, problem: Problem, place: Place, content: Mapping[str, Any]) -> Statement:
        """A policy is one action for every state, or each state's own."""
        (low, high), policy, state = content["value"], content.get("policy"), -1
        if problem.discount is None or not low < high:
            raise PlacedError(
                (*place, "value"), "give two numbers, the smaller first, in a problem with rewards."
            )
        if "state" in content:
            state = number_of(problem, "state", (*place, "state"), content["state"])
        actions = []
        for label in policy if isinstance(policy, Mapping) else ():
            number_of(problem, "state", (*place, "policy", label), label)
        for s, name in enumerate(problem.states) if policy is not None else ():
            label = policy.get(name) if isinstance(policy, Mapping) else policy
            if (options := np.flatnonzero(problem.mdp.possible[s])).size < 2:
                actions.append(int(options.sum()))
            elif label is None:
                raise PlacedError((*place, "policy"), f"state {name!r} has no action. Give it one.")
            else:
                actions.append(action_in(problem, place, s, "policy", label))
        whose = f" under {policy if isinstance(policy, str) else 'a policy'}" * bool(actions)
        where = content.get("state", "the start")
        text = f"the value of {where}{whose} lies between {low:g} and {high:g}"
        return Statement(cls.name, text, content, state, tuple(actions), (), (low, high), None)

    @classmethod
    def subject(cls, problem: Problem, statement: Statement) -> object:
        """One state's value under one policy."""
        return "value", statement.state, statement.these

    @classmethod
    def can_hold(cls, problem: Problem, group: list[Statement]) -> bool:
        """Their intervals must overlap."""
        return max(each.bounds[0] for each in group) < min(each.bounds[1] for each in group)

    @classmethod
    def require_coherent(cls, problem: Problem) -> None:
        """The value must be finite, whatever the world."""
        for each in cls.among(problem):
            trapped = (
                problem.traps.any() if each.these else each.state >= 0 and problem.traps[each.state]
            )
            if trapped or (each.these and problem.mdp.can_cycle):
                raise PlacedError(
                    ("statements", problem.statements.index(each)),
                    "at discount 1, this value may not be finite. Use a discount below 1.",
                )

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """A policy's value takes a solve of its own."""
        if not (found := cls.among(problem)):
            return None
        kind: Reads = "anything" if any(each.these for each in found) else "optimum"
        return kind if values_vary(problem) else "nothing"

    @classmethod
    def settled(cls, problem: Problem) -> Problem:
        """Each statement's chance and edge."""
        measured = dict(zip(cls.among(problem), _measured(problem), strict=True))
        return replace(problem, statements=tuple(measured.get(s, s) for s in problem.statements))

    @classmethod
    def of(cls, log: Counts) -> Self:
        """With p from the priors."""
        return cls.about(log.problem, _measured(log.problem))

    @classmethod
    def about(cls, problem: Problem, found: list[Statement]) -> Self:
        """For statements whose chance is known."""
        states, policies = (
            np.arange(len(problem.states)),
            np.zeros((len(found), *problem.mdp.shape)),
        )
        for policy, each in zip(policies, found, strict=True):
            policy[states[: len(each.these)], list(each.these)] = 1
        weights = [
            problem.start if each.state < 0 else 1.0 * (states == each.state) for each in found
        ]
        low, high, edge = np.array([(*each.bounds, each.edge) for each in found]).T
        policies = policies * problem.mdp.possible
        return cls(
            cls.factors_of(found),
            np.array(weights),
            policies if policies.any() else None,
            low,
            high,
            edge,
        )

    def size(self, world: World) -> ByTerm:
        """The value."""
        if (policies := self.policies) is None:
            return world.optimum.value @ self.weights.T
        if on_host(world.theta):
            return in_each_world(Values.size, self, world, numbers=len(self.low))

        def in_one(one: World) -> ByTerm:
            values = jax.vmap(policy_value, (None, None, 0))(one.mdp, one.theta, policies)
            values = jnp.where(policies.any((1, 2))[:, None], values, one.optimum.value)
            return (values * self.weights).sum(-1)

        return world.each(in_one)

    def holds(self, world: World) -> ByTerm:
        """Softly, at the bounds."""
        value = self.size(world)
        sigmoid = special_functions(value).expit
        return sigmoid((value - self.low) / self.edge) * sigmoid((self.high - value) / self.edge)


@remembered
def _measured(problem: Problem) -> list[Statement]:
    """The statements, with their chance and their edge taken from draws of the priors."""
    found = Values.among(problem)
    if all(each.chance is not None for each in found):
        return found
    worlds = prior_worlds(
        problem, generator(0, "values"), int(np.clip(4e7 / len(problem.mdp.state), 400, DRAWS))
    )
    blank = Values.about(problem, [replace(each, chance=0.5) for each in found])
    values, width = blank.size(worlds), blank.high - blank.low
    spread = np.ptp(np.quantile(values, [0.05, 0.95], axis=0), axis=0)
    edges = EDGE * np.clip(spread, 1e-6 * width, width)
    chances = replace(blank, edge=edges).holds(worlds).mean(0)
    for i in np.flatnonzero((chances * len(values) < LEAST_INSIDE) & (spread > 0)):
        low, high = np.quantile(values[:, i], [0.005, 0.995])
        raise InputError(
            f"statements: the priors give almost no chance that {found[i].text}. They put it "
            f"between {low:.4g} and {high:.4g}, with costs as minus. Widen them, or the statement."
        )
    return [
        replace(each, chance=float(np.clip(chance, 1e-9, each.confidence)), edge=float(edge))
        for each, chance, edge in zip(found, chances, edges, strict=True)
    ]
