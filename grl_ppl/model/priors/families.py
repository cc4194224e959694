"""Conjugate priors for mean rewards: normal or normal-gamma, Beta, and linear regression.

K parameters ρ add to the known rewards, pair by pair. A pair's parameter is the mean of a Gaussian
or of a Bernoulli reward; the weights of features are shared by many pairs. The updates are the
textbook ones (Gelman et al. 2013, "Bayesian Data Analysis", chapters 2, 3 and 14), and work on
NumPy and JAX arrays. A bandit's arms use them too.

Pairs are numbered flat, as state · A + action. Each family draws in two ways: `draws` is a batch
from NumPy, which is much the faster on a CPU, and `sample` is one draw inside compiled code.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

from grl_ppl.arrays import Array, ByReward, Floats, Index, Key, Scalar, namespace
from grl_ppl.model.priors.gammas import gammas


def beta_update(alpha: Array, beta: Array, n: Array, total: Array) -> tuple[Array, Array]:
    """The posterior of ρ ~ Beta(alpha, beta), after n Bernoulli(ρ) rewards with this total."""
    return alpha + total, beta + (n - total)


def normal_update(
    mean: Array, sd: Array, noise: Array, n: Array, total: Array
) -> tuple[Array, Array]:
    """The posterior mean and sd of ρ ~ N(mean, sd²), after n N(ρ, noise²) rewards of this total."""
    ratio = (sd / noise) ** 2
    precision = 1.0 + n * ratio  # In units of the prior's.
    return mean + ratio / precision * (total - n * mean), sd / precision**0.5


class Tally(NamedTuple):
    """Sufficient statistics of each pair's rewards, less their known part. Each is (S · A,)."""

    seen: Array
    """The number of rewards."""
    mean: Array
    squares: Array
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, pairs: int, pair: Array, reward: Floats, times: Floats) -> Self:
        """Of rewards (n,), each seen some number of `times` in its `pair`."""
        seen = np.bincount(pair, times, pairs) + 0.0
        mean = np.bincount(pair, times * reward, pairs) / np.maximum(seen, 1)
        return cls(seen, mean, np.bincount(pair, times * (reward - mean[pair]) ** 2, pairs) + 0.0)

    def merged(self, other: Tally) -> Tally:
        """Of both sets of rewards, without cancellation (Chan, Golub and LeVeque 1979)."""
        seen, gap = self.seen + other.seen, other.mean - self.mean
        share = other.seen / namespace(seen).maximum(seen, 1)
        between = self.seen * share * gap**2
        return Tally(seen, self.mean + share * gap, self.squares + other.squares + between)

    def at(self, pairs: Array) -> Tally:
        """Of these pairs alone."""
        return Tally(*(column[pairs] for column in self))

    def with_reward(self, pair: Index, reward: Scalar) -> Tally:
        """After one more reward, inside compiled code."""
        new = self.at(pair).merged(Tally(1, reward, 0))
        return Tally(*(column.at[pair].set(value) for column, value in zip(self, new, strict=True)))


def _placed(values: Array, at: Array, pairs: int) -> Array:
    """(..., n) -> (..., pairs), with 0 everywhere else."""
    xp = namespace(values, at)
    everywhere = xp.zeros((*values.shape[:-1], pairs), values.dtype)
    if xp is not np:
        return everywhere.at[..., at].set(values)
    everywhere[..., at] = values
    return everywhere


