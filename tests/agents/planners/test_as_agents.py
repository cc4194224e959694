import json
import subprocess
import sys
import time
from dataclasses import replace

import jax
import numpy as np
import pytest
from oracles import assert_agree

import grl_ppl as grl
from grl_ppl.agents.planners import BayesAdaptiveMDP, search, solve_offline
from grl_ppl.agents.planners.host import call_back
from grl_ppl.mdp.step import Step
from grl_ppl.parallel import in_threads

SMALL = [
    "forward_search:depth=2",
    "sparse_sampling:descents=8,leaf=zero",
    "hmdp:paths=4",
    "bfs3:leaf=zero",
    "branch_and_bound:expansions=3,samples=8,depth=3,leaf=zero",
    "bamcp:simulations=200,depth=4",
    "beetle:points=60,bases=20,sweeps=5,leaf=zero",
    "controller:nodes=1,iterations=100,samples=256,starts=1",
]


@pytest.mark.slow
def test_every_planner_beats_chance_with_a_mixture_and_episodes(tangle):
    """Ending pays well here, so the best plan for one episode also earns most over many."""
    mdp, truth = tangle.problem.mdp, np.array([0.5, 0.5, 0.5, 0.5, 0.9, 0.05, 0.05])
    mdp = replace(mdp, reward=np.where(mdp.reward == 1.5, 20, mdp.reward))
    world = replace(tangle.problem, mdp=mdp, truth=truth)
    belief = replace(grl.fit(world), settled=tangle.mixture)
    totals = grl.run(belief, ["random", *SMALL], steps=25, runs=12).total_reward.isel(step=-1)
    gains = totals[1:] - totals[0]
    z = gains.mean("run") / gains.std("run", ddof=1) * 12**0.5
    assert (z > 3).all(), z.to_numpy()


def test_search_is_forward_search_in_double_precision(tangle):
    found = search(tangle, "forward_search:depth=3", "b", leaf="zero")
    exact = BayesAdaptiveMDP(tangle).q(3, "b")
    assert found.table["q"].to_dict() == pytest.approx(exact.to_dict(), 1e-14)
    assert (found.action, list(found.table)) == (exact.idxmax(), ["q"])
    bounded = search(tangle, "branch_and_bound:depth=3,expansions=2,samples=0,leaf=zero", "b").table
    assert ((bounded["lower"] <= exact + 1e-12) & (exact <= bounded["upper"] + 1e-12)).all()


def test_a_decision_prints_and_saves_like_any_result(tangle, tmp_path):
    found = search(tangle, "forward_search:depth=3", "b", leaf="zero")
    assert f"{found.nodes} nodes" in repr(found)
    found.save(tmp_path)
    saved = json.loads((tmp_path / "search.json").read_text(encoding="utf-8"))
    assert (saved["action"], saved["value"]) == (found.action, found.value)
    assert [row["action"] for row in saved["table"]] == ["x", "y"]


def test_one_step_on_the_mean_models_values_is_the_mean_model(tangle):
    mean = grl.solve(tangle.problem, tangle.mean().to_numpy()).q
    np.testing.assert_allclose(search(tangle, depth=1).table["q"], np.asarray(mean)[0], 1e-10)


def test_double_precision_survives_the_callback_on_worker_threads():
    delicate = np.array([1 + 2.0**-50, 1e300])
    echo = jax.jit(lambda x, n: call_back(lambda x, n: x + (n - 2**40 - 1), 2, x, n))
    for found in in_threads(lambda _: np.asarray(echo(delicate, 2**40 + 1)), range(4)):
        np.testing.assert_array_equal(found, delicate)


@pytest.mark.parametrize(
    "spec", ["forward_search:depth=2,leaf=zero", "bamcp:simulations=4000,depth=2"]
)
def test_an_agent_plans_from_what_it_has_seen(linked_arms, spec):
    agent = grl.Agent(spec, linked_arms)
    assert agent.act("lose") == "left"
    for _ in range(2):
        agent.observe("lose", "left", "lose")
    assert agent.act("lose") == "right"


