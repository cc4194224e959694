"""The sites and factors that unknown rewards, statements, choices and ambiguous transitions add.

ρ is drawn from its prior as updated by the logged rewards, which is the prior times their
likelihood up to a constant. Its sites are standardised, so NUTS meets variables of unit scale.
"""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from grl_ppl.arrays import Array
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.soft import log_choices
from grl_ppl.model.counts import Counts
from grl_ppl.model.factors.choices import median_scale
from grl_ppl.model.factors.shares import Shares
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.families import Bernoulli, Family, Gaussian, Linear
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.rewards import Rewards


def _standard_t(name: str, dof: Array) -> Array:
    """A site that is Student's t, and normal where `dof` is infinite."""
    z = numpyro.sample(name, dist.Normal(jnp.zeros(len(dof))).to_event(1))
    finite = jnp.where(jnp.isinf(dof), 3, dof)
    # The factor gives this stretch of z the t density. Its tails stay as light as a normal's.
    stretch = (1.5 / finite) ** 0.5
    t = jnp.sinh(stretch * z) / stretch
    ratio = jnp.log(jnp.cosh(stretch * z)) - (finite + 1) / 2 * jnp.log1p(t**2 / finite) + z**2 / 2
    numpyro.factor(f"{name}_tails", jnp.where(jnp.isinf(dof), 0, ratio).sum())
    return jnp.where(jnp.isinf(dof), z, t)


def _coins(family: Bernoulli) -> DirichletMixture:
    alpha = np.column_stack([family.ones, family.zeros]).ravel()
    rows = Groups.of(np.arange(len(alpha)) // 2)
    return DirichletMixture(Mixture.single(rows, alpha), RowChart.of(rows, alpha))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Knowledge:
    """A part is None where the problem and its log have none of it."""

    rewards: Rewards | None
    coins: DirichletMixture | None
    """The Bernoulli rewards' chances, each with its complement."""
    shares: Shares | None
    choices: Array | None
    """(S, A) counts."""
    median: Array | None
    spread: Array | None
    """Of the choices' scale; None if it is given."""
    sets: Array | None
    ambiguous: Array | None
    """(G,) how often each of the sets (G, D) of outcomes was seen."""

    @classmethod
    def of(cls, log: Counts, ambiguous: Array | None) -> Self | None:
        """For the problem of `log`; None if there is nothing to add."""
        problem, recorded = log.problem, log.problem.choices if log.problem.has_choices else None
        rewards = problem.unknown_rewards and problem.unknown_rewards.update(log.rewards)
        coins = [
            _coins(f) for f in (rewards.families if rewards else ()) if isinstance(f, Bernoulli)
        ]
        found = cls(
            rewards,
            coins[0] if coins else None,
            Shares.of(problem),
            recorded.counts if recorded else None,
            np.float64(median_scale(problem)) if recorded else None,
            np.float64(recorded.spread) if recorded and recorded.spread else None,
            problem.ambiguity.sets if problem.ambiguity and ambiguous is not None else None,
            ambiguous,
        )
        return found if jax.tree.leaves(found) else None

    @property
    def sizes(self) -> dict[str, int]:
        """How many coordinates NUTS uses for each of its sites."""
        sizes = {} if self.spread is None else {"standard_scale": 1}
        for family in self.rewards.families if self.rewards else ():
            each = 4 if isinstance(family, Bernoulli) else 1  # Two for each outcome, in its chart.
            sizes[_SITES[type(family)]] = each * len(family.mean)
        return sizes

    def _part(self, family: Family) -> Array:
        site = _SITES[type(family)]
        if isinstance(family, Bernoulli):
            return numpyro.sample(site, self.coins)[::2]
        if isinstance(family, Gaussian):
            return family.mean + family.sd * _standard_t(site, family.dof)
        z = numpyro.sample(site, dist.Normal(jnp.zeros(len(family.mean))).to_event(1))
        return family.mean + z @ family.root

    def unknowns(self) -> dict[str, Array]:
        """Sample `reward`, which is ρ, and `scale`, if they are unknown."""
        found = {}
        if self.rewards:
            found["reward"] = jnp.concatenate([self._part(f) for f in self.rewards.families])
        if self.spread is not None and self.median is not None:
            z = numpyro.sample("standard_scale", dist.Normal(jnp.zeros(1)).to_event(1))
            found["scale"] = self.median * jnp.exp(self.spread * z[0])
        return {name: numpyro.deterministic(name, value) for name, value in found.items()}

    def __call__(self, mdp: Layout | None, theta: Array) -> Layout | None:
        """Add the sites and the factors, and return `mdp` with the rewards that were sampled."""
        unknowns = self.unknowns()
        if mdp and self.rewards:
            mdp = self.rewards.paying(mdp, unknowns["reward"])
        if self.shares:
            numpyro.factor("statements", self.shares.log_terms(jnp.log(theta)).sum())
        if mdp and self.choices is not None:
            chances = log_choices(mdp, theta, unknowns.get("scale", self.median), self.choices)
            numpyro.factor("choices", (self.choices * chances).sum())
        if self.ambiguous is not None:
            numpyro.factor("ambiguous", self.ambiguous @ jnp.log(self.sets @ theta))
        return mdp


_SITES = {Gaussian: "standard_reward", Bernoulli: "reward_chance", Linear: "standard_weight"}
