"""The runner, the step-by-step agent and the command."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from oracles import Z
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli.app import app

LEARNERS = ["greedy", "psrl", "vpi", "boss", "beb", "vbrb", "bolt", "bayesian_q"]


def expected_total(problem, policy, steps):
    """By following the distribution over (age of the episode, state)."""
    mdp, limit = problem.mdp, problem.step_limit or 1
    moves = np.einsum("sa,sat->st", policy, problem.transitions(problem.truth))
    reward = (policy * mdp.sum_by_pair(mdp.probabilities(problem.truth) * mdp.reward)).sum(1)
    mass, total = np.outer(np.arange(limit) == 0, problem.start), 0
    for _ in range(steps):
        total += (mass @ reward).sum()
        mass = np.roll(mass @ moves, 1, axis=0) * problem.available.any(1)
        if problem.step_limit:
            mass[0] = (1 - mass[1:].sum()) * problem.start
    return total


def optimal_policy(problem):
    return np.eye(len(problem.actions))[grl.solve(problem).policy]


@pytest.mark.parametrize(
    ("name", "steps", "published"),
    [
        ("chain_expert", 1000, 3663.7),
        ("double_loop", 1000, 400),
        ("grid5", 1000, 92.1),
        ("grid10", 2000, 86.9),
        ("maze", 20_000, 1269.6),
        ("river_swim", 20, 3.4),
    ],
)
def test_the_bundled_worlds_pay_what_they_should(name, steps, published):
    problem = grl.load_problem(name)
    assert round(expected_total(problem, optimal_policy(problem), steps), 1) == published


def test_the_world_follows_the_truth_through_endings_and_step_limits(awkward):
    table = grl.run(awkward, ["optimal", "random"], 1203, 200).table
    even = awkward.without_expert().mean_opinions
    for name, policy in ("optimal", optimal_policy(awkward)), ("random", even):
        gap = table.loc[name, "total_reward"] - expected_total(awkward, policy, 1203)
        assert abs(gap) < Z * table.loc[name, "total_reward_se"]
    assert table.loc["optimal", "regret"] == 0


@pytest.mark.slow
def test_every_agent_learns_from_a_mixture_with_shared_rows(awkward_belief):
    regret = grl.run(awkward_belief, ["random", *LEARNERS], 1000, 8).table["regret"]
    assert (regret[LEARNERS] < regret["random"] / 3).all(), regret


def test_a_run_depends_on_its_seed_and_not_on_the_other_runs():
    chain = grl.load_problem("chain")
    few, many, other = (
        grl.run(chain, "psrl", 300, runs, seed).total_reward[0].to_numpy()
        for runs, seed in ((1, 0), (64, 0), (64, 1))
    )
    np.testing.assert_array_equal(few, many[:1])
    assert len(np.unique(np.vstack([many, other]), axis=0)) == 128


def test_worlds_from_the_prior_give_the_bayesian_regret():
    """Two uniform arms: the better pays 2/3 on average, and one at random 1/2."""
    alpha = np.zeros((3, 2, 3))
    alpha[0, :, 1:] = 1
    arms = grl.Problem.from_arrays(alpha, alpha * [0, 1, 0], 0.9, terminal=[1, 2])
    result = grl.run(arms, "random", 50, 2000)
    row = result.table.loc["random"]
    assert result.worlds == "prior"
    assert abs(row["regret"] - 50 / 6) < Z * row["regret_se"]


def test_ties_break_at_random_among_the_available_actions(awkward):
    content = awkward.without_expert().to_dict() | {"rewards": {}}
    for name in "greedy", "bayesian_q":
        agent = grl.Agent(name, grl.Problem.from_dict(content))
        actions = pd.Series([agent.act("a") for _ in range(400)]).value_counts()
        assert set(actions.index) == {"x", "z"}
        assert abs(actions["x"] - 200) < Z * 10


@pytest.mark.slow
def test_a_problem_with_nothing_unknown_at_discount_1():
    cliff = grl.Problem.from_gymnasium(gym.make("CliffWalking-v1"), discount=1)
    table = grl.run(cliff, ["psrl", "beb"], 130, 1).table
    assert table["total_reward"].tolist() == [-130, -130]
    assert table["regret_se"].isna().all()


def test_with_terminal_states_regret_is_the_value_given_up():
    """Slow costs less a step, and so wins on total reward, but a slow trip costs 20 and not 2.2."""
    truth = {"fast": {"home": 0.9, "road": 0.1}, "slow": {"home": 0.05, "road": 0.95}}
    content = {"states": ["road", "home"], "actions": list(truth), "terminal": "home"}
    content |= {"costs": {"road": {"fast": 2, "slow": 1}}, "discount": 1}
    problem = grl.Problem.from_dict(content | {"truth": {"transitions": {"road": truth}}})
    row = grl.run(problem, "random", 500, 64).table.loc["random"]
    assert abs(row["regret"] - 250 * (1 - 0.05 * 2 / 0.9)) < Z * row["regret_se"]


def test_at_discount_1_agents_do_not_dawdle_among_ties():
    lake = grl.Problem.from_gymnasium(gym.make("FrozenLake-v1", is_slippery=False), discount=1)
    assert grl.run(lake, ["optimal", "greedy"], 60, 1).table["total_reward"].tolist() == [10, 10]


def test_an_agent_learns_in_a_gymnasium_environment():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    lake = grl.Problem.from_gymnasium(env, 0.9, prior=0.01, support="dense")
    agent = grl.Agent("beb", lake, beta=0.1)
    rewards = agent.play(env, 800, seed=0)
    assert rewards[-120:].sum() == 120 / 6
    assert agent.counts.total == 800
    assert isinstance(agent.act(np.int64(0)), int)
    with pytest.raises(grl.InputError, match="Discrete ones that match"):
        agent.play(gym.make("CartPole-v1"), 10)


def test_a_terminating_move_leads_to_the_sink():
    taxi = grl.Problem.from_gymnasium(gym.make("Taxi-v4"))
    agent = grl.Agent("optimal", taxi)
    rewards = agent.play(gym.make("Taxi-v4"), 100, seed=0)
    assert (
        agent.counts.to_frame().query("next_state == '500'")["count"].sum()
        == (rewards == 20).sum()
        > 4
    )


def test_a_bad_observation_is_refused_and_changes_nothing(awkward):
    agent = grl.Agent("random", awkward)
    for arguments, message in [
        (("a", "x", "c"), "impossible"),
        (("a", "y", "a"), "not available"),
        (("a", "x", "b", 0, True), "does not call terminal"),
        (("a", "x", "q"), "unknown state"),
        (("a", "x", "b", float("nan")), "reward"),
    ]:
        with pytest.raises(grl.InputError, match=message):
            agent.observe(*arguments)
    with pytest.raises(grl.InputError, match="terminal"):
        agent.act("end")
    assert agent.counts.total == 0
    with pytest.warns(UserWarning, match="does not learn them"):
        grl.Agent("greedy", awkward.without_expert()).observe("a", "x", "b", 7)


def test_a_truth_is_needed_to_run_in_it_or_to_know_it():
    problem = grl.Problem.from_arrays(np.ones((2, 2, 2)), [0, 1], 0.9)
    with pytest.raises(grl.InputError, match="no truth"):
        grl.run(problem, worlds="truth")
    with pytest.raises(grl.InputError, match="no truth"):
        grl.Agent("optimal", problem)


def command(*arguments):
    return CliRunner().invoke(app, ["run", *map(str, arguments)], catch_exceptions=False)


def test_the_command_agrees_with_python_and_saves(tmp_path):
    agents = ["psrl", "psrl:period=5"]
    options = "--steps", 300, "--runs", 64, "--out", tmp_path
    result = command("chain", "--agent", agents[0], "--agent", agents[1], *options, "--json")
    assert result.exit_code == 0
    expected = grl.run(grl.load_problem("chain"), agents, 300, 64)
    assert json.loads(result.stdout)["agents"] == expected.to_dict()["agents"]
    curves = pd.read_csv(tmp_path / "curves.csv").query("step == 300")
    np.testing.assert_allclose(curves["total_reward"], expected.table["total_reward"])
    assert "psrl:period=5" in (tmp_path / "runs.html").read_text(encoding="utf-8")
    assert "total reward" in command("chain", "--steps", 300, "--runs", 64).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chain --agent prsl", "Did you mean 'psrl'"),
        ("chain --agent beb:bta=1", "Did you mean 'beta'"),
        ("chain --agent beb:beta=-1", "beb: beta is -1.0. Give a number from 0 to"),
        ("chain --agent beb:beta=nan", "beb: beta is nan. Give a number from 0 to"),
        ("chain --agent beb:1", "give each option once"),
        ("chain --agent psrl --agent psrl", "each of them once"),
        ("chain --agent boss:samples=100000000", "GB"),
        ("chain --runs 100000000", "GB"),
        ("hiv", "needs actions"),
    ],
)
def test_bad_input(arguments, message):
    result = command(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