class _OnePerPair(ABC):
    """A family with an independent ρ for each of its pairs."""

    pairs: Array

    @property
    @abstractmethod
    def std(self) -> ByReward:
        """The standard deviation of ρ."""

    def by_pair(self, values: ByReward, pairs: int) -> Array:
        """(..., pairs) the mean reward that ρ gives each pair."""
        return _placed(values, self.pairs, pairs)

    def variance_by_pair(self, pairs: int) -> Array:
        """(pairs,) the variance of each pair's mean reward."""
        return self.by_pair(self.std**2, pairs)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gaussian(_OnePerPair):
    """Pairs that pay N(ρ, σ²). Every field is (n,).

    With infinite `dof`, σ is `noise` and ρ ~ N(mean, sd²). Otherwise the prior is normal-gamma:
    1/σ² ~ Gamma(dof/2, dof · noise²/2), and ρ | σ ~ N(mean, (sd · σ/noise)²).
    """

    pairs: ByReward
    mean: ByReward
    sd: ByReward
    noise: ByReward
    """Infinite where none was given, so that no reward can be learned from."""
    dof: ByReward

    def _mahalanobis(self, own: Tally) -> Array:
        """The rewards' squared distance from `mean`, under their prior predictive scale matrix."""
        inflation = 1 + own.seen * (self.sd / self.noise) ** 2
        return (own.squares + own.seen * (own.mean - self.mean) ** 2 / inflation) / self.noise**2

    def update(self, tally: Tally) -> Self:
        """The posterior: that for σ = `noise`, with both scales moved to the new estimate of σ."""
        own = tally.at(self.pairs)
        mean, sd = normal_update(self.mean, self.sd, self.noise, own.seen, own.seen * own.mean)
        factor = ((1 + self._mahalanobis(own) / self.dof) / (1 + own.seen / self.dof)) ** 0.5
        return replace(
            self, mean=mean, sd=sd * factor, noise=self.noise * factor, dof=self.dof + own.seen
        )

    def log_evidence(self, tally: Tally) -> float:
        """The log density of the rewards, in the order that they came: normal, or Student's t."""
        own = tally.at(self.pairs)
        n, distance = own.seen, self._mahalanobis(own)
        half = np.where(np.isinf(self.dof), 1, self.dof) / 2
        constant = special.gammaln(half + n / 2) - special.gammaln(half) - n / 2 * np.log(half)
        student = constant - (half + n / 2) * np.log1p(distance / (2 * half))
        log_det = special.xlogy(n, 2 * np.pi * self.noise**2)
        log_det += np.log1p(n * (self.sd / self.noise) ** 2)
        return float((np.where(np.isinf(self.dof), -distance / 2, student) - log_det / 2).sum())

    @property
    def std(self) -> ByReward:
        """The standard deviation of ρ, which is Student's t where the variance is unknown."""
        return self.sd / (1 - 2 / self.dof) ** 0.5

    def draws(self, rng: np.random.Generator, n: int) -> ByReward[Floats]:
        """(n, size) independent draws of ρ."""
        z, student = rng.standard_normal((n, len(self.mean))), np.isfinite(self.dof)
        dof = self.dof[student]
        z[:, student] /= np.sqrt(rng.chisquare(dof, (n, len(dof))) / dof)
        return np.asarray(self.mean + self.sd * z)

    def sample(self, key: Key) -> ByReward:
        """One draw of ρ."""
        key, other = jax.random.split(key)
        half = jnp.where(jnp.isinf(self.dof), 1, self.dof / 2)
        scale = jnp.where(jnp.isinf(self.dof), 1, jnp.sqrt(half / gammas(other, half)))
        return self.mean + self.sd * jax.random.normal(key, self.mean.shape) * scale

    def log_density(self, values: ByReward[Floats]) -> Floats:
        """(n,) the log density at each ρ of (n, size)."""
        return np.asarray(stats.t.logpdf(values, self.dof, self.mean, self.sd).sum(-1))

    def matched(self, values: ByReward[Floats]) -> Self:
        """With the means and the variances of draws (n, size)."""
        return replace(self, mean=values.mean(0), sd=self.sd * values.std(0) / self.std)

    def strengthened(self, factor: float) -> Self:
        """With the mean's prior worth `factor` times as many rewards."""
        return replace(self, sd=self.sd / factor**0.5)

    def noise_given(self, rng: np.random.Generator, values: ByReward[Floats]) -> ByReward[Floats]:
        """(n, size) a draw of σ for each draw of ρ."""
        student, factor = np.isfinite(self.dof), np.ones(values.shape)
        dof, z = self.dof[student], ((values - self.mean) / self.sd)[:, student]
        factor[:, student] = np.sqrt((dof + z**2) / rng.chisquare(dof + 1, z.shape))
        return np.asarray(self.noise * factor)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Bernoulli(_OnePerPair):
    """Pairs that pay 1 with probability ρ ~ Beta(ones, zeros), and otherwise 0."""

    pairs: ByReward
    ones: ByReward
    zeros: ByReward

    def update(self, tally: Tally) -> Self:
        """The posterior."""
        seen, mean, _ = tally.at(self.pairs)
        ones, zeros = beta_update(self.ones, self.zeros, seen, (seen * mean).round())
        return replace(self, ones=ones, zeros=zeros)

    def log_evidence(self, tally: Tally) -> float:
        """The log probability of the rewards, in the order that they came."""
        after, before = (special.betaln(b.ones, b.zeros) for b in (self.update(tally), self))
        return float((after - before).sum())

    @property
    def mean(self) -> ByReward:
        """E[ρ]."""
        return self.ones / (self.ones + self.zeros)

    @property
    def std(self) -> ByReward:
        """The standard deviation of ρ."""
        total = self.ones + self.zeros
        return (self.ones * self.zeros / (total + 1)) ** 0.5 / total

    def draws(self, rng: np.random.Generator, n: int) -> ByReward[Floats]:
        """(n, size) independent draws of ρ."""
        return rng.beta(self.ones, self.zeros, (n, len(self.ones)))

    def sample(self, key: Key) -> ByReward:
        """One draw of ρ."""
        return jax.random.beta(jax.random.split(key)[0], self.ones, self.zeros)

    def log_density(self, values: ByReward[Floats]) -> Floats:
        """(n,) the log density at each ρ of (n, size)."""
        inside = np.clip(values, 1e-300, 1 - 1e-16)
        return np.asarray(stats.beta.logpdf(inside, self.ones, self.zeros).sum(-1))

    def matched(self, values: ByReward[Floats]) -> Self:
        """With the means and the variances of draws (n, size)."""
        mean = np.clip(values.mean(0), 1e-12, 1 - 1e-12)
        total = np.clip(mean * (1 - mean) / (values.var(0) + 1e-300) - 1, 1e-8, 1e13)
        return replace(self, ones=mean * total, zeros=(1 - mean) * total)

    def strengthened(self, factor: float) -> Self:
        """Worth `factor` times as many rewards."""
        return replace(self, ones=self.ones * factor, zeros=self.zeros * factor)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Linear:
    """Pairs that pay N(Σ_f ρ_f · feature_f, noise²), with ρ ~ N(mean, precision⁻¹)."""

    pairs: Array
    """(n,) those with some feature other than 0."""
    features: Array
    """(size, n)"""
    mean: ByReward
    precision: Array
    noise: Scalar
    """One number; infinite if none was given."""

    def update(self, tally: Tally) -> Self:
        """The posterior."""
        weighted = self.features * tally.seen[self.pairs] / self.noise**2
        precision = self.precision + weighted @ self.features.T
        score = weighted @ (tally.mean[self.pairs] - self.mean @ self.features)
        shift = namespace(precision).linalg.solve(precision, score)
        return replace(self, mean=self.mean + shift, precision=precision)

    def log_evidence(self, tally: Tally) -> float:
        """Likelihood · prior / posterior, which is the same at every ρ."""
        after, (seen, mean, squares) = self.update(tally), tally.at(self.pairs)
        distance = (squares + seen * (mean - after.mean @ self.features) ** 2) / self.noise**2
        likelihood = -(distance + special.xlogy(seen, 2 * np.pi * self.noise**2)).sum() / 2
        return float(likelihood + self.log_density(after.mean) - after.log_density(after.mean))

    @property
    def root(self) -> Array:
        """(size, size) R such that z @ R has ρ's covariance, for a standard normal z."""
        linalg = namespace(self.precision).linalg
        return linalg.inv(linalg.cholesky(self.precision))

    @property
    def std(self) -> ByReward:
        """The standard deviation of ρ."""
        return (self.root**2).sum(0) ** 0.5

    def draws(self, rng: np.random.Generator, n: int) -> ByReward[Floats]:
        """(n, size) independent draws of ρ."""
        return np.asarray(self.mean + rng.standard_normal((n, len(self.mean))) @ self.root)

    def sample(self, key: Key) -> ByReward:
        """One draw of ρ."""
        return self.mean + jax.random.normal(jax.random.split(key)[0], self.mean.shape) @ self.root

    def log_density(self, values: ByReward[Floats]) -> Floats:
        """(n,) the log density at each ρ of (n, size)."""
        factor = np.linalg.cholesky(self.precision)
        standard = stats.norm.logpdf((values - self.mean) @ factor).sum(-1)
        return np.asarray(standard + np.log(np.diag(factor)).sum())

    def matched(self, values: ByReward[Floats]) -> Self:
        """With the mean and the covariance of draws (n, size)."""
        precision = np.linalg.inv(np.atleast_2d(np.cov(values.T)))
        return replace(self, mean=values.mean(0), precision=precision)

    def strengthened(self, factor: float) -> Self:
        """Worth `factor` times as many rewards."""
        return replace(self, precision=self.precision * factor)

    def by_pair(self, values: ByReward, pairs: int) -> Array:
        """(..., pairs) the mean reward that ρ gives each pair."""
        return _placed(values @ self.features, self.pairs, pairs)

    def variance_by_pair(self, pairs: int) -> Array:
        """(pairs,) the variance of each pair's mean reward."""
        return (self.by_pair(self.root, pairs) ** 2).sum(0)


type Family = Gaussian | Bernoulli | Linear
