"""Disease after a heart transplant, seen at uneven visits. A likelihood of your own.

Patients move in continuous time between no, mild and severe vasculopathy, and can die in each.
With G the matrix of rates among the living, and t the time since the last visit:

    each rate a year ~ HalfNormal(1)
    P(seen in s' | s) = exp(G t)[s, s']
    p(dies at t | s) = Σ_s' exp(G t)[s, s'] · the rate of death in s'

It is meant for the data set `cav` of Christopher Jackson's R package msm. The problem's step is a
year, which pays the part of it that is lived, so a state's value is its life expectancy.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import grl_ppl as grl

STATES = "well", "mild", "severe", "dead"
MOVES = (1, 2), (1, 4), (2, 1), (2, 3), (2, 4), (3, 2), (3, 4)
"""The states that each rate leads from and to, numbered from 1 as in the visits."""


def generator(rates: jax.Array) -> jax.Array:
    """(living state, state) the rates, with minus each row's sum on the diagonal."""
    matrix = jnp.zeros((3, 4)).at[*(np.transpose(MOVES) - 1)].set(rates)
    return matrix - jnp.eye(3, 4) * matrix.sum(1, keepdims=True)


def survival(among_living: jax.Array, years: jax.Array) -> jax.Array:
    """(..., 3, 3) exp(G t) for each t in `years`.

    The living move only to a neighbouring state, so rescaling the states makes G symmetric. One
    eigendecomposition then serves every t, where `expm` would start again for each.
    """
    ratios = jnp.diag(among_living, 1) / jnp.diag(among_living, -1)
    scale = jnp.sqrt(jnp.cumprod(jnp.append(1, ratios)))
    values, vectors = jnp.linalg.eigh(scale[:, None] * among_living / scale)
    modes = jnp.einsum("sk,tk->kst", vectors / scale[:, None], vectors * scale[:, None])
    return jnp.tensordot(jnp.exp(years[..., None] * values), modes, 1)


def prior() -> dict[str, jax.Array]:
    """A year's transitions, and the time alive within it, ∫ exp(G t) 1 dt."""
    rates = numpyro.sample("rates", dist.HalfNormal(jnp.ones(len(MOVES))).to_event(1))
    among_living = generator(rates)[:, :3]
    year = survival(among_living, jnp.array(1.0))
    dies = 1 - year.sum(1)
    return {
        "transitions": jnp.zeros((4, 4)).at[:3].set(jnp.column_stack([year, dies])),
        "rewards": jnp.append(jnp.linalg.solve(-among_living, dies), 0),
    }


def problem(visits: pd.DataFrame) -> grl.Problem:
    """`visits` has the columns `patient`, `years` and `state`, 1 to 4. Deaths are timed exactly."""
    visits = visits.sort_values(["patient", "years"], ignore_index=True)
    before = visits.groupby("patient")[["years", "state"]].shift().dropna()
    after = visits.loc[before.index]
    gaps = (after["years"] - before["years"]).to_numpy()
    known = visits["state"].isin([1, 2, 3, 4]) & visits[["patient", "years"]].notna().all(axis=1)
    if not (known.all() and (gaps > 0).all() and (before["state"] < 4).all()):
        raise grl.InputError(
            "visits: give each a patient, a time of its own and a state from 1 to 4, and none "
            "after death."
        )
    source, target = (each["state"].to_numpy(int) - 1 for each in (before, after))

    def log_likelihood(world: grl.World) -> jax.Array:
        among_living, death = jnp.split(generator(world.sites["rates"]), [3], axis=1)
        each = np.arange(len(gaps))
        alive = survival(among_living, jnp.array(gaps.copy()))[each, source]
        return jnp.log(jnp.hstack([alive, alive @ death])[each, target])

    chain = grl.Problem.from_dict({"states": list(STATES), "terminal": ["dead"], "discount": 1})
    return chain.with_prior(prior).with_factor("visits", log_likelihood)
