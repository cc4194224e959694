"""Attaching statements to a problem: hard rules, and the claims of every registered kind."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import create_model

from grl_ppl.model.assemble import relaid
from grl_ppl.model.claims import Claims, action_in, number_of
from grl_ppl.model.factors.opinions import with_expert
from grl_ppl.model.inputs import Place, PlacedError
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.problem import Problem
from grl_ppl.model.registry import KINDS
from grl_ppl.model.schema import Confidence, Forms, Label, validated

MOST_STATEMENTS = 100_000
CLAIMS = {kind.name: kind for kind in KINDS if issubclass(kind, Claims)}


class _Entry(Forms):
    noun: ClassVar[str] = "statement"
    never: Label | None = None
    confidence: Confidence | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        claims = [(*form, "confidence") for kind in CLAIMS.values() for form in kind.forms]
        return [("state", "never"), *claims]


_KEYS: Any = {
    key: (part | None, None) for kind in CLAIMS.values() for key, part in kind.keys.items()
}
StatementEntry = create_model(
    "Statement", __base__=_Entry, __doc__="A hard rule, or a claim with a confidence.", **_KEYS
)


def with_statements(problem: Problem, statements: Sequence[Mapping[str, Any]]) -> Problem:
    """See `Problem.with_statements`."""
    if isinstance(statements, str | Mapping) or not isinstance(statements, Sequence):
        raise PlacedError(("statements",), f"{statements!r:.60} cannot be used here. Give a list.")
    if len(statements) > MOST_STATEMENTS:
        raise PlacedError(("statements",), f"there are too many. Give up to {MOST_STATEMENTS:,}.")
    found = tuple(_read(problem, ("statements", i), each) for i, each in enumerate(statements))
    groups: dict[object, list[Statement]] = {}
    for each in found:
        groups.setdefault(CLAIMS.get(each.kind, Claims).subject(problem, each), []).append(each)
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
    banned = {each.these[0] for each in group if each.kind == "never"}
    if banned and len(banned) == problem.mdp.possible[group[0].state].sum():
        return False
    kinds = {each.kind for each in group} - {"never"}
    return all(CLAIMS[kind].can_hold(problem, group) for kind in kinds)


def _read(problem: Problem, place: Place, entry: object) -> Statement:
    content = validated(StatementEntry, entry, place).model_dump(exclude_unset=True, mode="json")
    if "never" in content:
        state = number_of(problem, "state", (*place, "state"), content["state"])
        action = action_in(problem, place, state, "never", content["never"])
        text = "never take {never} in {state}".format_map(content)
        return Statement("never", text, content, state, (action,))
    form = content.keys() - {"confidence"}
    kind = next(kind for kind in CLAIMS.values() if form in map(set, kind.forms))
    found = kind.read(problem, place, content)
    if found.chance is not None and found.confidence < found.chance - 1e-9:
        raise PlacedError(
            (*place, "confidence"),
            f"“{found.text}” holds by chance with probability {found.chance:.6g}, so a confidence "
            f"of {found.confidence:g} would count against it. Give a higher one, or a stronger "
            "statement.",
        )
    return found
