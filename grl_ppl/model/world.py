"""A world: one draw of everything that is unknown, and what follows from it.

Inside JAX code a world is traced and differentiable. On the host it holds many draws at once, in
NumPy arrays with leading axes. Either way, what nobody reads is not computed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from grl_ppl.arrays import (
    STATIC,
    Array,
    ByPair,
    ByParameter,
    ByState,
    ByTransition,
    detached,
    namespace,
    on_host,
)
from grl_ppl.mdp import bellman
from grl_ppl.mdp.batches import in_batches, optima, over_draws, verified
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.mdp.layout import Layout
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem, dense_transitions


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Process:
    """What all the worlds of a problem share."""

    mdp: Layout
    rewards: Rewards | None = None
    """Says how ρ, the site `reward`, adds to the known rewards."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Of a problem."""
        return cls(problem.mdp, problem.unknown_rewards)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class World:
    """Transitions, rewards and optimal values. Any leading axes of `theta` come first in each."""

    process: Process = field(metadata=STATIC)
    theta: ByParameter
    """(parameter,) the probabilities of the unknown rows' outcomes. None where a sampler weighs an
    optimum alone."""
    sites: dict[str, Array] = field(default_factory=dict)
    """The other sampled values by name: the prior's own, and any `reward`, `scale` or `pi`."""
    logs: ByParameter | None = None
    """Log θ, where it was kept; always where θ could have underflowed."""
    solved: Optimum | None = None
    """The optimum, where a sampler had to find it anyway."""

    @property
    def batch(self) -> tuple[int, ...]:
        """The leading axes."""
        return tuple(self.theta.shape[:-1])

    @property
    def log_theta(self) -> ByParameter:
        """(parameter,)."""
        return namespace(self.theta).log(self.theta) if self.logs is None else self.logs

    @property
    def unknowns(self) -> Array:
        """θ, and then any unknown rewards, as in `problem.reward_labels`."""
        if "reward" not in self.sites:
            return self.theta
        return namespace(self.theta).concatenate([self.theta, self.sites["reward"]], -1)

    @property
    def transitions(self) -> ByTransition:
        """(state, action, next_state)."""
        return dense_transitions(self.process.mdp, self.theta)

    @property
    def mdp(self) -> Layout:
        """The layout with this world's rewards. It is for one world only."""
        mdp, rewards = self.process.mdp, self.process.rewards
        return rewards.added_to(mdp, self.sites["reward"]) if rewards else mdp

    @cached_property
    def rewards(self) -> ByPair:
        """(state, action) each pair's expected reward, with its known and unknown parts."""
        mdp, unknown = self.process.mdp, self.process.rewards
        if not on_host(self.theta):
            return self.each(lambda one: one.mdp.rewards(mdp.probabilities(one.theta)))
        known, by_pair = (
            (unknown.known, unknown.known_by_pair) if unknown else (mdp.reward, mdp.pair_reward)
        )
        if by_pair is None:
            each = [mdp.sum_by_pair(mdp.probabilities(one) * known) for one in self.flat.theta]
            by_pair = np.reshape(each, self.batch + mdp.shape)
        added = unknown.by_pair(self.sites["reward"]) if unknown else 0
        return np.broadcast_to(by_pair + added, self.batch + mdp.shape)

    @cached_property
    def optimum(self) -> Optimum:
        """V*, Q* and an optimal policy, with 0 in Q* where an action is not available."""
        if self.solved is not None:
            return self.solved
        solved: Optimum
        if not on_host(self.theta):
            solved = self.each(lambda one: bellman.optimum(one.mdp, one.theta))
        elif self.process.rewards:
            solved = verified(self.process.mdp, in_each_world(_search, None, self))
        else:
            solved = _unflattened(optima(self.process.mdp, self.flat.theta), self.batch)
        return solved

    @property
    def q(self) -> ByPair:
        """(state, action) Q*; minus infinity where an action is not available."""
        q = self.optimum.q
        return namespace(q).where(self.process.mdp.available, q, -np.inf)

    @property
    def value(self) -> ByState:
        """(state,) V*; minus infinity in a trap."""
        mdp, value = self.process.mdp, self.optimum.value
        return namespace(value).where(mdp.possible.any(1) & ~mdp.available.any(1), -np.inf, value)

    def map(self, function: Callable[[Array], Array]) -> Self:
        """With `function` applied to each array, as when choosing some of many worlds."""
        solved = vars(self).get("optimum", self.solved)
        mapped: Self = jax.tree.map(function, replace(self, solved=solved))
        return mapped

    @property
    def flat(self) -> Self:
        """With one leading axis."""
        count, axes = int(np.prod(self.batch)), len(self.batch)
        return self.map(lambda a: a.reshape(count, *a.shape[axes:]))

    def with_sites(self, sites: dict[str, Array]) -> Self:
        """With these too, unless it has them."""
        solved = vars(self).get("optimum", self.solved)
        return replace(self, sites=sites | self.sites, solved=solved)

    def each(self, function: Callable[[Self], Any]) -> Any:
        """Inside JAX code: apply a function of one world to all of these."""
        for _ in self.batch:
            function = jax.vmap(function)
        return function(self)


def _search(_: None, world: World) -> Optimum:
    return bellman.search(world.mdp, world.theta)


def _unflattened(tree: Any, batch: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda a: a.reshape(batch + a.shape[1:]), tree)


@jax.jit(static_argnums=0)
def _each(kernel: Callable[..., Any], argument: Any, process: Process, draws: Any) -> Any:
    def one(draw: tuple[Any, ...]) -> Any:
        theta, sites, logs, *rest = draw
        return kernel(argument, World(process, theta, sites, logs), *rest)

    return over_draws(process.mdp, one, draws)


def in_each_world(
    kernel: Callable[..., Any], argument: Any, worlds: World, *more: Array, numbers: int = 1
) -> Any:
    """From the host: the compiled `kernel(argument, world, *more)` for each of `worlds`.

    `more` has a row for each world, and a call holds `numbers` floats for each edge.
    """
    flat, mdp = worlds.flat, worlds.process.mdp
    fixed, draws = detached((argument, worlds.process)), (flat.theta, flat.sites, flat.logs, *more)
    found = in_batches(
        lambda at: _each(kernel, *fixed, jax.tree.map(lambda a: a[at], draws)),
        np.arange(len(flat.theta)),
        numbers=numbers * (len(mdp.state) + mdp.shape[0]),
        task="Working through the draws",
    )
    return _unflattened(found, worlds.batch)
