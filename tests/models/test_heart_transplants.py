"""On patients who are simulated jump by jump, against SciPy's matrix exponential."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, chain_mean, weighted_mean
from scipy import stats
from scipy.linalg import expm

import grl_ppl as grl
from grl_ppl.models import heart_transplants

RATES = np.array([0.3, 0.1, 0.25, 0.35, 0.15, 0.2, 0.3])
GAPS = 0.25, 1.0, 2.5


def matrix(rates):
    q = np.zeros((*rates.shape[:-1], 4, 4))
    q[..., [0, 0, 1, 1, 1, 2, 2], [1, 3, 0, 2, 3, 1, 3]] = rates
    return q - np.eye(4) * q.sum(-1, keepdims=True)


def patients(count, rng):
    q, rows = matrix(RATES), []
    for patient in range(count):
        visits, state, now = np.cumsum([0, *rng.choice(GAPS, 8)]), 0, 0.0
        while state < 3 and now <= visits[-1]:
            then = now + rng.exponential(-1 / q[state, state])
            rows += [(patient, t, state + 1) for t in visits if now <= t < then]
            state, now = rng.choice(4, p=np.maximum(q[state], 0) / -q[state, state]), then
        rows += [(patient, now, 4)] * bool(state == 3 and now <= visits[-1])
    return pd.DataFrame(rows, columns=["patient", "years", "state"])


def log_likelihood(visits, rates):
    q, total, powers = matrix(rates), 0, {}
    table = visits.to_numpy()
    for (patient, start, s), (same, end, t) in pairwise(table):
        if patient == same:
            if end - start not in powers:
                powers[end - start] = expm(q * (end - start))
            row = powers[end - start][:, int(s) - 1]
            total += np.log((row * q[:, :, 3]).sum(1) if t == 4 else row[:, int(t) - 1])
    return total


@pytest.mark.slow
def test_the_posterior_is_that_of_importance_sampling():
    rng = np.random.default_rng(0)
    visits = patients(60, rng)
    problem = heart_transplants.problem(visits.sample(frac=1, random_state=0))
    found = grl.sample(problem)["posterior"]
    # The draws only place the proposal: its weights would correct for a wrong place.
    logs = np.log(found["rates"].to_numpy().reshape(-1, 7))
    proposal = stats.multivariate_t(logs.mean(0), np.cov(logs.T), df=5)
    rates = np.exp(points := proposal.rvs(4000, rng))
    rates, points = (each[rates.max(1) < 10] for each in (rates, points))
    log_prior = (stats.halfnorm.logpdf(rates) + points).sum(1)
    log_weights = log_likelihood(visits, rates) + log_prior - proposal.logpdf(points)
    weights = np.exp(log_weights - log_weights.max())
    assert weights.sum() ** 2 / (weights**2).sum() > 400
    life = np.linalg.inv(-matrix(rates)[:, :3, :3]).sum(-1)
    assert_agree(chain_mean(found["rates"]), weighted_mean(rates, weights))
    assert_agree(chain_mean(found["value"][..., :3]), weighted_mean(life, weights))
    assert_agree((logs.mean(0), logs.std(0)), (np.log(RATES), 0))


@pytest.mark.usefixtures("float64")
def test_survival_is_the_matrix_exponential():
    living, years = matrix(RATES)[:3, :3], np.array([1 / 365, 1, 16.5])
    found = heart_transplants.survival(living, years)
    np.testing.assert_allclose(found, expm(years[:, None, None] * living), rtol=1e-7)


@pytest.mark.parametrize(
    ("years", "states"), [([0, 0], [1, 2]), ([0, 1], [4, 1]), ([0, 1], [0, 1]), ([0, None], [1, 1])]
)
def test_impossible_visits_are_refused(years, states):
    with pytest.raises(grl.InputError, match="visits"):
        heart_transplants.problem(pd.DataFrame({"patient": 1, "years": years, "state": states}))
