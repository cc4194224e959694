"""Updates that people derive by hand, each right and with two subtle faults.

Each claim takes the model's arguments and the name of a fault, and is right without one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from scipy import stats
from scipy.special import softmax

import grl_ppl as grl

inv = np.linalg.inv


@dataclass(frozen=True)
class Derivation:
    """A model, its update, data for it, and the sites that each fault makes wrong."""

    model: Callable[..., None]
    claim: Callable[[str | None], Any]
    simulate: Callable[[np.random.Generator], Any]
    faults: dict[str, set[str]]
    check: Callable[..., Any] = grl.validate_update


def with_fault(function):
    """From a function with the keyword `fault` to a `Derivation`'s claim."""
    return lambda fault: partial(function, fault=fault)


def each_with_fault(**steps):
    """The same for the conditionals of a Gibbs sweep."""
    return lambda fault: {site: partial(step, fault=fault) for site, step in steps.items()}


def trials(k):
    """Beta-geometric: failures before the first success."""
    sample("k", dist.Geometric(sample("p", dist.Beta(1.5, 2.5))), obs=k)


def trials_update(k, fault=None):
    """As a SciPy distribution."""
    failures = k.sum() + len(k) * (fault == "trials for failures")
    return stats.beta(1.5 + len(k) - (fault == "exponent for shape"), 2.5 + failures)


def breakdowns(seen, weeks):
    """Gamma-Poisson with exposures."""
    sample("seen", dist.Poisson(sample("rate", dist.Gamma(2.0, 0.8)) * weeks), obs=seen)


def breakdowns_update(seen, weeks, fault=None):
    """As a SciPy distribution."""
    prior = 1 / 0.8 if fault == "prior scale for rate" else 0.8
    exposure = len(weeks) if fault == "n for exposure" else weeks.sum()
    return {"rate": stats.gamma(2 + seen.sum(), scale=1 / (prior + exposure))}


def exposed(rng):
    """Data for `breakdowns`."""
    weeks = rng.uniform(0.8, 1.2, 12)
    return rng.poisson(rng.gamma(2, 1.25) * weeks), weeks


ROWS = np.array([[2.0, 1, 0.5], [0.7, 3, 1], [1, 1.5, 4]])


def walk(path):
    """Dirichlet rows of a Markov chain."""
    rows = sample("rows", dist.Dirichlet(ROWS).to_event(1))
    sample("next", dist.Categorical(rows[path[:-1]]), obs=path[1:])


def walk_update(path, fault=None):
    """A batch of Dirichlets."""
    counts, following = np.zeros((3, 3)), np.roll(path, -1)
    n = len(path) + {"last move lost": -2, "wraps around": 0}.get(fault, -1)
    np.add.at(counts, (path[:n], following[:n]), 1)
    return {"rows": dist.Dirichlet(ROWS + counts)}


def gauge(y):
    """Normal-Normal."""
    sample("y", dist.Normal(sample("mu", dist.Normal(1.0, 3.0)), 0.9), obs=y)


class RunningMean:
    """One observation at a time."""

    def __init__(self, fault=None):
        self.mean, self.variance, self.fault = (
            1.0,
            3.0 if fault == "sd for variance" else 9.0,
            fault,
        )

    def update(self, y):
        """Kalman's form."""
        variance = self.variance * 0.81 / (self.variance + 0.81)
        used = variance if self.fault == "gain from new variance" else self.variance
        self.mean += used / (used + 0.81) * (y - self.mean)
        self.variance = variance

    def posterior(self):
        """The claim."""
        return {"mu": stats.norm(self.mean, self.variance**0.5)}


def normal_gamma(y):
    """An unknown mean and precision."""
    tau = sample("tau", dist.Gamma(2.0, 1.5))
    sample("y", dist.Normal(sample("mu", dist.Normal(0.5, (0.7 * tau) ** -0.5)), tau**-0.5), obs=y)


