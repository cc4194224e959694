"""On simulated runners, against importance sampling from the prior."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, chain_mean, tilt, weighted_mean
from scipy.special import expit, logit

import grl_ppl as grl
from grl_ppl.models import stolen_bases

TRIES = pd.Series([0.02, 0.3, 0.05, 0.1, 0.2, 0.03], index=[9, 10, 4, 7, 1, 30])


@pytest.mark.slow
def test_the_posterior_is_that_of_importance_sampling():
    rng, n, temperature = np.random.default_rng(0), 400_000, 0.02
    x = ((np.log(TRIES) - np.log(TRIES).mean()) / np.log(TRIES).std(ddof=0)).to_numpy()
    attempts = rng.poisson(60 * TRIES)
    safe = rng.binomial(attempts, expit(1 + 0.3 * x + rng.normal(0, 0.3, 6)))
    log = pd.DataFrame({"safe": safe, "out": attempts - safe}, TRIES.index)
    problem = stolen_bases.problem(TRIES).with_expert(temperature=temperature)
    found = grl.sample(problem, stolen_bases.counts(problem, log[::-1]), draws=2000)["posterior"]

    intercept, slope, spread = rng.normal([logit(0.7), 0, 0], 0.5, (n, 3)).T[..., None]
    p = expit(intercept + slope * x + spread * rng.normal(size=(n, 6)))
    q = np.stack([0.2 * p - 0.45 * (1 - p), 0 * p], -1)
    opinions = np.array([[0.2, 0.8], [0.8, 0.2]])[[0, 1, 0, 1, 1, 0]]
    weights = (p**safe * (1 - p) ** (attempts - safe)).prod(1) * tilt(q, opinions, temperature)
    chances = found["theta"].sel(parameter=[f"{runner},steal->safe" for runner in TRIES.index])
    assert_agree(chain_mean(chances), weighted_mean(p, weights))
    for name, values in ("slope", slope), ("spread", abs(spread)):
        assert_agree(chain_mean(found[name]), weighted_mean(values[:, 0], weights))


@pytest.mark.parametrize("tries", [[0.1, 0], [0.1, 0.1], [0.1, np.nan]])
def test_a_covariate_that_cannot_be_standardised_is_refused(tries):
    with pytest.raises(grl.InputError, match="tries"):
        stolen_bases.problem(pd.Series(tries))
