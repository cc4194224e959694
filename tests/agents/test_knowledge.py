"""Rules, unknown rewards, statements, ambiguous transitions and questions reach the agents."""

import jax
import numpy as np
import pytest
from knowledge_oracle import LOG
from oracles import assert_agree, weighted_mean

import grl_ppl as grl
from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context
from grl_ppl.mdp.step import Step
from inference.knowledge import KINDS, TINY

PAID = grl.Problem.from_dict(TINY | KINDS["unknown rewards"])


def arms(rewards=None):
    """One state and two actions, where only the next reward counts."""
    return grl.Problem.from_arrays(np.ones((1, 2, 1)), rewards, 0)


@pytest.mark.parametrize("name", ["optimal", "random", "psrl"])
def test_a_hard_rule_is_obeyed(name):
    ruled = arms([[0, 1]]).with_statements([{"state": 0, "never": 1}])
    agent = grl.Agent(name, ruled)
    agent.observe(0, 1, 0)
    assert {agent.act(0) for _ in range(20)} == {0}


@pytest.mark.parametrize("name", ["beb", "bayesian_q", "gpsarsa"])
def test_the_reward_of_a_forbidden_action_sets_no_default(name):
    def built(reward):
        problem = grl.Problem.from_arrays(np.ones((2, 3, 2)), [[0, 1, reward], [2, 0, reward]], 0.9)
        ruled = problem.with_statements([{"state": state, "never": 2} for state in (0, 1)])
        algorithm = vars(recipe(name)(Context.of(ruled, None, 0)))
        return jax.tree.leaves({key: algorithm[key] for key in algorithm.keys() - {"tracker"}})

    np.testing.assert_equal(built(0), built(1000))


def test_the_world_pays_unknown_rewards_with_their_noise():
    problem = arms([[1, 1]]).with_unknown_rewards(
        0, [[1, 0]], noise=2, ones=[[0, 1]], zeros=[[0, 1]], truth=[[3, 0.2]], costs=True
    )
    paid = grl.run(problem, "random", steps=1000, runs=8).total_reward.diff("step").to_numpy()
    coins = np.isclose(paid, 0) | np.isclose(paid, 1)
    for values, expected in (paid[coins], 0.8), (paid[~coins], -2), ((paid[~coins] + 2) ** 2, 4):
        assert_agree((values.mean(), values.std() / np.sqrt(values.size)), (expected, 0))


@pytest.mark.parametrize("name", ["greedy", "psrl", "boss:tries=5", "vbrb", "beb", "bolt"])
def test_a_misleading_prior_about_rewards_is_overcome(name):
    problem = arms().with_unknown_rewards([[1, 0]], 1, noise=0.1, truth=[[-1, 1]])
    agent, rng = grl.Agent(name, problem), np.random.default_rng(0)
    for _ in range(60):
        action = agent.act(0)
        agent.observe(0, action, 0, rng.normal(2 * action - 1, 0.1))
    assert np.asarray(agent.counts)[0, 1, 0] >= 50
    assert grl.fit(problem, agent.counts).reward_mean()[1] == pytest.approx(1, abs=0.07)


def test_the_tracker_follows_the_closed_form_for_rewards(float64):
    tracker, log = jax.device_put(Context.of(PAID, None, 0).tracker), LOG.dropna()
    seen, after = tracker.start(), jax.jit(tracker.after)
    for state, action, reached, reward in log.itertuples(index=False):
        s, a, n = map(
            PAID.number, ("state", "action", "state"), (state, action, reached), strict=True
        )
        seen = after(seen, Step(s, a, reward, n, False, False))
    belief = grl.fit(PAID, grl.read_log(log, PAID))
    np.testing.assert_allclose(jax.jit(tracker.mean_world)(seen)[1], belief.reward_mean())
    keys = jax.random.split(jax.random.key(0), 20_000)
    rho = np.asarray(
        jax.jit(lambda keys: jax.lax.map(lambda k: tracker.draw_world(seen, k)[1], keys))(keys)
    )
    standard = (rho - belief.rewards.mean) / belief.rewards.std
    for power in 1, 2:
        assert_agree(((standard**power).mean(0), (standard**power).std(0) / 141), (power - 1, 0))


def test_an_agents_counts_are_those_of_the_same_log():
    agent, log = grl.Agent("random", PAID), LOG.dropna()
    for step in log.itertuples(index=False):
        agent.observe(*step)
    expected = grl.read_log(log, PAID)
    np.testing.assert_array_equal(agent.counts.ambiguous, expected.ambiguous)
    np.testing.assert_allclose(agent.counts.rewards, expected.rewards)
    with pytest.raises(grl.InputError, match="x,own is unknown"):
        agent.observe("x", "own", "y")