def normal_gamma_parameters(y, fault=None):
    """The mean, its weight, the shape and the rate."""
    n, k = len(y), 0.7 + len(y)
    squares = n * y.var(ddof=fault == "sample variance")
    rate = 1.5 + squares / 2 + 0.7 * n * (y.mean() - 0.5) ** 2 / (2 * k)
    return (0.7 * 0.5 + y.sum()) / k, n if fault == "prior weight lost" else k, 2 + n / 2, rate


def normal_gamma_guide(y, fault=None):
    """A guide, since the mean depends on the precision."""
    mean, k, shape, rate = normal_gamma_parameters(y, fault)
    sample("mu", dist.Normal(mean, (k * sample("tau", dist.Gamma(shape, rate))) ** -0.5))


def student_marginals(y, fault=None):
    """The two marginals of the same posterior."""
    mean, k, shape, rate = normal_gamma_parameters(y)
    df = len(y) - 1 if fault == "n - 1 degrees" else 2 * shape
    conditional = shape + (fault == "conditional shape") / 2
    mu = stats.t(df, mean, (rate / (shape * k)) ** 0.5)
    return {"mu": mu, "tau": dist.Gamma(conditional, rate)}


def readings(rng):
    """Data for the models of one mean."""
    return rng.normal(rng.normal(1, 2), rng.uniform(0.5, 2), 15)


WEIGHTS, PRECISION = np.array([0.5, -0.3, 0.2]), np.diag([0.5, 1.0, 2.0])


def regression(x, y):
    """Normal-Inverse-Gamma regression."""
    variance = sample("variance", dist.InverseGamma(3.0, 2.0))
    w = sample("w", dist.MultivariateNormal(WEIGHTS, variance * inv(PRECISION)))
    sample("y", dist.Normal(x @ w, variance**0.5), obs=y)


def regression_guide(x, y, fault=None):
    """A guide."""
    precision = PRECISION + x.T @ x
    mean = np.linalg.solve(precision, PRECISION @ WEIGHTS + x.T @ y)
    prior = 0 if fault == "prior mean's square lost" else WEIGHTS @ PRECISION @ WEIGHTS
    rate = 2 + (y @ y + prior - mean @ precision @ mean) / 2
    variance = sample("variance", dist.InverseGamma(3 + len(y) / 2, rate))
    covariance = inv(x.T @ x if fault == "least-squares covariance" else precision)
    sample("w", dist.MultivariateNormal(mean, variance * covariance))


def design(rng):
    """Data for `regression`."""
    x = np.column_stack([np.ones(25), rng.normal(size=(25, 2))])
    return {"x": x, "y": rng.normal(x @ rng.normal(size=3))}


CENTRE, SCATTER = np.array([0.3, -0.2]), np.array([[2.0, 0.4], [0.4, 1.0]])


def cloud(y):
    """Normal-Inverse-Wishart."""
    covariance = sample("covariance", dist.InverseWishart(5.0, SCATTER))
    mu = sample("mu", dist.MultivariateNormal(CENTRE, covariance / 0.6))
    sample("y", dist.MultivariateNormal(mu, covariance), obs=y)


def cloud_guide(y, fault=None):
    """A guide."""
    n, k, shift = len(y), 0.6 + len(y), y.mean(0) - CENTRE
    weight = 0.6 if fault == "weight of the shift" else 0.6 * n / k
    scatter = SCATTER + n * np.cov(y.T, ddof=0) + weight * np.outer(shift, shift)
    covariance = sample("covariance", dist.InverseWishart(5.0 + n, scatter))
    mean = y.mean(0) if fault == "mean not shrunk" else CENTRE + n / k * shift
    sample("mu", dist.MultivariateNormal(mean, covariance / k))


MOVE, SEEN = np.array([[1.0, 0.5], [0, 0.95]]), np.array([1.0, 0])
DRIFT, NOISE = np.array([[0.2, 0.05], [0.05, 0.1]]), 0.3


