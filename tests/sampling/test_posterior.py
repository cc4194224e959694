import subprocess
import sys

import arviz as az
import numpy as np
import oracles
import pytest
from matplotlib import pyplot
from scipy import special

import grl_ppl as grl
from grl_ppl.sampling import nuts
from grl_ppl.sampling.health import Health
from inference import two_state as study


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("row", study.TABLE, ids=lambda row: "-".join(map(str, row[:3])))
def test_the_two_state_table(row, method):
    error, standard_error = study.compare(row, draws=2500, method=method)
    assert (np.abs(error) <= oracles.Z * standard_error + study.QUADRATURE_ERROR).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_ragged_problem_agrees_with_importance_sampling(method):
    rng = np.random.default_rng(0)
    alpha, r = oracles.random_arrays(rng, 4, 3)
    alpha[3] = alpha[1, 2] = alpha[0, 0, 1:3] = alpha[2, 1, 1:] = 0
    opinions = np.array([[1, 1, 8], [6, 1, 0], [0, 0, 0], [0, 0, 0]])
    counts = rng.integers(0, 3, alpha.shape) * (alpha > 0)
    problem = grl.Problem.from_arrays(alpha, r, 0.9, opinions, temperature=0.1, terminal=[3])
    posterior = grl.sample(problem, counts, method, draws=2500)["posterior"]

    p = oracles.dirichlet_tables(rng, alpha + counts, 40_000)
    value, q = oracles.enumerated(p, r, 0.9)
    weight = oracles.tilt(q, opinions, 0.1)
    share = special.softmax(q[:, 0] / 0.1, axis=1) * opinions[0]
    doubted = 0.05 / weight[:, None]
    pi = (opinions[0] + share / share.sum(1, keepdims=True)) / 11
    pi = (1 - doubted) * pi + doubted * opinions[0] / 10
    for ours, theirs in [
        (problem.transitions(posterior["theta"]), p),
        (posterior["value"], value),
        (posterior["pi"][:, :, 0], pi),
    ]:
        oracles.assert_agree(oracles.chain_mean(ours), oracles.weighted_mean(theirs, weight))
    assert posterior["q"].isnull().all(("chain", "draw")).values.tolist() == np.isinf(q[0]).tolist()


@pytest.mark.parametrize("alpha", [1e-4, 0.02, 1, 1e9])
def test_nuts_is_unbiased_at_any_concentration(alpha):
    prior = alpha * np.array([[[1.0, 2, 5]]] * 3)
    tree = grl.sample(grl.Problem.from_arrays(prior, None, None), method="nuts", draws=2000)
    expected = special.digamma(prior) - special.digamma(prior.sum(-1, keepdims=True))
    logs = tree["unconstrained_posterior"]["log_theta"]
    oracles.assert_agree(oracles.chain_mean(logs), (expected.ravel(), 0))


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz_plots")
def test_arviz_works_on_the_tree_as_it_is(two_state):
    tree = grl.sample(two_state, two_state.counts, "nuts")
    summary = az.summary(tree, round_to="none")
    assert {"theta[s1,a2->s2]", "q[s1, a2]", "pi[s2, a1]", "value[s1]"} <= set(summary.index)
    assert summary["r_hat"].astype(float).max() < 1.01
    for plot in az.plot_trace, az.plot_forest, az.plot_energy:
        assert any(axes.has_data() for axes in plot(tree).viz["figure"].item().axes)
        pyplot.close("all")


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_the_seed_decides(two_state, method):
    first, again, other = (grl.sample(two_state, None, method, seed=seed) for seed in (1, 1, 2))
    assert first.identical(again)
    assert not first["posterior"].equals(other["posterior"])


def test_new_data_compile_nothing(two_state):
    grl.sample(two_state, None, "nuts")
    compiled = nuts._start._cache_size()
    grl.sample(grl.load_problem("two_state_inconsistent"), two_state.counts, "nuts", seed=3)
    assert nuts._start._cache_size() == compiled


def test_unhealthy_chains_warn(two_state):
    with pytest.warns(UserWarning, match="ESS is"):
        grl.sample(two_state, None, "nuts", draws=20)


def test_a_frozen_coordinate_is_not_hidden():
    draws = np.random.default_rng(0).normal(size=(4, 500, 3))
    assert not Health.of(draws, 0).faults
    assert Health.of(draws, 1).faults
    assert Health.of(draws * [1, 1, 0], 0).faults


def test_importing_is_light_and_changes_no_setting():
    script = """
import sys, grl_ppl, grl_ppl.cli.app
assert not {"jax", "numpy"} & set(sys.modules)
import jax
before = dict(jax.config.values)
[getattr(grl_ppl, name) for name in grl_ppl.__all__]
assert before.items() <= jax.config.values.items()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("first", ["arviz", "arviz, numpyro.distributions"])
def test_importing_arviz_first_leaves_numpyro_whole(first):
    script = f"import {first}, grl_ppl; grl_ppl.sample; import numpyro; numpyro.factor('f', 0.0)"
    subprocess.run([sys.executable, "-c", script], check=True)
