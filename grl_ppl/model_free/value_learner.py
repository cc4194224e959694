"""GPSARSA in an environment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, ByCoordinate, Floats, in_float64
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step
from grl_ppl.model_free import online
from grl_ppl.model_free.inputs import points
from grl_ppl.model_free.kernels import Kernel, covariance_on
from grl_ppl.model_free.learner import Learner
from grl_ppl.model_free.results import Normal
from grl_ppl.model_free.sarsa import Sarsa, optimistic, pair_kernel
from grl_ppl.options import LARGEST, between, positive, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOR_A_BOX = {"correlation": 0.0, "sharing": 0.9}
FOR_A_TABLE = {"correlation": 0.5, "sharing": 0.0}

_start = jax.jit(Sarsa.start, static_argnums=(1, 2))
_policy, _greedy = jax.jit(Sarsa.policy), jax.jit(Sarsa.greedy)
_learn = jax.jit(Sarsa.learn, donate_argnums=1)


class GPSARSA(Learner):
    """A Gaussian process over Q, learned online, and an ε-greedy policy on its mean.

    Args:
        env: a Gymnasium environment. It is played at random for 1,000 steps, to find its scale.
        kernel: over states. By default it is Gaussian, or delta for Discrete states.
        discount: γ.
        noise: σ beside the kernel.
        correlation: as in `gptd`. By default 0, or 0.5 for Discrete states. Below 1 it explores
            better, but Q is biased if the world is random.
        mean: Q's prior mean. By default the best reward seen, for ever unless it ended the
            episode, or 0 if that is more.
        scale: the factor from the kernel's units to Q's. It changes variances and no action. By
            default it is the root mean square of Q - `mean` over the dictionary.
        sharing: the prior correlation of two actions' values in one state. By default 0.9, or 0
            for Discrete states.
        epsilon: the chance of a random action.
        memory: the steps in which a reward's weight falls by a factor e. None keeps all.
        threshold: as in `OnlineGPTD`. By default 0.1, or 1 - `sharing` if that is less.
        capacity: the most pairs to keep. By default 512, or all of them for Discrete states.
        actions: those to choose among, if the action space is a Box.
        seed: the same seed gives the same result.
    """

    @in_float64
    def __init__(
        self,
        env: Any,
        kernel: Kernel | None = None,
        *,
        discount: float = 0.99,
        noise: float = 0.1,
        correlation: float | None = None,
        mean: float | None = None,
        scale: float | None = None,
        sharing: float | None = None,
        epsilon: float = 0.02,
        memory: int | None = 2000,
        threshold: float | None = None,
        capacity: int | None = None,
        actions: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(env, seed)
        spaces, size = self._spaces, len(self._spaces.span)
        if (actions is None) != bool(spaces.actions.choices):
            raise InputError(
                "actions: list some if the action space is a Box, as in actions=[-1, 0, 1], and "
                "none if it is Discrete."
            )
        self._actions: Array = (
            np.arange(len(spaces.actions.choices or ()))
            if actions is None
            else points("actions", actions, len(spaces.actions.example))
        )
        self._available = jax.device_put(np.ones(len(self._actions), bool))
        self._scale = None if scale is None else positive("scale", scale)
        usual = FOR_A_TABLE if spaces.states else FOR_A_BOX
        sharing = between("sharing", usual["sharing"] if sharing is None else sharing, 0, 0.99)
        correlation = usual["correlation"] if correlation is None else correlation
        pairs = len(spaces.states or ()) * len(self._actions)
        self.capacity = online.checked_capacity((pairs or 512) if capacity is None else capacity)
        of_states = covariance_on(spaces.kernel(0.1) if kernel is None else kernel, spaces.seen)
        kernel = Partial(pair_kernel, of_states, np.maximum(np.eye(len(self._actions)), sharing))
        threshold = min(0.1, 1 - sharing) if threshold is None else threshold
        gptd = online.settings(kernel, discount, noise, threshold, correlation)
        horizon = 1 / max(1 - gptd.discount, 1e-3)
        usual_mean = max(optimistic(spaces.rewards, spaces.terminated, horizon), 0)
        self._mean = between("mean", usual_mean if mean is None else mean, -LARGEST, LARGEST)
        span = np.inf if memory is None else float(whole_number("memory", memory, 1))
        self._sarsa = jax.device_put(Sarsa(gptd, self._mean, between("epsilon", epsilon), span))
        self._memory = _start(self._sarsa, min(online.FIRST_ROOM, self.capacity), size)

    def _choose(self, state: ByCoordinate[Floats], explore: bool) -> Array:
        rule = _policy if explore else _greedy
        return self._draw("kernel", rule(self._sarsa, self._memory, state, self._available))

    def _for_env(self, action: Array) -> Any:
        return super()._for_env(self._actions[action])

    def _learn(self, step: Step) -> None:
        memory = self._memory._replace(filter=online.with_room(self._memory.filter, self.capacity))
        self._memory = _learn(self._sarsa, memory, step, self._available)

    @property
    def dictionary(self) -> Floats:
        """The pairs that were kept (n, D + 1): a state, and then an action's number."""
        return online.kept_points(self._memory.filter)

    def _variance_factor(self) -> float:
        """The mean square of Q at the dictionary's points, L w, over the kernel's, L Lᵀ."""
        state = jax.device_get(self._memory.filter)
        size = int(state.dictionary.size)
        upper = state.dictionary.upper[:size, :size]
        return float(((state.mean[:size] @ upper) ** 2).sum() / ((upper**2).sum() or 1)) or 1.0

    @in_float64
    def q(self, states: ArrayLike) -> Normal:
        """The mean and the variance (state, action) of Q. The noise is not fitted."""
        xs, count = points("states", states, len(self._spaces.span)), len(self._actions)
        pairs = np.column_stack([xs.repeat(count, 0), np.tile(np.arange(count), len(xs))])
        mean, variance = online.values(self._sarsa.gptd, self._memory.filter, pairs)
        factor = self._scale**2 if self._scale else self._variance_factor()
        return Normal(self._mean + mean.reshape(-1, count), factor * variance.reshape(-1, count))

    def value(self, states: ArrayLike) -> Normal:
        """The mean and the variance of Q in each state, for the action with the best mean."""
        q = self.q(states)
        return Normal(*(part[np.arange(len(part)), q.mean.argmax(1)] for part in q))

    def plot(self, names: Sequence[str] | None = None, axes: Sequence[int] = (0, 1)) -> Figure:
        """The value and its standard deviation over two coordinates, with the rest at their middle.

        `names` has one for each coordinate of a state.
        """
        from grl_ppl.model_free.plot import plot_value  # Matplotlib is slow to import.

        return plot_value(self.value, self._spaces, self.dictionary, names, axes)

    def __repr__(self) -> str:
        kept = f"{len(self.dictionary):,} of at most {self.capacity:,} pairs kept"
        return f"<GPSARSA after {self.steps:,} steps: {kept}>"
