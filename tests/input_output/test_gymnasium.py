"""The problem is the world that `step` plays, or else it is refused."""

import gymnasium as gym
import numpy as np
import oracles
import pandas as pd
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.spaces import Discrete

import grl_ppl as grl

build = grl.Problem.from_gymnasium


def lake(**options):
    return gym.make("FrozenLake-v1", **options)


class Altered(gym.Wrapper):
    """`change(wrapper, observation, reward, terminated, truncated)` gives those four."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change, self.age = change, 0

    def reset(self, **options):
        self.age = 0
        return super().reset(**options)

    def step(self, action):
        *result, info = super().step(action)
        self.age += 1
        return *self.change(self, *result), info


class Corridor(gym.Env):
    """States 1 to 4 and actions 5 and 6. It starts in 2, and says so only by `reset`."""

    observation_space, action_space = Discrete(4, start=1), Discrete(2, start=5)

    def __init__(self, slip=0.2, starts=(2,)):
        self.slip, self.starts = slip, starts
        self.P = {s: {5: self.row(s, -1, 0.2), 6: self.row(s, 1, 0.2)} for s in (1, 2, 3, 4)}

    def row(self, state, way, slip):
        to = min(max(state + way, 1), 4)
        return [(1 - slip, to, 10 * (to == 4) - 1, to == 4), (slip, state, -1, state == 4)]

    def info(self):
        return {"action_mask": [self.at != 1, True]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.choice(self.starts))
        return self.at, self.info()

    def step(self, action):
        moves, stays = self.row(self.at, 2 * action - 11, self.slip)
        _, self.at, reward, terminated = stays if self.np_random.random() < self.slip else moves
        return self.at, reward, terminated, False, self.info()


class StartsAt14(gym.Wrapper):
    def reset(self, **options):
        _, info = super().reset(**options)
        self.unwrapped.s = 14
        return 14, info


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.TransformReward(lake(), lambda r: 100 * r - 1),
        lambda: wrappers.ClipReward(wrappers.TransformReward(lake(), lambda r: 9 * r - 1), -0.5, 5),
        lambda: wrappers.TransformAction(lake(), lambda a: 3 - a, Discrete(2, start=1)),
        lambda: wrappers.TransformObservation(lake(), lambda s: 16 - s, Discrete(16, start=1)),
        lambda: StartsAt14(lake()),
        Corridor,
    ],
)
def test_the_value_is_what_the_policy_earns_in_the_environment(make):
    env = make()
    problem = build(env, discount=0.9)
    solution = grl.solve(problem)
    policy = {int(s): int(problem.actions[a]) for s, a in solution.policy.to_series().items()}
    returns = np.zeros(1500)
    for episode in range(len(returns)):
        state, _ = env.reset(seed=None if episode else 1)
        for age in range(100):
            state, reward, terminated, _, _ = env.step(policy[state])
            returns[episode] += 0.9**age * reward
            if terminated:
                break
    earned = returns.mean(), returns.std() / np.sqrt(len(returns))
    oracles.assert_agree(earned, (solution.value.values @ problem.start, 0))


def looks_at_the_state():
    env = lake()
    env.reset(seed=0)
    return wrappers.TransformReward(env, lambda r: r + (env.unwrapped.s == 9))


def changed(change, env=lake):
    return lambda: Altered(env(), change)


def hard_lake():
    return lake(desc=generate_random_map(12, 0.85, seed=12))


def taxi():
    return gym.make("Taxi-v4")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wrappers.StickyAction(lake(), 1e-6), "StickyAction.*earlier steps.*Leave it out"),
        (lambda: wrappers.TimeLimit(wrappers.NormalizeReward(lake()), 50), "NormalizeReward"),
        (lambda: wrappers.FlattenObservation(lake()), "FlattenObservation.*not Discrete"),
        (
            lambda: wrappers.TransformObservation(lake(), lambda s: s % 4, Discrete(4)),
            "one for one",
        ),
        (lambda: wrappers.DelayObservation(lake(), 1), "DelayObservation"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger=False"),
        (looks_at_the_state, "TransformReward"),
        (changed(lambda w, s, r, end, cut: (s, 2 * r, end, cut), hard_lake), "Altered.*reward 2"),
        (changed(lambda w, s, r, end, cut: (s, r + (r == 20), end, cut), taxi), "reward 21"),
        (changed(lambda w, s, r, end, cut: (s, r - cut, end, cut)), "reward -1"),
        (changed(lambda w, s, r, end, cut: (s, r, end or w.age == 90, cut)), "terminated"),
        (changed(lambda w, s, r, end, cut: (s, r, end, cut or s == 9)), "truncates"),
        (lambda: Corridor(slip=0.25), "Corridor.*frequencies"),
        (lambda: Corridor(starts=(1, 2)), "initial_state_distrib"),
    ],
)
def test_a_world_that_the_table_does_not_describe_is_refused(make, message):
    with pytest.raises(grl.InputError, match=message):
        build(make())


def test_harmless_wrappers_change_nothing_and_are_left_as_they_were(tmp_path, capsys):
    def record(wrapper, *result):
        wrapper.steps.append(result)
        print(result)
        wrapper.file.write("step")
        return result

    statistics = wrappers.RecordEpisodeStatistics(wrappers.Autoreset(lake()))
    env, twin = Altered(statistics, record), lake()
    with (tmp_path / "log").open("w") as env.file:
        env.steps = []
        env.reset(seed=3), twin.reset(seed=3)
        assert build(env).to_dict() == build(lake()).to_dict()
        assert (env.steps, statistics.episode_count, env.file.tell()) == ([], 0, 0)
        assert not capsys.readouterr().out
        assert env.np_random.random() == twin.np_random.random()


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: wrappers.TimeLimit(lake(), 7), 7),
        (lambda: wrappers.TimeLimit(lake(), 700), 100),
        (lambda: wrappers.TimeLimit(Corridor(), 9), 9),
        (changed(lambda w, s, r, end, cut: (s, r, end, w.age >= 30)), 30),
        (changed(lambda w, s, r, end, cut: (s, r, end, False)), None),
    ],
)
def test_the_step_limit_is_the_one_that_cuts_episodes(make, limit):
    assert build(make()).step_limit == limit


def test_a_wrapper_is_not_trusted_where_it_could_not_be_watched(monkeypatch):
    monkeypatch.setattr("grl_ppl.io.env_replay.MOST_ROUNDS", 1)
    env = Corridor()
    env.P[2][5].append((1e-12, 4, -1e15, True))
    assert build(env).states
    with pytest.raises(grl.InputError, match=r"Altered.*could not be checked"):
        build(Altered(env, lambda w, *result: result))


def test_spaces_that_do_not_start_at_0_keep_their_numbers():
    opinions = pd.DataFrame({6: [1, 9, 8, 1], 5: [1, 1, 2, 0]}, index=[4, 3, 2, 1])
    problem = build(env := Corridor(), opinions=opinions)
    assert (problem.states, problem.actions) == (("1", "2", "3", "4"), ("5", "6"))
    assert problem.available.tolist() == [[0, 1], [1, 1], [1, 1], [0, 0]]
    assert problem.opinions[1].tolist() == [2, 8]
    agent = grl.Agent("optimal", problem)
    assert agent.act(env.reset(seed=0)[0]) == 6
    assert agent.play(env, 30, seed=0).max() == 9


def test_taxis_action_mask_is_read_unless_declined():
    env = taxi()
    mask = np.array([env.unwrapped.action_mask(state) for state in range(500)])
    np.testing.assert_array_equal(build(env).available[:500], mask)
    assert build(env, action_mask=False).available[:500].all()
    mirrored = wrappers.TransformAction(env, lambda a: 5 - a, None)
    np.testing.assert_array_equal(build(mirrored).available[:500], mask[:, ::-1])
