from functools import cache

import numpy as np
import pytest
from scipy import stats

from grl_ppl.bandits import Bandit, Bernoulli, Gaussian, gittins_index, simulate
from grl_ppl.bandits.arms import History, random_argmax
from grl_ppl.bandits.policies import BayesUCB
from grl_ppl.bandits.pruning import pruned_draws

TEN = np.linspace(0.05, 0.95, 10)
POLICIES = {"thompson": {}, "bayes_ucb": {}, "ucb1": {}, "gittins": {"discount": 0.7}}


def assert_shares(choices, chances):
    chances = np.asarray(chances)
    counts = np.bincount(choices, minlength=len(chances))
    error = np.sqrt(len(choices) * chances * (1 - chances))
    assert (abs(counts - len(choices) * chances) <= 4 * error + 1e-6).all(), counts / len(choices)


def first_pulls(result):
    return result.pulls[0].to_numpy().argmax(1)


def test_thompson_prefers_one_success_two_times_in_three():
    bandit = Bandit(2)
    bandit.update(0, 1)
    assert_shares([bandit.choose() for _ in range(20_000)], [2 / 3, 1 / 3])
    np.testing.assert_allclose(bandit.table["p_best"], [2 / 3, 1 / 3], atol=1e-4)
    batch = simulate([0.5, 0.5], steps=1, runs=50_000, prior=Bernoulli([2, 1], 1))
    assert_shares(first_pulls(batch), [2 / 3, 1 / 3])


def test_thompson_matches_the_gaussian_probability():
    prior = Gaussian(mean=[1, 0], sd=[1, 2], noise=1)
    chance = stats.norm.cdf(1 / 5**0.5)
    result = simulate([0, 0], steps=1, runs=50_000, prior=prior)
    assert_shares(first_pulls(result), [chance, 1 - chance])


def test_skipped_draws_leave_the_chances_as_they_are():
    alpha = np.array([900, 20, 3, 0.5, 1, 8, 2, 5, 9, 30])
    beta = np.array([100, 5, 3, 4, 9, 30, 40, 20, 20, 30.0])
    rng, belief = np.random.default_rng(0), History(Bernoulli(alpha, beta), 400_000).belief
    draws = pruned_draws(belief, rng)
    assert np.isinf(draws).mean() > 0.5
    x = np.linspace(0.8, 1, 8001)[:, None]
    pdf, cdf = stats.beta.pdf(x, alpha, beta), stats.beta.cdf(x, alpha, beta)
    chances = np.trapezoid(pdf * cdf.prod(1, keepdims=True) / cdf, x, axis=0)
    assert chances.sum() == pytest.approx(1, abs=1e-6)
    assert_shares(random_argmax(draws, None, rng), chances)


@pytest.mark.parametrize("means", [[0.2, 0.5, 0.9], [0.5, 0.5, 0.5], [1.0, 1.0, 0.0]])
def test_skipped_quantiles_leave_the_choices_as_they_are(means):
    rng, runs = np.random.default_rng(0), np.arange(100)
    history, policy, skipped = History(Bernoulli(np.ones(3), np.ones(3)), 100), BayesUCB(None), 0
    for step in range(300):
        scores = policy.scores(history, None, rng)
        full = stats.beta.isf(1 / (step + 2), history.belief.alpha, history.belief.beta)
        np.testing.assert_array_equal(scores == scores.max(0), full == full.max(0))
        skipped += np.isinf(scores).any(0).mean() / 300
        arms = random_argmax(scores, None, rng) if step % 17 else rng.integers(3, size=100)
        history.add((arms, runs), rng.random(100) < np.take(means, arms))
        history.steps += 1
    assert skipped > 0.05


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("policy", ["ucb1", "bayes_ucb"])
def test_optimists_pull_the_largest_bound(policy, gaussian):
    rng, rewards = np.random.default_rng(1), [[], [], []]
    bandit = Bandit(3, policy, prior=Gaussian(mean=1, sd=2, noise=3) if gaussian else None)

    def bound(seen, step):
        n, total, level = len(seen), sum(seen), 1 - 1 / (step + 2)
        if policy == "ucb1":
            return total / n + (6 if gaussian else 1) * (2 * np.log(step) / n) ** 0.5 if n else 1e9
        if gaussian:
            precision = 1 / 4 + n / 9
            return stats.norm.ppf(level, (1 / 4 + total / 9) / precision, precision**-0.5)
        return stats.beta.ppf(level, 1 + total, 1 + n - total)

    for step in range(150):
        arm, bounds = bandit.choose(), [bound(seen, step) for seen in rewards]
        assert bounds[arm] == pytest.approx(max(bounds), abs=1e-10)
        rewards[arm].append(rng.normal(arm, 3) if gaussian else rng.random() < 0.3 + 0.2 * arm)
        bandit.update(arm, rewards[arm][-1])


