"""The unknown rewards' part of the update check: their priors, and a likelihood written out."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from grl_ppl.arrays import Array, Bools
from grl_ppl.model.priors.families import Bernoulli, Gaussian, Linear, Tally
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem

MOST_PAIRS = 100
"""Pairs are independent, so of more, those with the most rewards are checked."""


def _gaussian(tally: Tally, mean: Array, variance: Array) -> Array:
    squares = tally.squares + tally.seen * (tally.mean - mean) ** 2
    return -(tally.seen * jnp.log(2 * jnp.pi * variance) + squares / variance).sum() / 2


def _precision(family: Gaussian) -> Any:
    return dist.Gamma(family.dof / 2, family.dof * family.noise**2 / 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Part:
    """Some pairs of one family, before and after their tally, by the site that they make."""

    before: Any
    after: Any
    tally: Tally

    def model(self, site: str) -> None:
        """Add the site, and its likelihood."""
        before, after, tally = self.before, self.after, self.tally
        if site == "reward_chance":
            chance = numpyro.sample(site, dist.Beta(before.ones, before.zeros))
            terms = tally.mean * jnp.log(chance) + (1 - tally.mean) * jnp.log1p(-chance)
            likelihood = tally.seen @ terms
        elif site == "reward_weight":
            prior = dist.MultivariateNormal(before.mean, precision_matrix=before.precision)
            likelihood = _gaussian(
                tally, numpyro.sample(site, prior) @ before.features, before.noise**2
            )
        elif site == "reward_mean":
            mean = numpyro.sample(site, dist.Normal(before.mean, before.sd))
            likelihood = _gaussian(tally, mean, before.noise**2)
        else:
            # The referee wants independent sites. The claim is that the mean, standardised like
            # this, is independent of the precision; the model only changes variable to it.
            noise = numpyro.sample(site, _precision(before)) ** -0.5
            z = numpyro.sample("standard_mean", dist.Normal(jnp.zeros_like(noise)))
            slope = noise * after.sd / after.noise
            mean = after.mean + slope * z
            prior = dist.Normal(before.mean, noise * before.sd / before.noise).log_prob(mean)
            change = prior + jnp.log(slope) - dist.Normal().log_prob(z)
            likelihood = change.sum() + _gaussian(tally, mean, noise**2)
        numpyro.factor(f"{site}_seen", likelihood)

    def claims(self, site: str) -> dict[str, Any]:
        """The closed form."""
        after = self.after
        if site == "reward_chance":
            return {site: dist.Beta(after.ones, after.zeros)}
        if site == "reward_weight":
            return {site: dist.MultivariateNormal(after.mean, precision_matrix=after.precision)}
        if site == "reward_mean":
            return {site: dist.Normal(after.mean, after.sd)}
        return {site: _precision(after), "standard_mean": dist.Normal(np.zeros(len(after.mean)))}


@dataclass(frozen=True)
class RewardCheck:
    """What the referee needs."""

    parts: dict[str, Part]
    labels: dict[str, list[str]]
    tally: Tally | None
    """The rewards of the pairs that are checked."""

    @classmethod
    def of(
        cls, problem: Problem, before: Rewards | None, after: Rewards | None, tally: Tally | None
    ) -> Self:
        """Only what has seen a reward is checked: the rest cannot have changed."""
        if not (before and after and tally):
            return cls({}, {}, None)
        parts, labels, own, checked = {}, {}, before.in_own_units(tally), np.zeros(len(tally.seen))

        def add(site: str, old: Any, new: Any, among: Bools) -> None:
            seen = tally.seen[old.pairs] * among
            if not seen.any():
                return
            names = list(problem.features)
            if not isinstance(old, Linear):
                at = np.sort(
                    np.argsort(-seen, kind="stable")[: min(np.count_nonzero(seen), MOST_PAIRS)]
                )
                old, new = jax.tree.map(lambda column: column[at], (old, new))
                names = [problem.describe(*divmod(p, problem.mdp.shape[1])) for p in old.pairs]
            parts[site], labels[site] = Part(old, new, Tally(*(c[old.pairs] for c in own))), names
            checked[old.pairs] = 1

        for old, new in zip(before.families, after.families, strict=True):
            if isinstance(old, Gaussian):
                add("reward_mean", old, new, np.isinf(old.dof))
                add("reward_precision", old, new, np.isfinite(old.dof))
            else:
                site = "reward_chance" if isinstance(old, Bernoulli) else "reward_weight"
                add(site, old, new, np.ones(len(old.pairs), bool))
        if "reward_precision" in labels:
            labels["standard_mean"] = labels["reward_precision"]
        return cls(parts, labels, Tally(*(column * checked for column in tally)))
