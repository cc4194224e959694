"""The thesis's two constructions, against their constraints as printed and its figures."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
from scipy import stats
from scipy.optimize import linprog, minimize
from scipy.special import log_softmax, rel_entr, softmax

import grl_ppl as grl
from grl_ppl.arrays import generator
from grl_ppl.beliefs.fitting import joint, marginal
from grl_ppl.beliefs.fitting.basis import basis_functions
from grl_ppl.beliefs.fitting.points import Grid, Points
from grl_ppl.beliefs.fitting.reach import samples_needed
from grl_ppl.mdp.groups import Groups

pytestmark = pytest.mark.usefixtures("float64")
METHODS = pytest.mark.parametrize("method", ["marginal", "joint"])


def grid_of(problem, seed=0, models=100, policies=100):
    """The points that `fit` uses with this seed."""
    return Grid.draw(generator(seed, "fit"), problem, models, policies)


def beta_density(alpha, logs):
    """(n, components) for rows of two outcomes."""
    x = np.exp(logs[:, None, ::2])
    return stats.beta.pdf(x, alpha[:, ::2], alpha[:, 1::2]).prod(-1)


def least_epsilon(matrix, bound):
    """Minimise ε over weights that sum to 1, subject to matrix · w - ε ≤ bound."""
    n = matrix.shape[1]
    rows = np.column_stack([matrix, -np.ones(len(matrix))])
    return linprog([0] * n + [1], rows, bound, [[1] * n + [0]], [1]).fun


def c3_pairs(loss):
    return np.nonzero(loss[:, :, None] >= loss[:, None, :])


def ragged():
    """A shared row, a known row, an unavailable action, a terminal state and one opinion."""
    return grl.Problem.from_dict(
        {
            "states": ["home", "road", "hill", "goal"],
            "actions": ["walk", "run", "rest"],
            "discount": 1,
            "terminal": ["goal"],
            "costs": {"home": 1, "road": 2, "hill": 3},
            "shared": {"slip": {"prior": {"holds": 3, "slips": 2}}},
            "transitions": {
                "home": {
                    "walk": {"shared": "slip", "to": {"holds": "road", "slips": "home"}},
                    "run": {"prior": {"home": 1, "hill": 2, "goal": 1}},
                    "rest": {"known": {"hill": 1}},
                },
                "road": {"run": {"shared": "slip", "to": {"holds": "goal", "slips": "home"}}},
                "hill": {
                    "walk": {"known": {"road": 1}},
                    "rest": {"prior": {"goal": 2, "hill": 2}},
                },
            },
            "expert": {"opinions": {"home": {"best": "run", "confidence": 0.9}}},
        }
    )


@pytest.mark.parametrize("coupling", ["per_state", "start", "average"])
def test_the_grid_holds_the_losses_and_the_priors(two_state, coupling):
    grid = grid_of(two_state.with_expert(coupling=coupling), models=7, policies=5)
    p, pi = np.exp(grid.theta.logs).reshape(7, 2, 2, 2), np.exp(grid.pi.logs).reshape(5, 2, 2)
    r = np.broadcast_to(np.array([0.0, 10])[:, None, None], (2, 2, 2))
    best, _ = oracles.enumerated(p, r, 0.99)
    regret = np.stack([best - oracles.policy_values(p, r, 0.99, each) for each in pi], 1)
    loss = {"per_state": regret.max(2), "start": regret[..., 0], "average": regret.mean(2)}
    np.testing.assert_allclose(grid.loss, loss[coupling], rtol=1e-8)
    for points, alpha in (grid.theta, [15, 7, 2, 2, 3, 9, 2, 2]), (grid.pi, [2, 51, 51, 2]):
        density = beta_density(np.array([alpha]), points.logs)[:, 0]
        np.testing.assert_allclose(np.exp(points.log_prior), density / density.sum())


@pytest.mark.parametrize("peak", [0.3, 3])
def test_p_is_the_nearest_to_the_prior_within_the_slack(peak):
    rng = np.random.default_rng(0)
    conditional = softmax(peak * rng.normal(size=(12, 7)), axis=1)
    prior, opinion = rng.dirichlet(np.full(12, 3)), rng.dirichlet(np.full(7, 3))
    both, target = np.vstack([conditional.T, -conditional.T]), np.append(opinion, -opinion)
    allowed = 0.9 * least_epsilon(both, target) + 0.1 * (both @ prior - target).max()
    primal = minimize(
        lambda p: rel_entr(p, prior).sum(),
        prior,
        method="SLSQP",
        bounds=[(1e-12, 1)] * 12,
        constraints=[
            {"type": "eq", "fun": lambda p: p.sum() - 1},
            {"type": "ineq", "fun": lambda p: allowed - (both @ p - target)},
        ],
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    found = marginal.solve_for_p(conditional, np.log(prior), opinion, 0.1)
    np.testing.assert_allclose(np.exp(found.log_p), primal.x, atol=1e-4)
    assert (both @ found.vertex - target).max() == pytest.approx(least_epsilon(both, target))


def test_priors_that_agree_leave_p_at_the_prior():
    rng = np.random.default_rng(0)
    conditional, prior = rng.dirichlet(np.ones(7), 12), rng.dirichlet(np.ones(12))
    found = marginal.solve_for_p(conditional, np.log(prior), prior @ conditional, 0.1)
    assert found.zeta < 1e-12
    np.testing.assert_allclose(np.exp(found.log_p), prior)


def test_the_first_basis_function_of_two_dirichlets_lies_midway():
    first, second = np.array([9.0, 2, 3, 4, 1]), np.array([1.0, 6, 2, 8, 3])
    points = Points.draw(np.random.default_rng(0), Groups.of([0, 0, 1, 1, 1]), first, 40)
    targets = np.stack([points.log_prior, replace(points, prior=second).log_prior])
    np.testing.assert_allclose(basis_functions(points, targets, 1e-4)[0], (first + second) / 2)


def test_no_basis_function_is_more_singular_than_the_prior():
    prior = np.array([0.5, 2, 3, 4])
    points = Points.draw(np.random.default_rng(0), Groups.of([0, 0, 1, 1]), prior, 40)
    improper = log_softmax(points.logs @ [-3, 2, 1, -3])
    alpha = basis_functions(points, improper[None], 1e-4)
    np.testing.assert_allclose(alpha[0, [0, 3]], [0.5, 1])
    assert (alpha >= np.minimum(prior, 1)).all()


def test_weights_recover_a_known_mixture():
    alpha, weight = np.array([[9.0, 2, 3, 4], [1, 6, 8, 2]]), np.array([0.3, 0.7])
    points = Points.draw(np.random.default_rng(0), Groups.of([0, 0, 1, 1]), alpha[0], 40)
    target = log_softmax(np.log(beta_density(alpha, points.logs) @ weight))
    mixture, epsilon, residual = marginal.weigh(points, alpha, target[None])
    np.testing.assert_allclose(np.exp(mixture.log_weight[:, 0]), weight)
    assert max(epsilon, residual) < 1e-8


def test_a_later_basis_function_is_kept_only_where_it_helps():
    alpha = np.array([[30.0, 3], [1, 1]])
    points = Points.draw(np.random.default_rng(0), Groups.of([0, 0]), alpha[0], 200)
    mixed = log_softmax(np.log(beta_density(alpha, points.logs) @ [0.3, 0.7]))[None]
    np.testing.assert_array_equal(marginal.grow(points, alpha, mixed, 1e-4)[0].concentration, alpha)
    # One raised point in the tail is enough for the linear programme to give up the first.
    spike = points.log_prior == np.sort(points.log_prior)[100]
    spiked = np.log((np.exp(points.log_prior) + spike) / 2)
    assert marginal.weigh(points, alpha, spiked[None]).mixture.concentration[-1, 0] == 1
    assert marginal.grow(points, alpha, spiked[None], 1e-4).mixture.concentration.tolist() == [
        [30, 3]
    ]


def test_section_5_1(two_state):
    runs = [grl.fit(two_state, None, "marginal", seed).sample(1000, seed) for seed in range(50)]
    each = np.linalg.norm(np.array(runs) - two_state.truth, axis=-1).mean(1)
    assert each.mean() <= 0.60
    error = each.std() / 50**0.5
    oracles.assert_agree((each.mean(), error), (0.5645, error))


@pytest.mark.slow
def test_section_5_2():
    def zetas(name):
        problem = grl.load_problem(name)
        grids = (grid_of(problem, seed, 10, 10) for seed in range(250))
        return np.array([marginal.marginal_targets(grid, 500).zeta for grid in grids])

    runs = [zetas(f"two_state{kind}") for kind in ("", "_less_consistent", "_inconsistent")]
    for each, computed in zip(runs, [0.80, 0.91, 0.97], strict=True):  # Independently, in NumPy.
        oracles.assert_agree((each.mean(), each.std() / 250**0.5), (computed, 0.003))
    rise = runs[2] - runs[0]
    assert rise.mean() > oracles.Z * rise.std() / 250**0.5


@pytest.mark.parametrize("ties", [False, True])
def test_generated_rows_give_the_optimum_of_c3_as_printed(two_state, ties):
    rng, grid = np.random.default_rng(0), grid_of(two_state, models=9, policies=11)
    grid = replace(grid, loss=grid.loss // 100) if ties else grid
    of_theta, of_pi = rng.dirichlet(np.ones(9), 3).T, rng.dirichlet(np.ones(11), 4).T
    # With the priors among the basis functions, it is C3 that keeps ε above 0.
    of_theta[:, 0], of_pi[:, 0] = np.exp(grid.theta.log_prior), np.exp(grid.pi.log_prior)
    table = np.einsum("ki,lj->klij", of_theta, of_pi).reshape(9, 11, 12)
    k, worse, better = c3_pairs(grid.loss)
    marginals, priors = (
        np.vstack([table.sum(1), table.sum(0)]),
        np.append(of_theta[:, 0], of_pi[:, 0]),
    )
    c3 = table[k, worse] - table[k, better]
    matrix = np.vstack([marginals, -marginals, c3])
    bound = np.concatenate([priors, -priors, np.zeros(len(k))])
    weight, epsilon = joint.weigh(grid, of_theta, of_pi)
    assert epsilon == pytest.approx(least_epsilon(matrix, bound), abs=1e-7)
    assert (matrix @ weight.ravel() - bound).max() == pytest.approx(epsilon, abs=1e-7)
    assert epsilon > least_epsilon(matrix[:40], bound[:40]) + 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_the_joint_belief_meets_c1_to_c3_within_its_epsilon(two_state, seed):
    belief, grid = grl.fit(two_state, None, "joint", seed), grid_of(two_state, seed)
    weight = np.exp(belief.mixture.log_weight + belief.policy_log_weight)
    of_theta = beta_density(belief.mixture.concentration, grid.theta.logs)
    table = of_theta @ weight @ beta_density(belief.policy_concentration, grid.pi.logs).T
    table /= table.sum()
    k, worse, better = c3_pairs(grid.loss)
    errors = [
        np.abs(table.sum(1) - np.exp(grid.theta.log_prior)).max(),
        np.abs(table.sum(0) - np.exp(grid.pi.log_prior)).max(),
        (table[k, worse] - table[k, better]).max(),
    ]
    assert max(errors) == pytest.approx(belief.details["epsilon"], abs=1e-7)


@METHODS
def test_counts_update_the_belief_built_from_the_priors(two_state, method):
    fitted = grl.fit(two_state, two_state.counts, method, seed=3)
    updated = grl.fit(two_state, None, method, seed=3).update(two_state.counts)
    np.testing.assert_array_equal(fitted.mean(), updated.mean())
    assert (fitted.method, fitted.since_fit, fitted.mixture.blocks.count) == (method, 19, 1)
    other = grl.fit(two_state, two_state.counts, method, seed=4)
    assert not np.allclose(fitted.mean(), other.mean())


def test_the_expert_moves_a_ragged_problem_the_expert_s_way():
    problem = ragged()
    at = problem.labels.index("slip:holds")

    def chance(action):
        best = {"home": action, "hill": "walk"}
        advised = problem.with_expert({s: {"best": a, "confidence": 0.9} for s, a in best.items()})
        return np.array([grl.fit(advised, None, "marginal", s).mean()[at] for s in range(12)])

    gain = chance("walk") - chance("run")
    assert gain.mean() > oracles.Z * gain.std() / 12**0.5


def test_a_joint_belief_keeps_to_the_available_actions():
    problem = ragged()
    belief = grl.fit(problem, None, "joint").observe("road", "run", "goal")
    for policies in belief.policy().to_numpy(), belief.sample_policies(5).to_numpy():
        assert ((policies > 0) == problem.available).all()
        assert np.allclose(policies.sum(-1), [1, 1, 1, 0])
    assert belief.policy().sel(state="home").idxmax() == "run"
    assert belief.act("road", 0) == "run"
    with pytest.raises(grl.InputError, match="terminal"):
        belief.act("goal", 0)


@METHODS
def test_no_expert_gives_the_conjugate_posterior(method):
    chain = grl.load_problem("chain")
    counts = np.random.default_rng(0).poisson(2, (5, 2, 5))
    exact = (counts + 1) / (counts + 1).sum(-1, keepdims=True)
    np.testing.assert_allclose(grl.fit(chain, counts, method).mean(), exact.ravel())


def test_a_plain_chain_has_no_joint_belief():
    hiv = grl.load_problem("hiv")
    assert grl.fit(hiv, hiv.counts, "marginal").method == "conjugate"
    with pytest.raises(grl.InputError, match=r"choice of actions.*'em'"):
        grl.fit(hiv, hiv.counts, "joint")


def test_the_samples_needed_follow_the_prior_s_entropy(two_state):
    alpha = 16 * two_state.prior
    entropy = stats.beta.entropy(alpha[::2], alpha[1::2]).sum()
    assert samples_needed(replace(two_state, prior=alpha))[0] == round(np.exp(-entropy))
    flat_triple = grl.Problem.from_dict({"states": 3})
    assert samples_needed(flat_triple)[0] == 2 * (9 + 1)


@METHODS
def test_problems_out_of_reach_are_refused(two_state, method):
    sharp = replace(two_state, prior=16 * two_state.prior)
    for problem in sharp, grl.load_problem("frozen_lake"):
        with pytest.raises(grl.InputError, match=r"needs .*'em'"):
            grl.fit(problem, None, method)
    assert grl.fit(sharp, None, method, models=1300).details["models"] == 1300
    with pytest.raises(grl.InputError, match="3 policies"):
        grl.fit(two_state, None, method, policies=3)


@METHODS
@pytest.mark.parametrize("scale", [1e-4, 1, 1e6, 1e11])
@pytest.mark.parametrize("models", [2, 100])
def test_a_forced_belief_is_still_proper(two_state, method, scale, models):
    problem = replace(two_state, prior=scale * two_state.prior)
    mixture = grl.fit(problem, problem.counts, method, models=models, force=True).mixture
    assert (np.isfinite(mixture.concentration) & (mixture.concentration > 0)).all()
    assert np.exp(mixture.log_weight).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("em", {"models": 50}, "no such option"),
        ("joint", {"temperature": 5}, "no such option"),
        ("marginal", {"models": 1.5}, "whole number"),
        ("marginal", {"models": 10**6}, "limit is 10,000,000"),
        ("marginal", {"temperature": 0}, "above 0"),
        ("joint", {"threshold": np.nan}, "above 0"),
    ],
)
def test_bad_options(two_state, method, options, message):
    with pytest.raises(grl.InputError, match=message):
        grl.fit(two_state, None, method, **options)
