"""Solving many draws of θ from the host, in batches of one shape so that nothing recompiles."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from grl_ppl.arrays import Array, Floats
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import Optimum, search
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.linear import MOST_STATES_TO_ELIMINATE, magnitudes
from grl_ppl.parallel import in_threads
from grl_ppl.progress import progress

NUMBERS_IN_A_BATCH = 2**18
"""Small enough to stay in cache, large enough to hide the cost of a call."""


@jax.jit
def _optima(mdp: Layout, thetas: Array) -> Optimum:
    # In lockstep, both sides of every choice between solvers would run.
    together = mdp.shape[0] <= MOST_STATES_TO_ELIMINATE or jax.default_backend() != "cpu"
    solve = partial(search, mdp)
    solved: Optimum = jax.vmap(solve)(thetas) if together else jax.lax.map(solve, thetas)
    return solved


def in_batches(kernel: Callable[[Array], Any], draws: Array, *, numbers: int, task: str) -> Any:
    """Apply a jitted, batched kernel to `draws` (n, ...), each of which needs `numbers` floats."""
    size = int(np.clip(NUMBERS_IN_A_BATCH // numbers, 1, 512))
    with progress(task, len(draws)) as advance:

        def run(first: int) -> Any:
            batch = draws[np.minimum(np.arange(first, first + size), len(draws) - 1)]
            result = jax.tree.map(np.asarray, kernel(batch))
            advance(size)
            return result

        # The first batch compiles the kernel, which the others must not race to do.
        parts = in_threads(run, [0]) + in_threads(run, range(size, len(draws), size))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[: len(draws)], *parts)


def _solve(mdp: Layout, thetas: Floats) -> Optimum:
    solved: Optimum = in_batches(
        lambda batch: _optima(mdp, batch),
        thetas,
        numbers=len(mdp.state) + mdp.shape[0],
        task="Solving Bellman's equation",
    )
    return solved


def warm_started(mdp: Layout, theta: Floats) -> Layout:
    """`mdp`, with policy iteration starting from the policy that is optimal under θ (D,)."""
    return replace(mdp, first_policy=_solve(mdp, theta[None]).policy[0])


def optima(mdp: Layout, thetas: Floats) -> Optimum:
    """The optimum under each θ of (n, D), in float64 and checked against Bellman's equation."""
    start = warm_started(mdp, thetas[:100].mean(0)) if len(thetas) > 1 else mdp
    return verified(mdp, _solve(start, thetas))


def verified(mdp: Layout, solved: Optimum) -> Optimum:
    """Refuse solutions (..., S) that do not satisfy Bellman's equation."""
    best = np.where(mdp.can_rest, 0, -np.inf)
    for action, available in enumerate(mdp.available.T):
        best = np.maximum(best, np.where(available, solved.q[..., action], -np.inf))
    finite = np.isfinite(solved.q).all()
    if not (finite and (np.abs(best - solved.value) <= 1e-8 * magnitudes(best)).all()):
        raise InputError(
            "Some plausible transition probabilities give values too large to compute: the "
            "process then almost never ends. Use a discount below 1, or give the transitions "
            "that end it larger prior concentrations."
        )
    return solved
