"""Reading unknown rewards, statements and choices, and refusing what cannot be right."""

import json

import numpy as np
import pandas as pd
import pytest
from knowledge_oracle import LOG

import grl_ppl as grl
from inference.knowledge import BETTER, BETWEEN, CHOICES, KINDS, NEVER, OPINIONS, REWARDS, TINY


def tiny(**keys):
    return grl.Problem.from_dict(TINY | keys)


def better(first, second):
    return BETTER | {"better": first, "than": second}


@pytest.mark.parametrize("kind", KINDS)
def test_to_dict_rebuilds_it(kind):
    content = json.loads(json.dumps(tiny(**KINDS[kind]).to_dict()))
    assert grl.Problem.from_dict(content).to_dict() == content
    assert set(KINDS[kind]) <= set(content)


def test_arrays_and_files_give_the_same_unknown_costs():
    rest = {"mean": 0, "sd": 3}
    section = {
        "pairs": {"x": {"own": {"mean": 1, "sd": 2}}, "y": {"own": {"ones": 1, "zeros": 3}}},
        "features": {"rest": rest | {"values": {"x": {"stay": 2}}}},
    }
    true = {"rewards": {"x": {"own": 0.5}, "y": {"own": 0.1}}, "weights": {"rest": -1}}
    from_file = tiny(unknown_costs=section, truth=true)
    x, y, stay = (np.eye(6)[i].reshape(2, 3) for i in (0, 3, 2))
    features = {"rest": rest | {"values": 2 * stay, "truth": -1}}
    from_arrays = tiny().with_unknown_rewards(
        x, 2 * x, ones=y, zeros=3 * y, features=features, truth=0.5 * x + 0.1 * y, costs=True
    )
    assert from_arrays.to_dict() == from_file.to_dict()
    assert from_file.reward_labels == ["x,own", "y,own", "rest"]
    np.testing.assert_allclose(from_file.mdp.pair_reward, [[-1, 0, 0.4], [0.75, 1, 0.7]])
    theta = from_file.rows.normalise(from_file.prior)
    assert grl.solve(from_file, theta).value[0] == pytest.approx(2.4 / 0.2)
    root = from_file.unknown_rewards.root()
    np.testing.assert_allclose((root**2).sum(0), 4 * x + 3 / 80 * y + 36 * stay)


def test_a_rule_removes_an_action_but_not_its_data():
    ruled = tiny(statements=[NEVER])
    assert ruled.forbidden.tolist() == [[False] * 3, [False, False, True]]
    assert grl.read_log(LOG, ruled).total == len(LOG)
    theta = ruled.rows.normalise(ruled.prior)
    assert grl.solve(tiny(), theta).policy[1] == 2
    assert grl.solve(ruled, theta).policy[1] != 2
    assert ruled.with_statements([]).available.all()


def test_rules_and_unknown_rewards_at_discount_1():
    content = {
        "states": ["a", "b", "end"],
        "actions": ["on", "out"],
        "terminal": "end",
        "discount": 1,
        "transitions": {
            "a": {"on": {"known": {"b": 1}}, "out": {"known": {"end": 1}}},
            "b": {"out": {"known": {"end": 1}}},
        },
        "unknown_costs": {"pairs": {"b": {"out": {"mean": 0, "sd": 1}}}},
    }
    problem = grl.Problem.from_dict(content)
    assert grl.solve(problem, rewards=[[2], [-2]]).value[:, 0].to_numpy().tolist() == [0, 2]
    ruled = problem.with_statements([{"state": "a", "never": "out"}])
    assert grl.solve(ruled, rewards=[2]).value[0] == -2
    with pytest.raises(grl.InputError, match="could be collected for ever"):
        tiny(discount=1, rewards=None, unknown_rewards=REWARDS)


