"""GPTD's noise (Engel, Mannor and Meir 2005), and how to make it independent.

A state's return is its value plus independent noise ε. So r_t = V_t - γ V_t+1 + ε_t - γ ε_t+1: the
rewards are H V plus noise of covariance σ² H Hᵀ. That matrix is tridiagonal, so its Cholesky factor
can be applied one row at a time, without keeping the earlier rows.

Their 2003 model, for deterministic worlds, has independent noise on each reward instead. Both are
ε_t - link · ε_t+1, where the link is γ times a correlation of 1 or 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, Scalar


class Trace(NamedTuple):
    """The conditional distribution of the current state's ε, given its episode's earlier rows."""

    row: Array
    """The combination of those rows whose noise predicts -ε."""
    variance: Scalar
    """The conditional variance of ε, over σ²."""

    @classmethod
    def fresh(cls, size: int) -> Trace:
        """At the start of an episode."""
        return cls(jnp.zeros(size), jnp.ones(()))


def decorrelate(trace: Trace, row: Array, link: Array, last: Array) -> tuple[Trace, Array]:
    """Turn a row of (r, H·features) into one whose noise is independent, with variance σ².

    `link` is 0 on a terminal step, and `last` says whether the episode ends here.
    """
    row, variance = row + trace.row, trace.variance + link**2
    carried = jnp.where(last, 0, link / variance) * row
    return Trace(carried, jnp.where(last, 1, trace.variance / variance)), row / jnp.sqrt(variance)


@jax.jit
def decorrelated(rows: Array, links: Array, lasts: Array) -> Array:
    """`decorrelate` for all the rows (n, m) of any number of episodes."""
    start = Trace.fresh(rows.shape[1])
    return jax.lax.scan(lambda trace, x: decorrelate(trace, *x), start, (rows, links, lasts))[1]
