"""The checks of the model can fail, and say so where they cannot."""

import numpy as np
import pytest
from oracles import Z, assert_agree, chain_mean, weighted_mean
from scipy import special, stats

import grl_ppl as grl
from grl_ppl.checks.priors import LEVEL, check_priors
from grl_ppl.model.counts import as_counts

FLAT = grl.Problem.from_arrays(np.ones((20, 1, 20)), np.arange(20), 0.5)
RING = 19 * np.roll(np.eye(20), 1, 1) + np.eye(20)


def test_a_flat_prior_is_too_sure_for_a_ring():
    found = check_priors(as_counts(FLAT, RING[:, None]), np.random.default_rng(0))
    plain, weaker = (
        stats.dirichlet_multinomial.logpmf(RING, np.full(20, alpha), 20).sum()
        for alpha in (1, 1 / found.weaker)
    )
    assert found.misfit
    assert found.gain == pytest.approx(weaker - plain)


def test_worlds_from_the_prior_seldom_raise_an_alarm():
    rng, worlds = np.random.default_rng(0), 300
    logs = rng.multinomial(8, rng.dirichlet(np.ones(20), (worlds, 20, 1)))
    alarms = sum(check_priors(as_counts(FLAT, log), rng).misfit for log in logs)
    assert alarms <= worlds * LEVEL + Z * np.sqrt(worlds * LEVEL)


def test_a_plan_carries_the_finding():
    problem = grl.Problem.from_arrays(np.ones((20, 2, 20)), np.arange(40).reshape(20, 2), 0.5)
    ring, short = np.stack([RING, RING], 1), np.zeros((20, 2, 20))
    short[0, 0, 0] = 3
    plans = [grl.plan(problem, log, draws=200) for log in (ring, short)]
    findings = [plan.to_dict()["model_check"]["finding"] for plan in plans]
    assert findings == ["contradicted", "not testable"]
    assert (
        plans[0].sections()[0].sentences[0].startswith("The model: the log contradicts the priors")
    )


def runners(count):
    """Stealing pays if it works over half the time, as it mostly does. They seldom try."""
    every = range(count)
    moves = {"steal": {"prior": {"safe": 14, "out": 6}}, "stay": {"known": {"safe": 1}}}
    return grl.Problem.from_dict(
        {
            "states": [*every, "safe", "out"],
            "actions": ["steal", "stay"],
            "discount": 1,
            "terminal": ["safe", "out"],
            "rewards": {s: {"steal": {"safe": 1, "out": -1}} for s in every},
            "transitions": dict.fromkeys(every, moves),
            "choices": {"scale": 0.1, "counts": {s: {"steal": 5, "stay": 45} for s in every}},
        }
    )


@pytest.mark.slow
def test_choices_that_the_prior_contradicts_are_a_conflict_until_they_have_a_habit():
    problem = runners(4)
    dropped = grl.without_conflicts(problem)
    assert (dropped.choices, dropped.dropped) == (None, ("the recorded choices",))
    assert not grl.without_conflicts(problem.with_choices(habits={"stay": {"sd": 1}})).dropped


def test_a_habit_explains_choices_and_stays_out_of_the_values():
    problem = runners(1).with_choices(habits={"stay": {"mean": 0.2, "sd": 0.5}})
    assert grl.Problem.from_dict(problem.to_dict()).identity == problem.identity
    rng = np.random.default_rng(0)
    safe, habit = rng.beta(14, 6, 400_000), rng.normal(0.2, 0.5, 400_000)
    steals = special.expit((2 * safe - 1 - habit) / 0.1)
    exact = weighted_mean(np.column_stack([safe, habit]), steals**5 * (1 - steals) ** 45)
    posterior = grl.sample(problem)["posterior"]
    drawn = np.stack([posterior["theta"][..., 0], posterior["habit"][..., 0]], -1)
    assert_agree(chain_mean(drawn), exact)
    np.testing.assert_array_equal(posterior["q"].sel(state="0", action="stay"), 0)
