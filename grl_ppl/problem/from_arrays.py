"""Building a Problem from dense arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Bools, Floats, Ints
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.problem.assemble import OWN, Edges, assemble, with_truth
from grl_ppl.problem.problem import Problem
from grl_ppl.problem.validation import (
    PlacedError,
    aligned,
    concentrations,
    distinct,
    numbers,
    probabilities,
)


def from_arrays(
    prior: ArrayLike,
    rewards: ArrayLike | None,
    discount: float | None,
    known: ArrayLike | None,
    truth: ArrayLike | None,
    start: ArrayLike | None,
    terminal: Sequence[int],
    states: Sequence[str] | None,
    actions: Sequence[str] | None,
) -> Problem:
    """See `Problem.from_arrays`."""
    shape = numbers("prior", prior).shape
    if len(shape) != 3 or shape[0] != shape[2] or not all(shape):
        raise PlacedError(("prior",), f"the shape is {shape}. Give (states, actions, states).")
    states, actions = _labels("states", states, shape[0]), _labels("actions", actions, shape[1])
    prior, rewards, known, truth, start = (
        aligned(given, states, actions, states) for given in (prior, rewards, known, truth, start)
    )
    weight = concentrations(("prior",), numbers("prior", prior))
    ends = np.zeros(shape[0], dtype=bool)
    ends[_state_numbers("terminal", terminal, shape[0])] = True
    is_known = np.zeros(shape[:2], dtype=bool)
    if known is not None:
        table = _rows("known", known, shape, ends)
        is_known = np.asarray(table.any(2))
        weight[is_known] = table[is_known]
    weight[ends] = 0

    state, action, next_state = edges = np.nonzero(weight)
    source = np.where(is_known[state, action], KNOWN, OWN)
    reward = _rewards(rewards, shape, ends)[edges]
    if start is None or numbers("start", start).ndim == 0:
        start = np.arange(shape[0]) == _state_numbers("start", start or 0, shape[0])
    problem = assemble(
        states,
        actions,
        Edges(state, action, next_state, source, weight[edges], reward),
        discount=discount,
        start=numbers("start", start, shape[:1]),
        terminal=ends,
    )
    if truth is None:
        return problem
    table = _rows("truth", truth, shape, ends) * problem.permitted[..., None]
    state, action, next_state = edges = np.nonzero(table)
    return with_truth(problem, ("truth",), (state, action, next_state, table[edges]))


def _state_numbers(name: str, given: ArrayLike, states: int) -> Ints:
    values = numbers(name, given)
    if np.asarray(given).dtype == bool or (values % 1).any() or (values >= states).any():
        raise PlacedError((name,), f"{given!r:.60} is not usable. Give numbers 0 to {states - 1}.")
    return values.astype(np.int64)


def _labels(name: str, given: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if given is not None and len(given) != count:
        raise PlacedError((name,), f"there are {len(given)} names. Give {count}, as in the prior.")
    return distinct((name,), range(count) if given is None else given)


def _rows(name: str, given: ArrayLike, shape: tuple[int, ...], ends: Bools) -> Floats:
    """(S, A, S) probabilities, in which a row may be all 0."""
    table = numbers(name, given, shape)
    table[ends] = 0
    for state, action in np.argwhere(table.any(2) & (np.abs(table.sum(2) - 1) >= 1e-12)):
        table[state, action] = probabilities((f"{name}[{state}, {action}]",), table[state, action])
    return table


def _rewards(given: ArrayLike | None, shape: tuple[int, ...], ends: Bools) -> Floats:
    if given is None:
        return np.broadcast_to(0.0, shape)
    rewards = numbers("rewards", given, shape[:1], shape[:2], shape, signed=True)
    if rewards.ndim == 1 and rewards[ends].any():
        raise PlacedError(
            (f"rewards[{np.argmax(ends & (rewards != 0))}]",),
            "this state is terminal, so its reward would never be collected. Give (S, A, S) "
            "rewards, with it on the transitions that lead there.",
        )
    return np.broadcast_to(rewards.reshape(rewards.shape + (1,) * (3 - rewards.ndim)), shape)
