"""Any layout gives the counts of the trajectories in it, or an error; never other counts."""

import pytest
from input_output.logs.simulated import LAYOUTS, outcomes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_counts_or_an_error(layout, tmp_path):
    found = outcomes(layout, range(60), tmp_path / "log.csv")
    assert found["wrong"] == 0
    assert found["refused"] <= 1
    assert found["right"] + found["asked"] >= 59
