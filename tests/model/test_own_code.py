"""A user's prior and factor, with an opinion: against importance sampling, and in every step."""

import warnings
from pathlib import Path

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracles
import pandas as pd
import pytest
from matplotlib import pyplot
from numpyro.infer import MCMC, NUTS
from oracles import assert_agree, chain_mean, weighted_mean
from scipy.special import expit
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli.app import app

REWARDS = np.array([[0, -0.3], [1, 0.8]])
OPINIONS = np.array([[2.0, 18.0], [0, 0]])
COUNTS = np.array([[[4, 1], [1, 3]], [[2, 2], [0, 3]]])
BASE = grl.Problem.from_arrays(np.ones((2, 2, 2)), REWARDS, 0.8, OPINIONS, temperature=0.3)


def pooled_rows():
    base = numpyro.sample("base", dist.Normal(jnp.zeros(2), 1).to_event(1))
    effect = numpyro.sample("effect", dist.Normal(0.5, 1))
    up = jax.nn.sigmoid(base[:, None] + jnp.array([0, effect]))
    return jnp.stack([1 - up, up], -1)


def cautious(world):
    margin = numpyro.sample("margin", dist.HalfNormal(0.5))
    return jax.nn.log_sigmoid(3 * (world.q[1, 0] - world.q[1, 1] - margin))


@pytest.fixture(scope="module")
def problem():
    return BASE.with_prior(pooled_rows).with_factor("cautious", cautious)


@pytest.fixture(scope="module")
def posterior(problem):
    return grl.sample(problem, COUNTS, draws=2500)


@pytest.fixture(scope="module")
def oracle():
    rng, n = np.random.default_rng(0), 400_000
    base, effect, margin = (
        rng.normal(size=(n, 2)),
        rng.normal(0.5, 1, n),
        abs(rng.normal(0, 0.5, n)),
    )
    up = expit(base[..., None] + effect[:, None, None] * [0, 1])
    p = np.stack([1 - up, up], -1)
    value, q = oracles.enumerated(p, np.repeat(REWARDS[..., None], 2, -1), 0.8)
    plain = (p**COUNTS).prod((1, 2, 3)) * expit(3 * (q[:, 1, 0] - q[:, 1, 1] - margin))
    draws = {"theta": p.reshape(n, 8), "effect": effect, "margin": margin, "value": value}
    return draws, plain * oracles.tilt(q, OPINIONS, 0.3), plain


def test_the_posterior_is_that_of_importance_sampling(posterior, oracle):
    draws, weights, _ = oracle
    for name, values in draws.items():
        assert_agree(chain_mean(posterior["posterior"][name]), weighted_mean(values, weights))


@pytest.mark.slow
def test_it_is_calibrated(problem):
    result = grl.calibrate(problem, 200, subjects=["sampler", "update"])
    assert (result.verdict, result.prior_draws) == ("pass", "rejection")
    assert {"effect", "margin", "base[1]"} <= set(result.table["quantity"])


@pytest.mark.slow
def test_it_goes_through_check(problem, oracle, tmp_path):
    report, (draws, weights, plain) = grl.check(problem, COUNTS), oracle
    data = report.to_dict()
    assert report.verdict == "pass"
    for key, each, ess in ("mean", weights, 4000), ("mean_without_expert", plain, 400):
        found = np.array([p[key] for p in data["parameters"]]), 0.2 / np.sqrt(ess)
        assert_agree(found, weighted_mean(draws["theta"], each))
    assert "effect" in str(report)
    report.save(tmp_path)


def test_a_given_posterior_is_not_sampled_again(problem, posterior, oracle, monkeypatch):
    monkeypatch.setattr("grl_ppl.sampling.exact.sample_chains", None)
    draws, weights, _ = oracle
    belief = grl.fit(problem, COUNTS, posterior=posterior)
    assert_agree((belief.mean().to_numpy(), 0.005), weighted_mean(draws["theta"], weights))
    plan = grl.plan(problem, COUNTS, posterior=posterior)
    value = grl.evaluate(problem, plan, COUNTS, posterior=posterior).value
    p, rewards = draws["theta"].reshape(-1, 2, 2, 2), np.repeat(REWARDS[..., None], 2, -1)
    exact = oracles.policy_values(p, rewards, 0.8, plan.policy.to_numpy())[:, 0]
    assert_agree(chain_mean(value), weighted_mean(exact, weights))
    assert grl.Agent("greedy", belief).act(1) == int(plan.policy[1].argmax("action"))
    with pytest.raises(grl.InputError, match="another problem or another log"):
        grl.fit(problem, 2 * COUNTS, posterior=posterior)


def test_check_takes_a_posterior_or_a_numpyro_run(two_state, monkeypatch):
    tree = grl.sample(two_state, two_state.counts, draws=2500)
    with jax.enable_x64():
        run = MCMC(NUTS(grl.model), num_warmup=500, num_samples=4000, progress_bar=False)
        run.run(jax.random.key(0), two_state, two_state.counts)
    monkeypatch.setattr("grl_ppl.sampling.exact.sample_chains", None)
    for given in tree, run:
        report = grl.check(two_state, two_state.counts, posterior=given)
        assert report.verdict == "pass"
        assert_agree(*(chain_mean(t["posterior"]["theta"]) for t in (report.posterior, tree)))
    with pytest.raises(grl.InputError, match="another problem or another log"):
        grl.plan(two_state, posterior=run)


