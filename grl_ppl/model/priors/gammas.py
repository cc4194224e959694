"""Gamma and Dirichlet variates inside compiled code, many times faster than JAX's own on a CPU.

The method is Marsaglia and Tsang's (2000): Gamma(α) = d (1 + t)³, with d = α - 1/3 and t a scaled
normal that is accepted at least 95% of the time. Below α = 1, Gamma(α) = Gamma(α + 1) · U^(1/α).
The noise is single precision, which resolves 1e-7 of a variate's spread whatever α is.
"""

from typing import Literal

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, ByParameter, Floats, Key
from grl_ppl.mdp.groups import Groups

type Regime = Literal["small", "flat", "plain"]
"""Which sampler suits some concentrations: `small` if any α is below 1; `flat` if the rows are long
and most α are 1, whose variates are exponential; and otherwise `plain`."""

LOWEST_LOG = -80.0
"""A share below exp(-80) is raised to it: no sum can tell, and a possible move stays possible."""
_WORD = 32


def _uniforms(key: Key, *shape: int) -> Array:
    return jax.random.uniform(key, shape, jnp.float32, 2.0**-24, 1 - 2.0**-24)


def _proposal(key: Key, alpha: Array) -> tuple[Array, Array]:
    """A variate for each α, and whether it is accepted."""
    d = (alpha - 1 / 3).astype(jnp.float32)
    first, second = _uniforms(key, 2, len(d))
    t = jax.lax.erf_inv(2 * first - 1) * jnp.sqrt(2 / (9 * d))
    # The closed form cancels to nothing where α is large and t small.
    series = -(t**4) * (1 / 4 - t / 5 + t**2 / 6 - t**3 / 7)
    remainder = jnp.where(jnp.abs(t) < 0.1, series, jnp.log(1 + t) - t + t**2 / 2 - t**3 / 3)
    return (alpha - 1 / 3) * (1 + t.astype(alpha.dtype)) ** 3, jnp.log(second) < 3 * d * remainder


def _from_one(key: Key, alpha: Array, flat: bool = False) -> Array:
    """For α (n,) of at least 1. Each round retries one reject in every 32 entries."""
    size, alpha = len(alpha), jnp.pad(alpha, (0, -len(alpha) % _WORD), constant_values=1)
    if flat:
        gamma, accepted = -jnp.log(_uniforms(key, len(alpha))).astype(alpha.dtype), alpha == 1
    else:
        gamma, accepted = _proposal(key, alpha)
    bits = jnp.where(accepted.reshape(-1, _WORD), 0, 1 << jnp.arange(_WORD, dtype=jnp.uint32))
    starts = jnp.arange(0, len(alpha), _WORD, dtype=jnp.uint32)

    def retry(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        gamma, pending, attempt = loop
        lowest = pending & -pending
        at = starts + jax.lax.population_count(lowest - 1) % _WORD
        new, accepted = _proposal(jax.random.fold_in(key, attempt), alpha[at])
        gamma = gamma.at[jnp.where(pending > 0, at, len(alpha))].set(new, mode="drop")
        return gamma, pending ^ jnp.where(accepted, lowest, 0), attempt + 1

    # The bound only matters if α is NaN, which is never accepted.
    first = gamma, bits.sum(1, dtype=jnp.uint32), 1
    return jax.lax.while_loop(lambda loop: loop[1].any() & (loop[2] < 200), retry, first)[0][:size]


def _in_parts(key: Key, alpha: Array) -> tuple[Array, Array]:
    """Each variate as g · exp(s), since it can be far too small for one float."""
    first, second = jax.random.split(key)
    small = alpha < 1
    shrinkage = jnp.log(_uniforms(second, *alpha.shape)) / alpha.astype(jnp.float32)
    gamma = _from_one(first, (alpha + small).ravel()).reshape(alpha.shape)
    return gamma, jnp.where(small, shrinkage, 0)


def gammas(key: Key, alpha: Array) -> Array:
    """A Gamma(α, 1) variate for each α, and 0 where α is 0."""
    gamma, shrinkage = _in_parts(key, alpha)
    return jnp.where(alpha > 0, gamma * jnp.exp(jnp.maximum(shrinkage, LOWEST_LOG)), 0)


def regime(rows: Groups, alpha: ByParameter[Floats]) -> Regime:
    """The fastest way to draw from these concentrations, with any counts added."""
    if alpha.min() < 1:
        return "small"
    return "flat" if (alpha == 1).mean() > 0.9 and rows.sizes.mean() >= _WORD else "plain"


def dirichlets(key: Key, rows: Groups, alpha: ByParameter, regime: Regime) -> ByParameter:
    """A draw of θ, Dirichlet in each row, for each α."""
    if regime != "small":
        return rows.normalise(_from_one(key, alpha.ravel(), regime == "flat").reshape(alpha.shape))
    gamma, shrinkage = _in_parts(key, alpha)
    shrinkage -= rows.spread(rows.max(shrinkage))
    return rows.normalise(gamma * jnp.exp(jnp.maximum(shrinkage, LOWEST_LOG)))
