import json

import jax
import numpy as np
import pytest

import grl_ppl as grl
from grl_ppl.io.loading import bundled

EVERYTHING = """\
states: [s1, s2]
actions: [a1, a2]
discount: 0.99
start: {s1: 0.25, s2: 0.75}
rewards: {s1: {a1: 1e-2, a2: {s2: 3}}, s2: 10}
transitions:
  s1:
    a1: {prior: {s2: 7, s1: 15}}
    a2: {mean: {s1: 0.5, s2: 0.5}, precision: 4}
  s2:
    a1: {known: {s2: 1}}
    a2: {shared: slip, to: {holds: s2, slips: s1}}
shared:
  slip: {prior: {holds: 1, slips: 3}}
expert:
  opinions:
    s1: {prior: {a1: 2, a2: 51}}
    s2: {best: a1, confidence: 0.95}
  temperature: 0.5
truth:
  transitions: {s1: {a1: {s1: 0.7, s2: 0.3}, a2: {s1: 0.5, s2: 0.5}}}
  shared: {slip: {holds: 0.8, slips: 0.2}}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "p.yaml").write_text(text, encoding=encoding)
        return grl.load_problem(tmp_path / "p.yaml")

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_kind_of_entry(load, encoding):
    problem = load(EVERYTHING, encoding)
    own = ["s1,a1->s1", "s1,a1->s2", "s1,a2->s1", "s1,a2->s2"]
    assert problem.labels == [*own, "slip:holds", "slip:slips"]
    assert problem.prior.tolist() == [15, 7, 2, 2, 1, 3]
    assert problem.start.tolist() == [0.25, 0.75]
    assert problem.mdp.reward.tolist() == [0.01, 0.01, 0, 3, 10, 10, 10]
    np.testing.assert_allclose(problem.opinions, [[2, 51], [19, 1]])
    truth = [[[0.7, 0.3], [0.5, 0.5]], [[0, 1], [0.2, 0.8]]]
    np.testing.assert_allclose(problem.transitions(problem.truth), truth)


@pytest.mark.parametrize("name", [*bundled(), None])
def test_to_dict_rebuilds_the_problem_through_json(load, name):
    problem = grl.load_problem(name) if name else load(EVERYTHING)
    again = load(json.dumps(problem.to_dict()))
    for field in "prior", "opinions", "truth", "start", "labels", "temperature", "discount":
        np.testing.assert_array_equal(getattr(again, field), getattr(problem, field))
    jax.tree.map(np.testing.assert_array_equal, again.mdp, problem.mdp)


def test_names_stay_as_typed(load):
    problem = load("states: [no, 007, 1.10, null, 1e3, on]\nstart: 007")
    assert problem.states == ("no", "007", "1.10", "null", "1e3", "on")
    assert problem.start.argmax() == 1


def test_unlisted_pairs_are_unavailable_unless_there_is_a_prior(load):
    text = "states: 2\nactions: 2\ntransitions: {0: {0: {known: {1: 1}}}, 1: {1: {known: {0: 1}}}}"
    assert load(text).available.tolist() == [[True, False], [False, True]]
    assert load(text + "\nprior: 0.5").prior.tolist() == [0.5] * 4


def test_rounded_rows_are_rescaled_and_costs_are_negative(load):
    text = "states: 3\ndiscount: 0.5\ncosts: {0: 1, 1: 1, 2: 1}\ntransitions:\n"
    rows = "".join(f"  {s}: {{known: {{0: 0.333, 1: 0.333, 2: 0.333}}}}\n" for s in range(3))
    np.testing.assert_allclose(grl.solve(load(text + rows)).value, -2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s2: 7, s1: 15", "s3: 7, s1: 15", r"line 8: transitions.s1.a1.prior.s3: unknown state"),
        ("s2: 7, s1: 15", "s2: 7, s2: 15", r"line 8: .*already on line 8"),
        ("s2: 7,", "s2: -7,", r"line 8: .*greater than or equal to 0"),
        ("s2: 7,", "s2: .nan,", r"line 8: .*Give a number"),
        ("s2: 7,", "s2: NaN,", r"line 8: .*finite"),
        ("s2: 7,", "s2: 7,5,", r"line 8: .*decimals with a point"),
        ("s2: 7,", "s2: 1e20,", r"line 8: .*out of range"),
        ("mean: {s1: 0.5, s2: 0.5}", "mean: {s1: 0.9, s2: 0.9}", r"line 9: .*sum to 1.8"),
        (", precision: 4", "", r"line 9: .*exactly one of"),
        ("precision: 4", "precison: 4", r"line 9: .*Did you mean 'precision'"),
        ("discount: 0.99", "discount: 1", r"line 3: discount: .*infinite"),
        ("discount: 0.99", "discount: 1.5", r"line 3: discount: .*from 0 to 1"),
        ("discount: 0.99", "", r"rewards need a discount"),
        ("states: [s1, s2]", "states: [s1, s1]", r"line 1: .*2 times"),
        ("states: [s1, s2]", "states: [s1, s2, s3]", r"nothing leads out of state 's3'"),
        ("states: [s1, s2]", "states: 100000000", r"limit is"),
        ("states: [s1, s2]", "", r"states: this key is missing"),
        ("states: [s1, s2]", "states: [s1, s2", r"not valid YAML"),
        ("start: {s1: 0.25, s2: 0.75}", "terminal: [s2]", r"line 10: .*'s2' is terminal"),
        ("shared: slip,", "shared: slop,", r"line 12: .*unknown shared row"),
        (", slips: s1}", "}", r"line 12: .*'slips' leads nowhere"),
        ("a1: 2, a2: 51", "a2: 51", r"line 17: .*'a1' has no weight"),
        ("confidence: 0.95", "confidence: 1", r"line 18: .*less than 1"),
        ("temperature: 0.5", "coupling: worst", r"line 19: .*'worst_case'"),
        (", a2: {s1: 0.5, s2: 0.5}}}", "}}", r"line 21: .*has no truth"),
        ("transitions: {s1:", "transitions: {s2: {a1: {s1: 1}}, s1:", r"line 21: .*impossible"),
        ("truth:", "log: missing.csv\ntruth:", r"missing.csv: cannot read"),
    ],
)
def test_bad_files_name_the_place(load, old, new, message):
    assert old in EVERYTHING
    with pytest.raises(grl.InputError, match=message):
        load(EVERYTHING.replace(old, new, 1))


@pytest.mark.parametrize("text", ["", "[]", "just words", "&a [*a]", "[" * 5000])
def test_files_that_are_no_problem_at_all(load, text):
    with pytest.raises(grl.InputError, match=r"p\.yaml"):
        load(text)


def test_a_misspelt_bundled_name():
    with pytest.raises(grl.InputError, match="Did you mean 'two_state'"):
        grl.load_problem("twostate")
