"""Discount 1, with states worth minus infinity that the start can avoid."""

import json
from pathlib import Path

import numpy as np
import oracles
import pytest

import grl_ppl as grl
from grl_ppl.agents.catalogue import MODULES
from grl_ppl.model.factors.comparisons import Comparisons

TRAP = grl.load_problem(Path(__file__).parents[1] / "cases" / "trap.yaml")
INF = np.inf


def ford(**more):
    """`jump` looks free and `edge` half safe, but both are worth -inf. `pit` has unknown rows."""
    return grl.Problem.from_dict(
        {
            "states": ["s", "t", "edge", "pit", "deep", "goal"],
            "actions": ["jump", "wade", "walk"],
            "discount": 1,
            "terminal": ["goal"],
            "costs": {"s": {"wade": 1, "walk": 2.4}, "t": 2, "pit": 1},
            "transitions": {
                "s": {
                    "jump": {"prior": {"edge": 1, "goal": 30}},
                    "wade": {"prior": {"t": 2, "goal": 2}},
                    "walk": {"known": {"goal": 1}},
                },
                "t": {"jump": {"known": {"pit": 1}}, "walk": {"known": {"goal": 1}}},
                "edge": {"jump": {"known": {"pit": 0.5, "goal": 0.5}}},
                "pit": {"jump": {"prior": {"pit": 1, "deep": 1}}, "walk": {"known": {"pit": 1}}},
                "deep": {"walk": {"known": {"pit": 1}}},
            },
        }
        | more
    )


def test_the_safe_action_is_chosen_at_its_own_cost(tmp_path):
    solution = grl.solve(TRAP)
    assert solution.value.values.tolist() == [-3, -INF, 0]
    np.testing.assert_array_equal(solution.q, [[-INF, -3], [-INF, np.nan], [np.nan, np.nan]])
    assert solution.policy.values.tolist() == [1, -1, -1]
    plan = grl.plan(TRAP, draws=50)
    assert plan.to_dict()["policy"] == {"s": {"risky": 0, "safe": 1}}
    assert plan.to_dict()["value"]["mean"] == pytest.approx(-3)
    report = grl.check(TRAP)
    report.save(tmp_path)
    s, trap, _ = json.loads((tmp_path / "summary.json").read_text())["states"]
    assert (s["action"], s["value"], s["q"]) == ("safe", -3, {"risky": None, "safe": -3})
    assert (trap["trap"], trap["terminal"], trap["value_median"]) == (True, False, None)
    assert "minus infinity in trap" in repr(report)
    assert np.isneginf(report.posterior["posterior"]["value"].sel(state="trap")).all()
    assert grl.load_belief(tmp_path / "belief.nc", TRAP).problem.traps.tolist() == [0, 1, 0]


def test_random_problems_agree_with_a_discount_near_1():
    rng, trapped, refused = np.random.default_rng(0), 0, 0
    size = 6
    for _ in range(25):
        p = np.zeros((size, 2, size))
        for pair in np.ndindex(size - 1, 2):  # Always two edges, so that nothing recompiles.
            p[pair][rng.choice(size, 2, replace=False)] = rng.dirichlet([3, 3])
        p[3:5] = 0
        p[3:5, :, 3:5] = 0.5
        r = -rng.integers(0, 3, (size, 2, 1)) * np.ones(size)
        r[3] = -1
        r[-1] = 0
        value, q = oracles.enumerated(p, r, 1 - 1e-9)
        value, q = (np.where(each < -1e5, -INF, each) for each in (value, q))
        if value[0] == -INF:
            refused += 1
            with pytest.raises(grl.InputError, match="from the start, '0', every policy"):
                grl.Problem.from_arrays(p, r, 1, known=p, terminal=[size - 1])
            continue
        solution = grl.solve(grl.Problem.from_arrays(p, r, 1, known=p, terminal=[size - 1]))
        np.testing.assert_allclose(solution.value, value, atol=1e-5)
        np.testing.assert_allclose(solution.q[:-1], q[:-1], atol=1e-5)
        trapped += np.isinf(q[:3]).any()
    assert min(trapped, refused) >= 2


def test_a_cycle_is_a_trap_only_if_it_loses():
    def cycle(gain):
        content = TRAP.to_dict()
        content["states"].append("up")
        content["transitions"] |= {
            "trap": {"risky": {"known": {"up": 1}}},
            "up": {"risky": {"known": {"trap": 1}}},
        }
        content["rewards"]["up"] = gain
        return grl.Problem.from_dict(content)

    assert grl.solve(cycle(0.999)).value.values.tolist() == [-3, -INF, 0, -INF]
    for gain, reason in (1, "cancel for ever"), (1.001, "collected for ever"):
        with pytest.raises(grl.InputError, match=reason):
            cycle(gain)


def test_rules_make_traps_and_can_leave_no_way_round():
    content = TRAP.to_dict()
    content["transitions"]["trap"]["safe"] = {"known": {"goal": 1}}
    free = grl.Problem.from_dict(content)
    ruled = free.with_statements([{"state": "trap", "never": "safe"}])
    values = [grl.solve(each).value[0] for each in (free, ruled, ruled.with_statements([]))]
    assert values == [-1, -3, -1]
    with pytest.raises(grl.InputError, match="from the start, 's'"):
        TRAP.with_statements([{"state": "s", "never": "safe"}])
    with pytest.raises(grl.InputError, match="from the start, 'edge'"):
        ford(start={"s": 0.99, "edge": 0.01})


