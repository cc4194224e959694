"""Attaching statements to a problem, and finding those that cannot all hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from scipy.optimize import linprog

from grl_ppl.io import schema
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.model.assemble import relaid
from grl_ppl.model.expert import with_expert
from grl_ppl.model.inputs import Place, PlacedError
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.names import Names
from grl_ppl.model.problem import Problem

MOST_STATEMENTS = 100_000


def with_statements(problem: Problem, statements: Sequence[Mapping[str, Any]]) -> Problem:
    """See `Problem.with_statements`."""
    given = schema.validated(schema.Statements, {"statements": statements}).statements
    if len(given) > MOST_STATEMENTS:
        raise PlacedError(("statements",), f"there are too many. Give up to {MOST_STATEMENTS:,}.")
    reader = _Reader(problem)
    found = tuple(reader.statement(("statements", i), each) for i, each in enumerate(given))
    for i, each in enumerate(found):
        if each.kind != "never" and each.confidence < each.chance - 1e-9:
            raise PlacedError(
                ("statements", i, "confidence"),
                f"“{each.text}” holds by chance with probability {each.chance:.6g}, so a "
                f"confidence of {each.confidence:g} would count against it. Give a higher one, or "
                "a stronger statement.",
            )
    groups: dict[tuple[bool, int], list[Statement]] = {}
    for each in found:
        about_row = each.kind == "share"
        key = about_row, int(problem.rows.index[each.these[0]]) if about_row else each.state
        groups.setdefault(key, []).append(each)
    for group in groups.values():
        if not _can_hold(problem, group):
            culprits = _fewest(problem, group)
            listed = "; ".join(f"“{each.text}”" for each in culprits)
            fault = "these cannot all hold" if len(culprits) > 1 else "this cannot hold"
            remedy = "Correct or remove one." if len(culprits) > 1 else "Correct or remove it."
            raise PlacedError(
                ("statements", found.index(culprits[-1])), f"{fault}: {listed}. {remedy}"
            )
    problem = relaid(replace(problem, statements=found))
    return with_expert(problem, None, None, None)


def _fewest(problem: Problem, group: list[Statement]) -> list[Statement]:
    """A part of `group` that cannot hold, but can without any one of its statements."""
    for each in group[::-1]:
        rest = [other for other in group if other is not each]
        group = rest if rest and not _can_hold(problem, rest) else group
    return group


def _can_hold(problem: Problem, group: list[Statement]) -> bool:
    """Statements about one state's actions, or about one row."""
    if group[0].kind == "share":
        return _leave_room(problem, group)
    banned = {each.these[0] for each in group if each.kind == "never"}
    order: TopologicalSorter[int] = TopologicalSorter()
    for each in group:
        if each.kind == "better":
            order.add(*each.these, *each.those)
            if each.these[0] in banned:
                return False
    try:
        order.prepare()
    except CycleError:
        return False
    return bool(len(banned) < problem.mdp.possible[group[0].state].sum())


def _leave_room(problem: Problem, group: list[Statement]) -> bool:
    """Whether some row meets every bound with a margin, by a linear program."""
    members = problem.rows.members(problem.rows.index[group[0].these[0]])
    positive = []
    for each in group:
        these, those = np.isin(members, each.these), np.isin(members, each.those)
        (low, high), both = each.bounds, these | those
        positive.append(np.array([these - low * both, high * both - these]))
    # The bounds are homogeneous, so the row need not sum to 1, and any margin scales up to 1.
    table = np.vstack(positive)
    found = linprog(
        np.zeros(len(members)), A_ub=-table, b_ub=-np.ones(len(table)), bounds=(1, None)
    )
    return bool(found.status != 2)


