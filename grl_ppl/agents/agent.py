"""One agent, step by step, in your own loop or in a Gymnasium environment."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import ActiveLearner, Algorithm, Epoch
from grl_ppl.agents.replanning import ModelBased
from grl_ppl.arrays import Floats, Key, generator, in_float64, jax_key
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError, whole_number
from grl_ppl.mdp.step import Step
from grl_ppl.model.counts import Counts, CountsLike, explaining_edge
from grl_ppl.model.factors.rewards import one_reward
from grl_ppl.model.inputs import numbers
from grl_ppl.model.problem import Problem
from grl_ppl.progress import progress

_OTHER_REWARD = (
    "This reward is not the problem's for that transition. The agent plans with the problem's "
    "rewards, and does not learn them. Correct the problem, or make this reward unknown."
)


@jax.jit
def _start(algorithm: Algorithm, key: Key) -> Any:
    return jax.tree.map(jnp.copy, algorithm.start(key))  # Each leaf is later updated in place.


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def _call(method: str, algorithm: Algorithm, memory: Any, *arguments: Any) -> Any:
    """A method of the algorithm, compiled so that it updates the memory in place."""
    return getattr(algorithm, method)(memory, *arguments)


class Agent:
    """An agent that remembers what it has seen. Call `act`, and then `observe` what came of it.

    Args:
        name: such as `psrl`, or `beb:beta=0.5` with options.
        problem: a problem, or a belief to start from.
        counts: transitions seen before the start.
        seed: the same seed and the same observations give the same actions.
        options: the agent's own; see docs/agents.md.
    """

    @in_float64
    def __init__(
        self,
        name: str,
        problem: Problem | Belief,
        counts: CountsLike = None,
        seed: int = 0,
        **options: object,
    ) -> None:
        build, context = recipe(name, options), Context.of(problem, counts, seed)
        self.name, self.problem = name, context.problem
        self._algorithm = jax.device_put(build(context))
        self._rng = generator(seed, "agent")
        self._memory = _start(self._algorithm, jax_key(self._rng))
        self._seen, self._rewards = context.counts.by_edge.copy(), context.counts.rewards
        self._time, self._first = 0, True
        self._terminal = self.problem.terminal
        names = self.problem.actions
        first = int(names[0]) if names[0].removeprefix("-").isdecimal() else 0
        numbered = range(first, first + len(names))
        self._actions = numbered if names == tuple(map(str, numbered)) else names

    @property
    def counts(self) -> Counts:
        """All that it has seen, for `sample`, `fit`, or a new agent on the same problem."""
        return Counts(self.problem, self._seen.copy(), rewards=self._rewards)

    def _moment(self, state: object) -> Epoch:
        number = self.problem.number("state", state)
        self.problem.require_actions(number, "Start another episode.")
        return Epoch(number, self._time, self._first, self._rng.random(), jax_key(self._rng))

    @in_float64
    def wants_advice(self, state: object) -> bool:
        """Whether to ask the expert here before acting. Only `bayes_risk` ever wants to."""
        if not isinstance(self._algorithm, ActiveLearner):
            return False
        asks, self._memory = _call("query", self._algorithm, self._memory, self._moment(state))
        return bool(asks)

    @in_float64
    def advise(self, state: object, action: object) -> None:
        """Tell `bayes_risk` that the expert names this action as the best in this state."""
        if not isinstance(self._algorithm, ActiveLearner):
            raise InputError(
                f"{self.name} takes no advice as it runs. Use bayes_risk, or opinions."
            )
        pair = self.problem.number("state", state), self.problem.number("action", action)
        if not self.problem.available[pair]:
            raise InputError(f"{self.problem.describe(*pair)} is not available. Name one that is.")
        self._memory = _call("advise", self._algorithm, self._memory, *pair)

    @in_float64
    def act(self, state: object) -> Any:
        """The action to take: its name, or an int if the actions are numbered in order."""
        action, self._memory = _call("act", self._algorithm, self._memory, self._moment(state))
        self._time, self._first = self._time + 1, False
        return self._actions[int(action)]

    @in_float64
    def observe(
        self,
        state: object,
        action: object,
        next_state: object,
        reward: float | None = None,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one transition. The last four arguments are what Gymnasium's `step` returns.

        By default the reward is the problem's own, if it is known. Reaching a terminal state ends
        the episode; say `truncated` if it ends for another reason.
        """
        problem = self.problem
        pair = problem.number("state", state), problem.number("action", action)
        reached = problem.number("state", next_state)
        if terminated and not self._terminal[reached]:
            if not problem.has_sink:
                raise InputError(
                    f"the episode terminated in {str(next_state)!r}, which the problem does not "
                    "call terminal. List it under terminal, or say truncated."
                )
            reached = len(self._terminal) - 1
        edge = explaining_edge(problem, *pair, reached)
        if learns := problem.unknown_rewards and problem.unknown_rewards.unknown[pair]:
            if reward is None:
                raise InputError(f"reward: that of {problem.describe(*pair)} is unknown. Give it.")
            tally = one_reward(problem, edge, reward)
            self._rewards = self._rewards.merged(tally) if self._rewards and tally else tally
        paid = (
            problem.mdp.reward[edge]
            if reward is None
            else numbers("reward", reward, (), signed=True)
        )
        differs = not (learns or np.isclose(paid, problem.mdp.reward[edge]))
        if differs and isinstance(self._algorithm, ModelBased):
            warnings.warn(_OTHER_REWARD, stacklevel=3)
        ended = not problem.available[reached].any()  # Nothing is planned beyond a trap, either.
        step = Step(*pair, float(paid), reached, ended, bool(truncated) and not ended)
        self._memory = _call("learn", self._algorithm, self._memory, step)
        self._seen[edge] += 1
        self._first |= ended or bool(truncated)

    def play(
        self,
        env: Any,
        steps: int,
        seed: int | None = None,
        expert: Callable[[str], object] | None = None,
    ) -> Floats:
        """Act and learn in a Gymnasium environment, resetting it as needed. Returns the rewards.

        Its observations and actions are the problem's states and actions, in order. `expert`
        gives the best action in a state, by name, when the agent wants advice.
        """
        states, actions = self.problem.states, self.problem.actions
        seen, taken = (getattr(env, f"{name}_space", None) for name in ("observation", "action"))
        sizes = getattr(seen, "n", None), getattr(taken, "n", None)
        if sizes[0] != len(states) - self.problem.has_sink or sizes[1] != len(actions):
            raise InputError(
                f"env: its spaces are {seen} and {taken}. Give Discrete ones that match the "
                f"problem's {len(states)} states and {len(actions)} actions."
            )
        rewards, state = np.zeros(whole_number("steps", steps, 1)), None
        with progress(self.name, len(rewards)) as advance:
            for time in range(len(rewards)):
                if state is None:
                    observation, _ = env.reset(seed=None if time else seed)
                    state, self._first = states[observation - env.observation_space.start], True
                if expert and self.wants_advice(state):
                    self.advise(state, expert(state))
                action = self.act(state)
                move = self.problem.number("action", action) + int(env.action_space.start)
                observation, rewards[time], terminated, truncated, _ = env.step(move)
                reached = states[observation - env.observation_space.start]
                self.observe(state, action, reached, rewards[time], terminated, truncated)
                state = None if self._first else reached
                advance(1)
        return rewards

    def __repr__(self) -> str:
        return f"<Agent {self.name} in {self.problem.name}: {self._time:,} steps taken>"
