"""The conjugate families, as problems, agents and bandits use them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from grl_ppl import bandits
from grl_ppl.model.priors.families import Bernoulli, Gaussian, Linear, Tally

PAIRS, ONE, TWO = np.arange(2), np.array([0.5, 3.0]), np.array([2.0, 0.4])
ARMS, REWARDS = np.array([0, 1, 1, 0, 1]), np.array([1.0, 0, 1, 1, 1])
TALLY = Tally.of(2, ARMS, REWARDS, np.ones(5))


def test_rewards_one_at_a_time_give_the_same_tally(float64):
    tally = Tally(*jnp.zeros((3, 2)))
    for arm, reward in zip(ARMS, REWARDS, strict=True):
        tally = tally.with_reward(arm, reward)
    np.testing.assert_allclose(tally, TALLY, atol=1e-14)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        (Bernoulli(PAIRS, ONE, TWO), bandits.Bernoulli(ONE, TWO)),
        (
            Gaussian(PAIRS, -ONE, ONE, TWO, np.inf * ONE),
            bandits.Gaussian(mean=-ONE, sd=ONE, noise=TWO),
        ),
    ],
)
def test_an_arm_and_a_pair_have_the_same_posterior(family, prior):
    bandit, after = bandits.Bandit(2, prior=prior), family.update(TALLY)
    for arm, reward in zip(ARMS, REWARDS, strict=True):
        bandit.update(arm, reward)
    x = np.array([0.3, 0.6])
    assert np.log(bandit.belief.pdf(x)).sum() == pytest.approx(after.log_density(x))


@pytest.mark.parametrize(
    "family",
    [
        Bernoulli(PAIRS, ONE, TWO),
        Gaussian(PAIRS, -ONE, ONE, TWO, np.array([3, np.inf])),
        Linear(PAIRS, np.eye(2), ONE, np.array([[2, 1.2], [1.2, 1]]), 1.0),
    ],
)
def test_compiled_draws_have_the_distribution_of_numpys(family, float64):
    compiled = jax.vmap(family.sample)(jax.random.split(jax.random.key(0), 10_000))
    batch = family.draws(np.random.default_rng(0), 10_000)
    for direction in [1, 0], [0, 1], [1, 1]:
        assert stats.ks_2samp(np.asarray(compiled) @ direction, batch @ direction).pvalue > 1e-4