@pytest.mark.parametrize("policy", POLICIES)
def test_ties_break_at_random_among_the_arms_on_offer(policy):
    bandit = Bandit(4, policy, **POLICIES[policy])
    assert_shares([bandit.choose() for _ in range(1000)], [1 / 4] * 4)
    assert_shares([bandit.choose(among=[3, 1]) for _ in range(500)], [0, 0.5, 0, 0.5])
    assert_shares([bandit.choose(mask=[1, 0, 1, 0]) for _ in range(500)], [0.5, 0, 0.5, 0])
    for mask in np.ones(4), np.array([0, 1, 1, 1]):
        result = simulate([0.5] * 4, policy, 1, 4000, mask=mask, **POLICIES[policy])
        assert_shares(first_pulls(result), mask / mask.sum())


@pytest.mark.parametrize(
    ("discount", "published"), [(0.9, [0.7029, 0.8001, 0.5001]), (0.95, [0.7614, 0.8381, 0.5601])]
)
def test_gittins_indices_are_the_known_ones(discount, published):
    indices = gittins_index(Bernoulli([1, 2, 1], [1, 1, 2]), discount)
    np.testing.assert_allclose(indices, published, atol=5e-5)


def test_without_a_future_the_index_is_the_mean():
    assert gittins_index(Bernoulli(2, 3), 0) == pytest.approx(0.4)
    assert gittins_index(Gaussian(mean=3, sd=1, noise=2), 0) == pytest.approx(3)


def test_gittins_choices_are_bayes_optimal():
    @cache
    def q(state, arm):
        wins, losses = state[arm]
        p = wins / (wins + losses)
        if sum(map(sum, state)) > 30:
            return p / 0.3
        won, lost = (
            tuple(sorted([new, state[1 - arm]])) for new in ((wins + 1, losses), (wins, losses + 1))
        )
        return p + 0.7 * sum(w * max(q(s, 0), q(s, 1)) for w, s in ((p, won), (1 - p, lost)))

    explored = 0
    for a, b, c, d in np.ndindex(5, 4, 2, 3):
        state = (a + 1, b + 1), (c + 1, d + 1)
        bandit = Bandit(2, "gittins", discount=0.7)
        for arm, reward in [(0, 1)] * a + [(0, 0)] * b + [(1, 1)] * c + [(1, 0)] * d:
            bandit.update(arm, reward)
        arm = bandit.choose()
        assert q(state, arm) > q(state, 1 - arm) - 1e-4
        explored += bandit.belief.mean[arm] < bandit.belief.mean[1 - arm]
    assert explored


@pytest.mark.parametrize(("sd", "noise"), [(2, 2), (0.3, 3), (10, 1)])
def test_gaussian_indices_agree_with_calibration_against_a_sure_arm(sd, noise):
    discount, means = 0.8, 5 + sd * np.linspace(-8, 8, 801)
    z = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    variances = 1 / (1 / sd**2 + np.arange(41) / noise**2)

    def advantage(sure):
        value = np.maximum(means, sure) / (1 - discount)
        for step in np.sqrt(-np.diff(variances))[::-1]:
            ahead = np.interp(means + step * z[:, None], means, value).mean(0)
            value = np.maximum(going := means + discount * ahead, sure / (1 - discount))
        return going[400] - sure / (1 - discount)

    index = gittins_index(Gaussian(mean=5, sd=sd, noise=noise), discount)
    assert advantage(index - 0.004 * sd) > 0 > advantage(index + 0.004 * sd)


def test_regret_on_ten_arms_is_that_of_smpybandits():
    table = simulate(TEN, ["thompson", "bayes_ucb"], 10_000, 100).table
    regret, error = table["regret"], table["regret_se"]
    assert abs(regret["thompson"] - 31.5) < 3 * np.hypot(1.4, error["thompson"])
    assert 28 - 3 * error["bayes_ucb"] < regret["bayes_ucb"] < 33 + 3 * error["bayes_ucb"]


def test_regret_is_the_gaps_of_the_pulls_and_rewards_have_the_stated_noise():
    prior = Gaussian(mean=0, sd=5, noise=3)
    means = {"a": -1.0, "b": 2.0, "c": 1.5}
    result = simulate(means, list(POLICIES), 50, 400, prior=prior, discount=0.5)
    expected = result.pulls.to_numpy() @ list(means.values())
    np.testing.assert_allclose(result.regret[..., -1], 50 * 2 - expected)
    luck = (result.total_reward[0, :, -1] - expected[0]) / (3 * 50**0.5)
    assert stats.kstest(luck, "norm").pvalue > 0.001
    np.testing.assert_allclose(result.table["regret_se"], stats.sem(result.regret[..., -1], 1))
    alone = simulate(means, "ucb1", 50, 400, prior=prior)
    assert alone.regret[0].equals(result.regret.sel(policy="ucb1"))


def test_regret_is_against_the_best_arm_on_offer_in_each_world():
    worlds = np.array([[0.1, 0.5, 0.9], [0.8, 0.2, 0.3]])
    result = simulate(worlds, "thompson", 6, 2, mask=np.tile(np.eye(3), (2, 1)))
    assert (result.pulls == 2).all()
    assert (result.regret == 0).all()
    assert np.isnan(simulate([0.5], steps=3, runs=1).table["regret_se"]).all()
