"""Against the published figures, and against a cohort model written apart in NumPy."""

import numpy as np
import pytest
from oracles import assert_agree, chain_mean, weighted_mean

import grl_ppl as grl
from grl_ppl.models import hiv_therapy


def test_the_observed_frequencies_give_the_published_figures():
    cohort = np.asarray(grl.load_problem("hiv").counts)[:3, 0]
    np.testing.assert_array_equal(hiv_therapy.COHORT, cohort)
    moves = hiv_therapy.transitions(cohort / cohort.sum(1)[:, None], 0.509)
    found, gain = hiv_therapy.outcomes(moves), hiv_therapy.gains(moves)
    assert found["cost"].values == pytest.approx([44_663.45, 50_601.65], abs=0.05)
    assert found["life_years"].values == pytest.approx([7.9912, 8.9374], abs=5e-5)
    assert gain["cost"] / gain["life_years"] == pytest.approx(6275.96, abs=0.05)


def simulated(n=200_000):
    """Draws of the prior: the combination's matrix, the extra cost and the extra life years."""
    rng = np.random.default_rng(0)
    one = rng.standard_gamma([*hiv_therapy.COHORT, (0, 0, 0, 1)], (n, 4, 4))
    one /= one.sum(-1, keepdims=True)
    both = one * (1 - np.eye(4)) * rng.lognormal(np.log(0.509), 0.173, (n, 1, 1))
    both += np.eye(4) * (1 - both.sum(-1, keepdims=True))
    cost = years = 0
    for sign, early, price in (1, both, 2086.5), (-1, one, 0):
        cohort = np.eye(1, 4)
        for year in range(1, 21):
            cohort = cohort @ (early if year <= 2 else one)
            bill = np.array([2756, 3052, 9007]) + 2278 + price * (year <= 2)
            cost += sign * cohort[:, 0, :3] @ bill / 1.06**year
            years += sign * cohort[:, 0, :3].sum(-1)
    return both, cost, years


@pytest.mark.slow
def test_costs_and_life_years_come_from_the_same_draws_before_and_after_a_trial():
    problem, (both, cost, years) = hiv_therapy.problem(), simulated()
    for moves in [0, 0, 0, 0], [70, 20, 8, 2]:
        trial = np.zeros((4, 2, 4))
        trial[0, 1] = moves
        theta = grl.sample(problem, trial, draws=4000)["posterior"]["theta"]
        gain, weights = hiv_therapy.gains(problem.transitions(theta)), (both[:, 0] ** moves).prod(1)
        assert_agree(chain_mean(gain["cost"]), weighted_mean(cost, weights))
        assert_agree(chain_mean(gain["life_years"]), weighted_mean(years, weights))
        worth = chain_mean(7000 * gain["life_years"] > gain["cost"])
        assert_agree(worth, weighted_mean(7000 * years > cost, weights))