def tracking(y, vague):
    """A position and a velocity, of which the position is observed."""
    x = sample("x0", dist.Normal(np.zeros(2), vague**0.5).to_event(1))
    for t in range(len(y)):
        if t:
            x = sample(
                f"x{t}", dist.MultivariateNormal(MOVE @ x, scale_tril=np.linalg.cholesky(DRIFT))
            )
        sample(f"y{t}", dist.Normal(x[0], NOISE**0.5), obs=y[t])


def kalman(y, vague, fault=None):
    """The textbook filter's mean and covariance after each observation."""
    mean, covariance, filtered = np.zeros(2), vague * np.eye(2), []
    for t, seen in enumerate(y):
        if t:
            drift = np.diag(np.diag(DRIFT)) if fault == "diagonal drift" else DRIFT
            mean, covariance = MOVE @ mean, MOVE @ covariance @ MOVE.T + drift
        noise = NOISE**0.5 if fault == "sd for variance" else NOISE
        gain = covariance @ SEEN / (SEEN @ covariance @ SEEN + noise)
        mean = mean + gain * (seen - SEEN @ mean)
        covariance = (np.eye(2) - np.outer(gain, SEEN)) @ covariance
        filtered.append((mean, covariance))
    return filtered


def filter_claim(y, vague, fault=None):
    """The marginal of the last state."""
    return {f"x{len(y) - 1}": stats.multivariate_normal(*kalman(y, vague, fault)[-1])}


def smoother_claim(y, vague, fault=None):
    """Rauch, Tung and Striebel's marginals of every state."""
    filtered = kalman(y, vague)
    smoothed = [filtered[-1]]
    for t in reversed(range(len(y) - 1)):
        mean, covariance = filtered[t]
        predicted = MOVE @ covariance @ MOVE.T + DRIFT
        gain = np.linalg.solve(predicted, MOVE @ covariance).T
        later = filtered[t + 1] if fault == "filtered for smoothed" else smoothed[0]
        if fault != "covariance not smoothed":
            covariance = covariance + gain @ (smoothed[0][1] - predicted) @ gain.T
        smoothed.insert(0, (mean + gain @ (later[0] - MOVE @ mean), covariance))
    return {f"x{t}": stats.multivariate_normal(*both) for t, both in enumerate(smoothed)}


def track(rng, most=10):
    """Data for `tracking`, under a prior variance from 1 to 10 to the power `most`."""
    return rng.normal(size=5).cumsum(), 10 ** rng.uniform(0, most)


def kernel(x):
    """A squared-exponential covariance, with a nugget."""
    return np.e ** (-((x[:, None] - x) ** 2) / 2) + 1e-4 * np.eye(len(x))


def curve(x, y):
    """Gaussian-process regression."""
    sample("y", dist.Normal(sample("f", dist.MultivariateNormal(0.0, kernel(x))), 0.8), obs=y)


def curve_update(x, y, fault=None):
    """The function's values at the inputs."""
    prior, noise = kernel(x), (0.8 if fault == "sd for variance" else 0.64) * np.eye(len(x))
    gain = np.linalg.solve(prior + noise, prior).T
    covariance = prior - gain @ prior + 1e-4 * np.eye(len(x)) * (fault == "nugget added twice")
    return {"f": dist.MultivariateNormal(gain @ y, (covariance + covariance.T) / 2)}


def mixture(y):
    """Three Gaussians with one precision."""
    weights = sample("weights", dist.Dirichlet(np.array([2.0, 1, 1.5])))
    means = sample("means", dist.Normal(np.array([-2.0, 0, 2]), 1.5).to_event(1))
    tau = sample("tau", dist.Gamma(3.0, 2.0))
    with numpyro.plate("n", len(y)):
        sample("y", dist.Normal(means[sample("z", dist.Categorical(weights))], tau**-0.5), obs=y)


def labels_step(y, others, fault=None):
    """The conditional of z."""
    logits = -others["tau"] / 2 * (y[:, None] - others["means"]) ** 2
    return dist.Categorical(
        softmax(logits + np.log(others["weights"]) * (fault != "weights lost"), 1)
    )


