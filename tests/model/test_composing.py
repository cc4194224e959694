"""The model and its worlds inside a user's own JAX and NumPyro code."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracles
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from oracles import assert_agree, chain_mean, weighted_mean
from scipy.special import softmax

import grl_ppl as grl

pytestmark = pytest.mark.usefixtures("float64")

THETA = np.array([0.6, 0.4, 0.3, 0.7, 0.25, 0.75, 0.45, 0.55])
REWARDS = np.broadcast_to(np.array([0, 10.0])[:, None, None], (2, 2, 2))


def run(model, *arguments, **options):
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=3000, progress_bar=False, **options)
    mcmc.run(jax.random.key(0), *arguments)
    return mcmc


def test_a_world_is_traceable_and_differentiable(two_state):
    value, q = oracles.enumerated(THETA.reshape(2, 2, 2), REWARDS, 0.99)
    world = jax.jit(lambda theta: grl.world(two_state, theta))(THETA)
    np.testing.assert_allclose(world.q, q)
    np.testing.assert_allclose(world.rewards, REWARDS[..., 0])
    np.testing.assert_allclose(jax.jit(two_state.transitions)(THETA), THETA.reshape(2, 2, 2))
    np.testing.assert_allclose(grl.world(two_state, np.tile(THETA, (3, 1))).value[2], value)
    step = 1e-6 * np.array([0, 0, 1, -1, 0, 0, 0, 0])
    moved = oracles.enumerated((THETA + step).reshape(2, 2, 2), REWARDS, 0.99)[0]
    for solve in grl.world, grl.solve:
        slope = jax.grad(lambda theta, solve=solve: solve(two_state, theta).value[0])(THETA)
        assert slope @ step == pytest.approx(moved[0] - value[0], rel=1e-4)


def test_a_beliefs_distribution_takes_traced_values(two_state):
    distribution = grl.fit(two_state.without_expert()).distribution()
    rows = dist.Dirichlet(two_state.prior.reshape(4, 2))
    expected = rows.log_prob(THETA.reshape(4, 2)).sum()
    assert jax.jit(lambda d, x: d.log_prob(x))(distribution, THETA) == pytest.approx(expected)
    moments = jax.jit(lambda d: (d.mean, d.variance))(distribution)
    np.testing.assert_allclose(moments, [rows.mean.ravel(), rows.variance.ravel()])


@pytest.mark.parametrize("name", ["two_state", "frozen_lake_tied", "machine_replacement"])
def test_the_problem_and_the_counts_are_arguments_of_compiled_code(name):
    problem = grl.load_problem(name)
    point = Predictive(grl.model, num_samples=1)(jax.random.key(0), problem)
    point = {site: value[0] for site, value in point.items()}

    def log_joint(problem, counts):
        return log_density(grl.model, (problem, counts), {}, point)[0]

    expected = log_joint(problem, problem.counts)
    assert jax.jit(log_joint)(problem, problem.counts) == pytest.approx(expected)


@pytest.mark.slow
def test_jit_model_args_with_q_and_value_as_sites(two_state):
    found = run(grl.model, two_state, two_state.counts, jit_model_args=True).get_samples(True)
    ours = grl.sample(two_state, two_state.counts, draws=4000)["posterior"]
    for site in "theta", "q", "value":
        assert_agree(chain_mean(found[site]), chain_mean(ours[site]))


@pytest.mark.slow
def test_a_plate_gives_each_element_its_own_posterior(two_state):
    logs = np.stack([np.asarray(two_state.counts) * k for k in (0, 1, 5)])

    def clinics():
        with numpyro.plate("clinic", 3):
            grl.model(two_state, logs)

    theta = run(clinics).get_samples(True)["theta"]
    for k, log in enumerate(logs):
        ours = grl.sample(two_state, log, draws=4000)["posterior"]["theta"]
        assert_agree(chain_mean(theta[:, :, k]), chain_mean(ours))


def test_compiled_code_can_capture_a_jax_array_of_logs(two_state):
    logs = np.stack([np.asarray(two_state.counts) * k for k in (1, 2, 5)])
    point = {"theta": np.tile(THETA, (3, 1)), "pi": np.full((3, 2, 2), 0.5)}

    def log_joint(logs):
        def clinics():
            with numpyro.plate("clinic", 3):
                grl.model(two_state, logs)

        return jax.jit(lambda: log_density(clinics, (), {}, point)[0])()

    assert log_joint(jnp.array(logs)) == pytest.approx(log_joint(logs))


@pytest.mark.slow
def test_a_sampled_temperature_and_precision(two_state):
    mean = two_state.rows.normalise(two_state.prior)

    def hierarchical():
        temperature = numpyro.sample("temperature", dist.LogNormal(1, 1))
        precision = numpyro.sample("precision", dist.LogNormal(2.5, 0.5))
        warmed = two_state.with_expert(temperature=temperature)
        grl.model(warmed, two_state.counts, concentration=precision * mean)

    rng, n = np.random.default_rng(0), 400_000
    temperature, precision = rng.lognormal(1, 1, n), rng.lognormal(2.5, 0.5, n)
    p = rng.standard_gamma(precision[:, None] * mean).reshape(n, 2, 2, 2)
    p /= p.sum(-1, keepdims=True)
    choice = softmax(oracles.enumerated(p, REWARDS, 0.99)[1] / temperature[:, None, None], -1)
    weights = (choice * two_state.mean_opinions).sum(-1).prod(-1)
    weights *= (p ** np.asarray(two_state.counts)).prod((1, 2, 3))
    found = run(hierarchical).get_samples(True)
    for site, values in ("temperature", temperature), ("precision", precision):
        assert_agree(chain_mean(jnp.log(found[site])), weighted_mean(np.log(values), weights))


def test_predictive_simulates_a_log(two_state):
    predictive = Predictive(grl.model, {"theta": np.tile(THETA, (2000, 1))})
    logs = np.asarray(predictive(jax.random.key(0), two_state, visits=two_state.counts)["counts"])
    visits = np.asarray(two_state.counts).sum(-1)
    assert (logs.sum(-1) == visits).all()
    assert_agree(chain_mean(logs[None]), (visits[..., None] * THETA.reshape(2, 2, 2), 0))
    assert grl.fit(two_state.without_expert(), logs[0]).counts.total == visits.sum()
