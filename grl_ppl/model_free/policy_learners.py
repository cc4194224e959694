"""Policy gradients and the Bayesian actor-critic in an environment."""

from abc import abstractmethod
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from grl_ppl.arrays import Array, ByCoordinate, Floats, in_float64, jax_key
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.ascent import IN_A_TABLE, Ascent
from grl_ppl.model_free.critic import Actor, Critic, levelled
from grl_ppl.model_free.episodes import stacked
from grl_ppl.model_free.gradients import by_path, path_method, step_scores
from grl_ppl.model_free.inputs import MOST_CELLS, finite
from grl_ppl.model_free.kernels import Kernel, covariance_on
from grl_ppl.model_free.learner import Learner
from grl_ppl.model_free.online import checked_capacity
from grl_ppl.model_free.policies import Policy, checked_policy, with_sample
from grl_ppl.options import at_most, between, positive, whole_number

_probabilities = jax.jit(Policy.probabilities, static_argnums=2)
_sample = jax.jit(lambda policy, state, key: policy.sample(policy.parameters, state, key))
_move = jax.jit(Ascent.move)
_start = jax.jit(Actor.start)
_learn = jax.jit(Actor.learn, donate_argnums=1)


class _PolicyLearner(Learner):
    def __init__(
        self, env: Any, policy: Policy | None, step: float, natural: bool, optimizer: Any, seed: int
    ) -> None:
        super().__init__(env, seed)
        spaces = self._spaces
        policy = spaces.policy(self._rng) if policy is None else policy
        examples = spaces.middle, spaces.actions.example
        checked = checked_policy(policy, *examples)
        if not spaces.actions.choices:
            checked = with_sample(checked, policy.sample, *examples)
        self._first: Policy = jax.device_put(checked)
        if optimizer is not None and not hasattr(optimizer, "update"):
            raise InputError(f"optimizer is {optimizer!r:.60}. Give one such as optax.adam(0.05).")
        furthest = IN_A_TABLE if spaces.states and spaces.actions.choices else np.inf
        self._ascent = Ascent(positive("step", step), furthest, bool(natural), optimizer)

    @abstractmethod
    def _current(self) -> Policy: ...

    @property
    def policy(self) -> Policy:
        """The policy now. Give it to another learner to carry on from it."""
        return jax.tree.map(np.array, self._current())  # type: ignore[no-any-return]

    def _choose(self, state: ByCoordinate[Floats], explore: bool) -> Array:
        if choices := self._spaces.actions.choices:
            return self._draw("policy", _probabilities(self._current(), state, len(choices)))
        return finite("policy", np.asarray(_sample(self._current(), state, jax_key(self._rng))))


class PolicyGradient(_PolicyLearner):
    """Moves a policy after each few episodes, by `policy_gradient`.

    The baseline is the mean return of the episodes before, and at first of these.

    Args:
        env: a Gymnasium environment. It is played at random for 1,000 steps, to find its scale.
        policy: by default softmax or Gaussian, on the state and on smooth features of it.
        method: `model1`, `model2` or `monte_carlo`.
        paths: episodes for each move.
        discount: γ.
        step: the length of the first move, in Fisher's metric.
        natural: whether to move along the natural gradient or the plain one.
        optimizer: an Optax transformation to set the moves instead of `step`.
        seed: the same seed gives the same result.
    """

    @in_float64
    def __init__(
        self,
        env: Any,
        policy: Policy | None = None,
        method: str = "model2",
        *,
        paths: int = 10,
        discount: float = 1.0,
        step: float = 0.3,
        natural: bool = True,
        optimizer: Any = None,
        seed: int = 0,
    ) -> None:
        self._paths, self._discount = whole_number("paths", paths, 2), between("discount", discount)
        self._estimate = path_method(method, self._paths)
        super().__init__(env, policy, step, natural, optimizer, seed)
        self._climb = self._ascent.start(self._first.parameters)
        self._steps: list[Step] = []
        self._ended = 0
        self._baseline: float | None = None

    def _current(self) -> Policy:
        return self._first._replace(parameters=self._climb.parameters)

    def _learn(self, step: Step) -> None:
        self._steps.append(step)
        self._ended += step.terminated or step.truncated
        if self._ended < self._paths:
            return
        steps, self._steps, self._ended = stacked(self._steps), [], 0
        scores = step_scores(self._current(), steps)
        summed, returns = by_path(steps, scores, self._discount)
        baseline = returns.mean() if self._baseline is None else self._baseline
        length = len(scores) / self._paths
        gradient = self._estimate(summed, returns - baseline, Ascent.fisher(scores, length), None)
        self._climb = _move(self._ascent, self._climb, gradient, length)
        self._baseline = returns.mean()


class ActorCritic(_PolicyLearner):
    """Moves a policy after each batch of steps, along a GPTD critic's gradient.

    Args:
        env: a Gymnasium environment. It is played at random for 1,000 steps, to find its scale.
        policy: by default softmax or Gaussian, on the state and on smooth features of it.
        kernel: k_s. By default it is wide and weak, or delta for Discrete states.
        batch: steps for each move.
        discount: γ.
        noise: σ beside the kernel.
        capacity: the most states by which k_s is expressed.
        step: as in `PolicyGradient`.
        natural: as in `PolicyGradient`.
        optimizer: as in `PolicyGradient`.
        seed: the same seed gives the same result.
    """

    @in_float64
    def __init__(
        self,
        env: Any,
        policy: Policy | None = None,
        kernel: Kernel | None = None,
        *,
        batch: int = 500,
        discount: float = 0.99,
        noise: float = 1.0,
        capacity: int = 64,
        step: float = 0.3,
        natural: bool = True,
        optimizer: Any = None,
        seed: int = 0,
    ) -> None:
        super().__init__(env, policy, step, natural, optimizer, seed)
        spaces, batch = self._spaces, whole_number("batch", batch, 2)
        kernel = Partial(levelled, spaces.kernel(0.15)) if kernel is None else kernel
        critic = Critic(
            covariance_on(kernel, spaces.seen),
            between("discount", discount),
            positive("noise", noise),
            checked_capacity(capacity),
        )
        columns = 2 * critic.rank + sum(a.size for a in jax.tree.leaves(self._first.parameters))
        at_most("batch", batch * columns, MOST_CELLS, "features", "Ask for fewer steps.")
        self._actor = jax.device_put(Actor(self._first, critic, self._ascent, batch))
        self._memory = _start(self._actor, spaces.middle, spaces.actions.example)

    def _current(self) -> Policy:
        return self._first._replace(parameters=self._memory.climb.parameters)

    def _learn(self, step: Step) -> None:
        self._memory = _learn(self._actor, self._memory, step)
