"""Draws of NumPyro's distributions, and points inside their supports.

The common families are drawn by NumPy, since compiling JAX's samplers takes seconds.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from scipy.special import expit, softmax

from grl_ppl.arrays import Array, Floats, Ints, jax_key
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.validation.subject import base_distribution, boxed, quick_jit

type Shape = tuple[int, ...]
type Rng = np.random.Generator


def _log_gamma(rng: Rng, concentration: Array, shape: Shape) -> Floats:
    """In logs, where small concentrations do not underflow."""
    alpha = np.asarray(concentration, float)
    logs: Floats = np.log(rng.gamma(alpha + 1, size=shape)) - rng.exponential(size=shape) / alpha
    return logs


def _gamma(d: Any, rng: Rng, shape: Shape) -> Array:
    return np.exp(np.maximum(_log_gamma(rng, d.concentration, shape), -690)) / np.asarray(d.rate)


def _categorical(logits: Array, rng: Rng, shape: Shape) -> Array:
    return np.argmax(np.asarray(logits) + rng.gumbel(size=(*shape, logits.shape[-1])), -1)


_SAMPLERS: dict[type, Callable[[Any, Rng, Shape], Array]] = {
    dist.Normal: lambda d, rng, s: rng.normal(d.loc, d.scale, s),
    dist.HalfNormal: lambda d, rng, s: np.abs(rng.normal(0, d.scale, s)),
    dist.LogNormal: lambda d, rng, s: rng.lognormal(d.loc, d.scale, s),
    dist.StudentT: lambda d, rng, s: (
        np.asarray(d.loc) + np.asarray(d.scale) * rng.standard_t(d.df, s)
    ),
    dist.MultivariateNormal: lambda d, rng, s: (
        np.asarray(d.loc) + np.matvec(np.asarray(d.scale_tril), rng.normal(size=s))
    ),
    dist.Gamma: _gamma,
    dist.Exponential: lambda d, rng, s: rng.exponential(size=s) / np.asarray(d.rate),
    dist.InverseGamma: lambda d, rng, s: 1 / _gamma(d, rng, s),
    dist.Beta: lambda d, rng, s: expit(
        _log_gamma(rng, d.concentration1, s) - _log_gamma(rng, d.concentration0, s)
    ),
    dist.Dirichlet: lambda d, rng, s: softmax(_log_gamma(rng, d.concentration, s), -1),
    dist.BernoulliProbs: lambda d, rng, s: (rng.random(s) < np.asarray(d.probs)).astype(int),
    dist.CategoricalProbs: lambda d, rng, s: _categorical(np.log(np.asarray(d.probs)), rng, s),
    dist.CategoricalLogits: lambda d, rng, s: _categorical(d.logits, rng, s),
}

_sample = quick_jit(lambda box, key, shape: box.content.sample(key, shape), static_argnums=2)
_sample_many = jax.jit(lambda box, key, shape: box.content.sample(key, shape), static_argnums=2)
_constrain = quick_jit(lambda box, free: biject_to(box.content)(free))


def variates(distribution: Any, rng: Rng, leading: Shape = ()) -> Array:
    """Independent draws, of shape (*leading, *distribution.shape())."""
    base, shape = base_distribution(distribution), leading + distribution.shape()
    if isinstance(distribution, DirichletMixture):
        logs = distribution.mixture.log_draws(rng, int(np.prod(leading)))
        return np.reshape(distribution.chart.from_logs(logs), shape)
    if type(base) in _SAMPLERS:
        with np.errstate(all="ignore"):
            return np.asarray(_SAMPLERS[type(base)](base, rng, shape))
    sample, key = _sample_many if np.prod(leading) > 1000 else _sample, jax_key(rng)
    return np.asarray(boxed(distribution, lambda box: sample(box, key, leading))[1])


def base_support(support: Any) -> Any:
    """A support without the wrappers that only group its entries."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def is_real(support: Any) -> bool:
    """Whether every real array of the right shape is inside."""
    return isinstance(base_support(support), type(constraints.real))


def finite_values(support: Any) -> Ints | None:
    """All the values that an entry can take, if there are at most a few thousand."""
    support = base_support(support)
    if isinstance(support, type(constraints.boolean)):
        return np.arange(2)
    if isinstance(support, constraints.integer_interval):
        least, most = int(np.min(support.lower_bound)), int(np.max(support.upper_bound))
        return np.arange(least, most + 1) if most - least < 4096 else None
    return None


def constrained(support: Any, free: Array) -> Floats:
    """The values at unconstrained coordinates, by NumPyro's bijection."""
    if is_real(support):
        return np.asarray(free)
    return np.asarray(boxed(support, lambda box: _constrain(box, free))[1])


def interior(distribution: Any, rng: Rng, leading: Shape = ()) -> Array:
    """Values well inside the support, wherever the mass is."""
    support, shape = distribution.support, leading + distribution.shape()
    if not support.is_discrete:
        return constrained(support, rng.uniform(-1, 1, biject_to(support).inverse_shape(shape)))
    values = finite_values(support)
    return variates(distribution, rng, leading) if values is None else rng.choice(values, shape)
