import pytest

import grl_ppl as grl


@pytest.mark.slow
def test_the_best_survival_rate_is_the_published_one():
    problem = grl.load_problem("icu_sepsis")
    assert (len(problem.states), problem.available.sum()) == (716, 2238)
    assert problem.start @ grl.solve(problem).value.to_numpy() == pytest.approx(0.8751, abs=1e-4)
