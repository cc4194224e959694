import gymnasium as gym
import jax
import numpy as np
import pandas as pd
import pytest

import grl_ppl as grl

ONES = np.ones((2, 2, 2))


def test_arrays_make_the_same_problem_as_the_file(two_state):
    problem = grl.Problem.from_arrays(
        [[[15, 7], [2, 2]], [[3, 9], [2, 2]]],
        [0, 10],
        0.99,
        opinions=[[2, 51], [51, 2]],
        truth=two_state.transitions(two_state.truth),
        states=["s1", "s2"],
        actions=["a1", "a2"],
        doubt=0,
    )
    assert problem.to_dict() == two_state.to_dict()


def test_known_impossible_unavailable_and_terminal():
    prior, known = np.ones((3, 2, 3)), np.zeros((3, 2, 3))
    prior[0, 0, 2] = prior[1, 1] = 0
    known[0, 1] = 0.2, 0.3, 0.5
    problem = grl.Problem.from_arrays(prior, [1, 2, 0], 0.9, known=known, terminal=[2], start=1)
    assert problem.labels == ["0,0->0", "0,0->1", "1,0->0", "1,0->1", "1,0->2"]
    assert problem.available.tolist() == [[True, True], [True, False], [False, False]]
    assert problem.start.tolist() == [0, 1, 0]
    assert problem.transitions(np.zeros(5))[0, 1].tolist() == [0.2, 0.3, 0.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": np.ones((2, 2, 3))}, "prior: the shape"),
        ({"prior": ONES * [1, -1]}, r"prior\[0, 0, 1\]"),
        ({"rewards": [0, np.nan]}, r"rewards\[1\]"),
        ({"rewards": [0, 1, 2]}, "rewards: the shape"),
        ({"known": ONES * 0.9}, r"known\[0, 0\].*1.8"),
        ({"opinions": [[1, 0], [1, 1]]}, "no weight"),
        ({"terminal": [2]}, "terminal"),
        ({"terminal": [1]}, "never be collected"),
        ({"start": -1}, "start"),
        ({"temperature": 0}, "temperature"),
        ({"coupling": "other"}, "coupling"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(grl.InputError, match=message):
        grl.Problem.from_arrays(**{"prior": ONES, "rewards": [0, 1], "discount": 0.9} | change)


def test_gymnasium_keeps_state_numbers_and_adds_a_sink_only_where_needed():
    lake, taxi = (grl.Problem.from_gymnasium(gym.make(n)) for n in ("FrozenLake-v1", "Taxi-v4"))
    assert np.flatnonzero(~lake.available.any(1)).tolist() == [5, 7, 11, 12, 15]
    assert np.flatnonzero(~taxi.available.any(1)).tolist() == [500]
    assert lake.transitions(lake.truth)[0, 0, [0, 4]] == pytest.approx([2 / 3, 1 / 3])
    bundled = grl.load_problem("frozen_lake")
    np.testing.assert_allclose(bundled.transitions(bundled.truth), lake.transitions(lake.truth))


def test_gymnasium_weights_the_rewards_of_a_repeated_next_state():
    env = gym.make("CliffWalkingSlippery-v1")
    problem = grl.Problem.from_gymnasium(env)
    mdp = problem.mdp
    expected = [sum(p * r for p, _, r, _ in moves) for moves in env.unwrapped.P[36].values()]
    found = mdp.sum_by_pair(mdp.probabilities(problem.truth) * mdp.reward)[36]
    np.testing.assert_allclose(found, expected)


def test_dense_support_pays_for_the_goal_from_anywhere():
    problem = grl.Problem.from_gymnasium(gym.make("FrozenLake-v1"), support="dense", prior=0.1)
    assert problem.prior.tolist() == [0.1] * (11 * 4 * 16)
    np.testing.assert_array_equal(problem.mdp.reward, problem.mdp.next_state == 15)


def test_an_environment_without_a_table():
    with pytest.raises(grl.InputError, match="no transition table"):
        grl.Problem.from_gymnasium(gym.make("CartPole-v1"))


def test_memory_follows_the_possible_transitions():
    size = 3000
    ring = {s: {"prior": {s: 1, (s + 1) % size: 1}} for s in range(size)}
    problem = grl.Problem.from_dict({"states": size, "transitions": ring})
    assert max(np.size(array) for array in jax.tree.leaves(problem.mdp)) == 2 * size


def test_labelled_arrays_are_matched_by_name(two_state):
    opinions = pd.DataFrame({"a2": [9, 8], "a1": [1, 2]}, index=["s2", "s1"])
    assert two_state.with_expert(opinions).opinions.tolist() == [[2, 8], [1, 9]]
    problem = grl.Problem.from_arrays(ONES, pd.Series({1: 5, 0: 0}), 0.9)
    assert problem.mdp.reward.tolist() == [0] * 4 + [5] * 4


@pytest.mark.parametrize("function", ["check", "sample", "fit", "solve", "calibrate", "model"])
def test_a_name_is_not_a_problem(function):
    with pytest.raises(grl.InputError, match="load_problem"):
        getattr(grl, function)("two_state")