def weights_step(y, others, fault=None):
    """The conditional of the weights."""
    return stats.dirichlet(np.array([2.0, 1, 1.5]) + np.bincount(others["z"], minlength=3))


def means_step(y, others, fault=None):
    """The conditional of the means."""
    n, total = (np.bincount(others["z"], weights, 3) for weights in (None, y))
    precision = 1 / 1.5**2 + others["tau"] * n
    mean = (np.array([-2.0, 0, 2]) / 1.5**2 + others["tau"] * total) / precision
    return dist.Normal(mean, precision**-0.5)


def precision_step(y, others, fault=None):
    """The conditional of tau."""
    shape = 3 + (len(y) - (fault == "n - 1 for n")) / 2
    return dist.Gamma(shape, 2 + np.square(y - others["means"][others["z"]]).sum() / 2)


START, SWITCH = np.array([0.6, 0.4]), np.array([[0.85, 0.15], [0.2, 0.8]])
LEVELS = np.array([-0.5, 1.0])


def hidden_chain(y):
    """A hidden Markov model."""
    chance = START
    for t in range(len(y)):
        z = sample(f"z{t}", dist.Categorical(chance))
        sample(f"y{t}", dist.Normal(jnp.asarray(LEVELS)[z], 1.0), obs=y[t])
        chance = jnp.asarray(SWITCH)[z]


def forward(y, start=START):
    """The filtered probabilities."""
    filtered = []
    for likelihood in stats.norm.pdf(y[:, None], LEVELS):
        filtered.append(start * likelihood / (start @ likelihood))
        start = filtered[-1] @ SWITCH
    return filtered


def backward_sampling(y, fault=None):
    """Forward filtering with backward sampling, as a guide."""
    filtered = forward(y, START @ SWITCH if fault == "a move before the start" else START)
    switch, weights = SWITCH.T if fault == "transposed" else SWITCH, 1
    for t in reversed(range(len(y))):
        z = sample(f"z{t}", dist.Categorical(logits=jnp.log(filtered[t] * weights)))
        weights = jnp.asarray(switch)[:, z]


def forward_backward(y, fault=None):
    """The marginal of each state."""
    filtered, message, claims = forward(y), np.ones(2), {}
    for t in reversed(range(len(y))):
        claims[f"z{t}"] = dist.Categorical(filtered[t] * message / (filtered[t] @ message))
        likelihood = stats.norm.pdf(y[t - (fault == "observation off by one")], LEVELS)
        message = (SWITCH.T if fault == "transposed" else SWITCH) @ (likelihood * message)
    return claims


def log_polya_gamma(omega, xp=np):
    """The log density of PG(1, 0), by Devroye's series on each side of 0.16."""
    n, x = np.arange(8), 4 * omega[..., None]
    half, small = n + 0.5, 4 * omega < 0.64
    exponents = xp.where(small[..., None], -2 * half**2 / x, -((half * np.pi) ** 2) * x / 2)
    series = ((-1.0) ** n * half * xp.exp(exponents - exponents[..., :1])).sum(-1)
    scale = xp.where(small, 1.5 * xp.log(2 / (4 * np.pi * omega)), 0)
    return xp.log(4 * np.pi * series) + exponents[..., 0] + scale


def logistic(x, y):
    """Logistic regression with Polson, Scott and Windle's (2013) auxiliary variables."""
    psi = x @ sample("beta", dist.Normal(np.zeros(2), 2.0).to_event(1))
    omega = sample("omega", dist.ImproperUniform(dist.constraints.positive, (), (len(y),)))
    numpyro.factor("y", log_polya_gamma(omega, jnp) + (y - 0.5) * psi - omega * psi**2 / 2)


def beta_step(x, y, others, fault=None):
    """Gaussian, given omega."""
    covariance = inv(x.T * others["omega"] @ x + np.eye(2) / 4)
    return stats.multivariate_normal(
        covariance @ x.T @ (y - 0.5 * (fault != "y for kappa")), covariance
    )


