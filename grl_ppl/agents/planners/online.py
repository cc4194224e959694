"""What the searches share as agents: search afresh at every step, and act greedily."""

from abc import abstractmethod
from dataclasses import field
from typing import Literal, NamedTuple

import jax.numpy as jnp

from grl_ppl.agents.interface import Epoch, best_of
from grl_ppl.agents.replanning import Memory, ModelBased
from grl_ppl.arrays import STATIC, ByAction, Index, Key, Scalar
from grl_ppl.mdp.bellman import Optimum, best_value, first_guess, solve
from grl_ppl.mdp.step import Step

Heuristic = Literal["mean", "learned", "zero"]
"""A table Q(s, a) for where a search ends: the mean model's Q*, Q-learning's, or all 0."""

LEARNING_RATE = 0.2


class RootValues(NamedTuple):
    """What one search found about the root's actions."""

    q: ByAction
    """The estimate by which the method acts; NaN for an action that it did not try."""
    lower: ByAction
    upper: ByAction
    """Bounds, from the methods that keep them; NaN from the others."""
    nodes: Scalar


class Searcher(ModelBased):
    """A subclass says how to search. `Memory.kept` is the heuristic's table, as an `Optimum`."""

    heuristic: Heuristic = field(metadata=STATIC)

    @abstractmethod
    def search(self, memory: Memory, state: Index, key: Key) -> RootValues:
        """Score the actions of one state."""

    def first_kept(self, key: Key) -> Optimum:
        """A table of zeros."""
        guess = first_guess(self.tracker.mdp)
        return guess._replace(value=0 * guess.value)

    def consider(self, memory: Memory, state: Index, key: Key) -> tuple[RootValues, Memory]:
        """Bring the heuristic up to date, and search."""
        if self.heuristic == "mean":
            model = self.tracker.model(self.tracker.mean(memory.seen))
            memory = memory._replace(kept=solve(self.tracker.mdp, model, memory.kept))
        return self.search(memory, state, key), memory

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """An action that scores best."""
        found, memory = self.consider(memory, epoch.state, epoch.key)
        available, tried = self.tracker.mdp.available[epoch.state], ~jnp.isnan(found.q)
        return best_of(found.q, available & (tried | ~tried.any()), epoch.uniform), memory

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Also take a step of Q-learning, if that is the heuristic."""
        mdp, (value, q, policy) = self.tracker.mdp, memory.kept
        if self.heuristic == "learned":
            error = step.reward + mdp.discount * value[step.next_state] - q[step.state, step.action]
            q = q.at[step.state, step.action].add(LEARNING_RATE * error)
            value = value.at[step.state].set(best_value(q[step.state], mdp.available[step.state]))
        return super().learn(memory._replace(kept=Optimum(value, q, policy)), step)
