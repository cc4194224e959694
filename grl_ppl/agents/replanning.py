"""What the model-based agents share: they update a posterior, and most plan again at intervals."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.agents.interface import Algorithm, Epoch, greedy_policy, pick
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import ByPair, Index, Key, Scalar
from grl_ppl.mdp.bellman import Optimum, first_guess, solve
from grl_ppl.mdp.step import Step

BACKUPS = 4
"""Of value iteration, before policy iteration on a newly drawn model."""
MOST_STATES_IN_LOCKSTEP = 70
"""Larger problems choose between solvers, and in a batch both would run."""


class Memory(NamedTuple):
    """What a model-based agent carries from one step of a run to the next."""

    seen: Statistics
    kept: Any = None
    """The method's own, such as the solution from which its next search starts."""
    policy: ByPair = None
    """From a `Replanner`'s last plan."""
    age: Index = None
    """Steps since that plan."""
    cache: Any = None
    """Anything that is derived from `seen`, and cheaper to update than to work out again."""


class ModelBased(Algorithm):
    """An agent that keeps a posterior over MDPs. A subclass says how to act on it."""

    tracker: Tracker

    def first_kept(self, key: Key) -> Any:
        """`Memory.kept` before the first step."""

    def start(self, key: Key) -> Memory:
        """Nothing seen."""
        return Memory(self.tracker.start(), self.first_kept(key))

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Update the posterior."""
        return memory._replace(seen=self.tracker.after(memory.seen, step))


class Replanner(ModelBased):
    """It follows the greedy policy of its last plan. A subclass says how to score the actions."""

    period: Scalar

    @abstractmethod
    def plan(self, seen: Statistics, kept: Any, key: Key) -> tuple[ByPair, Any]:
        """A score for each action, and what the next plan should be given as `kept`."""

    def first_kept(self, key: Key) -> Any:
        """By default a solution, from which the next search starts."""
        return first_guess(self.tracker.mdp)

    def due(self, memory: Memory, epoch: Epoch) -> Scalar:
        """Whether to plan before acting."""
        return epoch.time % self.period == 0

    @property
    def lockstep(self) -> bool:
        """All runs plan at the same times."""
        return self.tracker.mdp.shape[0] <= MOST_STATES_IN_LOCKSTEP

    def start(self, key: Key) -> Memory:
        """No plan yet."""
        policy = self.tracker.mdp.available * 1.0
        return super().start(key)._replace(policy=policy, age=jnp.array(0, int))

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """Plan if it is time, and take an action that scores best."""

        def plan() -> tuple[Any, ByPair, Index]:
            scores, kept = self.plan(memory.seen, memory.kept, epoch.key)
            return kept, greedy_policy(scores, self.tracker.mdp.available), jnp.array(0, int)

        old = memory.kept, memory.policy, memory.age
        kept, policy, age = jax.lax.cond(self.due(memory, epoch), plan, lambda: old)
        action = pick(policy[epoch.state], epoch.uniform)
        return action, memory._replace(kept=kept, policy=policy, age=age + 1)


def solve_draw(tracker: Tracker, seen: Statistics, guess: Optimum, key: Key) -> Optimum:
    """The optimum of a model drawn from the belief."""
    return solve(tracker.mdp, tracker.model(*tracker.draw_world(seen, key)), guess, BACKUPS)