def omega_step(x, y, others, fault=None):
    """PG(1, psi), drawn as a sum of exponentials with the mean of its tail."""
    psi = x @ others["beta"] / (2 if fault == "half the tilt" else 1)
    rates = 2 * np.pi**2 * (np.arange(60) + 0.5) ** 2 + psi[:, None] ** 2 / 2
    tail = np.tanh(psi / 2) / (2 * psi) - (1 / rates).sum(1)

    def log_density(omega):
        return np.where(omega > 0, log_polya_gamma(omega) - omega * psi**2 / 2, -np.inf).sum()

    return grl.Density(log_density, lambda rng: rng.exponential(1 / rates).sum(1) + tail)


def upper_end(y):
    """Uniform-Pareto."""
    sample("y", dist.Uniform(0, sample("end", dist.Pareto(0.5, 2.0))), obs=y)


def upper_end_update(y, fault=None):
    """Its support depends on the data."""
    largest = max(0.5, y.max() * ((len(y) + 1) / len(y) if fault == "unbiased maximum" else 1))
    return {"end": dist.Pareto(largest, 2.0 + len(y) + (fault == "exponent for shape"))}


def change_point(y):
    """Poisson counts whose rate changes once."""
    rates = sample("rates", dist.Gamma(np.full(2, 2.0), 0.5).to_event(1))
    k = sample("k", dist.Categorical(np.full(len(y), 1 / len(y))))
    sample("y", dist.Poisson(jnp.where(np.arange(len(y)) <= k, rates[0], rates[1])), obs=y)


def point_step(y, others, fault=None):
    """The conditional of the last step at the first rate."""
    gain = np.subtract(*stats.poisson.logpmf(y, others["rates"][:, None]))
    return dist.Categorical(logits=gain.cumsum() - gain * (fault == "point off by one"))


def rates_step(y, others, fault=None):
    """The conditional of both rates."""
    n = others["k"] + 1
    lengths = np.array([n, len(y) - n + (fault == "length off by one")])
    return dist.Gamma(2.0 + np.array([y[:n].sum(), y[n:].sum()]), 0.5 + lengths)


def game(means, sds):
    """TrueSkill: the first of two players wins, and performances have the sd 25/6."""
    skills = sample("skills", dist.Normal(means, sds).to_event(1))
    sample("win", dist.Bernoulli(dist.Normal(0, 2**0.5 * 25 / 6).cdf(skills[0] - skills[1])), obs=1)


def trueskill(means, sds, fault=None):
    """Herbrich, Minka and Graepel's (2006) matched moments."""
    c = np.sqrt((1 if fault == "one performance noise" else 2) * (25 / 6) ** 2 + sds @ sds)
    t = (means[0] - means[1]) / c
    v = stats.norm.pdf(t) / stats.norm.cdf(t)
    w = v * (v + t * (fault != "v² for v(v + t)"))
    mean = means + np.array([1, -1]) * sds**2 / c * v
    return {"skills": dist.Normal(mean, sds * np.sqrt(1 - sds**2 / c**2 * w))}


marginals, conditionals = partial(grl.validate_update, marginals=True), grl.validate_conditionals
STATES, LABELS = {f"x{t}" for t in range(4)}, {f"z{t}" for t in range(5)}

