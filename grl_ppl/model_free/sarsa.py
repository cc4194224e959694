"""GPSARSA (Engel, Mannor and Meir 2005): sparse GPTD on pairs, acting ε-greedily on its mean.

A pair is a state's vector with the action's number appended. GPTD assumes one fixed policy, but
this one keeps improving, so old rewards fade: they describe a policy that is gone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, ByAction, ByCoordinate, Scalar
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.kernels import Kernel
from grl_ppl.model_free.sparse import Filter, Sparse, forgetting, prior

FADES = 4
"""How often old rewards are downweighted in `memory` steps. Each time costs a factorisation."""


def pair_kernel(of_states: Kernel, of_actions: Array, x: ByCoordinate, y: ByCoordinate) -> Scalar:
    """k_s(s, s') · k_a(a, a'), with k_a given as its matrix (A, A)."""
    return of_states(x[:-1], y[:-1]) * of_actions[x[-1].astype(int), y[-1].astype(int)]


def pairs(state: Array, actions: Array) -> Array:
    """One state (D,) with each of some actions (n,)."""
    return jnp.column_stack([jnp.tile(state, (len(actions), 1)), actions])


def optimistic(rewards: Array, ending: Array, horizon: float) -> float:
    """A prior mean for Q: the best reward for the whole horizon, or once if it ends the episode.

    More than that would make any ending look worse than carrying on.
    """
    return float((rewards * (ending + horizon * ~ending)).max())


class Memory(NamedTuple):
    """A reward waits here until the next action is known."""

    filter: Filter
    reward: Scalar
    reached: ByCoordinate
    """The state that the reward came with, or NaN between episodes."""
    steps: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Sarsa:
    """GPSARSA: its settings, and pure functions of a memory."""

    gptd: Sparse
    """The Gaussian process, which is over Q - `mean`."""
    mean: Scalar
    epsilon: Scalar
    memory: Scalar
    """The steps in which a reward's weight falls by a factor e. Infinity keeps all."""

    def start(self, room: int, dimension: int) -> Memory:
        """The prior, with room for so many pairs, of states that have `dimension` numbers."""
        nowhere = jnp.full(dimension, jnp.nan, float)
        return Memory(prior(room, dimension + 1), jnp.zeros(()), nowhere, jnp.zeros((), int))

    def greedy(self, memory: Memory, state: ByCoordinate, available: ByAction) -> ByAction:
        """Equal probabilities on the available actions with the best mean."""
        options = pairs(state, jnp.arange(len(available)))
        q = memory.filter.mean @ self.gptd.features(memory.filter.dictionary, options)
        best = available & (q >= q.max(where=available, initial=-jnp.inf) - 1e-12 * abs(q).max())
        return best / best.sum()

    def policy(self, memory: Memory, state: ByCoordinate, available: ByAction) -> ByAction:
        """The probabilities with which it acts."""
        greedy = self.greedy(memory, state, available)
        return (1 - self.epsilon) * greedy + self.epsilon * available / available.sum()

    def learn(self, memory: Memory, step: Step, available: ByAction) -> Memory:
        """Complete the step before, and this one too if the episode ends.

        `available` is of the next state. An episode that is cut short goes on with a best action.
        """
        over = step.terminated | step.truncated
        reward = step.reward - self.mean * (1 - jnp.where(step.terminated, 0, self.gptd.discount))

        def visit(ending: Array, state: Filter) -> Filter:
            def ahead() -> Array:
                best = self.greedy(memory._replace(filter=state), step.next_state, available)
                return jnp.append(step.next_state, best.argmax())

            ending = ending == 1
            x = jax.lax.cond(ending, ahead, lambda: jnp.append(step.state, step.action))
            first = ~ending & jnp.any(step.state != memory.reached)
            paid = jnp.where(ending, reward, memory.reward)
            return self.gptd.visit(state, x, paid, first, ending & step.terminated)

        def fade(state: Filter) -> Filter:
            return forgetting(state, jnp.exp(-period / self.memory))

        period, steps = jnp.ceil(self.memory / FADES), memory.steps + 1
        state = jax.lax.fori_loop(0, 1 + over, visit, memory.filter)
        state = jax.lax.cond(steps % period == 0, fade, lambda same: same, state)
        return Memory(state, reward, jnp.where(over, jnp.nan, step.next_state), steps)
