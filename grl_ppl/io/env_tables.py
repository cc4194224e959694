"""The transition table of a Gymnasium environment, as seen through its wrappers.

Gymnasium is not a dependency, so its classes are known by their names.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from copy import deepcopy
from typing import Any
from unittest.mock import MagicMock

import numpy as np

from grl_ppl.errors import InputError
from grl_ppl.io.env_replay import DepartureError, EnvTable, Outcome, replayed, replayed_start

_DRAWING = {"HumanRendering", "RecordVideo", "RenderCollection"}
_FAITHFUL = _DRAWING | {
    *("CliffWalkingEnv", "FrozenLakeEnv", "TaxiEnv", "Wrapper", "Autoreset", "OrderEnforcing"),
    *("PassiveEnvChecker", "RecordEpisodeStatistics", "TimeLimit"),
}
"""The classes whose `step` and `reset` are known to do what the table says."""
_MAPPING = {"Wrapper", "ActionWrapper", "ObservationWrapper", "RewardWrapper"}
_HISTORY = "what happens depends on earlier steps, and not on the state alone"


def table_of(env: Any, *, action_mask: bool) -> EnvTable:
    """From the inside out. A layer that might depart from the table is played against it."""
    if not hasattr(inner := getattr(env, "unwrapped", None), "P"):
        raise InputError(
            "This environment has no transition table (env.unwrapped.P). Use one that has, such "
            "as FrozenLake-v1, or describe it with Problem.from_arrays."
        )
    layers = [env]
    while layers[0] is not inner:
        layers.insert(0, getattr(layers[0], "env", inner))
    table = None
    for depth, layer in enumerate(layers):
        # A mask in `info` is in the numbers of the actions below any wrapper that maps them.
        action_mask &= not _is(layer, "ActionWrapper")
        try:
            if _is_faithful(layer):
                table = _through(layer, table) if table else _own(layer, action_mask)
                continue
            with _borrowed(layers[: depth + 1]):
                table = _through(layer, table) if table else _own(layer, action_mask)
                table = table._replace(start=replayed_start(layer, table.start))
                if _is_faithful(inner):  # Starting anywhere, the walk also meets remote states.
                    inner.initial_state_distrib = np.full(size := len(table.states), 1 / size)
                # A wrapper's own `step` could change any outcome, and nothing says which.
                unread = depth > 0 and _author(layer, "step") not in _MAPPING
                table = replayed(layer, table, action_mask=action_mask, in_full=unread)
        except Exception as error:  # The user's code runs here, and can raise anything.
            raise _refusal(layer, error, wraps=depth > 0) from error
    assert table is not None
    return table._replace(start=table.start or {table.states[0]: 1.0})


def _refusal(layer: Any, error: Exception, *, wraps: bool) -> InputError:
    reason = error if isinstance(error, DepartureError) else f"it raised {error!r:.200}"
    name, otherwise = type(layer).__name__, "or describe the world with Problem.from_arrays."
    if wraps:
        return InputError(
            f"env: the wrapper {name} cannot be put into a transition table: {reason}. Leave it "
            f"out, for the world without it, {otherwise} grl.model_free needs no table."
        )
    remedy = "fickle_passenger=False" if _is_fickle(layer) else "a table that says what it does"
    return InputError(
        f"env: {name} does not follow its table, env.unwrapped.P: {reason}. Give it {remedy}, "
        f"{otherwise} grl.model_free needs no table."
    )


def _is(layer: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(layer).__mro__)


def _is_fickle(layer: Any) -> bool:
    return bool(vars(layer).get("fickle_passenger") and vars(layer).get("fickle_probability", 1))


def _author(layer: Any, method: str) -> str | None:
    """The class of Gymnasium's own that wrote a method; None if it is anyone else's."""
    function = getattr(layer, method, None)
    ours = str(getattr(function, "__module__", "")).startswith("gymnasium.")
    return getattr(function, "__qualname__", "").partition(".")[0] if ours else None


def _is_faithful(layer: Any) -> bool:
    if not hasattr(layer, "step") or _author(layer, "step") == "Env":
        return True  # It cannot be played, so the table is all that there is.
    return {_author(layer, "step"), _author(layer, "reset")} <= _FAITHFUL


@contextmanager
def _borrowed(layers: list[Any]) -> Iterator[None]:
    """Give the layers copies of their attributes for a while, and let them show nothing.

    A copy of the whole would not do: a wrapper's function may look at the original.
    """
    saved, copies = [dict(vars(layer)) for layer in layers], {id(each): each for each in layers}
    try:
        for layer, attributes in zip(layers, saved, strict=True):
            for name, value in attributes.items():
                try:
                    vars(layer)[name] = deepcopy(value, copies)
                except Exception:  # An open file or a window, which must not be written to.
                    vars(layer)[name] = MagicMock()
            if _author(layer, "step") in _DRAWING:
                vars(layer).update(step=layer.env.step, reset=layer.env.reset)
        vars(layers[0])["render_mode"] = None
        with redirect_stdout(None):
            yield
    finally:
        for layer, attributes in zip(layers, saved, strict=True):
            vars(layer).clear()
            vars(layer).update(attributes)


def _members(layer: Any, kind: str) -> range:
    space = getattr(layer, f"{kind}_space")
    if not hasattr(space, "n") or getattr(space, "shape", None):
        raise DepartureError(f"its {kind} space is {space!r:.60}, and not Discrete")
    first = int(getattr(space, "start", 0))
    return range(first, first + int(space.n))


def _items(listed: Any) -> Any:
    return listed.items() if isinstance(listed, Mapping) else enumerate(listed)


def _merged(outcomes: Iterator[tuple[Outcome, float]]) -> dict[Outcome, float]:
    merged: dict[Outcome, float] = {}
    for outcome, probability in outcomes:
        if probability > 0:
            merged[outcome] = merged.get(outcome, 0) + probability
    return merged


def _own(env: Any, action_mask: bool) -> EnvTable:
    """The table of the innermost environment. An action without outcomes is unavailable."""
    if _is_fickle(env):
        raise DepartureError(f"with a fickle passenger, {_HISTORY}")
    states, actions, rows = (
        _members(env, "observation"),
        _members(env, "action"),
        dict(_items(env.P)),
    )
    moves: dict[int, dict[int, dict[Outcome, float]]] = {}
    for state in states:
        if state not in rows:
            raise DepartureError(f"the table lacks state {state} of {env.observation_space}")
        moves[state], mask = {}, np.ones(len(actions))
        if action_mask and callable(getattr(env, "action_mask", None)):
            with suppress(TypeError):  # It takes no state, so it is met in `info` if at all.
                mask = env.action_mask(state)
        for action, listed in _items(rows[state]):
            outcomes = _merged(((int(n), float(r), bool(end)), float(p)) for p, n, r, end in listed)
            if outcomes and not (int(action) in actions and all(o[0] in states for o in outcomes)):
                raise DepartureError(f"the entry [{state}][{action}] lies outside its spaces")
            if outcomes and mask[action - actions.start]:
                moves[state][int(action)] = outcomes
    shares = getattr(env, "initial_state_distrib", ())
    if len(shares) not in (0, len(states)):
        raise DepartureError(f"initial_state_distrib should have {len(states)} probabilities")
    start = {state: float(p) for state, p in zip(states, shares, strict=False) if p}
    return EnvTable(states, actions, moves, start, None)


def _through(wrapper: Any, inner: EnvTable) -> EnvTable:
    """The table outside a wrapper, if all that it does is map rewards, actions or observations."""
    if _is(wrapper, "StickyAction") and wrapper.repeat_action_probability:
        raise DepartureError(_HISTORY)
    if _is(wrapper, "TimeLimit"):
        limit = wrapper._max_episode_steps
        inner = inner._replace(step_limit=min(inner.step_limit or limit, limit))

    def mapping(kind: str) -> Callable[[Any], Any]:
        maps = _is(wrapper, f"{kind.title()}Wrapper")
        return getattr(wrapper, kind) if maps else lambda same: same

    states, actions = _members(wrapper, "observation"), _members(wrapper, "action")
    observation, action, reward = map(mapping, ("observation", "action", "reward"))
    shown = {state: int(observation(state)) for state in inner.states}
    if sorted(shown.values()) != list(states):
        raise DepartureError("its observations are not the states, one for one")
    taken = {outer: int(action(outer)) for outer in actions}
    if not set(taken.values()) <= set(inner.actions):
        raise DepartureError("it offers actions that the environment lacks")
    moves = {
        shown[state]: {
            outer: _merged(
                ((shown[next_state], float(reward(paid)), ends), probability)
                for (next_state, paid, ends), probability in by_action[taken[outer]].items()
            )
            for outer in actions
            if taken[outer] in by_action
        }
        for state, by_action in inner.moves.items()
    }
    start = {shown[state]: share for state, share in inner.start.items()}
    return EnvTable(states, actions, moves, start, inner.step_limit)
