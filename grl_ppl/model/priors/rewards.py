"""All of a problem's unknown rewards as one distribution, made of conjugate families."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from grl_ppl.arrays import Array, Bools, ByEdge, ByPair, ByReward, Floats, Key, Scalar, namespace
from grl_ppl.mdp.layout import Layout
from grl_ppl.model.priors.families import Bernoulli, Family, Gaussian, Linear, Tally


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Rewards:
    """A distribution over all of ρ: a prior, or a posterior. No pair is in two families."""

    families: tuple[Family, ...]
    """ρ holds their parameters, in this order. None is empty, and no kind comes twice."""
    sign: Scalar
    """-1 if ρ is in costs, and otherwise 1."""
    known: ByEdge
    """The known part of each edge's reward."""
    known_by_pair: ByPair | None
    """The same, if it does not depend on the next state."""
    unknown: ByPair
    """Whether a pair's reward has an unknown part."""

    def split(self, values: ByReward) -> list[tuple[Family, Array]]:
        """Each family, with its part of `values`."""
        ends = np.cumsum([len(family.mean) for family in self.families])
        return list(zip(self.families, namespace(values).split(values, ends[:-1], -1), strict=True))

    def in_own_units(self, tally: Tally) -> Tally:
        """A tally of rewards as one of costs, if ρ is in costs."""
        return tally._replace(mean=self.sign * tally.mean)

    def update(self, tally: Tally | None) -> Self:
        """The posterior after some rewards, or after none."""
        if tally is None:
            return self
        own = self.in_own_units(tally)
        return replace(self, families=tuple(family.update(own) for family in self.families))

    def log_evidence(self, tally: Tally) -> float:
        """The log density of the rewards, in the order that they came."""
        return sum(family.log_evidence(self.in_own_units(tally)) for family in self.families)

    @property
    def mean(self) -> ByReward:
        """E[ρ]."""
        means = [family.mean for family in self.families]
        return namespace(*means).concatenate(means)

    @property
    def std(self) -> ByReward[Floats]:
        """The standard deviation of each entry of ρ."""
        return np.concatenate([family.std for family in self.families])

    def draws(self, rng: np.random.Generator, n: int) -> ByReward[Floats]:
        """(n, K) independent draws of ρ."""
        return np.hstack([family.draws(rng, n) for family in self.families])

    def sample(self, key: Key) -> ByReward:
        """One draw of ρ, inside compiled code."""
        keys = zip(self.families, jax.random.split(key, len(self.families)), strict=True)
        return jax.numpy.concatenate([family.sample(own) for family, own in keys])

    def log_density(self, values: ByReward[Floats]) -> Floats:
        """(n,) the log density at each ρ of (n, K)."""
        return np.asarray(sum(family.log_density(part) for family, part in self.split(values)))

    def matched(self, values: ByReward[Floats]) -> Self:
        """The nearest distribution of this form to draws (n, K), by their moments."""
        return replace(self, families=tuple(f.matched(part) for f, part in self.split(values)))

    def strengthened(self, factor: float) -> Self:
        """With the same mean, and worth `factor` times as many rewards."""
        return replace(self, families=tuple(f.strengthened(factor) for f in self.families))

    def by_pair(self, values: ByReward) -> ByPair:
        """What ρ adds to each pair's expected reward."""
        added = sum(family.by_pair(part, self.unknown.size) for family, part in self.split(values))
        return (self.sign * added).reshape(*values.shape[:-1], *self.unknown.shape)

    def variance_by_pair(self) -> ByPair:
        """The variance of each pair's expected reward."""
        each: Array = sum(family.variance_by_pair(self.unknown.size) for family in self.families)
        return each.reshape(self.unknown.shape)

    def root(self) -> ByPair[Floats]:
        """(K, S, A) R such that the covariance of `by_pair` is Σ_k R_k ⊗ R_k."""
        root, first = np.diag(self.std), 0
        for family in self.families:
            at = slice(first, first := first + len(family.mean))
            if isinstance(family, Linear):
                root[at, at] = family.root
        return np.asarray(self.by_pair(root))

    @property
    def is_gaussian(self) -> bool:
        """Whether ρ is jointly normal, so that `mean` and `root` say all about it."""
        return all(
            isinstance(family, Linear)
            or (isinstance(family, Gaussian) and np.isinf(family.dof).all())
            for family in self.families
        )

    @property
    def noise(self) -> Floats:
        """(S · A,) the spread of one Gaussian reward about its mean, and 0 for the other pairs."""
        noise = np.zeros(self.unknown.size)
        for family in self.families:
            if not isinstance(family, Bernoulli):
                noise[family.pairs] = family.noise
        return noise

    @property
    def binary(self) -> Bools:
        """(S · A,) the pairs with Bernoulli rewards."""
        return np.asarray(self.unknown.ravel() & (self.noise == 0))

    def noise_given(self, rng: np.random.Generator, values: ByReward[Floats]) -> Floats:
        """(n, S · A) `noise` in the world of each ρ of (n, K), drawn where it is unknown."""
        noise = np.tile(self.noise, (len(values), 1))
        for family, part in self.split(values):
            if isinstance(family, Gaussian):
                noise[:, family.pairs] = family.noise_given(rng, part)
        return noise

    def added_to(self, mdp: Layout, values: ByReward) -> Layout:
        """`mdp` with the expected rewards of one ρ."""
        known = replace(mdp, reward=self.known, pair_reward=self.known_by_pair)
        return known.with_bonus(self.by_pair(values))
