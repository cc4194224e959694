"""Is a second drug for HIV worth its cost? A prior that ties one action's rows to another's.

    row s under monotherapy ~ Dirichlet(the cohort's counts from s)
    log(relative risk) ~ N(log 0.509, 0.173²)
    P(s' | s, combination) = relative risk · P(s' | s, monotherapy)        for s' ≠ s

The figures are those of Chancellor et al. (1997), as taught by Briggs, Claxton and Sculpher.
A and B are bands of CD4 count, C is AIDS and D is death.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import xarray as xr
from numpy.typing import ArrayLike

import grl_ppl as grl

STATES, THERAPIES = ("A", "B", "C", "D"), ("monotherapy", "combination")
COHORT = (1251, 350, 116, 17), (0, 731, 512, 15), (0, 0, 1312, 437)
"""Yearly moves from A, B and C under monotherapy."""
RELATIVE_RISK, SD_OF_ITS_LOG = 0.509, 0.173
CARE, FIRST_DRUG, SECOND_DRUG = (2756, 3052, 9007), 2278, 2086.5
"""The costs of a year that ends in A, B or C."""
YEARS, YEARS_OF_COMBINATION, INTEREST = 20, 2, 0.06


def transitions(rows: ArrayLike, relative_risk: ArrayLike) -> jax.Array:
    """(state, therapy, next_state), from the three rows of the living under monotherapy."""
    stay = jnp.eye(4)
    monotherapy = stay.at[:3].set(rows)
    return jnp.stack([monotherapy, stay + relative_risk * (monotherapy - stay)], axis=1)


def prior() -> jax.Array:
    """Nobody recovers, so each row starts at its own state."""
    rows = jnp.zeros((3, 4))
    for s, counts in enumerate(COHORT):
        row = numpyro.sample(f"from_{STATES[s]}", dist.Dirichlet(jnp.array(counts[s:], float)))
        rows = rows.at[s, s:].set(row)
    risk = numpyro.sample("relative_risk", dist.LogNormal(np.log(RELATIVE_RISK), SD_OF_ITS_LOG))
    return transitions(rows, risk)


def problem() -> grl.Problem:
    """A state's value is the number of year-ends alive. A log of either therapy updates both."""
    possible = np.repeat(np.triu(np.ones((4, 4)))[:, None], 2, axis=1)
    alive = np.broadcast_to([1, 1, 1, 0], possible.shape)
    return grl.Problem.from_arrays(
        possible, alive, discount=1, terminal=[3], states=STATES, actions=THERAPIES
    ).with_prior(prior)


def outcomes(moves: ArrayLike) -> xr.Dataset:
    """The `cost` and the `life_years` of each therapy, for a patient who starts in A.

    `moves` is (state, therapy, next_state), alone or after (chain, draw). The combination is given
    for two years. Costs are discounted from the first year, and life years are not.
    """
    living = np.asarray(moves, float)[..., :3, :, :3]
    share = np.broadcast_to([1.0, 0, 0], (*living.shape[:-3], 2, 3))  # (..., therapy, state)
    cost = life_years = 0
    for year in range(1, YEARS + 1):
        taken = np.array([0, int(year <= YEARS_OF_COMBINATION)])
        share = np.einsum("...as,...sat->...at", share, living[..., taken, :])
        bill = np.add(CARE, FIRST_DRUG) + SECOND_DRUG * taken[:, None]
        cost = cost + (share * bill).sum(-1) / (1 + INTEREST) ** year
        life_years = life_years + share.sum(-1)
    dims = ("chain", "draw", "therapy")[-np.ndim(cost) :]
    found = {"cost": (dims, cost), "life_years": (dims, life_years)}
    return xr.Dataset(found, {"therapy": list(THERAPIES)})


def gains(moves: ArrayLike) -> xr.Dataset:
    """What the combination adds to each of the `outcomes`, draw by draw."""
    return outcomes(moves).diff("therapy").squeeze("therapy", drop=True)
