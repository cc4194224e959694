"""What a learner needs to know of an environment. Anything with Gymnasium's interface will do."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from grl_ppl.arrays import Array, Bools, ByCoordinate, Floats
from grl_ppl.errors import InputError
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import point
from grl_ppl.model_free.kernels import Kernel, delta_kernel, gaussian_kernel
from grl_ppl.model_free.policies import Policy, gaussian_policy, softmax_policy

PILOT_STEPS = 1000
"""Random steps, which size the rewards and any coordinate that has no bounds."""
FOURIER_FEATURES = 32
"""Random Fourier features in the default policy."""
UNBOUNDED = 1e30


def choices(space: Any) -> range | None:
    """The members of a Discrete space, or None for any other."""
    if not hasattr(space, "n") or bool(getattr(space, "shape", None)):
        return None
    first = int(getattr(space, "start", 0))
    return range(first, first + int(space.n))


def _extent(
    space: Any, middle: ByCoordinate[Floats], span: ByCoordinate[Floats]
) -> tuple[ByCoordinate[Floats], ByCoordinate[Floats]]:
    """The middle and the span of each coordinate: by its bounds if it has them, else as given."""
    low, high = (np.asarray(getattr(space, end, np.inf), float).ravel() for end in ("low", "high"))
    bounded = (abs(low) < UNBOUNDED) & (abs(high) < UNBOUNDED)
    low = np.where(bounded, low, middle - span / 2)
    high = np.where(bounded, high, middle + span / 2)
    return (low + high) / 2, np.where(high > low, high - low, 1)


def _returned(method: str, result: Any, parts: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(parts.split()):
        raise InputError(f"env.{method} returned {result!r:.60}. Make it return ({parts}).")
    return result


def _one_hot(states: Array, state: Array) -> Array:
    return (states == state[0]) * 1.0


def _smooth(middle: Array, span: Array, frequencies: Array, state: Array) -> Array:
    """A constant, the scaled state, and random Fourier features of it."""
    linear = jnp.append(1, 4 * (state - middle) / span)
    return jnp.append(linear, jnp.cos(frequencies @ linear) * np.sqrt(2 / len(frequencies)))


@dataclass(frozen=True, eq=False)
class Actions:
    """A Discrete space or a Box."""

    space: Any
    choices: range | None

    @classmethod
    def of(cls, space: Any) -> Self:
        """Refuse any other kind."""
        if not (choices(space) or all(hasattr(space, name) for name in ("low", "high"))):
            raise InputError(f"env: its action space is {space!r:.60}. Give a Discrete or a Box.")
        return cls(space, choices(space))

    @property
    def example(self) -> Array:
        """An action as a policy sees it: a number from 0, or a vector."""
        return np.int64(0) if self.choices else np.zeros(np.size(self.space.low))

    @property
    def extent(self) -> tuple[ByCoordinate[Floats], ByCoordinate[Floats]]:
        """The middle and the span of each coordinate of a Box."""
        return _extent(self.space, self.example, self.example + 4)

    def random(self, rng: np.random.Generator) -> Array:
        """Any action, as a policy sees it."""
        if self.choices:
            return rng.integers(len(self.choices))
        middle, span = self.extent
        return middle + span * rng.uniform(-0.5, 0.5, len(span))

    def for_env(self, action: Array) -> Any:
        """As the environment takes it. A policy's action may lie outside a Box, and is clipped."""
        if self.choices:
            return self.choices[action]
        clipped = np.clip(
            np.reshape(action, np.shape(self.space.low)), self.space.low, self.space.high
        )
        return clipped.astype(getattr(self.space, "dtype", float))


@dataclass(frozen=True, eq=False)
class Spaces:
    """The scale of an environment's states and rewards."""

    actions: Actions
    states: range | None
    middle: ByCoordinate[Floats]
    span: ByCoordinate[Floats]
    seen: ByCoordinate[Floats]
    """(n, D) the states of random play."""
    rewards: Floats
    terminated: Bools
    """Whether each of those rewards ended its episode."""

    @classmethod
    def of(cls, env: Any, rng: np.random.Generator) -> Self:
        """Find the scales from a pilot run of random actions."""
        needed = "reset", "step", "action_space"
        if isinstance(env, type) or not all(hasattr(env, name) for name in needed):
            raise InputError(f"env is {env!r:.60}. Give an environment, such as gym.make(…) makes.")
        actions, seen, rewards, ends = Actions.of(env.action_space), [], [], []
        first = _returned("reset", env.reset(seed=int(rng.integers(2**31))), "observation, info")
        seen.append(point("observation", first[0]))
        for _ in range(PILOT_STEPS):
            observation, reward, terminated, truncated, _ = _returned(
                "step",
                env.step(actions.for_env(actions.random(rng))),
                "observation, reward, terminated, truncated, info",
            )
            observation = env.reset()[0] if terminated or truncated else observation
            seen.append(point("observation", observation, len(seen[0])))
            rewards.append(numbers("reward", reward, (), signed=True))
            ends.append(bool(terminated))
        space = getattr(env, "observation_space", None)
        middle, span = _extent(space, np.mean(seen, 0), 6 * np.std(seen, 0))
        return cls(actions, choices(space), middle, span, *map(np.array, (seen, rewards, ends)))

    def kernel(self, width: float) -> Kernel:
        """Delta for Discrete states. Otherwise Gaussian, `width` · √D of each coordinate's span."""
        if self.states:
            return delta_kernel()
        return gaussian_kernel(width * np.sqrt(len(self.span)) * self.span)

    def policy(self, rng: np.random.Generator) -> Policy:
        """It starts out indifferent, and is linear in the state and in smooth features of it."""
        if self.states:
            features = Partial(_one_hot, np.array(self.states))
        else:
            slopes = (
                rng.normal(size=(FOURIER_FEATURES, len(self.span))) * 2 / np.sqrt(len(self.span))
            )
            frequencies = np.column_stack([rng.uniform(0, 2 * np.pi, FOURIER_FEATURES), slopes])
            features = Partial(_smooth, self.middle, self.span, frequencies)
        (count,) = jax.eval_shape(features, self.middle).shape
        if self.actions.choices:
            return softmax_policy(np.zeros((len(self.actions.choices), count)), features)
        middle, span = self.actions.extent
        constant = np.ones(count) if self.states else np.arange(count) == 0
        return gaussian_policy(np.outer(middle, constant), span / 4, features)
