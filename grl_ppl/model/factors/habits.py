"""Rewards that only the chooser feels, such as a habit or caution.

They add to the rewards in the soft Bellman equation of the recorded choices, and nowhere else.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from grl_ppl.model.inputs import PlacedError
from grl_ppl.model.knowledge import Habit
from grl_ppl.model.names import Names, pairs_in
from grl_ppl.model.problem import Problem
from grl_ppl.model.schema import By, Number, OneOrBy, Positive, Section


class HabitSection(Section):
    """A reward of the chooser's own. With no `values`, it is that of the action with its name."""

    mean: Number = 0
    sd: Positive
    values: By[OneOrBy[Number, Number]] | None = None


def habits_from(problem: Problem, given: Mapping[str, HabitSection]) -> dict[str, Habit]:
    """With each one's values as a table."""
    states, actions = Names("state", problem.states), Names("action", problem.actions)
    habits = {}
    for name, habit in given.items():
        here, values = ("choices", "habits", name), np.zeros(problem.mdp.shape)
        if habit.values is None:
            values[:, actions.number(here, name)] = 1
        entries = pairs_in((*here, "values"), habit.values or {}, states, actions, problem.terminal)
        for _, pair, value in entries:
            values[pair] = value
        if not (values := values * problem.mdp.possible).any():
            raise PlacedError(here, "it is 0 for every action. Give it values, or remove it.")
        habits[name] = Habit(habit.mean, habit.sd, values)
    return habits


def habits_to_file(problem: Problem, habits: Mapping[str, Habit]) -> dict[str, Any]:
    """The way back."""
    found: dict[str, Any] = {}
    for name, (mean, sd, values) in habits.items():
        found[name] = {"mean": mean, "sd": sd, "values": {}}
        for state, action in np.argwhere(values).tolist():
            problem.put(found[name]["values"], state, action, values[state, action].item())
    return found
