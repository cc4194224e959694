"""Trajectories and count matrices."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grl_ppl as grl

CHAIN = grl.Problem.from_dict({"states": ["a", "b", "c"]})
PROCESS = grl.Problem.from_dict(
    {"states": ["a", "b", "c"], "actions": ["x", "y"], "discount": 0.9}
).with_unknown_rewards(0, 1, noise=1)
MATRIX = [[5, 2, 0], [0, 1, 7], [0, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, problem=CHAIN, **columns):
        (tmp_path / "log.csv").write_text(text.replace(" ", "\n"))
        return grl.read_log(tmp_path / "log.csv", problem, columns=columns)

    return write_and_read


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), max_size=5), st.randoms())
def test_trajectories_link_within_episodes_only(episodes, random):
    expected = np.zeros((3, 3))
    for path in episodes:
        for pair in pairwise(path):
            expected[pair] += 1
    rows = [(f"e{e}", t, "abc"[s]) for e, path in enumerate(episodes) for t, s in enumerate(path)]
    frame = pd.DataFrame(rows, columns=["episode", "step", "state"])
    shuffled = frame.iloc[random.sample(range(len(rows)), len(rows))]
    by_time = frame.sort_values("step").rename(columns={"step": "year"})
    for log in frame.drop(columns="step"), shuffled, by_time:
        assert np.array_equal(np.asarray(grl.read_log(log, CHAIN))[:, 0], expected)


def test_an_action_and_a_reward_belong_to_the_step_that_leaves_the_row(read):
    counts = read("episode,state,action,reward 1,a,x,2 1,b,y,3 1,c,, 2,c,x,4 2,a,y,9", PROCESS)
    assert counts.to_frame().values.tolist() == [[*"axb", 1], [*"byc", 1], [*"cxa", 1]]
    assert counts.rewards[1].tolist() == [2, 0, 0, 3, 4, 0]
    assert "5 rows in 2 episodes give 3 transitions" in counts.notes[0]
    assert "the reward in 1 of those last rows was not used" in counts.notes[2]


def test_one_long_episode_has_to_be_asked_for(read):
    with pytest.raises(grl.InputError, match="give --column episode="):
        read("state a b b")
    assert read("state a b b", episode=None).total == 2


def test_the_markov_test_does_not_look_across_episodes():
    from grl_ppl.checks.markov import _history

    rows = [(e, s) for e, path in enumerate(["abab", "bcab", "baca"]) for s in path]
    counts = grl.read_log(pd.DataFrame(rows, columns=["episode", "state"]), CHAIN)
    assert _history(counts).sum() == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,state 1,a 1,b 2,zz", "row 4, state: unknown state 'zz'"),
        ("episode,state 1,a ,b", "row 3, episode: the cell is empty"),
        ("episode,state 1,a 2,b 1,c", "row 4: episode '1' comes back"),
        ("episode,step,state 1,0,a 1,1,b 1,0,c", "row 4: this episode has this 'step' twice"),
        ("episode,state,after 1,a,b 1,b,c 1,c,a", "'after' looks like next states"),
        ("episode,state,next 1,a,b", "'next' looks like next states"),
        ("episode,state,count 1,a,2 1,b,2", "can have no counts"),
        (",a,b a,0.5,0.5 b,1,0", "percentages or probabilities"),
        (",a,b a,1,2 a,1,0", "row 3: the matrix has this row already"),
        (",a,a a,1,2", "two columns for 'a'"),
        (",a,,b a,1,2,3", "column 3 of the matrix has no state"),
        ("to\\from,a,b a,1,2 b,3,4", "Transpose it"),
        (",a,z a,1,2", "unknown state 'z'"),
        ("3,1 1,4", "no column 'state'"),
        ("a,b b,c", "no column 'state'"),
        (",Var1,Var2,Freq 1,a,a,3", "'Freq' looks like counts"),
        ("to_state,a,b a,1,2 b,3,4", "Transpose it"),
        (",From, ,a,b a,1,2 b,3,4", "'From' heads the columns"),
        (",a,b,c a,1,2,3 b,4,5", "row 3: this row has fewer cells"),
        (",a,b,All a,1,1,2 All,2,3,5", "unknown state 'All'"),
        (",a,All a,1,1e999", "'1e999' is not a count"),
        (",a,b a,1,n/a", "row 2, count: 'n/a'"),
        ("episode,state NULL,a NULL,b", "row 2, episode"),
        ("episode,date,state 1,02/01/2024,a 1,01/02/2024,b 1,20/03/2024,c", "no common step"),
        ("episode,state,done 1,a,False 1,b,True 1,a,False 1,b,True", "row 4: by 'done', another"),
        ("run,episode,state 1,1,a 1,1,b 2,1,c", "row 4: by 'run', another"),
        ("state,next_state,Freq a,a,1 b,a,0", "'Freq' looks like counts"),
        ("state,next_state,n_obs a,b,3", "'n_obs' looks like counts"),
        ("state,next_state,0 a,b,3", "'0' looks like counts"),
        ("state,next_state, a,b,3", "'nameless column 3' looks like counts"),
    ],
)
def test_a_doubtful_log_is_refused(read, text, message):
    with pytest.raises(grl.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c a,5,2,0 b,0,1,7 c,0,0,0",
        ",,,, ,,A,B,C ,a,5,2,0 ,b,0,1,7",
        ",a,b,c,N a,5,2,0,7 b,0,1,7,8",
        ",a,b,c,RowTotal a,5.000e+00,2,0,7 b,0,1,7,8 column_total,5,3,7,15",
        "Counts from\\to;c;a;b b;7;;1 a;;5;2",
        "state,a,b,c,Total a,5,2,0,7 b,0,1,7,8 Total,5,3,7,15",
        '"a"\t"b"\t"c" "a"\t5\t2\t0 "b"\t0\t1\t7',
    ],
)
def test_a_matrix_is_read_by_its_labels(read, text):
    assert np.asarray(read(text))[:, 0].tolist() == MATRIX


@pytest.mark.parametrize(
    "text",
    [
        "episode,step,state 1,2024-03-01,c 1,2024-01-01,a 1,2024-02-01,b",
        "episode,date,state 1,03/01/2024,c 1,02/01/2024,b 1,01/01/2024,a",
        "episode,createdAt,state 1,2024-03-01,c 1,2024-02-01,b 1,2024-01-01,a",
        "episode,step,state 1,0,a 1,1,b 1,2,c 1,4,a",
        "episode,state,done 1,a,0 1.0,b,1 1,c,",
        ",b,c a,1,0 b,0,1",
    ],
)
def test_forms_of_one_path(read, text):
    assert read(text).to_frame().values.tolist() == [["a", "b", 1], ["b", "c", 1]]


@pytest.mark.parametrize("name", ["ALL", "N", "episode"])
def test_a_state_of_a_matrix_may_be_named_like_something_else(tmp_path, name):
    (path := tmp_path / "log.csv").write_text(f",a,{name}\na,1,2\n{name},3,5\n")
    assert grl.load_problem(path).counts.total == 11


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (",a,b,N\nN,2,3,5", 10),
        ("state,N,a\na,1,0\nN,1,0", 2),
        ("Year,2024,x\nstate,1,2024\n2024,1,2\n1,2,1", 6),
    ],
)
def test_a_coincidence_makes_no_total_and_no_header(tmp_path, text, total):
    (path := tmp_path / "log.csv").write_text(text)
    assert grl.load_problem(path).counts.total == total


def test_numbers_with_no_header_are_no_matrix(read):
    with pytest.raises(grl.InputError, match="no column 'state'"):
        read("1,2 2,3 3,1", grl.Problem.from_dict({"states": 4}))


def test_rewards_are_not_lost_in_silence(read):
    counts = read("state,action,next_state,reward a,x,b,null a,x,b,2 a,x,b,", PROCESS)
    assert (counts.total, counts.rewards[1][0]) == (3, 2)
    assert counts.notes == ("Rows that count as transitions, but give no reward: 2.",)
    with pytest.raises(grl.InputError, match="'Rewards' looks like rewards"):
        read("state,action,next_state,Rewards a,x,b,2", PROCESS)


@pytest.mark.parametrize(
    "text", ["state,X,y a,3,1 c,,2", ",y,x c,2,0 a,1,3", '"x";"y" "a";3;1 "c";0;2']
)
def test_choices_with_a_column_for_each_action(tmp_path, text):
    (path := tmp_path / "choices.csv").write_text(text.replace(" ", "\n"))
    assert PROCESS.with_choices(path).choices.counts.tolist() == [[3, 1], [0, 0], [0, 2]]


def test_a_misspelt_label_does_not_make_a_frame_positional():
    with pytest.raises(grl.InputError, match="unknown label 'z'"):
        PROCESS.with_choices(pd.DataFrame({"x": [1, 2, 3], "y": 0}, index=list("cbz")))


def test_what_pandas_makes_of_a_log_is_the_same_log():
    rng = np.random.default_rng(0)
    kinds = {"state": "abc", "action": "xy", "next_state": "abc"}
    log = pd.DataFrame({name: rng.choice(list(names), 200) for name, names in kinds.items()})
    expected = np.asarray(grl.read_log(log, PROCESS))
    for made in log.value_counts(), pd.crosstab([log.state, log.action], log.next_state):
        assert np.array_equal(grl.read_log(made, PROCESS), expected)
    square = pd.crosstab(log.state, log.next_state, margins=True)
    for made in square, square.rename_axis(index=None):
        assert np.array_equal(np.asarray(grl.read_log(made, CHAIN))[:, 0], expected.sum(1))
    with pytest.raises(grl.InputError, match="Transpose it"):
        grl.read_log(square.T, CHAIN)
    with pytest.raises(grl.InputError, match="no column 'action'"):
        grl.read_log(square, PROCESS)
