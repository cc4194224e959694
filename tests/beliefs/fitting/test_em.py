import numpy as np
import oracles
import pytest
from scipy import stats

import grl_ppl as grl
from grl_ppl.beliefs.fitting.em import fit_em
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.mixture import Mixture

ROWS = Groups.of([0, 0, 1, 1, 1])
ANCHOR = Mixture.single(ROWS, np.ones(5))


ALPHA = np.array([[1.0, 1, 1, 1, 1], [30, 5, 4, 4, 20], [5, 30, 20, 4, 4]])


def fitted_to(alpha, weights):
    truth = Mixture(ROWS, ANCHOR.blocks, alpha, np.log(weights)[:, None])
    return fit_em(ANCHOR, truth.log_draws(np.random.default_rng(0), 8000))


def test_recovers_a_mixture():
    fitted = fitted_to(ALPHA, [0.1, 0.6, 0.3])
    truth = Mixture(ROWS, ANCHOR.blocks, ALPHA, np.log([[0.1], [0.6], [0.3]]))
    theta = np.exp(truth.log_draws(np.random.default_rng(1), 20_000)).T

    def log_density(mixture):
        densities = [
            stats.dirichlet.pdf(theta[:2], alpha[:2]) * stats.dirichlet.pdf(theta[2:], alpha[2:])
            for alpha in mixture.concentration
        ]
        return np.log(np.exp(mixture.log_weight[:, 0]) @ densities)

    # Maximum likelihood with k free numbers and n draws is about k / 2n from the truth in KL.
    divergence, error = oracles.chain_mean((log_density(truth) - log_density(fitted))[None])
    assert fitted.components[0] <= 8
    assert divergence < 6 * 8 / (2 * 8000) + oracles.Z * error


def test_the_anchor_stays_even_where_no_draw_needs_it():
    fitted = fitted_to(ALPHA[1:], [0.7, 0.3])
    assert fitted.concentration[0].tolist() == [1] * 5
    assert np.exp(fitted.log_weight[0, 0]) == pytest.approx(0.05)


def test_draws_of_the_anchor_are_not_overfitted():
    fitted = fit_em(ANCHOR, ANCHOR.log_draws(np.random.default_rng(0), 8000))
    assert fitted.components[0] <= 2
    oracles.assert_agree((fitted.mean(), ANCHOR.std() / 8000**0.5), (ANCHOR.mean(), 0))


def test_without_an_expert_nothing_is_sampled(two_state, monkeypatch):
    monkeypatch.setattr("grl_ppl.beliefs.fitting.fit.draw_until_healthy", None)
    belief = grl.fit(two_state.without_expert(), two_state.counts)
    assert belief.mixture.concentration.tolist() == [[19, 8, 4, 5, 4, 14, 5, 2]]


def test_enough_data_overrule_a_wrong_expert():
    problem = grl.load_problem("two_state_inconsistent")
    belief = grl.fit(problem).update(1e5 * problem.transitions(problem.truth))
    np.testing.assert_allclose(belief.mean(), problem.truth, atol=1e-3)
