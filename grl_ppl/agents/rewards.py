"""Unknown rewards inside compiled code: counting one, and drawing from a belief about them."""

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array
from grl_ppl.model.priors.families import Bernoulli, Family, Gaussian, Tally
from grl_ppl.model.priors.gammas import gammas
from grl_ppl.model.priors.rewards import Rewards


def counted(tally: Tally, pair: Array, beyond: Array) -> Tally:
    """After one more reward, less its known part."""
    new = Tally(*(column[pair] for column in tally)).merged(Tally(1, beyond, 0))
    return Tally(*(column.at[pair].set(value) for column, value in zip(tally, new, strict=True)))


def _draw(family: Family, key: Array) -> Array:
    key, other = jax.random.split(key)
    if isinstance(family, Bernoulli):
        return jax.random.beta(key, family.ones, family.zeros)
    z = jax.random.normal(key, family.mean.shape)
    if not isinstance(family, Gaussian):
        return family.mean + z @ family.root
    half = jnp.where(jnp.isinf(family.dof), 1, family.dof / 2)
    stretch = jnp.where(jnp.isinf(family.dof), 1, jnp.sqrt(half / gammas(other, half)))
    return family.mean + family.sd * z * stretch


def draw_rewards(rewards: Rewards, key: Array) -> Array:
    """(K,) a draw of ρ."""
    keys = jax.random.split(key, len(rewards.families))
    return jnp.concatenate(list(map(_draw, rewards.families, keys)))
