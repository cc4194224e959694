from itertools import product

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import grl_ppl as grl
from grl_ppl.decisions import measures
from grl_ppl.decisions.criteria import Criterion
from grl_ppl.decisions.gaussian import NormalReturns
from grl_ppl.decisions.minmax import minmax
from grl_ppl.decisions.planning import Planner
from grl_ppl.decisions.scenarios import Scenarios
from grl_ppl.model.counts import as_counts

SEEDS = st.integers(0, 999)


def random_scenarios(seed, states, actions, n, discount=0.9):
    rng = np.random.default_rng(seed)
    alpha, r = oracles.random_arrays(rng, states, actions)
    problem, p = (
        grl.Problem.from_arrays(alpha, r, discount),
        oracles.dirichlet_tables(rng, alpha, n),
    )
    return Scenarios.even(problem, p.reshape(n, -1), (p * r).sum(-1)), p, r


def normal_planner(problem):
    normal = NormalReturns.of(as_counts(problem, None))
    return Planner(normal.centre, normal)


@given(SEEDS)
def test_minmax_of_one_scenario_is_its_optimum_and_more_never_raise_it(seed):
    scenarios, p, r = random_scenarios(seed, 4, 3, 6)
    found = [minmax(scenarios[:n]) for n in range(1, 7)]
    np.testing.assert_allclose(found[0][1], oracles.enumerated(p[0], r, 0.9)[0])
    assert (np.diff([value for _, value in found], axis=0) <= 1e-10).all()
    policy, floor = found[-1]
    assert (oracles.policy_values(p, r, 0.9, policy) >= floor - 1e-10).all()


@given(SEEDS)
def test_minmax_matches_enumeration_of_policies_and_rows(seed):
    scenarios, p, r = random_scenarios(seed, 3, 2, 3)
    patchworks = p[np.array(list(product(range(3), repeat=3))), np.arange(3)]
    policies = np.eye(2)[np.array(list(product(range(2), repeat=3)))]
    best = np.max([oracles.policy_values(patchworks, r, 0.9, pi).min(0) for pi in policies], 0)
    policy, value = minmax(scenarios)
    np.testing.assert_allclose(value, best)
    np.testing.assert_allclose(oracles.policy_values(patchworks, r, 0.9, policy).min(0), best)


def test_minmax_rests_where_moving_on_could_cost():
    stay_or_end = np.array([[[1, 0], [0, 1]], [[0, 0], [0, 0]]])
    problem = grl.Problem.from_arrays(stay_or_end, [[0, 1], [0, 0]], 1, terminal=[1])
    scenarios = Scenarios.even(
        problem, np.ones((1, 2)), np.array([[[0, 5], [0, 0]], [[0, -1], [0, 0]]]) + 0.0
    )
    assert minmax(scenarios)[0][0].tolist() == [1, 0]
    policy, value = minmax(scenarios[:1])
    assert (value[0], scenarios[:1].returns(policy)[0]) == pytest.approx((5, 5))


@pytest.mark.parametrize(("k", "n"), [(1, 1), (1, 2), (1, 10), (3, 10), (10, 10), (50, 1000)])
def test_k_of_n_of_a_uniform_value(k, n):
    uniform = (np.arange(100_000) + 0.5) / 100_000
    assert measures.k_of_n(k, n).of(uniform) == pytest.approx((k + 1) / (2 * (n + 1)), abs=1e-7)


def test_k_of_n_is_the_mean_over_every_way_to_draw_n():
    returns = np.array([3.0, -1, 0.5, 7])
    every = np.sort(list(product(returns, repeat=5)))
    assert measures.k_of_n(2, 5).of(returns) == pytest.approx(every[:, :2].mean())


def test_cvar_is_the_limit_of_k_of_n():
    returns = np.random.default_rng(0).normal(size=200)
    assert measures.cvar(0.1).of(returns) == pytest.approx(np.sort(returns)[:20].mean())
    limit = measures.k_of_n(100_000, 1_000_000)
    assert limit.of(returns) == pytest.approx(measures.cvar(0.1).of(returns), abs=1e-4)


def test_cautions_are_the_measures_of_a_normal_return():
    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    assert measures.k_of_n(1, 2).caution == pytest.approx(1 / np.sqrt(np.pi))
    for each in (
        measures.k_of_n(3, 10),
        measures.cvar(0.05),
        measures.blend(measures.cvar(0.1), 0.3),
    ):
        assert each.of(normal) == pytest.approx(-each.caution, abs=1e-4)
    for tail in 0.01, 0.05, 0.5:
        assert measures.percentile(tail).of(normal) == pytest.approx(stats.norm.ppf(tail), abs=0.01)


