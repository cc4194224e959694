"""The checker behind `pytest --shapes` sees a wrong axis."""

import numpy as np
import pytest
import shapes
from beartype.roar import BeartypeDoorHintViolation

from grl_ppl.arrays import ByPair, ByState


@shapes.checked
def best(q: ByPair, axis: int, problem: Undefined = None) -> ByState:  # noqa: F821
    return q.max(axis)


def test_a_result_along_the_wrong_axis_is_caught():
    assert best(np.ones((3, 2)), 1).shape == (3,)
    with pytest.raises(BeartypeDoorHintViolation, match="its result: value"):
        best(np.ones((3, 2)), 0)


def test_an_argument_must_have_the_problems_sizes(two_state):
    with pytest.raises(BeartypeDoorHintViolation, match="q: value"):
        best(np.ones((3, 2)), 1, two_state)


def test_the_option_checks_the_package(two_state, request):
    if not request.config.getoption("--shapes"):
        pytest.skip("needs --shapes")
    with pytest.raises(BeartypeDoorHintViolation, match="by_pair: value"):
        two_state.mdp.spread(np.ones((4, 1)))
