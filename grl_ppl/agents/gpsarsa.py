"""GPSARSA on a table: the delta kernel, with room for every pair. It has no model and no expert."""

from dataclasses import field

import jax.numpy as jnp

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, pick
from grl_ppl.arrays import STATIC, Array, ByPair, Index, Key
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.kernels import delta_kernel
from grl_ppl.model_free.sarsa import Memory, Sarsa, optimistic
from grl_ppl.model_free.sparse import Sparse
from grl_ppl.options import Count, Number, Positive, Probability, at_most

MOST_PAIRS = 2048
"""A run holds two matrices of this side."""


def as_vector(state: Array) -> Array:
    """A state's number as the model-free methods take it."""
    return jnp.asarray(state, float)[None]


def with_vectors(step: Step) -> Step:
    """A step, with its states as vectors."""
    return step._replace(state=as_vector(step.state), next_state=as_vector(step.next_state))


def pair_count(name: str, pairs: int) -> int:
    """Refuse a table that is too large."""
    return at_most(name, pairs, MOST_PAIRS, "pairs", "Use another agent.")


class TabularSarsa(Algorithm):
    """Its memory is GPTD's filter."""

    sarsa: Sarsa
    available: ByPair
    pairs: int = field(metadata=STATIC)

    def start(self, key: Key) -> Memory:
        """The prior."""
        return self.sarsa.start(self.pairs, 1)

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """ε-greedy on the posterior mean."""
        chances = self.sarsa.policy(memory, as_vector(epoch.state), self.available[epoch.state])
        return pick(chances, epoch.uniform), memory

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Pass the reward to GPTD."""
        return self.sarsa.learn(memory, with_vectors(step), self.available[step.next_state])


def gpsarsa(
    context: Context,
    *,
    epsilon: Probability = 0.05,
    mean: Number | None = None,
    noise: Positive = 0.1,
    correlation: Probability = 0.5,
    memory: Count | None = None,
) -> Algorithm:
    """Q's prior is centred on `mean`, and σ is `noise` times its sd. See `model_free.GPSARSA`."""
    problem = context.problem
    pairs = pair_count("gpsarsa", int(problem.available.sum()))
    ending = ~problem.available.any(1)[problem.mdp.next_state[context.permitted]]
    rewards = problem.mdp.reward[context.permitted]
    mean = optimistic(rewards, ending, context.horizon) if mean is None else mean
    gptd = Sparse(delta_kernel(), problem.mdp.discount, noise, 0.5, correlation)
    sarsa = Sarsa(gptd, mean, epsilon, float(memory or max(2000, 50 * pairs)))
    return TabularSarsa(sarsa, problem.available, pairs)
