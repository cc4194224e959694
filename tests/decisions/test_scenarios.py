import jax
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grl_ppl as grl
from grl_ppl.decisions import measures
from grl_ppl.decisions.ascent import on_draws
from grl_ppl.decisions.scenarios import Scenarios, endless_from_start
from grl_ppl.mdp.bellman import backup, evaluate


def scenarios_of(problem, p, r):
    mdp = problem.mdp
    return Scenarios.even(problem, p[:, mdp.state, mdp.action, mdp.next_state], (p * r).sum(-1))


def random_case(rng, alpha, r, discount, n=5):
    problem = grl.Problem.from_arrays(alpha, r, discount, start=rng.dirichlet(np.ones(len(r))))
    p, policy = oracles.dirichlet_tables(rng, alpha, n), rng.random(r.shape[:2]) * problem.available
    return problem, scenarios_of(problem, p, r), p, policy / policy.sum(1, keepdims=True)


@given(st.integers(0, 999), st.sampled_from([1, 3, 7, 50]), st.sampled_from([0, 0.9, 0.9999]))
def test_returns_and_values_are_those_of_a_dense_solve(seed, states, discount):
    rng = np.random.default_rng(seed)
    alpha, r = oracles.random_arrays(rng, states, 2, sparse=seed % 2)
    problem, scenarios, p, policy = random_case(rng, alpha, r, discount)
    values = oracles.policy_values(p, r, discount, policy)
    np.testing.assert_allclose(scenarios.values(policy), values, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(scenarios.returns(policy), values @ problem.start, 1e-7, 1e-9)


@pytest.mark.parametrize(("states", "sparse"), [(3, False), (7, True), (50, False), (50, True)])
def test_the_host_kernels_equal_the_compiled_definitions(float64, states, sparse):
    rng = np.random.default_rng(0)
    arrays = oracles.random_arrays(rng, states, 2, sparse=sparse)
    problem, scenarios, _, policy = random_case(rng, *arrays, 0.9)
    models = problem.mdp, scenarios.probability, scenarios.rewards
    values = jax.jit(jax.vmap(evaluate, (None, 0, 0, None)))(*models, policy)
    np.testing.assert_allclose(scenarios.values(policy), values, rtol=1e-9)
    for value, axis in (np.asarray(values), 0), (np.asarray(values[0]), None):
        q = jax.jit(jax.vmap(backup, (None, 0, 0, axis)))(*models, value)
        np.testing.assert_allclose(scenarios.q(value), q, rtol=1e-9)


def test_a_ring_that_mixes_slowly():
    rng, ring = np.random.default_rng(0), np.roll(np.eye(80), 1, 1)
    alpha = np.stack([ring + np.eye(80), ring + ring.T], 1)
    r = rng.normal(size=alpha.shape)
    problem, scenarios, p, policy = random_case(rng, alpha, r, 0.999)
    values = oracles.policy_values(p, r, 0.999, policy)
    np.testing.assert_allclose(scenarios.returns(policy), values @ problem.start, rtol=1e-9)
    np.testing.assert_allclose(scenarios.values(policy), values, rtol=1e-9)


def test_a_chain_that_hardly_ever_ends_keeps_its_digits(float64):
    alpha = np.array([[[0, 1, 1]], [[1, 0, 0]], [[0, 0, 0]]])
    problem = grl.Problem.from_arrays(alpha, [-1, 0, 0], 1, terminal=[2])
    ends = np.array([0.5, 1e-12, 1e-30])
    p = np.tile(alpha + 0.0, (3, 1, 1, 1))
    p[:, 0, 0, 1], p[:, 0, 0, 2] = 1 - ends, ends
    scenarios = scenarios_of(problem, p, np.array([-1, 0, 0])[:, None, None])
    np.testing.assert_allclose(scenarios.returns(problem.available + 0.0), -1 / ends, rtol=1e-9)


def test_without_a_discount_a_free_loop_is_worth_nothing_and_a_dear_one_has_no_value():
    stay_or_end = np.array([[[1, 0], [0, 1]], [[0, 0], [0, 0]]])
    stay = np.array([[1.0, 0], [0, 0]])
    for cost in 0, 1:
        r = np.array([[-cost, 3], [0, 0]])
        problem = grl.Problem.from_arrays(stay_or_end, r, 1, terminal=[1])
        scenarios = scenarios_of(problem, stay_or_end[None] + 0.0, r[..., None])
        assert endless_from_start(problem, stay) == ["0"] * cost
        assert cost or scenarios.returns(stay) == 0
        assert scenarios.returns(np.array([[0.5, 0.5], [0, 0]])) == pytest.approx(3 - cost)


@pytest.mark.parametrize("measure", [measures.MEAN, measures.k_of_n(1, 3), measures.cvar(0.3)])
def test_the_slope_is_the_derivative(measure):
    rng = np.random.default_rng(1)
    _, scenarios, _, policy = random_case(rng, *oracles.random_arrays(rng, 4, 3), 0.9, 20)
    objective, step = on_draws(scenarios, measure), 1e-6 * rng.normal(size=policy.shape)
    step -= step.mean(1, keepdims=True)
    slope = objective(policy)
    change = (objective(policy + step).score - objective(policy - step).score) / 2
    assert (slope.visits[:, None] * slope.q * step).sum() == pytest.approx(change, rel=1e-4)