def test_ties_break_at_random_and_a_seed_repeats(bandit):
    first, again = (
        [agent.act("lose") for _ in range(30)]
        for agent in (grl.Agent("forward_search:depth=2,leaf=zero", bandit()) for _ in range(2))
    )
    assert first == again
    assert set(first) == {"left", "right"}


def test_the_learned_heuristic_is_q_learning(tangle, build):
    agent = build("hmdp", tangle)
    memory, learn = agent.start(None), jax.jit(type(agent).learn)
    for step in (1, 1, 1.5, 2), (0, 0, 1.0, 1), (1, 0, -2.0, 1):
        memory = learn(agent, memory, Step(*step, False, False))
    np.testing.assert_allclose(
        memory.kept.q[:2, :2], [[0.2 * (1 + 0.9 * 0.3), 0], [0.2 * (-2 + 0.9 * 0.3), 0.3]]
    )
    np.testing.assert_allclose(memory.kept.value, [0.254, 0.3, 0])


def test_a_world_with_nothing_to_learn():
    known = np.eye(2)[[[0, 1], [0, 1]]]
    problem = grl.Problem.from_arrays(known * 0, [[0, -1], [0, 5]], 0.9, known=known)
    for method in "forward_search", "sparse_sampling", "branch_and_bound":
        assert search(problem, method, depth=2, leaf="zero").value == pytest.approx(3.5)
    assert search(problem, "bamcp", depth=2).action == "1"
    assert solve_offline(problem, sweeps=2, leaf="zero").value == pytest.approx(3.5)


def test_the_joint_mixture_acts_by_its_beliefs_mean_policy(two_state):
    belief = grl.fit(two_state, method="joint")
    belief = replace(belief, policy_log_weight=np.log([[0.9, 0.1], [0.1, 0.9]]))
    agent, seen = grl.Agent("joint_mixture", belief), [("s1", "a1", "s2")] * 12
    for step in seen:
        agent.observe(*step)
    expected = belief.update(agent.counts).policy().sel(state="s1", action="a2").item()
    assert abs(expected - belief.policy().sel(state="s1", action="a2")) > 0.1
    share = np.mean([agent.act("s1") == "a2" for _ in range(2000)])
    assert_agree((share, np.sqrt(expected * (1 - expected) / 2000)), (expected, 0))


@pytest.mark.parametrize(
    "spec",
    [
        "forward_search:depth=12",
        "forward_search:depth=1000000000",
        "sparse_sampling:descents=100000000",
        "sparse_sampling:depth=1000000000",
        "hmdp:paths=10000000,depth=20",
        "bfs3:rollouts=1000000,depth=40",
        "bfs3:width=1000000000,depth=1000000000",
        "branch_and_bound:samples=100000000",
        "bamcp:simulations=1000000000",
        "bamcp:depth=1000000000,simulations=1",
        "bamcp:most_seconds=0.0001",
        "beetle:points=1000000,bases=5000",
        "beetle:project=false",
        "beetle:project=false,sweeps=1000000000",
        "controller:nodes=3000",
    ],
)
def test_a_request_that_would_not_fit_is_refused_at_once(spec):
    problem, began = grl.load_problem("double_loop"), time.process_time()
    with pytest.raises(
        grl.InputError, match=r"would take about [\d.,e+]+ seconds and [\d.,e+-]+ GB.*Lower"
    ):
        grl.Agent(spec, problem)
    assert time.process_time() - began < 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda belief: search(belief, "psrl"), "unknown search 'psrl'"),
        (lambda belief: solve_offline(belief, "bamcp"), "unknown offline solver"),
        (lambda belief: search(belief, state="end"), "terminal"),
        (lambda belief: search(belief, "bfs3:leaf=best"), "one of: mean, learned, zero"),
        (lambda belief: grl.Agent("joint_mixture", belief), "says nothing about policies"),
    ],
)
def test_mistakes_are_named(tangle, call, message):
    with pytest.raises(grl.InputError, match=message):
        call(tangle)


def test_an_agent_loads_only_its_own_method():
    code = "import sys, grl_ppl.agents.planners; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