class _Reader:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.states, self.actions = Names("state", problem.states), Names("action", problem.actions)

    def statement(self, place: Place, given: schema.Statement) -> Statement:
        content = given.model_dump(exclude_unset=True, mode="json")
        said = {"content": content, "confidence": given.confidence or 1.0}
        if given.shared is not None:
            return self._share(place, given, said, *self._of_shared_row(place, given))
        state = self.states.number((*place, "state"), str(given.state))
        if given.never is not None:
            action = self._action(place, state, "never", given.never)
            text = f"never take {given.never} in {given.state}"
            return Statement("never", text, content, state=state, these=(action,))
        if given.better is None:
            return self._share(place, given, said, *self._of_pair(place, given, state))
        if self.problem.discount is None:
            raise PlacedError(
                place, "no action is better without rewards. Add some, and a discount."
            )
        these, those = (
            (self._action(place, state, key, content[key]),) for key in ("better", "than")
        )
        text = f"{given.better} is better than {given.than} in {given.state}"
        return Statement("better", text, content, given.confidence or 1.0, state, these, those)

    def _action(self, place: Place, state: int, key: str, label: str | None) -> int:
        if label is None and self.problem.actions:
            raise PlacedError(place, "the action is missing. Add it.")
        action = 0 if label is None else self.actions.number((*place, key), label)
        if not self.problem.mdp.possible[state, action]:
            pair = self.problem.describe(state, action)
            raise PlacedError((*place, key), f"{pair} has no transitions. Remove this statement.")
        return action

    def _of_shared_row(
        self, place: Place, given: schema.Statement
    ) -> tuple[str, list[int], list[int]]:
        problem, names = self.problem, [row.name for row in self.problem.shared]
        position = Names("shared row", names).number((*place, "shared"), str(given.shared))
        outcomes = Names("outcome", problem.shared[position].outcomes)
        members = problem.rows.members(problem.rows.count - len(names) + position).tolist()
        chosen = members.pop(outcomes.number((*place, "outcome"), str(given.outcome)))
        return f"P({given.shared}:{given.outcome})", [chosen], members

    def _of_pair(
        self, place: Place, given: schema.Statement, state: int
    ) -> tuple[str, list[int], list[int]]:
        mdp, action = self.problem.mdp, self._action(place, state, "action", given.action)
        edges, pair = self.problem.edges_of(state, action), self.problem.describe(state, action)
        if mdp.parameter[edges.start] == KNOWN:
            raise PlacedError(
                place, f"the row of {pair} is known. Remove this, or give it a prior."
            )

        def leading_to(key: str) -> list[int]:
            label = getattr(given, key)
            there = mdp.next_state[edges] == self.states.number((*place, key), label)
            if not there.any():
                message = (
                    f"the problem calls {pair} -> {label} impossible. Allow it, or remove this."
                )
                raise PlacedError((*place, key), message)
            return list(mdp.parameter[edges][there].tolist())

        if given.likelier is not None:
            text = f"{given.likelier} is likelier than {given.than} after {pair}"
            return text, leading_to("likelier"), leading_to("than")
        these = leading_to("next_state")
        those = [i for i in mdp.parameter[edges].tolist() if i not in these]
        return f"P({pair}->{given.next_state})", these, those

    def _share(
        self,
        place: Place,
        given: schema.Statement,
        said: Mapping[str, Any],
        text: str,
        these: list[int],
        those: list[int],
    ) -> Statement:
        low, high = given.between or (0.5, 1.0)
        if not low < high <= 1 or high - low == 1:
            raise PlacedError(
                (*place, "between"),
                "give two probabilities, the smaller first, other than 0 and 1.",
            )
        if not those:
            raise PlacedError(place, f"{text} is 1 whatever the row is. Remove this statement.")
        text += f" lies between {low:g} and {high:g}" if given.between else ""
        found = Statement(
            "share", text, **said, these=tuple(these), those=tuple(those), bounds=(low, high)
        )
        if not 1e-12 < found.chance < 1 - 1e-12:
            raise PlacedError(place, "a flat row all but settles this. Say it in the row's prior.")
        return found
