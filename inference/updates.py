"""Conjugate models with right closed forms, and with the mistakes that people make in them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln, softmax


class Case(NamedTuple):
    """The arguments of `validate_update`, with the data drawn from a random generator."""

    model: Callable[[Any], None]
    closed_form: Callable[[Any], dict[str, Any]]
    simulate: Callable[[np.random.Generator], Any]


def coin(y):
    """Beta-Bernoulli."""
    numpyro.sample("y", dist.Bernoulli(numpyro.sample("p", dist.Beta(2.0, 3.0))), obs=y)


def flips(rng):
    """Data for `coin`."""
    return rng.binomial(1, rng.beta(2, 3), 25)


def arrivals(y):
    """Gamma-Poisson."""
    numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(0.5, 0.2))), obs=y)


def arrival_counts(rng):
    """Data for `arrivals`."""
    return rng.poisson(rng.gamma(0.5, 5), 12)


def gauge(y):
    """Normal-Normal."""
    numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal(3.0, 2.0)), 1.5), obs=y)


def readings(rng):
    """Data for `gauge`."""
    return rng.normal(rng.normal(3, 2), 1.5, 10)


def gauge_update(y, prior_mean=3.0, power=0.5):
    """Right with the default arguments."""
    precision = 1 / 2.0**2 + len(y) / 1.5**2
    mean = (prior_mean / 2.0**2 + y.sum() / 1.5**2) / precision
    return {"mu": dist.Normal(mean, precision**-power)}


def rows(alpha, weights):
    """Dirichlet rows (components, states, next states): one product, or a mixture of them."""
    if len(alpha) == 1:
        return dist.Dirichlet(alpha[0]).to_event(1)
    return dist.MixtureSameFamily(dist.Categorical(weights), dist.Dirichlet(alpha).to_event(1))


def chain(data):
    """A Markov chain's transitions, under any prior that `rows` makes."""
    theta = numpyro.sample("theta", rows(data["alpha"], data["weights"]))
    numpyro.sample("next", dist.Categorical(theta[data["state"]]), obs=data["next"])


def transitions(alpha, weights, size, rng):
    """Data for `chain`, with the prior in it."""
    theta = [rng.dirichlet(row) for row in alpha[rng.choice(len(alpha), p=weights)]]
    state = rng.integers(len(theta), size=size)
    following = np.array([rng.choice(len(theta[s]), p=theta[s]) for s in state])
    return {"alpha": alpha, "weights": np.array(weights), "state": state, "next": following}


def tally(data, kept=slice(None)):
    """Counts by state and next state."""
    counts = np.zeros(data["alpha"].shape[1:])
    np.add.at(counts, (data["state"][kept], data["next"][kept]), 1)
    return counts


def log_beta(alpha):
    """Of each component: a product over its rows."""
    return (gammaln(alpha).sum(-1) - gammaln(alpha.sum(-1))).sum(-1)


def log_beta_as_printed(alpha):
    """Eq. 4.5 of the thesis, with one Gamma function below the line for all the rows."""
    return gammaln(alpha).sum((-2, -1)) - gammaln((alpha - 1).sum((-2, -1)) + 1)


def chain_update(data, count=tally, normaliser=log_beta, normalise=softmax):
    """Right with the default arguments."""
    alpha = data["alpha"] + count(data)
    gain = normaliser(alpha) - normaliser(data["alpha"])
    return {"theta": rows(alpha, normalise(np.log(data["weights"]) + gain))}


PLAIN = np.array([[[2.0, 3, 4], [5, 2, 2], [3, 3, 6]]])
OVERLAPPING = np.array(
    [[[4.0, 2, 2, 1], [1, 3, 2, 2]], [[2, 2, 1, 2], [6, 5, 7, 3]], [[1, 1, 1, 1]] * 2]
)
# The second row tells the components apart and is never observed, so both stay in the posterior.
SEPARATED = np.array(
    [[[2.0, 3, 4, 1], [90, 4, 3, 3]], [[3, 2, 2, 3], [3, 3, 4, 90]], [[2, 2, 2, 2], [3, 90, 3, 4]]]
)


def separated(rng):
    """Observations of the first row only."""
    data = transitions(SEPARATED[:, :1], [0.5, 0.3, 0.2], 10, rng)
    return data | {"alpha": SEPARATED}


plain = partial(transitions, PLAIN, [1.0], 100)
sparse = partial(transitions, np.full((1, 2, 5), 0.03), [1.0], 20)
overlapping = partial(transitions, OVERLAPPING, [0.5, 0.3, 0.2], 20)


def faulty(simulate, **fault):
    """The chain's update, with one part replaced."""
    return Case(chain, partial(chain_update, **fault), simulate)


RIGHT = {
    "Beta-Bernoulli": Case(
        coin, lambda y: {"p": dist.Beta(2.0 + y.sum(), 3.0 + (1 - y).sum())}, flips
    ),
    "Gamma-Poisson": Case(
        arrivals, lambda y: {"rate": dist.Gamma(0.5 + y.sum(), 0.2 + len(y))}, arrival_counts
    ),
    "Normal-Normal": Case(gauge, gauge_update, readings),
    "Dirichlet at α = 0.03": Case(chain, chain_update, sparse),
    "overlapping mixture": Case(chain, chain_update, overlapping),
    "well-separated mixture": Case(chain, chain_update, separated),
}

FAULTS = {
    "mixture weights not updated": faulty(overlapping, normaliser=lambda alpha: 0.0),
    "weights not renormalised": faulty(overlapping, normalise=np.exp),
    "the thesis's Eq. 4.5 as printed": faulty(overlapping, normaliser=log_beta_as_printed),
    "Beta(α + y, β + y)": Case(
        coin, lambda y: {"p": dist.Beta(2.0 + y.sum(), 3.0 + y.sum())}, flips
    ),
    "exponents taken for concentrations": faulty(plain, count=lambda data: tally(data) - 1),
    "state and next state swapped": faulty(plain, count=lambda data: tally(data).T),
    "counts added twice": faulty(plain, count=lambda data: 2 * tally(data)),
    "one observation in fifty dropped": faulty(
        plain, count=partial(tally, kept=np.arange(100) % 50 > 0)
    ),
    "prior replaced by a flat one": faulty(plain, count=lambda data: tally(data) + 1 - PLAIN),
    "Gamma rate raised by 1, not by n": Case(
        arrivals, lambda y: {"rate": dist.Gamma(0.5 + y.sum(), 1.2)}, arrival_counts
    ),
    "variance given as the scale": Case(gauge, partial(gauge_update, power=1), readings),
    "prior mean taken as 0": Case(gauge, partial(gauge_update, prior_mean=0.0), readings),
}
