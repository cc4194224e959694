import numpy as np
import pytest
from scipy import integrate, stats

from grl_ppl.bandits import Bandit, Bernoulli, Gaussian, simulate
from grl_ppl.bandits.opinion import Marginals, tilted_isf

OPINION = np.array([0.05, 0.15, 0.8])


@pytest.mark.parametrize("doubt", [0, 0.25, 1])
def test_like_arms_start_at_the_opinion_mixed_with_the_doubt(doubt):
    expected = (1 - doubt) * OPINION + doubt / 3
    table = Bandit(3, opinion=OPINION, doubt=doubt).table
    np.testing.assert_allclose(table["p_best"], expected, atol=1e-8)
    # Given the best arm, it is the largest of three uniforms and the others are the smaller two.
    np.testing.assert_allclose(table["mean"], 3 / 8 + 3 / 8 * expected, atol=2e-4)
    pulls = simulate([0.5] * 3, steps=1, runs=20_000, opinion=OPINION, doubt=doubt).pulls[0]
    assert (abs(pulls.mean("run") - expected) < 4 * stats.sem(pulls)).all()


def test_the_doubt_is_weighed_against_an_uneven_prior():
    table = Bandit(2, prior=Bernoulli([2, 1], 1), opinion={1: 0.9}).table
    trusted = np.array([2 * 0.1, 0.9]) / 1.1
    np.testing.assert_allclose(table["p_best"], 0.75 * trusted + [1 / 6, 1 / 12], atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_quadrature_and_draws_agree_with_weighted_conjugate_draws(seed):
    rng, size = np.random.default_rng(seed), 200_000
    prior = Gaussian(mean=0, sd=1, noise=[1, 2, 0.5]) if seed % 2 else Bernoulli(0.5, 0.5)
    opinion = rng.permutation(OPINION)
    bandit = Bandit(3, prior=prior, opinion=opinion, doubt=0)
    for arm in np.repeat(range(3), rng.permutation([0, 4, 300])):
        bandit.update(arm, rng.normal() if seed % 2 else rng.random() < 0.6)
    a, b, *_ = vars(bandit.belief).values()
    plain = (rng.normal if seed % 2 else rng.beta)(a, b, (size, 3))
    weighted = plain, opinion[plain.argmax(1), None]
    table = bandit.table
    for draws, w in weighted, (bandit.sample(30_000, seed).to_numpy(), np.ones((30_000, 1))):
        claims = [
            (draws, table["mean"].to_numpy()),
            (np.eye(3)[draws.argmax(1)], table["p_best"].to_numpy()),
            (draws < table["5%"].to_numpy(), 0.05),
            (draws < table["95%"].to_numpy(), 0.95),
        ]
        for values, claim in claims:
            residuals = w * (values - claim) / w.mean()
            assert (abs(residuals.mean(0)) < 4.5 * stats.sem(residuals) + 1e-5).all()


@pytest.mark.parametrize("tail", [0.5, 0.05, 1e-4, 1e-7])
@pytest.mark.parametrize("sd", [[1.0, 1.0], [0.01, 2.0], [1.0, 0.3]])
def test_tilted_quantiles_and_densities_against_one_integral(sd, tail):
    mean, weights = np.array([0.5, 0.0]), np.array([1.0, 30.0])
    belief = Gaussian(mean=mean, sd=np.array(sd), noise=np.ones(2))
    first = stats.norm.cdf(0.5 / np.hypot(*sd))
    total, fine = weights @ [first, 1 - first], Marginals(belief, weights)
    assert fine.p_best[0] == pytest.approx(first / total, abs=1e-4)
    for arm, other in (0, 1), (1, 0):
        x = mean[arm] + sd[arm] * np.linspace(9, -9, 40_001)
        wins = stats.norm.cdf(x, mean[other], sd[other])
        tilt = (weights[arm] * wins + weights[other] * (1 - wins)) / total
        density = stats.norm.pdf(x, mean[arm], sd[arm]) * tilt
        exact = np.interp(tail, -integrate.cumulative_trapezoid(density, x, initial=0), x)
        assert fine.isf(tail)[arm] == pytest.approx(exact, abs=1e-3 * sd[arm])
        assert tilted_isf(belief, weights, tail)[arm] == pytest.approx(exact, abs=0.03 * sd[arm])
        np.testing.assert_allclose(fine.pdf(arm, x), density, atol=2e-3 * density.max())


def test_a_mask_limits_the_choice_and_not_the_opinion():
    bandit = Bandit(3, opinion=OPINION, doubt=0)
    chance = 0.15 + 0.8 / 2
    share = np.mean([bandit.choose(among=[0, 1]) for _ in range(4000)])
    assert abs(share - chance) < 4 * np.sqrt(chance * (1 - chance) / 4000)


@pytest.mark.parametrize("policy", ["thompson", "bayes_ucb"])
def test_a_right_expert_helps(policy):
    plain, advised = (
        simulate([0.4, 0.5, 0.6], policy, 100, 100, opinion=opinion).table.iloc[0]
        for opinion in (None, {2: 0.95})
    )
    error = np.hypot(plain["regret_se"], advised["regret_se"])
    assert advised["regret"] < plain["regret"] - 3 * error


def test_doubt_frees_thompson_from_a_confident_wrong_expert():
    def stuck(**options):
        result = simulate([0.5, 0.8], steps=300, runs=100, opinion={0: 0.999}, **options)
        return float((result.regret[0, :, -1] > 0.3 * 150).mean())

    assert stuck(doubt=0) > 0.5
    assert stuck() < 0.05
