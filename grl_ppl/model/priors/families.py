"""Unknown rewards: three conjugate families, each closed under its update.

K parameters ρ add to the known rewards, pair by pair. A pair's parameter is the mean of a Gaussian
or of a Bernoulli reward; the weights of features are shared by many pairs. The updates are the
textbook ones (Gelman et al. 2013, "Bayesian Data Analysis", chapters 2, 3 and 14), and work on
NumPy and JAX arrays. Pairs are numbered flat, as state · A + action.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np
from scipy import special, stats

from grl_ppl.arrays import Array, Floats, namespace


class Tally(NamedTuple):
    """The rewards seen in each pair, less their known part. Every field is (S · A,)."""

    seen: Array
    mean: Array
    squares: Array
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, pairs: int, pair: Array, reward: Floats, times: Floats) -> Self:
        """Of rewards (n,), each seen some number of `times` in its `pair`."""
        seen = np.bincount(pair, times, pairs) + 0.0
        mean = np.bincount(pair, times * reward, pairs) / np.maximum(seen, 1)
        return cls(seen, mean, np.bincount(pair, times * (reward - mean[pair]) ** 2, pairs) + 0.0)

    def merged(self, other: "Tally") -> "Tally":
        """Of both sets of rewards, without cancellation (Chan, Golub and LeVeque 1979)."""
        seen, gap = self.seen + other.seen, other.mean - self.mean
        share = other.seen / namespace(seen).maximum(seen, 1)
        between = self.seen * share * gap**2
        return Tally(seen, self.mean + share * gap, self.squares + other.squares + between)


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
    def std(self) -> Array:
        """Of ρ."""

    def by_pair(self, values: Array, pairs: int) -> Array:
        """(..., size) -> (..., pairs)."""
        return _placed(values, self.pairs, pairs)

    def variance_by_pair(self, pairs: int) -> Array:
        """(pairs,) of the mean reward."""
        return self.by_pair(self.std**2, pairs)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gaussian(_OnePerPair):
    """Pairs that pay N(ρ, σ²). Every field is (n,).

    With infinite `dof`, σ is `noise` and ρ ~ N(mean, sd²). Otherwise the prior is normal-gamma:
    1/σ² ~ Gamma(dof/2, dof · noise²/2), and ρ | σ ~ N(mean, (sd · σ/noise)²).
    """

    pairs: Array
    mean: Array
    sd: Array
    noise: Array
    """Infinite where none was given, so that no reward can be learned from."""
    dof: Array

    def _news(self, tally: Tally) -> tuple[Array, Array, Array, Array]:
        """n, the data's weight against the prior's, their gap, and their squared surprise."""
        seen, mean, squares = (each[self.pairs] for each in tally)
        gain, gap = seen * (self.sd / self.noise) ** 2, mean - self.mean
        return seen, gain, gap, (squares + seen * gap**2 / (1 + gain)) / self.noise**2

    def update(self, tally: Tally) -> Self:
        """The posterior."""
        seen, gain, gap, surprise = self._news(tally)
        growth = ((1 + surprise / self.dof) / (1 + seen / self.dof)) ** 0.5
        mean, sd = self.mean + gap * gain / (1 + gain), self.sd * growth / (1 + gain) ** 0.5
        return replace(self, mean=mean, sd=sd, noise=self.noise * growth, dof=self.dof + seen)

    def log_evidence(self, tally: Tally) -> float:
        """The log density of the rewards, in the order that they came."""
        seen, gain, _, surprise = self._news(tally)
        half = np.where(np.isinf(self.dof), 1, self.dof) / 2
        gammas = special.gammaln(half + seen / 2) - special.gammaln(half) - seen / 2 * np.log(half)
        student = gammas - (half + seen / 2) * np.log1p(surprise / (2 * half))
        scale = special.xlogy(seen, 2 * np.pi * self.noise**2) + np.log1p(gain)
        return float((np.where(np.isinf(self.dof), -surprise / 2, student) - scale / 2).sum())

    @property
    def std(self) -> Array:
        """Of ρ, which is Student's t where the variance is unknown."""
        return self.sd / (1 - 2 / self.dof) ** 0.5

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(n, size)."""
        z, wide = rng.standard_normal((n, len(self.mean))), np.isfinite(self.dof)
        z[:, wide] /= np.sqrt(rng.chisquare(self.dof[wide], (n, wide.sum())) / self.dof[wide])
        return np.asarray(self.mean + self.sd * z)

    def log_density(self, values: Floats) -> Floats:
        """(n, size) -> (n,)."""
        return np.asarray(stats.t.logpdf(values, self.dof, self.mean, self.sd).sum(-1))

    def matched(self, values: Floats) -> Self:
        """With the means and the variances of draws (n, size)."""
        return replace(self, mean=values.mean(0), sd=self.sd * values.std(0) / self.std)

    def strengthened(self, factor: float) -> Self:
        """With the mean's prior worth `factor` times as many rewards."""
        return replace(self, sd=self.sd / factor**0.5)

    def noise_given(self, rng: np.random.Generator, values: Floats) -> Floats:
        """(n, size) a draw of σ for each draw of ρ."""
        wide, growth = np.isfinite(self.dof), np.ones(values.shape)
        dof, z = self.dof[wide], ((values - self.mean) / self.sd)[:, wide]
        growth[:, wide] = np.sqrt((dof + z**2) / rng.chisquare(dof + 1, z.shape))
        return np.asarray(self.noise * growth)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Bernoulli(_OnePerPair):
    """Pairs that pay 1 with probability ρ ~ Beta(ones, zeros), and otherwise 0."""

    pairs: Array
    ones: Array
    zeros: Array

    def update(self, tally: Tally) -> Self:
        """The posterior."""
        seen = tally.seen[self.pairs]
        ones = (seen * tally.mean[self.pairs]).round()
        return replace(self, ones=self.ones + ones, zeros=self.zeros + (seen - ones))

    def log_evidence(self, tally: Tally) -> float:
        """The log probability of the rewards, in the order that they came."""
        after, before = (special.betaln(b.ones, b.zeros) for b in (self.update(tally), self))
        return float((after - before).sum())

    @property
    def mean(self) -> Array:
        """Of ρ."""
        return self.ones / (self.ones + self.zeros)

    @property
    def std(self) -> Array:
        """Of ρ."""
        total = self.ones + self.zeros
        return (self.ones * self.zeros / (total + 1)) ** 0.5 / total

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(n, size)."""
        return rng.beta(self.ones, self.zeros, (n, len(self.ones)))

    def log_density(self, values: Floats) -> Floats:
        """(n, size) -> (n,)."""
        inside = np.clip(values, 1e-300, 1 - 1e-16)
        return np.asarray(stats.beta.logpdf(inside, self.ones, self.zeros).sum(-1))

    def matched(self, values: Floats) -> Self:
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
    mean: Array
    precision: Array
    noise: Array
    """One number; infinite if none was given."""

    def update(self, tally: Tally) -> Self:
        """The posterior."""
        weighted = self.features * tally.seen[self.pairs] / self.noise**2
        precision = self.precision + weighted @ self.features.T
        pull = weighted @ (tally.mean[self.pairs] - self.mean @ self.features)
        shift = namespace(precision).linalg.solve(precision, pull)
        return replace(self, mean=self.mean + shift, precision=precision)

    def log_evidence(self, tally: Tally) -> float:
        """Likelihood · prior / posterior, which is the same at every ρ."""
        after, (seen, mean, squares) = self.update(tally), (each[self.pairs] for each in tally)
        surprise = (squares + seen * (mean - after.mean @ self.features) ** 2) / self.noise**2
        likelihood = -(surprise + special.xlogy(seen, 2 * np.pi * self.noise**2)).sum() / 2
        return float(likelihood + self.log_density(after.mean) - after.log_density(after.mean))

    @property
    def root(self) -> Array:
        """(size, size) R such that z @ R has ρ's covariance, for a standard normal z."""
        linalg = namespace(self.precision).linalg
        return linalg.inv(linalg.cholesky(self.precision))

    @property
    def std(self) -> Array:
        """Of ρ."""
        return (self.root**2).sum(0) ** 0.5

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(n, size)."""
        return np.asarray(self.mean + rng.standard_normal((n, len(self.mean))) @ self.root)

    def log_density(self, values: Floats) -> Floats:
        """(n, size) -> (n,)."""
        factor = np.linalg.cholesky(self.precision)
        standard = stats.norm.logpdf((values - self.mean) @ factor).sum(-1)
        return np.asarray(standard + np.log(np.diag(factor)).sum())

    def matched(self, values: Floats) -> Self:
        """With the mean and the covariance of draws (n, size)."""
        precision = np.linalg.inv(np.atleast_2d(np.cov(values.T)))
        return replace(self, mean=values.mean(0), precision=precision)

    def strengthened(self, factor: float) -> Self:
        """Worth `factor` times as many rewards."""
        return replace(self, precision=self.precision * factor)

    def by_pair(self, values: Array, pairs: int) -> Array:
        """(..., size) -> (..., pairs)."""
        return _placed(values @ self.features, self.pairs, pairs)

    def variance_by_pair(self, pairs: int) -> Array:
        """(pairs,) of the mean reward."""
        return (self.by_pair(self.root, pairs) ** 2).sum(0)


type Family = Gaussian | Bernoulli | Linear