def test_a_saved_belief_updates_and_refits_only_with_its_problem(problem, posterior, tmp_path):
    belief = grl.fit(problem, COUNTS, posterior=posterior)
    belief.save(path := tmp_path / "belief.nc")
    loaded = grl.load_belief(path)
    assert loaded.update(COUNTS).mean().equals(belief.update(COUNTS).mean())
    with pytest.raises(grl.InputError, match=r"load_belief\(path, problem\)"):
        grl.fit(loaded.problem, loaded.counts)
    assert grl.load_belief(path, problem).problem is problem
    with pytest.raises(grl.InputError, match="another problem"):
        grl.load_belief(path, BASE)
    with pytest.raises(grl.InputError, match="cannot hold code"):
        problem.to_dict()
    (tmp_path / "log.csv").write_text("state,action,next_state\n0,0,1\n")
    arguments = ["update", str(path), "--log", str(tmp_path / "log.csv"), "--out", str(path)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert grl.load_belief(path).counts.total == COUNTS.sum() + 1


def test_format_version_4_still_opens_and_knows_its_code(problem, oracle):
    path, (draws, weights, plain) = Path(__file__).parents[1] / "fixtures" / "belief_v4.nc", oracle
    problem, weights = problem.with_expert(doubt=0), weights - 0.05 * plain
    belief = grl.load_belief(path)
    assert_agree((belief.mean().to_numpy(), 0.005), weighted_mean(draws["theta"], weights))
    np.testing.assert_array_equal(belief.counts, COUNTS)
    assert grl.load_belief(path, problem).problem is problem
    with pytest.raises(grl.InputError, match="what your own prior or factors compute"):
        grl.load_belief(path, problem.with_factor("cautious", lambda world: 2 * cautious(world)))


def test_drift_weighs_a_factor_of_the_users():
    problem = BASE.without_expert().with_factor("high", lambda world: 8 * world.theta[1])
    assert grl.drift(grl.Belief.conjugate(grl.fit(problem, COUNTS).counts)).drifted
    assert not grl.drift(grl.fit(problem, COUNTS)).drifted


def test_a_prior_with_rewards_fixed_rows_and_observed_sites():
    def prior():
        stay = numpyro.sample("stay", dist.Beta(2, 2))
        numpyro.sample("trial", dist.Binomial(10, stay), obs=9)
        pay = numpyro.sample("pay", dist.Normal(1, 2))
        rows = jnp.array([[stay, 1 - stay], [0, 1]])
        return {"transitions": rows, "rewards": jnp.array([pay, 0.5])}

    chain = grl.Problem.from_dict({"states": 2, "discount": 0.5})
    problem = chain.with_unknown_rewards([0, np.nan], [1, np.nan], noise=1).with_prior(prior)
    log = {"state": [0, 0], "next_state": [0, 1], "reward": [3, 4]}
    counts = grl.read_log(pd.DataFrame(log), problem)
    found = grl.sample(problem, counts)["posterior"]
    assert_agree(chain_mean(found["stay"]), (12 / 16, 0))
    assert_agree(chain_mean(found["pay"]), ((1 / 4 + 7) / (1 / 4 + 2), 0))
    np.testing.assert_allclose(found["value"][..., 1], 1)
    assert grl.fit(problem, counts).predictive(1).to_numpy() == pytest.approx([0, 1], abs=1e-6)
    with pytest.raises(grl.InputError, match="prior gives no chance"):
        grl.sample(problem, [[0, 0], [1, 0]])


def _site(name, distribution):
    return lambda: numpyro.sample(name, distribution) * 0 + jnp.full((2, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: jnp.full((2, 2, 2), 0.4), "the row of 0,0 is not one that the problem allows"),
        (lambda: jnp.full((2, 2), 0.5), "the shape"),
        (lambda: {"moves": 1}, "return the transitions"),
        (_site("theta", dist.Normal()), "'theta' is taken"),
        (_site("coin", dist.Bernoulli(0.5)), "discrete"),
        (_site("flat", dist.ImproperUniform(dist.constraints.real, (), ())), "proper prior"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(prior, message):
    with pytest.raises(grl.InputError, match=message):
        BASE.with_prior(prior)


def test_numpyros_rounding_of_small_concentrations_is_refused():
    def sparse():
        return numpyro.sample("rows", dist.Dirichlet(jnp.full((2, 2, 2), 0.03)).to_event(2))

    with pytest.raises(grl.InputError, match="NumPyro rounds it"):
        grl.sample(BASE.without_expert().with_prior(sparse))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two_state", "hiv", "own"])
def test_arviz_works_on_a_reports_posterior(name, problem):
    problem = problem if name == "own" else grl.load_problem(name)
    counts = COUNTS if name == "own" else problem.counts
    report = grl.check(problem, counts)
    tree = report.posterior
    with warnings.catch_warnings(action="ignore"):
        loo = az.loo(tree)
        assert np.isfinite(az.psense_summary(tree, var_names="theta")["prior"]).all()
        az.plot_ppc_dist(tree), az.plot_ppc_rootogram(tree), az.plot_ppc_tstat(tree)
        az.plot_prior_posterior(tree, var_names="theta")
    seen = np.asarray(counts)
    assert loo.n_data_points == seen.sum()
    if name == "hiv":  # Without an expert, leaving one out is a matter of counting.
        n, alpha = counts.by_parameter, problem.prior + counts.by_parameter
        exact = n @ np.log((alpha - 1) / (problem.rows.spread(problem.rows.sum(alpha)) - 1))
        assert loo.elpd == pytest.approx(exact, abs=1)
    pyplot.close("all")
