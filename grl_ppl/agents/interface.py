"""What every agent is: three pure functions of a memory, for one run. The runner batches them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, ByAction, ByPair, ByParameter, ByReward, Index, Key, Scalar
from grl_ppl.mdp.bellman import best_actions
from grl_ppl.mdp.step import Step


class Epoch(NamedTuple):
    """A decision epoch: the point at which an agent has to act."""

    state: Index
    time: Index
    """How many times it has acted. Runs in a batch share it, so they can skip work together."""
    first: Scalar
    """Whether an episode has just begun."""
    uniform: Scalar
    """One uniform random number, which is all that most steps need."""
    key: Key


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Algorithm(ABC):
    """All that stays fixed during a run. What changes is the memory, any pytree of arrays.

    Every subclass is a frozen dataclass and a JAX pytree. A field with the metadata `STATIC`
    decides shapes, and one with `compare=False` stays behind on the host.
    """

    def __init_subclass__(cls) -> None:
        record: Any = dataclass(frozen=True, eq=False)(cls)
        on_host = [each.name for each in fields(record) if not each.compare]
        jax.tree_util.register_dataclass(record, drop_fields=on_host)

    @property
    def lockstep(self) -> bool:
        """Whether to `vmap` over runs. Every branch of a `cond` then runs for all of them."""
        return False

    def with_truth(self, theta: ByParameter, rho: ByReward | None = None) -> Self:
        """This agent in a world whose true θ and ρ are given. Only `optimal` uses them."""
        return self

    @abstractmethod
    def start(self, key: Key) -> Any:
        """The memory before the first step."""

    @abstractmethod
    def act(self, memory: Any, epoch: Epoch) -> tuple[Index, Any]:
        """An available action, and the new memory."""

    def learn(self, memory: Any, step: Step) -> Any:
        """The memory after a step."""
        return memory


class ActiveLearner(Algorithm):
    """An agent that may ask an expert for the best action before it acts."""

    cost: Scalar
    """The cost of one question, in units of reward."""

    @abstractmethod
    def query(self, memory: Any, epoch: Epoch) -> tuple[Scalar, Any]:
        """Whether it would ask now, and the new memory."""

    @abstractmethod
    def advise(self, memory: Any, state: Index, action: Index) -> Any:
        """The memory after the expert has named an action."""


def pick(weights: Array, uniform: Scalar) -> Index:
    """An index, in proportion to `weights` (n,)."""
    below = weights.cumsum()
    return (below <= uniform * below[-1]).sum()


def greedy_policy(scores: ByPair, available: ByPair) -> ByPair:
    """Weights on the available actions that score best, so that ties break at random.

    If a model's values are too large to compute, every action ties.
    """
    return best_actions(jnp.where(jnp.isfinite(scores), scores, 0), available)


def best_of(scores: ByAction, available: ByAction, uniform: Scalar) -> Index:
    """The best available action, given one state's scores. Ties break at random."""
    return pick(greedy_policy(scores[None], available[None])[0], uniform)
