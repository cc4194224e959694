from functools import cache

import numpy as np
import oracles
import pytest

import grl_ppl as grl
from grl_ppl.checks.fit import Reference
from grl_ppl.model.counts import as_counts
from grl_ppl.sampling.exact import draw
from inference.fit_quality import chain_with_right_expert

EXPERTS = ["two_state", "two_state_less_consistent", "two_state_inconsistent"]


@cache
def checked(name, log):
    problem = grl.load_problem(name).with_expert(temperature=0.5)
    return grl.check(problem, problem.counts if log else None).to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("name", EXPERTS)
def test_the_refitted_belief_is_close_and_ignoring_the_expert_is_rough(name, log):
    data = checked(name, log)
    assert data["verdict"] == "pass"
    assert data["fit_check"]["refitted"]["grade"] == "close"
    assert log or data["fit_check"]["without_expert"]["grade"] == "rough"


def test_the_errors_of_ignoring_the_expert_are_those_of_the_quadrature_table():
    fit = checked("two_state_inconsistent", False)["fit_check"]["without_expert"]
    assert fit["mean_error"] == pytest.approx((0.5 - 0.280) / 0.165, abs=0.08)
    assert fit["sd_error"] == pytest.approx(0.224 / 0.165 - 1, abs=0.07)
    assert fit["p_best_error"] == pytest.approx(0.825 - 0.273, abs=0.04)


@pytest.mark.slow
def test_chain_with_a_right_expert():
    assert (
        grl.check(chain_with_right_expert()).to_dict()["fit_check"]["refitted"]["mean_error"] < 0.1
    )


@pytest.mark.usefixtures("float64")
def test_few_draws_do_not_earn_close(two_state):
    rng = np.random.default_rng(0)
    few = draw(two_state.counts, rng, chains=4, draws=400)
    assert Reference(few).measure(grl.fit(two_state, two_state.counts), rng).grade == "unmeasured"


@pytest.mark.usefixtures("float64")
def test_the_fit_check_measures_unknown_rewards():
    """The larger of two standard normals has the mean 1/√π, and either has the mean square 1."""
    plain = grl.Problem.from_arrays(np.ones((1, 2, 1)), None, 0).with_unknown_rewards(0, 1)
    problem = plain.with_expert({0: {"best": 0, "confidence": 0.9}}, temperature=0.01)
    counts, rng = as_counts(problem, None), np.random.default_rng(0)
    exact = draw(counts, rng, chains=4, draws=5000)
    mean = (0.9 - 0.1) / np.sqrt(np.pi)
    sd, allowed = np.sqrt(1 - mean**2), oracles.Z / np.sqrt(exact.health.ess)

    ignoring = Reference(exact).measure(grl.Belief.conjugate(counts), rng)
    assert ignoring.grade == "rough"
    assert ignoring.mean_error == pytest.approx(mean / sd, abs=allowed)
    assert ignoring.sd_error == pytest.approx(1 / sd - 1, abs=allowed)
    assert Reference(exact).measure(grl.fit(problem), rng).mean_error < 2 * allowed


@pytest.mark.parametrize(
    ("name", "right", "conflicts"),
    [
        ("two_state", (51 / 53, 51 / 53), [False, False]),
        ("two_state_less_consistent", (2 / 23, 11 / 13), [True, False]),
        ("two_state_inconsistent", (2 / 53, 2 / 53), [True, True]),
    ],
)
def test_expert_evidence(name, right, conflicts):
    best, right = np.array([0.920, 0.991]), np.array(right)
    agreement = 2 * (best * right + (1 - best) * (1 - right))
    states = checked(name, True)["states"]
    found = np.exp([state["expert_evidence"] for state in states])
    oracles.assert_agree((found, 2 * np.sqrt(best * (1 - best) / 8000)), (agreement, 0.0005))
    assert [state["conflict"] for state in states] == conflicts


def test_a_near_tie_is_no_conflict():
    problem = grl.load_problem("two_state_inconsistent").with_expert(temperature=0.5)
    counts = 1e6 * np.array([[[0.5, 0.5], [0.49, 0.51]], [[0.2, 0.8], [0.9, 0.1]]])
    first, second = grl.check(problem, counts).to_dict()["states"]
    assert first["expert_evidence"] < -2
    assert (first["conflict"], second["conflict"]) == (False, True)


def test_sensitivity_equals_importance_sampling(two_state):
    problem = grl.load_problem("two_state_inconsistent")
    prior, counts, opinions = problem.prior.reshape(2, 2, 2), problem.counts, problem.opinions
    rewards = np.broadcast_to(np.array([0, 10.0])[:, None, None], (2, 2, 2))

    def p_best(strength=1, power=1, temperature=0.5):
        alpha = strength * prior + np.asarray(counts)
        p = oracles.dirichlet_tables(np.random.default_rng(0), alpha, 200_000)
        q = oracles.enumerated(p, rewards, 0.99)[1]
        return oracles.weighted_mean(
            q.argmax(-1), oracles.tilt(q, opinions**power, temperature, 0)
        )[0]

    changes = [{"strength": 0.5}, {"strength": 2}, {"power": 0.5}, {"power": 2}]
    changes += [{"temperature": 0.125}, {"temperature": 2}]
    found = checked("two_state_inconsistent", True)["sensitivity"]
    for change, variation in zip(changes, found, strict=True):
        expected = np.abs(p_best(**change) - p_best()).max()
        assert variation["p_best_shift"] == pytest.approx(expected, abs=oracles.Z * 0.5 / 400**0.5)


@pytest.mark.slow
def test_the_temperature_is_shown_where_opinions_share_a_row():
    problem = grl.load_problem("chain_tied")
    report = grl.check(problem.with_expert({s: {"best": "a", "confidence": 0.7} for s in range(5)}))
    assert report.verdict == "pass"
    assert sum(line.startswith(" temperature") for line in repr(report).splitlines()) == 2