DERIVATIONS = {
    "Beta-geometric": Derivation(
        trials,
        with_fault(trials_update),
        lambda rng: rng.geometric(rng.uniform(0.1, 0.7), 20) - 1,
        {"trials for failures": {"p"}, "exponent for shape": {"p"}},
    ),
    "Gamma-Poisson": Derivation(
        breakdowns,
        with_fault(breakdowns_update),
        exposed,
        {"prior scale for rate": {"rate"}, "n for exposure": {"rate"}},
    ),
    "Dirichlet rows": Derivation(
        walk,
        with_fault(walk_update),
        lambda rng: rng.integers(3, size=200),
        {"last move lost": {"rows"}, "wraps around": {"rows"}},
    ),
    "running mean": Derivation(
        gauge, RunningMean, readings, {"sd for variance": {"mu"}, "gain from new variance": {"mu"}}
    ),
    "Uniform-Pareto": Derivation(
        upper_end,
        with_fault(upper_end_update),
        lambda rng: rng.uniform(0, rng.uniform(1, 5), 20),
        {"unbiased maximum": {"end"}, "exponent for shape": {"end"}},
    ),
    "Normal-Gamma": Derivation(
        normal_gamma,
        with_fault(normal_gamma_guide),
        readings,
        {"sample variance": {"tau"}, "prior weight lost": {"mu"}},
    ),
    "its marginals": Derivation(
        normal_gamma,
        with_fault(student_marginals),
        readings,
        {"n - 1 degrees": {"mu"}, "conditional shape": {"tau"}},
        marginals,
    ),
    "Normal-Inverse-Gamma regression": Derivation(
        regression,
        with_fault(regression_guide),
        design,
        {"prior mean's square lost": {"variance"}, "least-squares covariance": {"w"}},
    ),
    "Normal-Inverse-Wishart": Derivation(
        cloud,
        with_fault(cloud_guide),
        lambda rng: rng.multivariate_normal(rng.normal(size=2), SCATTER, 12),
        {"weight of the shift": {"covariance"}, "mean not shrunk": {"mu"}},
    ),
    "Kalman filter": Derivation(
        tracking,
        with_fault(filter_claim),
        track,
        {"diagonal drift": {"x4"}, "sd for variance": {"x4"}},
        marginals,
    ),
    "Kalman smoother": Derivation(
        tracking,
        with_fault(smoother_claim),
        partial(track, most=8),
        {"filtered for smoothed": STATES - {"x3"}, "covariance not smoothed": STATES},
        marginals,
    ),
    "GP regression": Derivation(
        curve,
        with_fault(curve_update),
        lambda rng: (x := rng.uniform(0, 6, 12), rng.normal(np.sin(x), 0.8)),
        {"sd for variance": {"f"}, "nugget added twice": {"f"}},
    ),
    "a mixture's Gibbs sweep": Derivation(
        mixture,
        each_with_fault(z=labels_step, weights=weights_step, means=means_step, tau=precision_step),
        lambda rng: rng.normal(rng.choice([-2, 0, 2], 12)),
        {"weights lost": {"z"}, "n - 1 for n": {"tau"}},
        conditionals,
    ),
    "a change point's Gibbs sweep": Derivation(
        change_point,
        each_with_fault(k=point_step, rates=rates_step),
        lambda rng: rng.poisson(np.repeat(rng.gamma(2, 2, 2), 8)),
        {"point off by one": {"k"}, "length off by one": {"rates"}},
        conditionals,
    ),
    "Pólya-Gamma": Derivation(
        logistic,
        each_with_fault(beta=beta_step, omega=omega_step),
        lambda rng: (rng.normal(size=(6, 2)), rng.integers(2, size=6)),
        {"y for kappa": {"beta"}, "half the tilt": {"omega"}},
        conditionals,
    ),
    "forward filtering, backward sampling": Derivation(
        hidden_chain,
        with_fault(backward_sampling),
        lambda rng: rng.normal(rng.choice(LEVELS, 5)),
        {"a move before the start": LABELS, "transposed": LABELS - {"z4"}},
    ),
    "forward-backward": Derivation(
        hidden_chain,
        with_fault(forward_backward),
        lambda rng: rng.normal(rng.choice(LEVELS, 5)),
        {"observation off by one": LABELS - {"z4"}, "transposed": LABELS - {"z4"}},
        marginals,
    ),
    "TrueSkill": Derivation(
        game,
        with_fault(trueskill),
        lambda rng: (rng.normal(25, 5, 2), rng.uniform(2, 25 / 3, 2)),
        {"one performance noise": {"skills"}, "v² for v(v + t)": {"skills"}},
        grl.validate_moments,
    ),
}
