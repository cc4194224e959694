"""The planners with hard rules, ambiguous transitions and unknown rewards."""

from dataclasses import replace
from itertools import islice

import jax
import numpy as np
import pytest

import grl_ppl as grl
from grl_ppl.agents.planners import (
    BayesAdaptiveMDP,
    bfs3,
    branch_and_bound,
    forward_search,
    load_policy,
    search,
    solve_offline,
    sparse_sampling,
)
from grl_ppl.agents.planners.calls import SEARCHES, SOLVERS
from grl_ppl.mdp.bellman import backward_induction, best_value
from grl_ppl.mdp.step import Step

EXACT = {"project": False, "leaf": "zero"}


@pytest.fixture(scope="module")
def ruled(tangle):
    """An own row is forbidden, and so is a shared one that would be best."""
    problem = tangle.problem.with_statements([{"state": s, "never": "y"} for s in "ab"])
    return replace(grl.fit(problem), settled=tangle.mixture)


def blurred(seed):
    """Every pair shares one row, and sends its three outcomes to two states."""
    rng, states = np.random.default_rng(seed), ["a", "b"]

    def by_pair(entry):
        return {state: {action: entry() for action in "xy"} for state in states}

    def row():
        targets = rng.permutation([*states, rng.choice(states)]).tolist()
        return {"shared": "die", "to": dict(zip("ijk", targets, strict=True))}

    content = {"states": states, "actions": ["x", "y"], "discount": 0.9}
    content["rewards"] = by_pair(lambda: {state: rng.normal() for state in states})
    content |= {
        "transitions": by_pair(row),
        "shared": {"die": {"prior": dict.fromkeys("ijk", 0.3)}},
    }
    return grl.fit(grl.Problem.from_dict(content))


def test_backward_induction_leaves_forbidden_pairs_out(ruled, task):
    problem, theta = ruled.problem, ruled.mean().to_numpy()
    mdp = problem.mdp
    *_, q = islice(backward_induction(mdp, mdp.probabilities(theta), np.zeros(3)), 300)
    exact = np.asarray(grl.solve(problem, theta).q)
    np.testing.assert_allclose(q[problem.available], exact[problem.available], 1e-9)
    np.testing.assert_allclose(best_value(q, mdp.available), grl.solve(problem, theta).value, 1e-9)
    tree = sparse_sampling.grow(task(ruled), descents=50, depth=2)
    assert not any(1 in node.branches for node in tree.nodes.values())


def test_values_under_hard_rules_equal_enumeration(ruled, task, enumerated):
    exact = max(enumerated(ruled, 3))
    assert branch_and_bound.grow(task(ruled), 999, 0, 3).root.lower == pytest.approx(exact)
    assert solve_offline(ruled, sweeps=3, **EXACT).value == pytest.approx(exact)
    found = bfs3.grow(task(ruled), rollouts=1, width=20_000, depth=3).root.upper
    assert found == pytest.approx(exact, abs=4 * 1.5 / 20_000**0.5)


def test_bamcp_learns_from_a_forbidden_transition(ruled, tangle, build):
    """Someone else may take the action, and what came of it is evidence with or without a rule."""
    urns = []
    for belief in ruled, tangle:
        agent = build("bamcp", belief)
        memory = agent.start(None)
        for step in (1, 1, 1.5, 2), (0, 1, 0.0, 1):
            memory = jax.jit(type(agent).learn)(agent, memory, Step(*step, False, False))
        urns.append(memory.cache)
    np.testing.assert_allclose(*urns)


@pytest.mark.parametrize(
    "spec", ["beetle:points=60,bases=20,sweeps=5", "controller:nodes=1,iterations=5,starts=1"]
)
def test_saved_policies_obey_hard_rules(ruled, tangle, tmp_path, spec):
    solve_offline(ruled, spec).save(path := tmp_path / "policy.nc")
    method = spec.partition(":")[0]
    agent = grl.Agent(method, ruled, policy=path)
    assert "y" not in {agent.act(state) for state in "ab" * 20}
    with pytest.raises(grl.InputError, match="differs in its statements"):
        grl.Agent(method, tangle, policy=path)
    if method == "controller":
        policy = load_policy(path)
        policy.tables["choice"][0, :, 1] = 0.5
        policy.save(path)
        with pytest.raises(grl.InputError, match="damaged"):
            load_policy(path)


@pytest.mark.parametrize("seed", range(4))
def test_unprojected_beetle_is_exact_with_ambiguous_transitions(seed):
    belief = blurred(seed)
    exact = BayesAdaptiveMDP(belief).q(5).max()
    assert solve_offline(belief, sweeps=5, **EXACT).value == pytest.approx(exact, 1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_sparse_sampling_does_not_see_the_hidden_outcome(task, enumerated, seed):
    """With one step left, the mean model's value is the Bayes-optimal one."""
    belief = blurred(seed)
    for luck in range(6):
        root = sparse_sampling.grow(task(belief, luck), descents=1, depth=2).root
        ((action, ((_, child),)),) = root.branches.items()
        state = child.at.state
        assert child.lower == pytest.approx(
            max(enumerated(belief, 1, state, ((0, action, state),)))
        )


def test_the_size_estimate_counts_ambiguous_observations(task):
    belief = blurred(0)
    sizes = np.bincount([7 - left for _, left in forward_search.grow(task(belief), 7).nodes])
    assert (sizes <= list(islice(forward_search.level_sizes(belief.problem), 8))).all()


def test_unknown_rewards_are_refused(tangle):
    problem = tangle.problem.with_unknown_rewards(mean=0, sd=1, noise=1)
    for known in problem, grl.fit(problem):
        with pytest.raises(grl.InputError, match="needs known rewards"):
            BayesAdaptiveMDP(known)
        for call, methods in (search, SEARCHES), (solve_offline, SOLVERS):
            for method in methods:
                with pytest.raises(grl.InputError, match="needs known rewards"):
                    call(known, method)
    for method in *SEARCHES, *SOLVERS, "joint_mixture":
        with pytest.raises(grl.InputError, match="unknown"):
            grl.Agent(method, problem)
