"""The searches that run on the host, without their agents."""

from itertools import pairwise

import numpy as np
import pytest
from oracles import Z, assert_agree, weighted_mean
from scipy.stats import beta

from grl_ppl.agents.planners import bfs3, branch_and_bound, forward_search, hmdp, sparse_sampling
from grl_ppl.agents.planners.bounds import certain, sampled
from grl_ppl.agents.planners.hyperstates import HyperState
from grl_ppl.agents.planners.tree import Tree


def errors(grow, task, belief, depth, budgets, seeds=6):
    """The root mean square error of the root's value, at each budget."""
    exact = forward_search.grow(task(belief), depth).root.lower
    found = [
        [grow(task(belief, s), depth=depth, **b).root.lower for s in range(seeds)] for b in budgets
    ]
    return np.sqrt(np.square(np.array(found) - exact).mean(1))


def test_sparse_sampling_expands_the_root_as_thompson_sampling_would(bandit, task):
    root = sparse_sampling.grow(task(bandit((2, 1), (1, 1))), descents=1500, depth=1).root
    assert_agree((sum(root.branches[0].values()) / 1500, np.sqrt(2 / 9 / 1500)), (2 / 3, 0))


def test_sparse_sampling_tends_to_the_exact_value_on_bandits(bandit, linked_arms, task):
    # A three-step return's standard deviation is below 1, and half the descents try each arm.
    found = sparse_sampling.grow(task(bandit()), descents=2000, depth=3).root.lower
    assert_agree((found, 1000**-0.5), (5 / 3, 0))
    budgets = [{"descents": n} for n in (10, 1000)]
    few, many = errors(sparse_sampling.grow, task, linked_arms, 3, budgets, seeds=3)
    assert many < min(few / 2, 2 * 500**-0.5)


def test_a_nodes_belief_draws_the_explanation_in_proportion(tangle, task):
    dynamics, rng = task(tangle).dynamics, np.random.default_rng(0)
    at = HyperState(0, ((1,), (2,), (4, 6), (4, 6)))
    means = np.array([dynamics.belief(at, rng).mean() for _ in range(500)])
    theta = tangle.sample(100_000).to_numpy()
    likelihood = theta[:, 1] * theta[:, 2] * (theta[:, 4] + theta[:, 6]) ** 2
    assert_agree((means.mean(0), means.std(0) / 500**0.5), weighted_mean(theta, likelihood))


@pytest.mark.parametrize("seed", range(4))
def test_the_linear_programme_equals_backward_induction(tangle, task, seed):
    start = task(tangle, seed, leaf=np.array([2.0, -1, 0]))
    by_programme, by_induction = (hmdp.sample(start, paths=12, depth=4) for _ in range(2))
    hmdp.solve(by_programme)
    by_induction.settle()
    values = [[node.lower for node in tree.nodes.values()] for tree in (by_programme, by_induction)]
    np.testing.assert_allclose(*values, atol=1e-7)


def test_hmdp_is_exact_once_its_tree_is_full(bandit, tangle, task):
    assert hmdp.grow(task(bandit()), paths=3000, depth=4).root.lower == pytest.approx(41 / 18)
    few, many = errors(hmdp.grow, task, tangle, 3, [{"paths": 3}, {"paths": 3000}], seeds=3)
    assert many < 1e-7 < few


@pytest.mark.parametrize("seed", range(4))
def test_bfs3s_bounds_only_narrow_and_bracket_full_sparse_sampling(tangle, task, seed):
    start = task(tangle, seed, leaf=np.array([2.0, -1, 0]))
    tree, history = Tree(start, 4, certain(tangle.problem.mdp, start.leaf, 4)), []
    while tree.root.gap > 0:
        bfs3.rollout(tree, tree.root, 3)
        history.append({node: (node.lower, node.upper) for node in tree.nodes.values()})
    for before, after in pairwise(history):
        assert all(
            low - 1e-12 <= after[n][0] <= after[n][1] <= high + 1e-12
            for n, (low, high) in before.items()
        )
    assert len(history) > 2
    while waiting := [n for n in tree.nodes.values() if tree.actions(n) and not n.branches]:
        bfs3.expand(tree, waiting[0], 3)
    tree.settle()
    for earlier in history:
        assert all(
            low - 1e-12 <= n.lower == n.upper <= high + 1e-12 for n, (low, high) in earlier.items()
        )


def test_bfs3_tends_to_the_exact_value(tangle, task):
    budgets = [{"width": width, "rollouts": 50} for width in (3, 3000)]
    few, many = errors(bfs3.grow, task, tangle, 3, budgets)
    assert many < min(few / 5, 3 * 3000**-0.5)  # A return's standard deviation is below 1.5.


def test_with_exact_bounds_branch_and_bound_is_exact_from_fewer_nodes(bandit, tangle, task):
    def by_integration(at, left):
        wins, losses = (1 + at.seen.count((entry,)) for entry in (1, 0))
        mean = wins / (wins + losses)
        best = 0.5 * beta.cdf(0.5, wins, losses) + mean * beta.sf(0.5, wins + 1, losses)
        return left * max(mean, 0.5), left * best

    start, other = task(bandit(right=0.5)), task(tangle)
    for found, whole, share in [
        (Tree(start, 12, by_integration), forward_search.grow(start, 12), 0.8),
        (branch_and_bound.grow(other, 1, samples=0, depth=5), forward_search.grow(other, 5), 1),
    ]:
        branch_and_bound.narrow(found, 10**6)
        assert (found.root.lower, found.root.upper) == pytest.approx((whole.root.lower,) * 2, 1e-10)
        assert len(found.nodes) < share * len(whole.nodes)


def test_sampled_bounds_of_a_flat_arm_against_a_known_one(bandit, task):
    start, n = task(bandit(right=0.5, discount=0.5)), 20_000
    draws = start.dynamics.mixture.log_draws(np.random.default_rng(0), n)
    bounds = sampled(start.dynamics, start.leaf, 40, draws)
    error = 0.29 / 0.5 / n**0.5  # From the standard deviation of a uniform chance.
    assert bounds(start.root, 40) == pytest.approx((0.5 / 0.5, 0.625 / 0.5), abs=Z * error)
    # After a win the chance is Beta(2, 1), and E[max(θ, 1/2)] = 17/24.
    assert bounds(HyperState(1, ((1,),)), 40)[1] == pytest.approx(17 / 24 / 0.5, abs=Z * error)


def test_branch_and_bound_tends_to_the_exact_value(tangle, task):
    budgets = [{"expansions": 1, "samples": 10}, {"expansions": 1000, "samples": 2000}]
    few, many = errors(branch_and_bound.grow, task, tangle, 4, budgets, seeds=3)
    assert many < 1e-3 < few
