import numpy as np
import pandas as pd
import pytest
import xarray as xr

import grl_ppl as grl
from grl_ppl.decisions.policies import as_policy
from grl_ppl.decisions.support import observations
from grl_ppl.model.counts import as_counts

PROBLEM = grl.Problem.from_dict(
    {
        "states": ["007", "=b", "c", "end"],
        "actions": ["go", "wait", "NA"],
        "discount": 0.9,
        "terminal": ["end"],
        "rewards": {"c": 1},
        "shared": {"slip": {"prior": {"yes": 1, "no": 1}}},
        "transitions": {
            "007": {"go": {"prior": {"=b": 1, "c": 1}}, "wait": {"known": {"007": 1}}},
            "=b": {
                "go": {"shared": "slip", "to": {"yes": "c", "no": "end"}},
                "NA": {"known": {"c": 1}},
            },
            "c": {"go": {"shared": "slip", "to": {"yes": "007", "no": "end"}}},
        },
        "expert": {"opinions": {"007": {"best": "wait", "confidence": 0.8}}},
    }
)
NONE = as_counts(PROBLEM, None)
POLICY = np.array([[0.25, 0.75, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]])
HEADER = "state,action,probability\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,go,0.25\n007,wait,0.75\n'=b,NA,1\n",
        "\ufeffAction, State ,Probability,x\r\nwait,007,.75,\r\n\r\ngo,007,.25,x\r\nNA,=b,1,\r\n",
        "state,go,wait,NA\n007,0.25,0.75,\n=b,0,0,1\nend,,,\n",
    ],
)
def test_files(text, tmp_path):
    (tmp_path / "policy.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(as_policy(tmp_path / "policy.csv", NONE), POLICY)


def test_every_form_in_memory():
    frame = pd.DataFrame(POLICY, list(PROBLEM.states), list(PROBLEM.actions)).iloc[::-1, ::-1]
    mapping = {"007": {"go": 0.25, "wait": 0.75}, "=b": "NA"}
    for given in POLICY, frame, pd.DataFrame(POLICY), xr.DataArray(frame), mapping:
        np.testing.assert_array_equal(as_policy(given, NONE), POLICY)
    for given in [1, 2, 0, -1], pd.Series({"=b": "NA", "007": "wait"}):
        np.testing.assert_array_equal(as_policy(given, NONE), POLICY.round())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "007,go,1\n=b,og,1\n", "row 3: unknown action 'og'"),
        (HEADER + "7,go,1\n", "row 2: unknown state '7'"),
        (HEADER + "007,go,half\n", "row 2: 'half' is not a probability"),
        (HEADER + "007,go,\n", "row 2: '' is not a probability"),
        (HEADER + "007,go,.5\n007,go,.5\n", "row 3: 007,go is given twice"),
        (HEADER + "007,go,.5\n=b,go,1\n", "state 007: the probabilities sum to 0.5"),
        (HEADER + "007,go,1\n", "no action is given for =b"),
        (HEADER + "007,NA,1\n=b,go,1\n", "007,NA is not available"),
        ("state,action,p\n007,go,.5\n=b,go,1\n", "'p' looks like probabilities"),
        ("from,do\n007,go\n", "no column 'state'"),
    ],
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "policy.csv").write_text(text, encoding="utf-8")
    with pytest.raises(grl.InputError, match=message):
        as_policy(tmp_path / "policy.csv", NONE)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((2, 2)), "shape"),
        (-POLICY, "0 or more"),
        ([0, 0.5, 0, 0], "0.5 is no action"),
        ("logged", "needs a log"),
        ("exprt", "one of: expert"),
    ],
)
def test_bad_policies(given, message):
    with pytest.raises(grl.InputError, match=message):
        as_policy(given, NONE)


def test_a_forbidden_action_is_refused():
    ruled = PROBLEM.with_statements([{"state": "=b", "never": "NA"}])
    with pytest.raises(grl.InputError, match="=b,NA is forbidden"):
        as_policy(POLICY, as_counts(ruled, None))


def test_what_the_expert_and_the_log_imply():
    rows = [("007", "go", "c", 3), ("007", "wait", "007", 1), ("c", "go", "end", 12)]
    log = grl.read_log(
        pd.DataFrame(rows, columns=["state", "action", "next_state", "count"]), PROBLEM
    )
    for name, first in ("expert", [0, 1]), ("expert_mean", [0.2, 0.8]), ("logged", [0.75, 0.25]):
        np.testing.assert_allclose(as_policy(name, log)[:2], [[*first, 0], [0, 0, 0]])
    seen = observations(log)
    assert (seen[0, 0], seen[0, 1], seen[1, 0], seen[2, 0]) == (3, np.inf, 12, 12)
