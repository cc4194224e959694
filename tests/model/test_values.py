"""Statements about values, against importance sampling."""

import numpy as np
import oracles
import pytest
from oracles import assert_agree, chain_mean, weighted_mean

import grl_ppl as grl

REWARDS = np.broadcast_to(np.array([[0, -0.1], [1, 1]])[..., None], (2, 2, 2))
PROBLEM = grl.Problem.from_arrays(np.ones((2, 2, 2)), REWARDS, 0.8)
COUNTS = np.array([[[2, 1], [0, 1]], [[1, 1], [0, 0]]])


@pytest.mark.parametrize(
    ("keys", "sampler"),
    [
        ({"state": 1}, "gibbs"),
        ({}, "gibbs"),
        ({"state": 1, "policy": 0}, "nuts"),
        ({"policy": {0: 1, 1: 0}}, "nuts"),
    ],
)
def test_the_posterior_is_that_of_importance_sampling(keys, sampler):
    problem = PROBLEM.with_statements([keys | {"value": [2, 3], "confidence": 0.8}])
    p = oracles.dirichlet_tables(np.random.default_rng(0), np.ones((2, 2, 2)), 200_000)
    value = oracles.enumerated(p, REWARDS, 0.8)[0]
    if "policy" in keys:
        policy = np.eye(2)[[0, 0] if keys["policy"] == 0 else [1, 0]]
        value = oracles.policy_values(p, REWARDS, 0.8, policy)
    holds = np.abs(value[:, keys.get("state", 0)] - 2.5) < 0.5
    weights = np.where(holds, 0.8 / holds.mean(), 0.2 / (1 - holds.mean()))
    weights = weights * (p**COUNTS).prod((1, 2, 3))
    tree = grl.sample(problem, COUNTS, draws=2000)
    assert tree["posterior"].attrs["sampler"] == sampler
    assert_agree(chain_mean(tree["posterior"]["theta"]), weighted_mean(p.reshape(-1, 8), weights))
    assert grl.Problem.from_dict(problem.to_dict()).identity == problem.identity


def test_with_no_log_it_holds_as_often_as_its_confidence_says():
    chain = grl.Problem.from_dict({"states": 2, "discount": 0.8, "rewards": {1: 1}})
    problem = chain.with_statements([{"value": [0.5, 1.5], "confidence": 0.9}])
    value = grl.sample(problem, draws=2000)["posterior"]["value"][..., 0]
    assert float((abs(value - 1) < 0.5).mean()) == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_the_log_can_contradict_it():
    problem = PROBLEM.with_statements([{"state": 0, "value": [0, 1.5], "confidence": 0.8}])
    data = grl.check(problem, np.tile([5, 45], (2, 2, 1))).to_dict()
    assert [each["text"] for each in data["conflicts"]] == ["the value of 0 lies between 0 and 1.5"]
    assert data["conflicts"][0]["without"]["value"] == pytest.approx(3.6, abs=0.2)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ([{"value": [3, 2]}], "the smaller first"),
        ([{"value": [1, 2]}, {"value": [3, 4]}], "cannot all hold"),
        ([{"value": [1, 2], "policy": {0: 1}}], "state '1' has no action"),
        ([{"value": [40, 50]}], "almost no chance"),
    ],
)
def test_what_cannot_hold_is_refused(statements, message):
    with pytest.raises(grl.InputError, match=message):
        grl.sample(PROBLEM.with_statements([each | {"confidence": 0.9} for each in statements]))