@pytest.mark.parametrize(
    ("statements", "named"),
    [
        ([better("own", "tied"), NEVER, better("tied", "stay"), better("stay", "own")], [0, 2, 3]),
        ([better("own", "tied"), better("stay", "own"), {"state": "x", "never": "stay"}], [1, 2]),
        ([{"state": "x", "never": action} for action in TINY["actions"]], [0, 1, 2]),
        ([BETWEEN, BETWEEN | {"between": [0.3, 0.9]}, BETWEEN | {"between": [0.5, 0.6]}], [0, 2]),
        (
            [
                BETWEEN,
                {"state": "x", "action": "tied", "likelier": "y", "than": "x", "confidence": 0.9},
            ],
            [0, 1],
        ),
        ([BETWEEN, BETWEEN | {"outcome": "slip", "between": [0.8, 0.9]}], [0, 1]),
    ],
)
def test_statements_that_cannot_all_hold_are_named(statements, named):
    with pytest.raises(grl.InputError, match="cannot all hold") as error:
        tiny(statements=statements)
    for i, each in enumerate(statements):
        text = tiny(statements=[each]).statements[0].text
        assert (text in str(error.value)) == (i in named)
    tiny(statements=statements[:-1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"statements": [{"state": "x", "never": "own"}], "expert": OPINIONS}, "cannot both hold"),
        ({"statements": [NEVER], "choices": {"counts": CHOICES}}, "y,stay, which a statement"),
        ({"statements": [NEVER | {"confidence": 0.5}]}, "do not make a statement"),
        ({"statements": [BETTER | {"confidence": 1}]}, "less than 1"),
        ({"statements": [better("own", "own")]}, "this cannot hold"),
        ({"statements": [BETWEEN | {"between": [0.5, 0.2]}]}, "the smaller first"),
        ({"statements": [BETWEEN | {"between": [0, 0.9]}]}, "0.99, so a confidence of 0.8 would"),
        ({"statements": [BETTER | {"confidence": 0.3}]}, "would count against it"),
        ({"statements": [BETTER], "expert": {"coupling": "average"}}, "cannot take statements"),
        ({"choices": {"scale": 0}}, "greater than 0"),
        ({"unknown_rewards": {"pairs": {"x": {"own": {"mean": 0}}}}}, "do not make a prior"),
        ({"unknown_rewards": {"pairs": {"x": {"own": {"mean": 0, "sd": 1, "dof": 2}}}}}, "above 2"),
        (
            {"unknown_rewards": REWARDS | {"pairs": {"x": {"stay": {"mean": 0, "sd": 1}}}}},
            "two ways",
        ),
        ({"unknown_rewards": REWARDS, "truth": {"weights": {"rest": 1}}}, "'x,own' has no truth"),
        ({"unknown_rewards": {"noise": 1}}, "no reward is unknown"),
    ],
)
def test_bad_knowledge_is_refused(keys, message):
    with pytest.raises(grl.InputError, match=message):
        tiny(**keys)


def test_a_bad_statement_is_placed_on_its_line(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "states: 2\nactions: 2\nstatements:\n- {state: 0, never: 0}\n- {state: 0, never: 1}\n"
    )
    with pytest.raises(grl.InputError, match=r"line 5.*cannot all hold"):
        grl.load_problem(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        (4, 1.3, "unknown part is 0 or 1"),
        (0, "1,5,0", "not a usable number"),
        (0, np.inf, "usable"),
    ],
)
def test_bad_rewards_name_their_row(row, reward, message):
    log = LOG.astype({"reward": object})
    log.loc[row, "reward"] = reward
    with pytest.raises(grl.InputError, match=f"index {row}, reward: .*{message}"):
        grl.read_log(log, tiny(unknown_rewards=REWARDS))


def test_rewards_are_never_dropped_in_silence():
    with pytest.raises(grl.InputError, match="gives no noise for x,own"):
        grl.read_log(
            LOG,
            tiny(
                unknown_rewards=REWARDS
                | {"noise": None, "pairs": {"x": {"own": {"mean": 0, "sd": 1}}}}
            ),
        )
    counts = grl.read_log(LOG, tiny())
    assert counts.unused_columns == ("reward",)
    with pytest.raises(grl.InputError, match="Read it again"):
        grl.fit(tiny(unknown_rewards=REWARDS), counts)
    with pytest.raises(grl.InputError, match="Read it again"):
        grl.fit(tiny(unknown_rewards=REWARDS), counts + counts)


def test_a_reward_column_in_a_file(tmp_path):
    problem = tiny(unknown_rewards=REWARDS)
    twice = grl.read_log(pd.concat([LOG, LOG]), problem)
    costs = LOG.assign(Cost=-LOG["reward"], count=2).drop(columns="reward")
    costs.to_csv(tmp_path / "log.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    np.testing.assert_allclose(grl.read_log(tmp_path / "log.csv", problem).rewards, twice.rewards)
    np.testing.assert_allclose(np.array(twice.rewards)[:, 1], [4, 0.45, 2.89])


def test_choices_in_every_form(tmp_path):
    expected = np.array([[3, 1, 0], [0, 1, 3]])
    (tmp_path / "c.csv").write_text("State,action,count\nx,own,3\nx,tied,1\n\ny,tied,1\ny,stay,3\n")
    (tmp_path / "p.yaml").write_text(json.dumps(TINY | {"choices": {"file": "c.csv", "scale": 2}}))
    problem, table = grl.load_problem(tmp_path / "p.yaml"), pd.read_csv(tmp_path / "c.csv")
    rows = table.loc[table.index.repeat(table["count"])].drop(columns="count")
    wide = pd.DataFrame(expected, TINY["states"], TINY["actions"]).iloc[::-1, ::-1]
    for form in None, expected, CHOICES, rows, wide:
        choices = problem.with_choices(form).choices
        np.testing.assert_array_equal(choices.counts, expected)
        assert (choices.scale, choices.spread) == (2, 0)
    assert tiny().with_choices(expected).choices.spread > 0
    with pytest.raises(grl.InputError, match="row 6: y,stay is forbidden"):
        tiny(statements=[NEVER]).with_choices(tmp_path / "c.csv")


def test_a_pair_without_noise_is_refused_where_saving_would_give_it_one():
    problem = grl.Problem.from_arrays(np.ones((1, 2, 1)), None, 0.5)
    features = {"f": {"values": [[0, 1]], "mean": 0, "sd": 1}}
    with pytest.raises(grl.InputError, match="a noise too"):
        problem.with_unknown_rewards(0, [[1, 0]], noise=[[np.nan, 1]], features=features)
