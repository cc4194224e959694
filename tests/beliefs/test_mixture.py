import jax
import numpy as np
import numpyro
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS
from scipy import integrate, stats

from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.mixture import Mixture, log_joint

ROWS = Groups.of([0, 0, 1, 1, 1, 2, 2])
BLOCKS = Groups.of([0, 1, 0])


def random_mixture(seed):
    """Every size differs, and the second block has a component fewer than the first."""
    rng = np.random.default_rng(seed)
    log_weight = np.log(np.column_stack([rng.dirichlet(np.ones(4)), [0.2, 0.3, 0.5, 1]]))
    log_weight[3, 1] = -np.inf
    return Mixture(ROWS, BLOCKS, rng.uniform(0.3, 9, (4, 7)), log_weight)


def test_update_evidence_and_moments_equal_quadrature():
    alpha, weight = np.array([[2.0, 8], [9, 1.5], [1, 1]]), np.array([0.5, 0.3, 0.2])
    prior = Mixture(Groups.of([0, 0]), Groups.of([0]), alpha, np.log(weight)[:, None])

    def integral(power):
        return integrate.quad(lambda x: x**power * x**5 * (1 - x) ** 2 * density(x), 0, 1)[0]

    def density(x):
        return weight @ stats.beta.pdf(x, *alpha.T)

    counts = np.array([5.0, 2])
    evidence, mean = integral(0), integral(1) / integral(0)
    assert prior.log_evidence(counts) == pytest.approx(np.log(evidence))
    assert prior.update(counts).mean()[0] == pytest.approx(mean)
    assert prior.update(counts).std()[0] == pytest.approx((integral(2) / evidence - mean**2) ** 0.5)


@given(st.integers(0, 10**6))
def test_batching_does_not_matter(seed):
    mixture = random_mixture(seed)
    first, second = np.random.default_rng(seed).integers(0, 40, (2, 7)).astype(float)
    stepwise, at_once = mixture.update(first).update(second), mixture.update(first + second)
    np.testing.assert_allclose(stepwise.log_weight, at_once.log_weight, atol=1e-9)
    chained = mixture.log_evidence(first) + mixture.update(first).log_evidence(second)
    assert chained == pytest.approx(mixture.log_evidence(first + second))


@given(st.integers(0, 10**6))
def test_the_rule_for_one_count_is_the_update(seed):
    mixture = random_mixture(seed)
    alpha = mixture.concentration[:, 2:5]
    joint = log_joint(mixture.log_weight[:, 1], alpha, alpha.sum(1))
    log_weight, log_evidence = mixture.reweighted(np.eye(7)[2:5])
    np.testing.assert_allclose(joint, log_weight[..., 1].T + log_evidence, atol=1e-12)
    np.testing.assert_allclose(log_weight[0], mixture.update(np.eye(7)[2]).log_weight)


def test_one_observation_keeps_its_digits_at_large_concentrations():
    mixture = Mixture.single(Groups.of([0, 0]), np.array([1e12, 3e12]))
    assert mixture.log_evidence(np.array([1.0, 0])) == pytest.approx(np.log(0.25), abs=1e-12)


@pytest.mark.usefixtures("float64")
def test_density_equals_scipys():
    mixture = random_mixture(0)
    theta = np.array([0.3, 0.7, 0.2, 0.5, 0.3, 0.9, 0.1])
    first, second, third = (
        np.array([stats.dirichlet.pdf(theta[row], alpha[row]) for alpha in mixture.concentration])
        for row in (slice(0, 2), slice(2, 5), slice(5, 7))
    )
    weight = np.exp(mixture.log_weight)
    expected = np.log((weight[:, 0] @ (first * third)) * (weight[:, 1] @ second))
    distribution = DirichletMixture(mixture)
    np.testing.assert_allclose(distribution.log_prob(np.tile(theta, (5, 1))), [expected] * 5)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["numpy", "jax", "nuts"])
@pytest.mark.usefixtures("float64")
def test_draws_have_the_closed_form_moments(source):
    mixture, key = random_mixture(1), jax.random.key(0)
    distribution = DirichletMixture(mixture)
    if source == "numpy":
        theta = np.exp(mixture.log_draws(np.random.default_rng(0), 40_000))
    elif source == "jax":
        theta = jax.jit(distribution.sample, static_argnums=1)(key, (40_000,))
    else:
        kernel = NUTS(lambda: numpyro.sample("theta", distribution))
        mcmc = MCMC(kernel, num_warmup=500, num_samples=20_000, progress_bar=False)
        mcmc.run(key)
        theta = mcmc.get_samples()["theta"]
    theta = np.asarray(theta)[None]
    oracles.assert_agree(oracles.chain_mean(theta), (mixture.mean(), 0))
    oracles.assert_agree(oracles.chain_mean((theta - mixture.mean()) ** 2), (mixture.std() ** 2, 0))


def test_log_draws_do_not_underflow():
    rows, alpha = Groups.of([0, 0, 0]), np.array([1e-4, 1e-3, 2])
    logs = Mixture.single(rows, alpha).log_draws(np.random.default_rng(0), 20_000)
    oracles.assert_agree(oracles.chain_mean(logs[None]), (dirichlet.expected_logs(rows, alpha), 0))


@given(st.integers(0, 10**6), st.sampled_from([1e-4, 1e-2, 1, 1e3, 1e8]))
def test_maximum_likelihood_inverts_expected_logs(seed, scale):
    alpha = scale * np.exp(np.random.default_rng(seed).normal(0, 1.5, 7))
    fitted = dirichlet.maximum_likelihood(ROWS, dirichlet.expected_logs(ROWS, alpha))
    np.testing.assert_allclose(fitted, alpha, rtol=1e-3)
