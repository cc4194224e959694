"""The loop that every learner shares: act, learn, and play whole episodes."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, ByAction, ByCoordinate, Floats, Index, generator, in_float64
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import point
from grl_ppl.model_free.spaces import Spaces
from grl_ppl.options import whole_number
from grl_ppl.progress import progress


class Learner(ABC):
    """Learns in one environment. Call `train`, or `act` and `learn` in a loop of your own."""

    def __init__(self, env: Any, seed: int) -> None:
        self._rng = generator(seed, "learner")
        self.env, self.steps = env, 0
        self._spaces = Spaces.of(env, self._rng)
        self._last: tuple[Floats, Array] | None = None

    @abstractmethod
    def _choose(self, state: ByCoordinate[Floats], explore: bool) -> Array: ...

    @abstractmethod
    def _learn(self, step: Step) -> None: ...

    def _for_env(self, action: Array) -> Any:
        return self._spaces.actions.for_env(action)

    def _draw(self, source: str, probabilities: ByAction) -> Index:
        below = np.asarray(probabilities).cumsum()
        if not abs(below[-1] - 1) < 1e-5:
            raise InputError(
                f"{source}: it gives the actions a total probability of {below[-1]:g}. Check that "
                "it is finite, and made for this environment's actions."
            )
        return below.searchsorted(self._rng.random() * below[-1], "right")

    def _state(self, observation: ArrayLike) -> ByCoordinate[Floats]:
        return point("observation", observation, len(self._spaces.span))

    @in_float64
    def act(self, observation: ArrayLike, explore: bool = True) -> Any:
        """The action for `env.step`. GPSARSA is greedy if it does not explore; a policy samples."""
        state = self._state(observation)
        self._last = state, self._choose(state, explore)
        return self._for_env(self._last[1])

    @in_float64
    def learn(
        self,
        observation: ArrayLike,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from what `env.step` returned for the last action."""
        if self._last is None:
            raise InputError("There is no action to learn from. Call act before each learn.")
        paid = float(numbers("reward", reward, (), signed=True))
        ending = bool(terminated), bool(truncated) and not terminated
        self._learn(Step(*self._last, paid, self._state(observation), *ending))
        self._last, self.steps = None, self.steps + 1

    def _episode(self, seed: int, limit: int, learning: bool) -> tuple[float, int, bool]:
        observation, total = self.env.reset(seed=seed)[0], 0.0
        for age in range(1, limit + 1):
            observation, reward, terminated, cut, _ = self.env.step(self.act(observation, learning))
            total += float(reward)
            if learning:
                self.learn(observation, reward, terminated, cut or age == limit)
            if terminated or cut:
                break
        return total, age, bool(terminated)

    def _play(self, episodes: int, limit: int, learning: bool) -> pd.DataFrame:
        episodes = whole_number("episodes", episodes, 1)
        limit = whole_number("step_limit", limit, 1)
        lines = []
        with progress(type(self).__name__, episodes) as advance:
            for _ in range(episodes):
                lines.append(self._episode(int(self._rng.integers(2**31)), limit, learning))
                advance(1)
        return pd.DataFrame(lines, columns=["total_reward", "steps", "terminated"])

    def train(self, episodes: int, step_limit: int = 10_000) -> pd.DataFrame:
        """Play and learn. Returns each episode's `total_reward`, `steps` and `terminated`."""
        return self._play(episodes, step_limit, learning=True)

    def evaluate(self, episodes: int = 10, step_limit: int = 10_000) -> pd.DataFrame:
        """Play without learning or exploring. Returns the same table as `train`."""
        return self._play(episodes, step_limit, learning=False)

    def __getstate__(self) -> Any:
        return jax.device_get(vars(self))  # JAX's own arrays would be unpickled as float32.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} after {self.steps:,} steps>"
