import numpy as np
import pandas as pd
import pytest

import grl_ppl as grl

HEADER = "state,action,next_state,count\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, problem="chain_tied"):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return grl.read_log(tmp_path / "log.csv", grl.load_problem(problem))

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,a,1,2\n3,b,4,1\n",
        "n,state,action,next_state\n1,0,a,1\n2,3,b,4\n3,0,a,1",
        "state,action,next_state\n0,a,1\n3,b,4\n0,a,1",
        "\ufeffNext State,note,Action,STATE,Count\r\n1,x,a,0,2\r\n\r\n,,,,\r\n4,,b,3,1\r\n",
        HEADER + '0.0, a ,"1",2.0\n3,b,4,1\n0,a,4,0\n',
    ],
)
def test_forms_of_one_log(read, text):
    counts = read(text)
    assert counts.by_parameter.tolist() == [2, 1]
    assert counts.to_frame().values.tolist() == [["0", "a", "1", 2], ["3", "b", "4", 1]]


def test_frames_arrays_and_other_problems_counts_agree(read):
    counts, chain = read(HEADER + "0,a,1,2\n3,b,4,1\n"), grl.load_problem("chain")
    frame = pd.DataFrame({"state": [0, 3, 0], "action": list("aba"), "next_state": [1.0, 4, 1]})
    means = [
        grl.fit(chain, c).mean() for c in (counts, np.asarray(counts), grl.read_log(frame, chain))
    ]
    for mean in means:
        assert mean.sel(parameter="0,a->1") == pytest.approx(3 / 7)
        assert mean.equals(means[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,a,1,1\n\n9,a,1,1\n", "row 4, state: unknown state '9'"),
        (HEADER + "0,c,1,1\n", "row 2, action: unknown action 'c'"),
        (HEADER + "0,a,1,1\n0,a,3,1\n", "row 3: .*0,a -> 3 impossible"),
        (HEADER + "0,a,1,-1\n", "row 2, count: '-1'"),
        (HEADER + "0,a,1,NaN\n", "row 2, count: 'NaN'"),
        (HEADER + "0,a,1,0.8\n0,a,0,0.2\n", "probabilities or percentages"),
        (HEADER + "0,a,1,1.000\n", "row 2, count"),
        (HEADER + "0,a,1\n", "row 2, count: ''"),
        (HEADER + "0,a,,1\n", "row 2, next_state: the cell is empty"),
        (HEADER + "x,0,a,1,1\n", "row 2: this row has more cells"),
        ("state,action,state,next_state\n", "two columns"),
        ("state,action\n0,a\n", "no column 'next_state'"),
        ("state,action,next_state,Freq\n0,a,1,7\n", "'Freq' looks like counts"),
        ('state,action,next_state,x\n0,a,1,"5\n0,a,1,\n0,a,1,6" x\n', "row 2: a quotation mark"),
        ("state,action,next_state,n\n0,a,1,40\n0,a,1,60\n", "'n' looks like counts"),
        ("", "empty"),
    ],
)
def test_bad_logs_name_the_row(read, text, message):
    with pytest.raises(grl.InputError, match=rf"log\.csv.*{message}"):
        read(text)


def test_a_transition_with_several_explanations_counts_for_no_one_outcome(read):
    counts = read(HEADER + "88,keep,89,2\n89,keep,89,5\n88,keep,88,1\n", "bus_engine")
    assert counts.by_parameter.tolist() == [1, 0, 0]
    assert counts.ambiguous.tolist() == [2]
    with pytest.raises(grl.InputError, match="Give a whole number"):
        grl.fit(counts.problem, np.asarray(counts) / 4)


def test_rusts_counts(bus_log):
    counts = grl.read_log(bus_log, grl.load_problem("bus_engine"))
    assert counts.by_parameter.tolist() == [1682, 2555, 55]


def test_hiv_survival():
    table = np.asarray(grl.load_problem("hiv").counts)[:3, 0]
    alive = (table / table.sum(1, keepdims=True))[:, :3]
    years = sum(np.linalg.matrix_power(alive, year)[0].sum() for year in range(1, 21))
    assert years == pytest.approx(7.9912, abs=5e-5)


@pytest.mark.parametrize("names", [["007", "7"], ["1.10", "1.1"], ["true", "False"], ["NA", "inf"]])
def test_names_that_look_like_values_stay_names(tmp_path, names):
    (tmp_path / "log.csv").write_text("state,next_state\n{0},{1}\n{1},{1}\n".format(*names))
    counts = grl.read_log(tmp_path / "log.csv", grl.Problem.from_dict({"states": names}))
    assert np.asarray(counts)[:, 0].tolist() == [[0, 1], [0, 1]]
