"""Whole episodes, and their steps end to end."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import points


class Episode(NamedTuple):
    """One path, with a state for each reward: the state from which it was earned.

    If the episode was cut short, add the state in which it stopped. Otherwise it has terminated.
    """

    states: ArrayLike
    rewards: ArrayLike
    actions: ArrayLike | None = None
    """One for each reward. Only gradients need them."""


def _steps(name: str, episode: Episode, size: int | None, acting: bool) -> Step:
    if not isinstance(episode, Episode):
        raise InputError(f"{name} is {episode!r:.60}. Give an Episode(states, rewards).")
    states = points(f"{name}.states", episode.states, size)
    rewards = points(f"{name}.rewards", episode.rewards, 1)[:, 0]
    count = len(rewards)
    if len(states) - count not in (0, 1):
        raise InputError(
            f"{name}: there are {len(states)} states for {count} rewards. Give as many, or one "
            "more if the episode was cut short."
        )
    actions = np.zeros(count)
    if acting:
        given = () if episode.actions is None else episode.actions
        numbers(f"{name}.actions", given, signed=True)
        if len(actions := np.atleast_1d(given)) != count:
            raise InputError(f"{name}.actions: give one for each of the {count} rewards.")
    last, cut = np.arange(count) == count - 1, len(states) > count
    reached = states[np.minimum(np.arange(count) + 1, len(states) - 1)]
    return Step(states[:count], actions, rewards, reached, last & (not cut), last & cut)


def transitions(episodes: Episode | Iterable[Episode], *, acting: bool = False) -> Step:
    """Check episodes, and put their steps end to end."""
    parts: list[Step] = []
    several = isinstance(episodes, Iterable) and not isinstance(episodes, Episode)
    given: Any = episodes if several else [episodes]
    for i, episode in enumerate(given):
        size = parts[0].state.shape[1] if parts else None
        parts.append(_steps(f"episodes[{i}]", episode, size, acting))
        if parts[-1].action.shape[1:] != parts[0].action.shape[1:]:
            raise InputError(f"episodes[{i}].actions: give them the shape that the first has.")
    if not parts:
        raise InputError("episodes: there is none. Give at least one.")
    return Step(*map(np.concatenate, zip(*parts, strict=True)))


def stacked(steps: Sequence[Step]) -> Step:
    """Single steps as one sequence."""
    return Step(*map(np.array, zip(*steps, strict=True)))


def starts(steps: Step) -> Array:
    """The index of each episode's first step."""
    return np.flatnonzero(np.append(True, (steps.terminated | steps.truncated)[:-1]))


def ages(steps: Step) -> Array:
    """How far each step is into its episode."""
    first, count = starts(steps), len(steps.reward)
    return np.arange(count) - np.repeat(first, np.diff(first, append=count))
