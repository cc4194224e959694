"""Other packages' updates, checked as they are.

Run: uv run --with conjugate-models --with mabwiser==2.7.4 --with dynamax \
    python -m benchmarks.peer_updates [conjugate-models | mabwiser | dynamax]

Each model is written from the package's documentation, and each claim is the package's own result.
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln, i0
from numpyro import sample
from scipy import stats

import grl_ppl as grl
from inference.derivations import CENTRE, DRIFT, MOVE, NOISE, SCATTER, SEEN, tracking

POSITIVE = dist.constraints.positive


def one_site(prior, likelihood):
    """A model with the one unknown `t`."""
    return lambda y: sample("y", likelihood(sample("t", prior)), obs=y)


def two_sites(first, second, likelihood):
    """A model with the unknowns `s`, and `m` given `s`."""

    def model(y):
        s = sample("s", first)
        sample("y", likelihood(sample("m", second(s)), s), obs=y)

    return model


def guide(first, second):
    """The posterior of the same two."""
    sample("m", second(sample("s", first)))


def by_kernel(log_prior, likelihood, size=()):
    """A model whose prior on positive `t` is known up to a constant."""

    def model(y):
        t = sample("t", dist.ImproperUniform(POSITIVE, (), size))
        numpyro.factor("prior", log_prior(t))
        sample("y", likelihood(t), obs=y)

    return model


def kernel_claim(log_density, size=()):
    """The package gives these no sampler, so test points come from a broad distribution."""
    return grl.Density(
        lambda t: log_density(t) if np.all(t > 0) else -np.inf, lambda rng: rng.gamma(4, 0.5, size)
    )


def conjugate_cases(rng):
    """Name, model, closed form and data, for every update of `conjugate.models`."""
    from conjugate import distributions as d
    from conjugate import models as m

    counts, reals, sizes = rng.poisson(3, 9), rng.normal(1, 2, 9), rng.gamma(3, 0.7, 9)
    angles, shares, x = rng.vonmises(1, 2, 9), rng.beta(2, 3, 9), rng.normal(size=(9, 2))
    points, n, inv = rng.normal(size=(9, 2)), 9, np.linalg.inv
    beta, gamma, inverse = dist.Beta(2, 3), dist.Gamma(2, 3), dist.InverseGamma(2, 3)
    normal, vector = dist.Normal(1, 2), dist.MultivariateNormal(CENTRE, SCATTER)
    alpha, wishart = np.array([1.0, 2, 3]), dist.InverseWishart(5.0, SCATTER)
    b, g, ig = {"prior": d.Beta(2, 3)}, {"prior": d.Gamma(2, 3)}, {"prior": d.InverseGamma(2, 3)}
    nm, mv = {"prior": d.Normal(1, 2)}, {"prior": d.MultivariateNormal(CENTRE, SCATTER)}
    di, noise = {"prior": d.Dirichlet(alpha)}, np.array([[1.0, -0.3], [-0.3, 0.5]])

    def sums(y):
        return {"x_total": y.sum(), "n": n}

    def squares(y):
        return sums(y) | {"x2_total": y @ y}

    def case(function, prior, likelihood, y, /, **arguments):
        return (
            function.__name__,
            one_site(prior, likelihood),
            lambda _: function(**arguments).dist,
            y,
        )

    yield case(m.binomial_beta, beta, partial(dist.Binomial, 20), 7, n=20, x=7, **b)
    yield case(m.bernoulli_beta, beta, dist.Bernoulli, 1, x=1, **b)
    failures = lambda t: dist.NegativeBinomialProbs(4, 1 - t)  # noqa: E731
    yield case(m.negative_binomial_beta, beta, failures, counts, r=4, n=n, x=counts.sum(), **b)
    yield case(m.geometric_beta, beta, dist.Geometric, counts, **sums(counts + 1), **b)
    one, many = np.array([0, 1, 0]), np.array([3, 0, 4])
    rows = dist.Dirichlet(alpha)
    yield case(m.categorical_dirichlet, rows, dist.Categorical, 1, x=one, **di)
    yield case(m.multinomial_dirichlet, rows, partial(dist.Multinomial, 7), many, x=many, **di)
    yield case(m.poisson_gamma, gamma, dist.Poisson, counts, **sums(counts), **g)
    yield case(m.exponential_gamma, gamma, dist.Exponential, sizes, **sums(sizes), **g)
    shape = {"alpha": 1.5} | g
    yield case(m.gamma_known_shape, gamma, partial(dist.Gamma, 1.5), sizes, **sums(sizes), **shape)
    reciprocal = {"reciprocal_x_total": (1 / sizes).sum(), "n": n} | shape
    yield case(
        m.inverse_gamma_known_rate, gamma, partial(dist.InverseGamma, 1.5), sizes, **reciprocal
    )
    around, given = partial(dist.Normal, scale=0.5), sums(reals) | nm
    yield case(m.normal_known_variance, normal, around, reals, var=0.25, **given)
    yield case(m.normal_known_precision, normal, around, reals, precision=4, **given)
    spread = lambda t: dist.Normal(0.3, t**0.5)  # noqa: E731
    yield case(m.normal_known_mean, inverse, spread, reals, mu=0.3, **squares(reals), **ig)
    largest = {"x_max": sizes.max(), "n": n, "prior": d.Pareto(x_m=0.5, alpha=2)}
    yield case(m.uniform_pareto, dist.Pareto(0.5, 2.0), partial(dist.Uniform, 0), sizes, **largest)
    logs = {"n": n, "ln_x_total": np.log(sizes + 0.5).sum(), "x_m": 0.5} | g
    yield case(m.pareto_gamma, gamma, partial(dist.Pareto, 0.5), sizes + 0.5, **logs)
    weibull = lambda t: dist.Weibull(t ** (1 / 1.5), 1.5)  # noqa: E731
    powers = {"n": n, "x_beta_total": (sizes**1.5).sum()} | ig
    yield case(m.weibull_inverse_gamma_known_shape, inverse, weibull, sizes, **powers)
    around, given = partial(dist.MultivariateNormal, covariance_matrix=noise), mv | {"n": n}
    given |= {"x_bar": points.mean(0)}
    yield case(m.multivariate_normal_known_covariance, vector, around, points, cov=noise, **given)
    given |= {"precision": inv(noise)}
    yield case(m.multivariate_normal_known_precision, vector, around, points, **given)
    given = {"X": points, "mu": CENTRE, "prior": d.InverseWishart(5, SCATTER)}
    spread = partial(dist.MultivariateNormal, CENTRE)
    yield case(m.multivariate_normal_known_mean, wishart, spread, points, **given)

    def urn(drawn):
        k = sample("t", dist.BetaBinomial(2.0, 3.0, 30))
        log_choose = lambda a, c: gammaln(a + 1.0) - gammaln(c + 1.0) - gammaln(a - c + 1.0)  # noqa: E731
        ways = log_choose(k, drawn) + log_choose(30 - k, 10 - drawn)
        numpyro.factor("y", jnp.where((k >= drawn) & (30 - k >= 10 - drawn), ways, -jnp.inf))

    found = m.hypergeometric_beta_binomial(x_total=4, n=10, prior=d.BetaBinomial(30, 2, 3))
    yield "hypergeometric_beta_binomial", urn, lambda _: found.dist, 4

    def scalars(p):
        guide(dist.InverseGamma(p.alpha, p.beta), lambda s: dist.Normal(p.mu, (s / p.nu) ** 0.5))

    mean, nig = lambda s: dist.Normal(1, (s / 0.7) ** 0.5), d.NormalInverseGamma(1, 2, 3, nu=0.7)
    model = two_sites(inverse, mean, lambda m, s: dist.Normal(m, s**0.5))
    yield "normal", model, lambda y: scalars(m.normal(**squares(y), prior=nig)), reals
    logs = {"ln_x_total": np.log(sizes).sum(), "ln_x2_total": (np.log(sizes) ** 2).sum(), "n": n}
    model = two_sites(inverse, mean, lambda m, s: dist.LogNormal(m, s**0.5))
    yield "log_normal", model, lambda _: scalars(m.log_normal(**logs, prior=nig)), sizes

    def regression(y):
        p = m.linear_regression(X=x, y=y, prior=d.NormalInverseGamma(CENTRE, 2, 3, SCATTER))
        weights = lambda s: dist.MultivariateNormal(p.mu, s * p.delta_inverse)  # noqa: E731
        guide(dist.InverseGamma(p.alpha, p.beta), weights)

    def cloud(y):
        p = m.multivariate_normal(X=y, prior=d.NormalInverseWishart(CENTRE, 1, 5, SCATTER))
        guide(
            dist.InverseWishart(p.nu, p.psi), lambda s: dist.MultivariateNormal(p.mu, s / p.kappa)
        )

    line = lambda m, s: dist.Normal(x @ m, s**0.5)  # noqa: E731
    model = two_sites(inverse, lambda s: dist.MultivariateNormal(CENTRE, s * SCATTER), line)
    yield "linear_regression", model, regression, reals
    yield "multivariate_normal", two_sites(wishart, spread, dist.MultivariateNormal), cloud, points

    def kernels(function, prior, likelihood, y, size, jax_functions, **arguments):
        def log_kernel(of, t, **functions):
            return of.approx_log_likelihood(*(t if size else [t]), *known, **functions)

        known = [arguments["beta"]] if "beta" in arguments else []
        model = by_kernel(partial(log_kernel, prior, ln=jnp.log, **jax_functions), likelihood, size)
        posterior = function(prior=prior, n=n, **arguments)
        return (
            function.__name__,
            model,
            lambda _: kernel_claim(partial(log_kernel, posterior), size),
            y,
        )

    gammas, product = {"gammaln": gammaln}, {"x_prod": sizes.prod()}
    prior, likelihood = d.GammaProportional(1, 2, 1, 1), lambda t: dist.Gamma(*t)
    yield kernels(m.gamma, prior, likelihood, sizes, (2,), gammas, x_total=sizes.sum(), **product)
    prior, likelihood = d.GammaKnownRateProportional(1, 1, 1), partial(dist.Gamma, rate=1.5)
    yield kernels(m.gamma_known_rate, prior, likelihood, sizes, (), gammas, beta=1.5, **product)
    product = {"x_prod": shares.prod(), "one_minus_x_prod": (1 - shares).prod()}
    prior, likelihood = d.BetaProportional(0.2, 0.3, 1), lambda t: dist.Beta(*t)
    yield kernels(m.beta, prior, likelihood, shares, (2,), gammas, **product)
    prior, likelihood = d.VonMisesKnownDirectionProportional(2, 1), partial(dist.VonMises, 1.0)
    cosines = {"centered_cos_total": np.cos(angles - 1).sum()}
    yield kernels(m.von_mises_known_direction, prior, likelihood, angles, (), {"i0": i0}, **cosines)

    totals = {"cos_total": np.cos(angles).sum(), "sin_total": np.sin(angles).sum(), "n": n}
    p = m.von_mises_known_concentration(
        **totals, kappa=1, prior=d.VonMisesKnownConcentration(2, 0.5)
    )
    model = one_site(dist.VonMises(0.5, 2.0), partial(dist.VonMises, concentration=1.0))
    yield "von_mises_known_concentration", model, lambda _: dist.VonMises(p.b, p.a), angles


def conjugate_models():
    """The identity check of each update."""
    for name, model, closed_form, data in conjugate_cases(np.random.default_rng(0)):
        result = grl.validate_update(model, closed_form, data, sampling=False)
        print(name, result.verdict, *result.messages * (result.verdict != "pass"), flush=True)


def mabwiser():
    """The search, from an example on which `_LinTS` is right."""
    from mabwiser.linear import _LinTS

    def model(x, y, l2_lambda):
        w = sample("w", dist.Normal(np.zeros(2), l2_lambda**-0.5).to_event(1))
        sample("y", dist.Normal(x @ w, 1), obs=y)

    def start(l2_lambda):
        (regression := _LinTS(None, 1.0, l2_lambda)).init(2)
        return regression

    rng = np.random.default_rng(0)
    update = grl.Online(start, lambda r: stats.multivariate_normal(r.beta, r.A_inv), "fit", True)
    data = {"x": rng.normal(size=(10, 2)), "y": rng.normal(size=10), "l2_lambda": 1.0}
    print(grl.search_update(model, update, data))


def dynamax():
    """Its Kalman filter in float64, under ever vaguer priors."""
    from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params

    def claim(y, vague):
        parts = np.zeros(2), vague * np.eye(2), MOVE, DRIFT, SEEN[None], np.array([[NOISE]])
        found = lgssm_filter(make_lgssm_params(*map(jnp.asarray, parts)), jnp.asarray(y[:, None]))
        return {
            "x4": dist.MultivariateNormal(found.filtered_means[-1], found.filtered_covariances[-1])
        }

    y = np.random.default_rng(0).normal(size=5).cumsum()
    for vague in 10.0 ** np.arange(0, 11, 2):
        result = grl.validate_update(tracking, claim, (y, vague), marginals=True, sampling=False)
        print(f"P0 = {vague:g}: {result.verdict}, KL {result.identity.kl:.0e}", flush=True)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    peers = {"conjugate-models": conjugate_models, "mabwiser": mabwiser, "dynamax": dynamax}
    for peer in sys.argv[1:] or peers:
        peers[peer]()
