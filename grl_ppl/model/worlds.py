"""Solving many worlds of a problem, each with its own θ and its own unknown rewards ρ."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from grl_ppl.arrays import Array, Floats, detached
from grl_ppl.mdp.batches import in_batches, optima, verified
from grl_ppl.mdp.bellman import Optimum, search
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.linear import MOST_STATES_TO_ELIMINATE
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem


@jax.jit(static_argnums=0)
def _each(kernel: Callable[..., Any], mdp: Layout, rewards: Rewards | None, worlds: Any) -> Any:
    def one(world: tuple[Array, ...]) -> Any:
        rho, *rest = world
        return kernel(rewards.paying(mdp, rho) if rewards else mdp, *rest)

    # In lockstep, both sides of every choice between solvers would run.
    together = mdp.shape[0] <= MOST_STATES_TO_ELIMINATE
    return jax.vmap(one)(worlds) if together else jax.lax.map(one, worlds)


def in_each_world(
    kernel: Callable[..., Any], problem: Problem, rho: Floats | None, *arguments: Floats
) -> Any:
    """`kernel(layout, ...)` for each row of `arguments`, in a layout that pays that row's ρ."""
    assert (rho is None) == (problem.unknown_rewards is None)
    fixed = detached((problem.mdp, problem.unknown_rewards))
    return in_batches(
        lambda at: _each(kernel, *fixed, jax.tree.map(lambda a: a[at], (rho, *arguments))),
        np.arange(len(arguments[0])),
        numbers=len(problem.mdp.state) + len(problem.states),
        task="Solving Bellman's equation",
    )


def solved_worlds(problem: Problem, theta: Floats, rho: Floats | None) -> Optimum:
    """The optimum under each θ (n, D) and, if rewards are unknown, each ρ (n, K)."""
    if problem.unknown_rewards is None:
        return optima(problem.mdp, theta)
    return verified(problem.mdp, in_each_world(search, problem, rho, theta))
