import jax
import numpy as np
import pytest
from scipy import stats

from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.gammas import dirichlets, gammas, regime

pytestmark = pytest.mark.usefixtures("float64")
N, ALARM = 100_001, 1e-5


def test_gammas_follow_their_distribution_at_every_size():
    alpha = np.array([0.2, 0.9, 1, 1.5, 12, 1e4, 1e9, 1e13, 0])
    draws = np.asarray(jax.jit(gammas)(jax.random.key(0), np.tile(alpha, (N, 1))))
    assert not draws[:, -1].any()
    for shape, column in zip(alpha[:-1], draws.T, strict=False):
        exact = stats.gamma(shape) if shape < 1e6 else stats.norm(shape, np.sqrt(shape))
        assert stats.kstest(column, exact.cdf).pvalue > ALARM
    assert np.abs(np.corrcoef(draws[:, :-1].T) - np.eye(8)).max() < 4.5 / np.sqrt(N)


@pytest.mark.parametrize(
    ("prior", "expected"), [(1.0, "flat"), (2.0, "plain"), (0.01, "small"), (1e-6, "small")]
)
def test_dirichlets_have_beta_marginals(prior, expected):
    rows, alpha = Groups.of(np.zeros(40)), np.full(40, prior)
    assert regime(rows, alpha) == expected
    alpha[:2] *= 4, 30
    draw = jax.jit(dirichlets, static_argnums=3)
    theta = np.asarray(draw(jax.random.key(1), rows, np.tile(alpha, (20_000, 1)), expected))
    np.testing.assert_allclose(theta.sum(1), 1)
    assert theta.min() > 0
    for j in range(3):
        exact = stats.beta(alpha[j], alpha.sum() - alpha[j])
        for x in 1e-9, 0.01, 0.05, 0.3:
            below = int((theta[:, j] < x).sum())
            assert stats.binomtest(below, len(theta), exact.cdf(x)).pvalue > ALARM
