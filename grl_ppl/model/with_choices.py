"""Attaching an expert's recorded choices to a problem."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats
from grl_ppl.io import schema
from grl_ppl.io.logs.counting import read_choices
from grl_ppl.io.tables.table import Table
from grl_ppl.model.assemble import require_coherent
from grl_ppl.model.axes import aligned, upright
from grl_ppl.model.inputs import PlacedError, numbers
from grl_ppl.model.knowledge import Choices
from grl_ppl.model.names import Names
from grl_ppl.model.problem import Problem

DEFAULT_SPREAD = 1.5
"""Of the log of an inferred scale: 95% of its prior lies within a factor of 20 of its median."""


def with_choices(problem: Problem, choices: Any, scale: object) -> Problem:
    """See `Problem.with_choices`."""
    if not problem.has_decisions:
        raise PlacedError(("choices",), "choices need actions, rewards and a discount. Add them.")
    named = choices if isinstance(choices, Mapping) else None
    given = schema.validated(schema.Choices, {"counts": named, "scale": scale}, ("choices",))
    old = problem.choices or Choices(np.zeros(problem.mdp.shape), None, DEFAULT_SPREAD)
    if isinstance(given.scale, schema.Scale):
        old = replace(old, scale=given.scale.median, spread=given.scale.spread or DEFAULT_SPREAD)
    elif given.scale is not None:
        old = replace(old, scale=given.scale, spread=0.0)
    if choices is not None:
        require_coherent(replace(problem, choices=old))  # Its refusals come before a table's own.
        old = replace(old, counts=_counts(problem, choices if named is None else given.counts))
    return require_coherent(replace(problem, choices=old))


def _counts(problem: Problem, choices: Any) -> Floats:
    if isinstance(choices, Mapping):
        states, actions = Names("state", problem.states), Names("action", problem.actions)
        counts = np.zeros(problem.mdp.shape)
        for label, by_action in choices.items():
            here = ("choices", "counts", label)
            for name, count in by_action.items():
                counts[states.number(here, label), actions.number((*here, name), name)] = count
        return counts
    if is_frame := isinstance(choices, pd.DataFrame):
        choices = upright("choices", choices, problem.axes)
    if isinstance(choices, str | os.PathLike | Table | pd.Series) or (
        is_frame and sorted(map(str, choices.columns)) != sorted(problem.actions)
    ):
        return read_choices(choices, problem)
    return numbers("choices", aligned("choices", choices, problem.axes), problem.mdp.shape)
