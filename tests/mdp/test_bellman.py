import gymnasium as gym
import jax
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grl_ppl as grl
from grl_ppl.mdp.bellman import best_actions, optimum
from grl_ppl.mdp.losses import policy_loss


def world(seed, states, actions, discount, **options):
    rng = np.random.default_rng(seed)
    alpha, r = oracles.random_arrays(rng, states, actions, **options)
    p = oracles.dirichlet_tables(rng, alpha, 1)[0]
    return grl.Problem.from_arrays(alpha, r, discount, truth=p), p, r


@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 0.99, 0.9999]), st.booleans())
def test_equals_the_best_of_all_policies(seed, discount, sparse):
    problem, p, r = world(seed, 4, 3, discount, sparse=sparse)
    value, q = oracles.enumerated(p, r, discount)
    solution = grl.solve(problem)
    np.testing.assert_allclose(solution.value, value, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(solution.q.fillna(-np.inf), q, rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(solution.policy, q.argmax(1))


@pytest.mark.parametrize("states", [3, 20])
@pytest.mark.usefixtures("float64")
def test_gradient_equals_finite_differences(states):
    problem, _, _ = world(1, states, 2, 0.95)
    direction = np.random.default_rng(2).normal(size=len(problem.truth)) * problem.truth
    direction -= problem.rows.spread(problem.rows.sum(direction)) * problem.truth
    total = jax.jit(lambda theta: optimum(problem.mdp, theta).q.sum())
    ends = [float(total(problem.truth + step * direction)) for step in (1e-6, -1e-6)]
    slope = jax.jit(jax.grad(total))(problem.truth) @ direction
    assert float(slope) == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("CliffWalking-v1", -12.247898),
        ("Taxi-v4", 6.327464),
    ],
)
def test_gymnasium_start_values(name, expected):
    problem = grl.Problem.from_gymnasium(gym.make(name))
    assert grl.solve(problem).value.values @ problem.start == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["chain", "chain_tied", "chain_semi_tied"])
def test_chain_values(name):
    p, r = np.zeros((2, 5, 2, 5))
    for state in range(5):
        p[state, :, min(state + 1, 4)], p[state, :, 0] = (0.8, 0.2), (0.2, 0.8)
    r[..., 0], r[4, :, 4] = 2, 10
    value = grl.solve(grl.load_problem(name)).value
    np.testing.assert_allclose(value, oracles.enumerated(p, r, 0.95)[0], atol=1e-6, rtol=0)
    np.testing.assert_allclose(value, [61.3795, 64.8913, 69.5121, 75.5921, 83.5921], atol=5e-5)


def test_two_state_q(two_state):
    expected = [[701.3087, 704.1252], [718.3499, 708.4922]]
    np.testing.assert_allclose(grl.solve(two_state).q, expected, atol=5e-5, rtol=0)


def test_solves_a_labelled_batch(two_state):
    theta = grl.sample(two_state.without_expert(), chains=2, draws=300)["posterior"]["theta"]
    r = np.broadcast_to(np.array([0, 10.0])[:, None, None], (2, 2, 2))
    value = grl.solve(two_state, theta).value
    assert value.dims == ("chain", "draw", "state")
    np.testing.assert_allclose(value, oracles.enumerated(two_state.transitions(theta), r, 0.99)[0])


@pytest.mark.usefixtures("float64")
def test_the_three_losses():
    problem, p, r = world(3, 4, 2, 0.9)
    policy = np.random.default_rng(4).dirichlet([1, 1], 4)
    best = oracles.enumerated(p, r, 0.9)[0]
    regret, start = best - oracles.policy_values(p, r, 0.9, policy), np.array([0.1, 0.2, 0.3, 0.4])
    expected = {"worst_case": regret.max(), "start": start @ regret, "average": regret.mean()}
    for loss, value in expected.items():
        found = policy_loss(loss, problem.mdp, start, problem.truth, best, policy)
        assert found == pytest.approx(value)


def test_ties_are_shared_among_available_actions():
    q = np.array([[1.0, 1.0 + 1e-15, 0.5], [0.0, -2.0, -3.0], [0.0, 0.0, 0.0]])
    available = np.array([[1, 1, 1], [0, 1, 1], [0, 0, 0]], dtype=bool)
    np.testing.assert_array_equal(best_actions(q, available), [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize("states", [4, 30, 100])
def test_a_huge_penalty_hides_no_other_difference(states):
    rng = np.random.default_rng(0)
    alpha, r = oracles.random_arrays(rng, states, 3)
    alpha[1:, :2, 0] = alpha[0, :, 1:] = 0  # Only action 2 risks the trap, state 0.
    p = oracles.dirichlet_tables(rng, alpha, 1)[0]
    r[0] = -1e12
    value = grl.solve(grl.Problem.from_arrays(alpha, r, 0.99, truth=p)).value
    expected = oracles.iterated(p[1:, :2, 1:], r[1:, :2, 1:], 0.99)
    np.testing.assert_allclose(value[1:], expected, rtol=1e-8)


@pytest.mark.parametrize("states", [20, 60, 200])
@pytest.mark.parametrize("mixing", ["dense", "ring", "path"])
def test_every_linear_solver_equals_value_iteration(states, mixing):
    rng = np.random.default_rng(states)
    alpha, r = oracles.random_arrays(rng, states, 3)
    ahead = (np.arange(states) - np.arange(states)[:, None, None]) % states
    alpha *= {"dense": 1, "ring": ahead <= 2, "path": ahead == np.arange(3)[:, None]}[mixing]
    p = oracles.dirichlet_tables(rng, alpha, 1)[0]
    value = grl.solve(grl.Problem.from_arrays(alpha, r, 0.98, truth=p)).value
    np.testing.assert_allclose(value, oracles.iterated(p, r, 0.98), atol=1e-9, rtol=0)


@pytest.mark.parametrize("discount", [0.999, 1])
@pytest.mark.parametrize("advance", [1, 0.7])
def test_a_corridor_too_long_for_a_matrix(discount, advance):
    size = 2000
    rows = {s: {"known": {s: 1 - advance, s + 1: advance}} for s in range(size)}
    content = {"states": size + 1, "terminal": [size], "transitions": rows, "discount": discount}
    value = grl.solve(grl.Problem.from_dict(content | {"costs": dict.fromkeys(rows, 1)})).value
    stay = 1 - discount * (1 - advance)
    expected = -np.cumsum((discount * advance / stay) ** np.arange(size))[::-1] / stay
    np.testing.assert_allclose(value[:-1], expected, rtol=1e-8)