def test_a_theta_that_rules_the_trap_out_frees_the_action():
    solution = grl.solve(ford(), [[0.1, 0.9, 0.5, 0.5, 0.5, 0.5], [0, 1, 0.5, 0.5, 0.5, 0.5]])
    assert solution.value[:, 0].values.tolist() == [-2, 0]
    assert solution.policy[:, 0].values.tolist() == [1, 0]
    rows = {"jump": {"goal": 1}, "wade": {"t": 0.5, "goal": 0.5}}
    truth = {"transitions": {"s": rows, "pit": {"jump": {"pit": 0.5, "deep": 0.5}}}}
    with pytest.raises(grl.InputError, match="disagree on whether s,jump"):
        grl.run(ford(truth=truth))


@pytest.mark.parametrize("best", ["wade", "jump"])
def test_an_opinion_tilts_only_among_the_actions_that_can_be_best(best):
    problem = ford(
        expert={"opinions": {"s": {"best": best, "confidence": 0.8}}, "temperature": 0.2}
    )
    assert grl.Problem.from_dict(problem.to_dict()).identity == problem.identity
    slips = np.random.default_rng(0).beta(2, 2, 200_000)
    q = np.column_stack([-INF + slips, -1 - 2 * slips, -2.4 + 0 * slips])
    opinion = np.where(np.array(problem.actions) == best, 0.8, 0.1)
    exact = oracles.weighted_mean(slips, oracles.tilt(q[:, None], opinion[None], 0.2))
    tree = grl.sample(problem, draws=1500)
    drawn = tree["posterior"]["theta"].sel(parameter="s,wade->t")
    oracles.assert_agree(oracles.chain_mean(drawn), exact)
    assert grl.what_to_ask(tree)["state"].tolist() == ["s"]
    assert grl.without_conflicts(problem).dropped == ("jump is best in s",) * (best == "jump")


def test_an_expert_who_favours_the_trap_is_a_conflict():
    report = grl.check(TRAP.with_expert({"s": {"best": "risky", "confidence": 0.9}}))
    s = report.to_dict()["states"][0]
    assert (s["action"], s["value"], s["expert_action"], s["conflict"]) == ("safe", -3, "risky", 1)
    assert s["expert_evidence"] == pytest.approx(np.log(2 * 0.1))
    assert "lose without limit" in " ".join(repr(report).split())


def test_knowledge_that_cannot_be_weighed_is_refused():
    better = {"state": "s", "better": "risky", "than": "safe", "confidence": 0.9}
    with pytest.raises(grl.InputError, match="cannot hold"):
        TRAP.with_statements([better])
    assert not Comparisons.among(
        TRAP.with_statements([better | {"better": "safe", "than": "risky"}])
    )
    with pytest.raises(grl.InputError, match="soft Bellman"):
        TRAP.with_choices({"s": {"risky": 1}})


def test_a_policy_that_risks_the_trap_gets_no_finite_value():
    problem = ford(expert={"opinions": {"t": {"best": "walk", "confidence": 0.9}}})
    log = np.zeros((6, 3, 6))
    log[0, [0, 2], 5] = 1, 9
    for policy in {"s": "jump", "t": "walk"}, [1, 0, 0, 0, 0, 0], "random", "logged", "expert_mean":
        with pytest.raises(grl.InputError, match=r"minus infinity\. It takes 'jump'"):
            grl.evaluate(problem, policy, log)
    found = grl.evaluate(ford(), {"s": "walk", "t": "jump"}, log, against="random", draws=50)
    assert np.allclose(found.value, -2.4)
    assert found.to_dict()["policy"]["t"] == {"jump": 1, "walk": 0}
    assert found.to_dict()["comparisons"] == {"logged": None, "random": None}


@pytest.mark.parametrize("criterion", ["mean", "cvar", "minmax"])
def test_plans_weigh_only_the_safe_actions(criterion):
    plan = grl.plan(ford(), criterion=criterion, draws=400)
    assert plan.policy.sel(state="s").values.tolist() == [
        0,
        criterion == "mean",
        criterion != "mean",
    ]
    assert plan.to_dict()["value"]["mean"] == pytest.approx(
        -2 if criterion == "mean" else -2.4, 0.03
    )


@pytest.mark.parametrize(
    "name",
    [n if n in ("psrl", "random") else pytest.param(n, marks=pytest.mark.slow) for n in MODULES],
)
def test_agents_keep_out(name):
    problem = ford(expert={"opinions": {"s": {"best": "wade", "confidence": 0.6}}})
    agent = grl.Agent(name, problem if name != "optimal" else TRAP)
    if name != "optimal":
        agent.observe("s", "jump", "goal")
        agent.observe("t", "jump", "pit")
        agent.observe("pit", "jump", "deep")
    assert {agent.act("s") for _ in range(10)} <= {"wade", "walk", "safe"}
    with pytest.raises(grl.InputError, match="is a trap"):
        agent.act("trap" if name == "optimal" else "pit")
    if name != "joint_mixture":  # It needs an unknown row.
        runs = grl.run(TRAP, name, steps=10, runs=2)
        assert runs.table[["total_reward", "regret"]].values.tolist() == [[-30, 0]]
