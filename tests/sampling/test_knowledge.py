"""Every kind of knowledge, against brute force."""

import jax
import numpy as np
import pytest
from knowledge_oracle import LOG, factor, soft_log_policy, weighted_draws
from numpyro.infer.util import log_density
from oracles import assert_agree, chain_mean, weighted_mean
from scipy.special import expit, logit

import grl_ppl as grl
from grl_ppl.mdp.soft import log_choices
from grl_ppl.model.counts import as_counts
from grl_ppl.model.factors.shares import Shares
from grl_ppl.sampling.exact import draw
from inference.knowledge import KINDS, TINY, bus_mode

SAMPLERS = ["direct", "direct", "nuts", "direct", "gibbs", "nuts", "nuts"]


@pytest.mark.parametrize(("kind", "sampler"), list(zip(KINDS, SAMPLERS, strict=True)))
def test_agrees_with_importance_sampling(kind, sampler):
    problem = grl.Problem.from_dict(TINY | KINDS[kind])
    posterior = grl.sample(problem, grl.read_log(LOG, problem))["posterior"]
    expected, weights = weighted_draws(KINDS[kind])
    assert posterior.attrs["sampler"] == sampler
    assert set(posterior) - {"q", "pi"} == set(expected)
    for name, values in expected.items():
        for power in 1, 2:
            found = chain_mean(posterior[name].to_numpy() ** power)
            assert_agree(found, weighted_mean(values**power, weights))


def test_a_statement_holds_with_its_confidence_where_the_prior_is_flat():
    said = {"state": 0, "next_state": 1, "between": [0.3, 0.32], "confidence": 0.9}
    problem = grl.Problem.from_dict({"states": 3, "statements": [said]})
    p = grl.sample(problem)["posterior"]["theta"].sel(parameter="0->1").to_numpy()
    # The soft edge leaks a little, so the interval is widened by a few times its width.
    assert_agree(chain_mean((p > 0.294) & (p < 0.326)), (0.9, 0.003))


def test_draws_give_each_worlds_rewards_and_optimum(float64):
    problem = grl.Problem.from_dict(TINY | KINDS["unknown rewards"])
    draws = draw(grl.read_log(LOG, problem), np.random.default_rng(0), chains=2, draws=20)
    ahead = np.einsum("cnsat,cnt->cnsa", problem.transitions(draws.theta), draws.optimum.value)
    np.testing.assert_allclose(draws.optimum.q, draws.rewards + 0.8 * ahead)
    np.testing.assert_allclose(grl.solve(problem, draws.theta, draws.rho).q, draws.optimum.q)


def test_soft_bellman_and_its_gradient(float64):
    problem = grl.Problem.from_dict(TINY | KINDS["all four statements and an opinion"])
    theta, step = problem.rows.normalise(problem.prior), 1e-4 * np.array([1, -1, 0, 0, 2, -1, -1])

    def oracle(theta):
        p, r = problem.transitions(theta[None]), problem.mdp.pair_reward[None]
        logs = soft_log_policy(p, r, problem.available, np.full((1, 1, 1), 0.3))[0]
        return np.where(problem.available, logs, 0)

    found, slope = jax.jit(
        lambda t: jax.jvp(lambda t: log_choices(problem.mdp, t, 0.3), [t], [step])
    )(theta)
    np.testing.assert_allclose(found, oracle(theta), atol=1e-7)
    np.testing.assert_allclose(slope, (oracle(theta + step) - oracle(theta - step)) / 2, atol=1e-7)


def test_the_model_takes_traced_ambiguous_counts(float64):
    problem = grl.Problem.from_dict(TINY | {"discount": None, "rewards": None})
    counts, theta = np.asarray(grl.read_log(LOG, problem)), problem.rows.normalise(problem.prior)

    def density(counts):
        return log_density(grl.model, (problem, counts), {}, {"theta": theta})[0]

    likelihood = np.log(problem.transitions(theta)[counts > 0]) @ counts[counts > 0]
    traced = jax.jit(density)
    np.testing.assert_allclose(traced(counts) - traced(0 * counts), likelihood)


def test_rusts_costs_are_the_mode(bus_log):
    problem = grl.load_problem("bus_engine_costs")
    problem = problem.with_choices(bus_log.with_name("bus_group4_choices.csv"))
    mode = bus_mode(problem, grl.read_log(bus_log, problem))
    np.testing.assert_allclose(mode, [10.075, 2.293], rtol=0.01)


def wide_row(*between, outcomes=25):
    """One unknown row, with a statement about each of its first outcomes."""
    prior = np.zeros((outcomes, 1, outcomes))
    prior[:, 0, 0] = prior[0] = 1
    said = {"state": 0, "action": 0, "confidence": 0.9}
    return grl.Problem.from_arrays(prior, None, None).with_statements(
        [said | {"next_state": i, "between": bounds} for i, bounds in enumerate(between)]
    )


@pytest.mark.parametrize(
    ("between", "seen"),
    [([0.6, 0.95], 0), ([0.6, 0.95], 1), ([0.6, 0.95], 30), ([0.4, 1], 2), ([0, 1e-4], 0)],
)
def test_a_statement_that_a_flat_row_rarely_meets(between, seen):
    problem, counts = wide_row(between), np.zeros((25, 1, 25))
    counts[0, 0, 1] = seen
    posterior = grl.sample(problem, counts)["posterior"]
    theta = posterior["theta"].to_numpy()
    # The oracle is quadrature over the first outcome's log odds.
    odds, (low, high) = np.linspace(-30, 10, 400_001), logit(between)
    x, edge = expit(odds), Shares.of(as_counts(problem, None)).edge[0]
    holds, chance = expit((odds - low) / edge) * expit((high - odds) / edge), 1 - np.array(between)
    weight = x * (1 - x) ** (24 + seen) * factor(holds, 0.9, chance[0] ** 24 - chance[1] ** 24)
    inside = weight @ ((odds > low) & (odds < high)) / weight.sum()
    assert posterior.attrs["sampler"] == "direct"
    found = ((theta[..., 0] > between[0]) & (theta[..., 0] < between[1])).mean()
    assert_agree((found, np.sqrt(inside * (1 - inside) / 4000)), (inside, 0))
    mean = weight @ x / weight.sum()
    assert_agree(chain_mean(theta[..., :2]), ([mean, (1 - mean) * (1 + seen) / (24 + seen)], 0))
    assert seen or inside == pytest.approx(0.9, abs=0.04)


def test_a_rare_statement_beside_another_in_its_row():
    problem = wide_row([0.6, 0.95], [0.1, 0.3], outcomes=7)
    theta = grl.sample(problem)["posterior"]["theta"].to_numpy()
    flat = np.random.default_rng(0).dirichlet(np.ones(7), 400_000)
    shares = Shares.of(as_counts(problem, None))
    weights = np.exp(shares.log_factors(shares.inside(np.log(flat))).sum(1))
    assert_agree(chain_mean(theta), weighted_mean(flat, weights))


@pytest.mark.slow
def test_nuts_finds_the_mode_of_a_rare_statement():
    problem = wide_row([0.6, 0.95])
    exact, drawn = (grl.sample(problem, method=m)["posterior"]["theta"] for m in ("auto", "nuts"))
    assert_agree(chain_mean(drawn[..., 0]), chain_mean(exact[..., 0]))
