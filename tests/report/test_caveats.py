from pathlib import Path

import pytest

import grl_ppl as grl
from grl_ppl.model.caveats import caveats

CASES = Path(__file__).parents[1] / "cases"


def words(result):
    return " ".join(repr(result).split())


def test_a_discount_that_looks_like_a_rate():
    problem = grl.load_problem(CASES / "discount_rate.yaml")
    summary = words(grl.check(problem))
    assert "0.03 is a factor" in summary
    assert "For a 3% rate a step, give 0.971." in summary


@pytest.mark.parametrize(("discount", "factor"), [(0, "1"), (0.0025, "0.9975"), (0.2, "0.833")])
def test_the_factor_has_the_digits_that_the_rate_needs(discount, factor):
    (sentence,) = caveats(grl.Problem.from_arrays([[[1]]], [1], discount))
    assert sentence.endswith(f"give {factor}.")


def test_an_ordinary_problem_has_none(two_state):
    assert caveats(two_state) == []


@pytest.mark.parametrize(
    "result",
    [
        grl.solve,
        grl.check,
        lambda problem: grl.plan(problem, draws=50),
        lambda problem: grl.evaluate(problem, "random", draws=50),
        lambda problem: grl.run(problem, "random", steps=5, runs=1),
        lambda problem: grl.planners.search(problem, depth=1),
    ],
)
def test_every_result_with_values_says_what_they_are_not(result):
    content = grl.load_problem(CASES / "three_steps.yaml").to_dict()
    truth = {"transitions": {"s": {"invest": {"s": 0.1, "far": 0.9}}}}
    summary = words(result(grl.Problem.from_dict(content | {"discount": 0.03, "truth": truth})))
    assert "ignore the step limit of 3" in summary
    assert "3% rate" in summary
