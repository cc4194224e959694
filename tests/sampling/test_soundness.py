"""Posteriors that chains alone get wrong: distant modes, doubt and rare outcomes."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import Z, assert_agree, chain_mean, weighted_mean
from scipy import special, stats

import grl_ppl as grl
from grl_ppl.model.counts import as_counts
from grl_ppl.sampling import second_opinion as referee
from grl_ppl.sampling.exact import draw
from grl_ppl.sampling.weighted import quantiles
from inference.soundness import compare

pytestmark = pytest.mark.usefixtures("float64")
RNG = np.random.default_rng


def gamble(prior, loss, states=1, **expert):
    """Each state can stay for 0.5, or gamble on one shared row."""
    every = range(states)
    moves = {
        "stay": {"known": {"lost": 1}},
        "try": {"shared": "p", "to": {"w": "won", "l": "lost"}},
    }
    content = {
        "states": [*every, "won", "lost"],
        "actions": ["stay", "try"],
        "discount": 0.9,
        "terminal": ["won", "lost"],
        "shared": {"p": {"prior": dict(zip("wl", prior, strict=True))}},
        "rewards": {s: {"stay": 0.5, "try": {"won": 1, "lost": -loss}} for s in every},
        "transitions": dict.fromkeys(every, moves),
    }
    return grl.Problem.from_dict(content | ({"expert": expert} if expert else {}))


def likelihood(p, confidence, temperature, states):
    tries = special.expit((p - 0.5) / temperature)
    return (2 * (confidence * tries + (1 - confidence) * (1 - tries))) ** states


@pytest.mark.parametrize("doubt", [0, 0.05])
def test_one_wrong_idea_in_many_states_has_its_distant_mode_and_its_bayes_factor(doubt):
    opinions = {s: {"best": "try", "confidence": 0.95} for s in range(20)}
    problem = gamble((11, 91), 0, 20, opinions=opinions, temperature=0.05, doubt=doubt)
    p = np.linspace(0, 1, 20_001)[1:-1]
    plain, informed = special.softmax(stats.beta.logpdf(p, 11, 91)), likelihood(p, 0.95, 0.05, 20)
    exact = weighted_mean(p, plain * ((1 - doubt) * informed + doubt))[0]
    draws = draw(as_counts(problem, None), RNG(0), chains=4, draws=1000)
    assert (exact > 0.4) == (doubt == 0)
    assert_agree(chain_mean(draws.theta[..., 0]), (exact, 0))
    if doubt:
        assert_agree(draws.bayes_factor[:2], (np.log(plain @ informed), 0))


@pytest.mark.parametrize(
    ("name", "log", "log_factor", "informed", "means"),
    [
        ("two_state", False, 0.831, 0.978, [0.303, 0.581, 0.769, 0.444]),
        ("two_state_inconsistent", False, -1.488, 0.811, [0.352, 0.322, 0.690, 0.678]),
        ("two_state", True, 1.205, 0.984, [0.289, 0.577, 0.780, 0.281]),
        ("two_state_inconsistent", True, -3.732, 0.313, [0.313, 0.507, 0.767, 0.312]),
    ],
)
def test_doubt_on_the_two_state_world_agrees_with_quadrature(
    name, log, log_factor, informed, means
):
    problem = grl.load_problem(name).with_expert(temperature=0.5, doubt=0.05)
    draws = draw(as_counts(problem, problem.counts if log else None), RNG(0), chains=4, draws=2500)
    factor = draws.bayes_factor
    assert_agree(factor[:2], (log_factor, 0.002))
    error = factor.standard_error * informed * (1 - informed)
    assert_agree((factor.p_informed, error), (informed, 0.001))
    assert_agree(chain_mean(draws.theta[..., 1::2]), (means, 0.002))


def test_doubt_is_the_default_and_a_file_keeps_it():
    problem = gamble((1, 1), 0, opinions={0: {"best": "try", "confidence": 0.9}})
    assert problem.to_dict()["expert"]["doubt"] == 0.05
    assert problem.with_expert(doubt=0).to_dict()["expert"]["doubt"] == 0
    with pytest.raises(grl.InputError, match="takes no doubt"):
        problem.with_expert(coupling="average", doubt=0.1)


def two_tastes():
    """Entering shows that one door is much better, but not which."""
    end = {"known": {"end": 1}}
    taste = {"mean": 0.1, "sd": 1, "values": {"room": {"left": 1, "right": -1}}}
    return grl.Problem.from_dict(
        {
            "states": ["hall", "room", "end"],
            "actions": ["left", "right"],
            "discount": 1,
            "terminal": ["end"],
            "rewards": {"hall": {"left": 1}},
            "transitions": {
                "hall": {"left": end, "right": {"known": {"room": 1}}},
                "room": {"left": end, "right": end},
            },
            "unknown_rewards": {"features": {"taste": taste}},
            "choices": {"scale": 0.2, "counts": {"hall": {"left": 4, "right": 16}}},
        }
    )


def test_two_modes_of_a_reward_are_weighed_and_a_run_that_has_one_recommends_nothing():
    problem, taste = two_tastes(), np.linspace(-6, 6, 12_001)
    lead = np.logaddexp(taste / 0.2, -taste / 0.2) - 1 / 0.2
    weights = stats.norm.pdf(taste, 0.1) * special.expit(lead) ** 16 * special.expit(-lead) ** 4
    tree = grl.sample(problem)
    assert_agree(chain_mean(tree["posterior"]["reward"]), (weighted_mean(taste, weights)[0], 0))

    tree["posterior"]["reward"] = abs(tree["posterior"]["reward"])
    tree["posterior"].attrs = {}
    plan = grl.plan(problem, posterior=tree)
    assert plan.verdict == "inconclusive"
    assert "a second opinion" in repr(plan)
    assert "The policy" not in repr(plan)


def test_steps_on_parts_tell_a_right_posterior_from_one_that_ignores_the_expert(monkeypatch):
    monkeypatch.setattr(referee, "MOST_FOR_IMPORTANCE", 0)
    counts = as_counts(grl.load_problem("chain_expert"), None)
    right = draw(counts, RNG(0), chains=4, draws=500)
    plain = grl.Belief.conjugate(counts).draws(RNG(0), 4, 500)
    found = [
        referee.second_opinion(d, RNG(1)) for d in (right, replace(right, worlds=plain.worlds))
    ]
    assert [(each.method, each.agrees) for each in found] == [
        ("steps on parts", True),
        ("steps on parts", False),
    ]


@pytest.mark.parametrize("rare", [1e-3, 1e-6, 1e-8])
def test_a_rare_loss_reaches_the_value_and_the_plan(rare):
    problem = gamble((2 - 2 * rare, 2 * rare), 10 / rare)
    value = grl.evaluate(problem, {0: "try"}).to_dict()["value"]
    assert_agree((value["mean"], value["mean_se"]), (-9 - rare, 0))
    assert value["mean_se"] < 0.5
    assert grl.plan(problem).to_dict()["policy"]["0"]["stay"] == 1
    assert grl.what_to_ask(grl.sample(problem))["action"].tolist() == ["stay"]


def test_an_expert_tilts_a_rare_outcome():
    opinions = {0: {"best": "stay", "confidence": 0.9}}
    problem = gamble((2, 2e-6), 1e7, opinions=opinions, temperature=0.1, doubt=0)
    draws = draw(as_counts(problem, None), RNG(0), chains=4, draws=1000)
    # Wherever the loss is not negligible, staying is best. Elsewhere it is worse by 0.5.
    odds = 0.9 / (0.1 + 0.8 * special.expit(-5))
    error = draws.weighted.error(draws.weighted.worlds.theta[..., 1], draws.health.ess)
    assert_agree((draws.moments[0][1], error), (odds * 1e-6, 1e-9))
    assert error < 1e-6


def test_the_error_of_a_quantile_is_that_of_repeated_samples():
    found, errors = quantiles(RNG(0).standard_exponential((2000, 400)), [0.05, 0.95], 2000)
    np.testing.assert_allclose(errors.mean(1), found.std(1), rtol=Z / np.sqrt(2 * 400))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_hard_problems_agree_with_quadrature(seed):
    passes, mean, p_best, *_ = compare(seed)
    assert passes
    assert mean < 0.2
    assert p_best < 0.1
