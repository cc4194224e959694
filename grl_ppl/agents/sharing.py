"""Sharing out ambiguous transitions among the outcomes that explain them, as a run goes on.

Given how the other sets of outcomes have shared theirs, one set's transitions are Dirichlet-
multinomial on its outcomes. A run keeps the expected shares, and works them all out again at each
step, so early guesses do not stick. With one Dirichlet and sets that do not overlap, the mean is
then exact. A draw of θ first draws the shares, by Gibbs sweeps, so it also has the right spread.
"""

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, Index, Key

SWEEPS_FOR_MEAN, SWEEPS_FOR_DRAW = 2, 8


def reshared(sets: Array, shares: Array, alpha: Array, key: Key | None = None) -> Array:
    """New shares (G, n) for the `sets` (G, n): their expectation or, with a key, a draw.

    `alpha` (n,) is the outcomes' concentrations without any of the shares.
    """
    seen = shares.sum(1).round()

    def share(i: Index, shares: Array) -> Array:
        g = i % len(sets)
        others = alpha + shares.at[g].set(0).sum(0)
        if key is None:
            return shares.at[g].set(seen[g] * sets[g] * others / (sets[g] @ others))
        first, second = jax.random.split(jax.random.fold_in(key, i))
        chances = jax.nn.softmax(jax.random.loggamma(first, others), where=sets[g])
        return shares.at[g].set(jax.random.multinomial(second, seen[g], chances))

    sweeps = SWEEPS_FOR_MEAN if key is None else SWEEPS_FOR_DRAW
    return jax.lax.fori_loop(0, sweeps * len(sets), share, jnp.asarray(shares))