@pytest.mark.parametrize(("k", "n"), [(1, 2), (1, 10), (4, 5)])
def test_two_actions_that_pay_by_turns_are_mixed_evenly(k, n):
    problem = grl.Problem.from_arrays(np.ones((1, 2, 1)), [[0, 1]], 0)
    scenarios = Scenarios.even(problem, np.ones((1, 2)), np.tile(np.eye(2), (50, 1))[:, None])
    planner = Planner(scenarios[1:] if n == 10 else scenarios)  # Uneven odds start it at a corner.
    choice = planner.choose(Criterion.of("k_of_n", k=k, n=n))
    np.testing.assert_allclose(choice.policy, 0.5, atol=1e-4)
    assert choice.score_when_chosen == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("name", ["mean", "percentile", "cvar", "k_of_n"])
@pytest.mark.parametrize("seed", range(4))
def test_no_policy_on_a_grid_is_better(name, seed):
    scenarios, p, r = random_scenarios(seed, 2, 2, 400)
    criterion = Criterion.of(name)

    def score(policy):
        return criterion.measure.of(oracles.policy_values(p, r, 0.9, policy)[:, 0])

    grid = [np.array([[a, 1 - a], [b, 1 - b]]) for a, b in product(np.linspace(0, 1, 21), repeat=2)]
    choice = Planner(scenarios).choose(criterion)
    assert choice.score_when_chosen == pytest.approx(score(choice.policy))
    assert choice.score_when_chosen >= max(map(score, grid)) - 1e-4


def test_n_of_n_is_the_bayes_mean():
    scenarios, p, r = random_scenarios(0, 3, 2, 200)
    choice = Planner(scenarios).choose(Criterion.of("k_of_n", k=7, n=7))
    np.testing.assert_array_equal(
        choice.policy, Planner(scenarios).choose(Criterion.of("mean")).policy
    )
    assert choice.score_when_chosen == pytest.approx(
        oracles.policy_values(p, r, 0.9, choice.policy)[:, 0].mean()
    )


@pytest.mark.slow
def test_few_draws_do_not_lead_a_cautious_plan_astray():
    scenarios, _, _ = random_scenarios(0, 30, 4, 2100)
    planner, fresh, criterion = Planner(scenarios[:100]), scenarios[100:], Criterion.of("cvar")
    choice = planner.choose(criterion)
    unguarded = planner._ascend(planner.scenarios, criterion.measure, planner.best_mean.policy)
    assert choice.share is not None
    assert unguarded.score_when_chosen >= choice.score_when_chosen
    guarded, overfitted = (
        criterion.measure.of(fresh.returns(c.policy)) for c in (choice, unguarded)
    )
    assert guarded > overfitted


def test_machine_replacement():
    planner = normal_planner(grl.load_problem("machine_replacement"))
    cautious = planner.choose(Criterion.of("percentile", tail=0.01))
    assert cautious.policy[49, 1] == pytest.approx(0.898, abs=5e-4)
    assert -cautious.score_when_chosen == pytest.approx(13.84, abs=5e-3)
    assert cautious.gap < 1e-5
    nominal = planner.choose(Criterion.of("percentile", tail=0.5))
    np.testing.assert_array_equal(nominal.policy, planner.best_mean.policy)
    mean, sd = planner.normal.moments(nominal.policy)
    assert (-mean, -mean + stats.norm.ppf(0.99) * sd) == pytest.approx((10, 16.58), abs=5e-3)


@given(SEEDS, st.sampled_from([0.3, 0.05, 0.001]))
def test_the_cone_program_matches_a_solver_over_occupancies(seed, tail):
    rng, (states, actions) = np.random.default_rng(seed), (4, 3)
    p = oracles.dirichlet_tables(
        rng, oracles.random_arrays(rng, 4, 3, sparse=True)[0] + np.eye(4)[:, None], 1
    )[0]
    mean, sd, feature = (
        rng.normal(size=(4, 3)),
        rng.uniform(0.2, 3, (4, 3)),
        rng.normal(size=(4, 3)),
    )
    feature[:2], sd[2:] = 0, 0
    problem = grl.Problem.from_arrays(np.zeros_like(p), mean, 0.8, known=p).with_unknown_rewards(
        np.where(sd > 0, 0, np.nan),
        np.where(sd > 0, sd, np.nan),
        features={"f": {"values": feature, "mean": 0, "sd": 2}},
    )
    covariance = np.diag(sd.ravel() ** 2) + 4 * np.outer(feature, feature)
    flow = np.repeat(np.eye(states), actions, 1) - 0.8 * p.reshape(-1, states).T

    def loss(x):
        return stats.norm.isf(tail) * np.sqrt(x @ covariance @ x) - mean.ravel() @ x

    best = optimize.minimize(
        loss,
        np.full(12, 5 / 12),
        method="SLSQP",
        bounds=optimize.Bounds(0, np.inf),
        constraints=optimize.LinearConstraint(flow, problem.start, problem.start),
        tol=1e-12,
    )
    choice = normal_planner(problem).choose(Criterion.of("percentile", tail=tail))
    assert choice.score_when_chosen == pytest.approx(-best.fun, abs=1e-4)
    assert choice.score_when_chosen + choice.gap >= -best.fun - 1e-7
