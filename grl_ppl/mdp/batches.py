"""Solving many draws of θ from the host, in batches of one shape so that nothing recompiles."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.arrays import Array, ByParameter, Floats, Scalar, detached
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import Optimum, search
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.linear import MOST_STATES_TO_ELIMINATE, magnitudes
from grl_ppl.parallel import in_threads
from grl_ppl.progress import progress

NUMBERS_IN_A_BATCH = 2**18
"""Small enough to stay in cache, large enough to hide the cost of a call."""

_ON_DEVICE: WeakKeyDictionary[Layout, Layout] = WeakKeyDictionary()


def over_draws(mdp: Layout, function: Callable[[Any], Any], draws: Any) -> Any:
    """Inside compiled code: map a `function` that solves `mdp` over a pytree's leading axis."""
    if len(jax.tree.leaves(draws)[0]) == 1:  # A loop would copy it.
        found = function(jax.tree.map(lambda a: a[0], draws))
        return jax.tree.map(lambda a: jnp.expand_dims(a, 0), found)
    # In lockstep, both sides of every choice between solvers would run.
    together = mdp.shape[0] <= MOST_STATES_TO_ELIMINATE or jax.default_backend() != "cpu"
    return jax.vmap(function)(draws) if together else jax.lax.map(function, draws)


@jax.jit
def _optima(mdp: Layout, thetas: ByParameter) -> tuple[Optimum, Array]:
    def solve(theta: ByParameter) -> tuple[Optimum, Scalar]:
        # Checking θ here, while it is in the cache, costs far less than a pass on the host.
        probability = mdp.probabilities(theta)
        return search(mdp, theta), jnp.abs(mdp.sum_by_pair(probability) - mdp.available).max()

    solved: tuple[Optimum, Array] = over_draws(mdp, solve, thetas)
    return solved


def in_batches(kernel: Callable[[Array], Any], draws: Array, *, numbers: int, task: str) -> Any:
    """Apply a jitted, batched kernel to `draws` (n, ...), each of which needs `numbers` floats."""
    size = int(np.clip(NUMBERS_IN_A_BATCH // numbers, 1, 512))
    with progress(task, len(draws)) as advance:

        def run(first: int) -> Any:
            batch = draws[first : first + size]
            if len(batch) < size:
                batch = batch[np.minimum(np.arange(size), len(batch) - 1)]
            result = jax.tree.map(np.asarray, kernel(batch))
            advance(size)
            return result

        # The first batch compiles the kernel, which the others must not race to do.
        # A draw that fills the cache by itself is best left to XLA's own threads.
        workers = 1 if numbers > 4 * NUMBERS_IN_A_BATCH else None
        parts = in_threads(run, [0]) + in_threads(run, range(size, len(draws), size), workers)
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[: len(draws)], *parts)


def _solve(mdp: Layout, start: Layout, thetas: ByParameter[Floats]) -> tuple[Optimum, Floats]:
    """`start` says where policy iteration starts."""
    if mdp not in _ON_DEVICE:
        (_ON_DEVICE[mdp],) = in_threads(jax.device_put, [detached(mdp)])
    on_device = replace(
        _ON_DEVICE[mdp], first_policy=start.first_policy, first_value=start.first_value
    )

    def solve(batch: ByParameter[Floats]) -> tuple[Optimum, Floats]:
        proper = batch.min(initial=0) >= 0
        solved, excess = _optima(on_device, batch)
        return solved, np.where(proper, excess, np.nan)

    solved: tuple[Optimum, Floats] = in_batches(
        solve,
        thetas,
        numbers=len(mdp.state) + mdp.shape[0],
        task="Solving Bellman's equation",
    )
    return solved


def warm_started(mdp: Layout, theta: ByParameter[Floats]) -> Layout:
    """`mdp`, with policy iteration starting from the solution under θ."""
    (value, _, policy), _ = _solve(mdp, mdp, theta[None])
    guess = np.where(np.isfinite(value[0]), value[0], 0)
    return replace(mdp, first_policy=policy[0], first_value=guess)


def unverified_optima(mdp: Layout, thetas: ByParameter[Floats]) -> tuple[Optimum, float]:
    """The optimum under each θ of (n, D), and by how much any row fails to sum to 1.

    That is NaN if an entry is negative or NaN.
    """
    some = thetas[: max(NUMBERS_IN_A_BATCH // (thetas.shape[1] + 1), 1)]
    with np.errstate(invalid="ignore"):
        start = warm_started(mdp, some.mean(0)) if len(thetas) > 1 else mdp
    solved, excess = _solve(mdp, start, thetas)
    return solved, float(excess.max())


def optima(mdp: Layout, thetas: ByParameter[Floats]) -> Optimum:
    """The optimum under each θ of (n, D), in float64 and checked against Bellman's equation."""
    return verified(mdp, unverified_optima(mdp, thetas)[0])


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
