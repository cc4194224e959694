"""Attaching an expert's opinions to a problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Floats
from grl_ppl.io import schema
from grl_ppl.model.assemble import require_coherent
from grl_ppl.model.axes import aligned
from grl_ppl.model.inputs import Place, PlacedError, concentrations, numbers
from grl_ppl.model.names import Names
from grl_ppl.model.problem import CouplingName, Problem

DEFAULT_PRECISION = 20.0


def with_expert(
    problem: Problem,
    opinions: ArrayLike | Mapping[Any, Any] | None,
    coupling: CouplingName | None,
    temperature: float | None,
    place: Place = (),
) -> Problem:
    """See `Problem.with_expert`. `place` is where the arguments stand in a problem file."""
    coupling = coupling or problem.coupling
    if temperature is None and coupling == problem.coupling:
        temperature = problem.temperature
    named = opinions if isinstance(opinions, Mapping) else None
    settings = {"opinions": named, "coupling": coupling, "temperature": temperature}
    expert = schema.validated(schema.Expert, settings, place)
    place = (*place, "opinions")
    if opinions is None:
        table = problem.opinions
    elif isinstance(opinions, Mapping):
        table = _table(problem, place, expert.opinions)
    else:
        table = numbers("opinions", aligned("opinions", opinions, problem.axes), problem.mdp.shape)
        table[~problem.available.any(1)] = 0
    table = _permitted(problem, place, concentrations(place, table))
    _check(problem, place, table)
    return require_coherent(
        replace(problem, opinions=table, coupling=expert.coupling, temperature=expert.temperature)
    )


def _permitted(problem: Problem, place: Place, table: Floats) -> Floats:
    """An opinion's weight on a forbidden action is dropped, unless that is its favourite."""
    kept = np.where(problem.forbidden, 0, table)
    for state in np.flatnonzero(kept.max(1) < table.max(1))[:1]:
        name, action = problem.states[state], problem.actions[table[state].argmax()]
        raise PlacedError(
            (*place, name),
            f"these cannot both hold: the opinion that {action} is best in {name}; “never take "
            f"{action} in {name}”. Correct or remove one.",
        )
    return kept


def _table(problem: Problem, place: Place, opinions: Mapping[str, schema.Opinion]) -> Floats:
    states, actions = Names("state", problem.states), Names("action", problem.actions)
    table = np.zeros(problem.mdp.shape)
    for label, opinion in opinions.items():
        here = (*place, label)
        state = states.number(here, label)
        if opinion.best is None or opinion.confidence is None:
            table[state] = actions.dense(*actions.dirichlet(here, opinion))
            continue
        permitted = problem.permitted[state]
        table[state, permitted] = (1 - opinion.confidence) / max(permitted.sum() - 1, 1)
        table[state, actions.number((*here, "best"), opinion.best)] = opinion.confidence
        table[state] *= opinion.precision or DEFAULT_PRECISION
    return table


def _check(problem: Problem, place: Place, table: Floats) -> None:
    if table.any() and problem.discount is None:
        raise PlacedError(
            place, "no action is best without rewards. Add rewards and a discount, or drop these."
        )
    wrong = ((table > 0) != problem.available) & ~problem.trapping
    for state, action in np.argwhere(table.any(1)[:, None] & wrong):
        name = problem.actions[action]
        raise PlacedError(
            (*place, problem.states[state]),
            f"action {name!r} is not available in this state. Leave it out of the opinion."
            if table[state, action]
            else f"action {name!r} has no weight. An opinion must give every available action a "
            "number above 0, so that data can overrule it.",
        )