def test_what_cannot_learn_rewards_refuses_them():
    with pytest.raises(grl.InputError, match="needs known rewards"):
        _ = Context.of(PAID, None, 0).planning_tracker
    with pytest.raises(grl.InputError, match="has no noise"):
        grl.Agent("psrl", arms().with_unknown_rewards(0, 1))


@pytest.mark.slow
def test_psrl_follows_a_statement():
    problem = grl.Problem.from_arrays(np.ones((2, 2, 2)), [0, 1], 0.5)
    said = {"state": 0, "better": 1, "than": 0, "confidence": 0.9}
    problem = problem.with_statements([said])
    agent = grl.Agent("psrl", problem, period=1, doubt=0)
    q = grl.sample(problem)["posterior"]["q"].to_numpy()
    expected = (q[..., 0, 1] > q[..., 0, 0]).mean()
    assert expected > 0.8
    assert_agree((np.mean([agent.act(0) for _ in range(600)]), 0.02), (expected, 0.01))


@pytest.mark.slow
def test_bayes_risk_asks_exactly_when_the_risk_exceeds_the_cost():
    # Q is all but certainly (1, 0.5) or (0, 0.5), so either action expects to lose 0.25.
    coin = arms([[0, 0.5]]).with_unknown_rewards(ones=[[1e-3, 0]], zeros=[[1e-3, 0]], noise=1)
    for cost in 0.3, 0.2:
        agent = grl.Agent("bayes_risk", coin, cost=cost, samples=2000)
        assert agent.wants_advice(0) == (cost < 0.25)
    for answer in 0, 1:
        agent = grl.Agent("bayes_risk", coin, cost=0.2, samples=2000)
        agent.advise(0, answer)
        assert (agent.wants_advice(0), agent.act(0)) == (False, answer)
    with pytest.raises(grl.InputError, match="takes no advice"):
        grl.Agent("random", coin).advise(0, 0)


@pytest.mark.slow
def test_the_runner_answers_and_charges_for_questions():
    problem = arms().with_unknown_rewards(0, 1, noise=1e-6)
    result = grl.run(problem, ["bayes_risk:cost=0.1", "bayes_risk:cost=9"], steps=1, runs=64)
    regret = result.regret.isel(step=-1).to_numpy()
    assert np.median(regret[0]) == pytest.approx(0.1)
    # Without asking it guesses, and loses E|X - Y| / 2 = 1/√π.
    assert_agree((regret[1].mean(), regret[1].std() / 8), (1 / np.sqrt(np.pi), 0))


@pytest.mark.slow
def test_bayes_risk_weighs_an_answer_in_another_state():
    # In state 0 a sure 0.5 competes with moving on, which pays only if state 1's gamble does.
    prior = np.zeros((3, 2, 3))
    prior[0, 0, 2] = prior[0, 1, 1] = prior[1, 0, 2] = prior[2, :, 2] = 1
    prior[1, 1] = 1, 0, 1
    problem = grl.Problem.from_arrays(prior, [[0.5, 0], [0, 0], [0, 0]], 0.9, terminal=[2])
    problem = problem.with_unknown_rewards(0, [[0, 0], [0, 2], [0, 0]], noise=1)
    q = grl.sample(problem, draws=5000)["posterior"]["q"].to_numpy().reshape(-1, 3, 2)[:, :2]
    losses = q.max(-1, keepdims=True) - q
    for answer in None, 0, 1:
        weights = None if answer is None else np.where(q[:, 1].argmax(1) == answer, 0.8, 0.2)
        expected = np.average(losses[:, 0], 0, weights)
        for ratio in 0.8, 1.25:
            cost = ratio * expected.min()
            agent = grl.Agent("bayes_risk", problem, cost=cost, error=0.2, samples=4000)
            if answer is not None:
                agent.advise(1, answer)
            assert (agent.wants_advice(0), agent.act(0)) == (ratio < 1, expected.argmin())


def test_bayes_risk_keeps_the_posterior_when_it_resamples():
    problem = grl.Problem.from_arrays(np.ones((3, 3, 3)), [0, 0, 1], 0.9)
    q = grl.sample(problem, draws=10_000)["posterior"]["q"].to_numpy().reshape(-1, 3, 3)
    agent = grl.Agent("bayes_risk", problem, error=0.1, samples=1000)
    for state in 0, 2:
        agent.advise(state, 1)
    agent.act(1)
    assert not agent._memory.kept.log_weight.any()
    weights = np.where(q[:, [0, 2]].argmax(-1) == 1, 0.9, 0.05).prod(1)
    # Copies of one model leave some 150 effective ones at least.
    found, exact = (x - x.mean(-1, keepdims=True) for x in (np.asarray(agent._memory.kept.q), q))
    assert_agree((found.mean(0), found.std(0) / np.sqrt(150)), weighted_mean(exact, weights))
