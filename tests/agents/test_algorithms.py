"""Each method against an exact answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import Z, dirichlet_tables, enumerated, iterated, random_arrays
from scipy import integrate, optimize, special, stats

import grl_ppl as grl
from grl_ppl.agents.bayesian_q import NormalGamma, mixture_update, moment_update
from grl_ppl.agents.boss import merged
from grl_ppl.agents.vpi import information_value
from grl_ppl.mdp.bellman import Model, first_guess

pytestmark = pytest.mark.usefixtures("float64")
ALPHA, REWARDS = random_arrays(np.random.default_rng(0), 3, 2)
ALPHA[0, 1, 1:] = ALPHA[1, 0, 2] = 0
PROBLEM = grl.Problem.from_arrays(ALPHA, REWARDS, 0.9)
TOTAL = ALPHA.sum(-1, keepdims=True)
UNKNOWN = (ALPHA > 0).sum(-1, keepdims=True) > 1


def arms(first, second):
    """Two Bernoulli arms with Beta priors, each an episode of one step."""
    alpha = np.zeros((3, 2, 3))
    alpha[0, :, 1:] = first, second
    rewards = np.broadcast_to([0, 1.0, 0], alpha.shape)
    truth = np.zeros_like(alpha)
    truth[0, :, 1:] = [1, 0], [0, 1]
    return grl.Problem.from_arrays(alpha, rewards, 0.9, truth=truth, terminal=[1, 2])


def test_psrl_on_a_bandit_is_thompson_sampling():
    """Only the first arm pays, so the reward of one step says which was chosen."""
    agents = ["psrl:period=1", "psrl:period=1,samples=200"]
    table = grl.run(arms((2, 1), (1, 1)), agents, 1, 4000).table
    assert abs(table["total_reward"].iloc[0] - 2 / 3) < Z * table["total_reward_se"].iloc[0]
    assert table["total_reward"].iloc[1] == 1


def test_without_a_bonus_they_all_solve_the_mean_model(scores):
    expected = enumerated(ALPHA / TOTAL, REWARDS, 0.9)[1]
    for spec in "greedy", "beb:beta=0", "vbrb:beta=0", "bolt:eta=0":
        np.testing.assert_allclose(scores(spec, PROBLEM), expected)


def test_bonuses_are_added_to_unknown_rows_only(scores):
    assert not UNKNOWN.all()
    spread = np.sqrt((1 - ((ALPHA / TOTAL) ** 2).sum(-1, keepdims=True)) / (TOTAL + 1))
    for name, bonus in ("beb", UNKNOWN / (1 + TOTAL)), ("vbrb", spread):
        expected = enumerated(ALPHA / TOTAL, REWARDS + 2 * bonus, 0.9)[1]
        np.testing.assert_allclose(scores(f"{name}:beta=2", PROBLEM), expected)


def test_bonuses_in_closed_form(scores):
    """Two states that are alike are as good as one, and give the row something to be unsure of."""
    problem = grl.Problem.from_arrays(np.ones((2, 1, 2)), [3, 3], 0.9)
    np.testing.assert_allclose(scores("beb:beta=5", problem), (3 + 5 / (1 + 2)) / 0.1)
    np.testing.assert_allclose(scores("vbrb:beta=5", problem), (3 + 5 * np.sqrt(1 / 6)) / 0.1)


def test_the_variance_bonus_of_a_mixture_with_a_shared_row(build, awkward, awkward_belief):
    agent = build("vbrb:beta=1", awkward_belief)
    mdp, variance = awkward.mdp, np.append(awkward_belief.std() ** 2, 0)
    expected = np.sqrt(mdp.sum_by_pair(variance[mdp.parameter]))
    np.testing.assert_allclose(jax.jit(type(agent).bonus)(agent, agent.tracker.start()), expected)


def bayes_adaptive(alpha, state, depth):
    def q(action):
        total = 0
        for reached in np.flatnonzero(alpha[state, action]):
            after = alpha.copy()
            after[state, action, reached] += 1
            ahead = REWARDS[state, action, reached] + 0.9 * bayes_adaptive(
                after, reached, depth - 1
            )
            total += alpha[state, action, reached] / alpha[state, action].sum() * ahead
        return total

    return max(map(q, range(2))) if depth else 0


def test_bolt_solves_its_equation_and_is_optimistic(scores):
    def backup(value, eta):
        worth = REWARDS + 0.9 * value
        liked = np.where(ALPHA > 0, worth, -np.inf).max(-1)
        return ((ALPHA * worth).sum(-1) + eta * liked) / (TOTAL[..., 0] + eta)

    found = [scores(f"bolt:eta={eta}", PROBLEM) for eta in (0, 1, 4)]
    for eta, q in zip((0, 1, 4), found, strict=True):
        np.testing.assert_allclose(q, backup(q.max(1), eta))
    assert (np.diff(found, axis=0) >= -1e-12).all()
    value = np.zeros(3)
    for _ in range(4):
        value = backup(value, 4).max(1)
    assert all(value[state] >= bayes_adaptive(ALPHA, state, 4) for state in range(3))


@pytest.mark.parametrize("samples", [1, 3])
def test_boss_solves_the_mdp_with_every_sample_s_actions(samples):
    mdp, p = PROBLEM.mdp, dirichlet_tables(np.random.default_rng(1), ALPHA, samples)
    models = Model(p[:, mdp.state, mdp.action, mdp.next_state], (p * REWARDS).sum(-1))
    value = jax.jit(merged)(mdp, models, first_guess(mdp)).value
    np.testing.assert_allclose(value, iterated(np.hstack(p), np.hstack([REWARDS] * samples), 0.9))
    assert (value >= enumerated(p, REWARDS, 0.9)[0] - 1e-12).all()


def test_the_value_of_perfect_information():
    both, uniform = np.ones(2, bool), (np.arange(10_000) + 0.5) / 10_000
    normal = stats.norm.ppf(uniform)
    gaussian = 2 * (stats.norm.pdf(0.5) - 0.5 * stats.norm.sf(0.5))
    for q, known, exact in (uniform, 0.5, 1 / 8), *((2 * normal, m, gaussian) for m in (-1, 1)):
        q = np.column_stack([q, np.full(len(q), known)])
        gain = information_value(q.mean(0), both, lambda x, q=q: jnp.maximum(q - x, 0).mean(0))
        np.testing.assert_allclose(gain, [exact, 0], atol=1e-4)
    alone = information_value(q.mean(0), np.array([True, False]), jnp.abs)
    assert alone[0] == 0


def test_vpi_scores_by_mean_plus_gain(scores):
    """A uniform arm against one that is all but known at a half."""
    found = scores("vpi:samples=4000", arms((1, 1), (1e9, 1e9)))[0]
    np.testing.assert_allclose(found, [0.5 + 1 / 8, 0.5], atol=Z * 0.5 / np.sqrt(4000))


def test_the_normal_gamma_s_excess():
    belief = NormalGamma(1.0, 2.0, 3.0, 4.0)
    excess = jax.jit(NormalGamma.excess)
    assert excess(belief, 1.7) == pytest.approx(0.1324451, abs=1e-7)
    q = stats.t(6, 1, np.sqrt(4 / 6))
    assert excess(belief, -0.5) == pytest.approx(q.expect(lambda x: x + 0.5, lb=-0.5))


@pytest.mark.parametrize("update", [moment_update, mixture_update])
def test_at_discount_0_bayesian_q_is_the_conjugate_update(update):
    found = jax.jit(update)(NormalGamma(1.0, 2.0, 3.0, 4.0), NormalGamma(5.0, 1.0, 2.0, 1.0), 4, 0)
    np.testing.assert_allclose(found, [2, 3, 3.5, 4 + 2 * 9 / 6])


def test_bayesian_q_s_updates_against_quadrature():
    own, ahead = NormalGamma(1.0, 2.0, 3.0, 4.0), NormalGamma(5.0, 1.0, 2.0, 1.0)
    observed = stats.t(4, 0.5 + 0.9 * 5, 0.9 * np.sqrt(1 * 2 / (2 * 1)))

    def moments(x):
        mean, rate = (2 + x) / 3, 4 + (x - 1) ** 2 / 3
        precision, log = 3.5 / rate, special.digamma(3.5) - np.log(rate)
        return observed.pdf(x) * np.array([1, mean, mean**2, 0]) * precision + observed.pdf(
            x
        ) * np.array([0, 0, 1 / 3, log])

    t, mt, mmt, log_t = integrate.quad_vec(moments, -np.inf, np.inf)[0]
    shape = optimize.brentq(lambda a: np.log(a / t) - special.digamma(a) + log_t, 1, 100)
    exact = mt / t, 1 / (mmt - mt**2 / t), shape, shape / t
    np.testing.assert_allclose(jax.jit(mixture_update)(own, ahead, 0.5, 0.9), exact, rtol=1e-6)
    rate = 4 + observed.var() / 2 + (observed.mean() - 1) ** 2 / 3
    np.testing.assert_allclose(moment_update(own, ahead, 0.5, 0.9), [7 / 3, 3, 3.5, rate])


def test_rescaling_the_rewards_changes_no_default_choice(scores):
    larger = grl.Problem.from_arrays(ALPHA, 1000 * REWARDS, 0.9)
    for name in "beb", "vbrb", "bolt":
        np.testing.assert_allclose(scores(name, larger), 1000 * scores(name, PROBLEM))
