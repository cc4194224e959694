"""Batch and online GPTD, and GPSARSA's use of it, against the dense formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.tree_util import Partial
from oracles import Z
from scipy.linalg import block_diag

import grl_ppl as grl
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.episodes import transitions
from grl_ppl.model_free.sarsa import Sarsa, pair_kernel
from grl_ppl.model_free.sparse import Sparse

mf = grl.model_free
KERNEL, AT = mf.gaussian_kernel(0.7, 2), np.linspace(-2, 2, 7)


def k(x, y):
    return 4 * np.exp(-((np.subtract.outer(x, y) / 0.7) ** 2) / 2)


def walks(seed, cut):
    """Four episodes among six states, so that states repeat."""
    rng = np.random.default_rng(seed)
    states = [
        np.resize(rng.permutation(6), n + c) / 2 - 1 for n, c in zip((9, 1, 4, 6), cut, strict=True)
    ]
    return [mf.Episode(s, rng.normal(size=len(s) - c)) for s, c in zip(states, cut, strict=True)]


def dense(episodes, discount):
    shapes = [(len(e.rewards), len(e.states)) for e in episodes]
    h = block_diag(*(np.eye(*shape) - discount * np.eye(*shape, 1) for shape in shapes))
    return h, *(np.concatenate([e[i] for e in episodes]) for i in (0, 1))


def fed(episodes, *arguments, **options):
    online = mf.OnlineGPTD(*arguments, **options)
    for state, _, reward, reached, *ending in zip(*transitions(episodes), strict=True):
        online.observe(state, reached, reward, *ending)
    return online


@given(
    st.integers(0, 999),
    st.tuples(*[st.booleans()] * 4),
    st.sampled_from([0, 0.9, 1]),
    st.sampled_from([0, 0.5, 1]),
)
def test_both_forms_equal_the_published_formula(seed, cut, discount, correlation):
    episodes = walks(seed, cut)
    (h, x, r), link = dense(episodes, discount), dense(episodes, correlation * discount)[0]
    gain = np.linalg.solve(h @ k(x, x) @ h.T + 0.3**2 * link @ link.T, h @ k(x, AT))
    covariance = k(AT, AT) - k(AT, x) @ h.T @ gain
    batch = mf.gptd(episodes, KERNEL, discount, 0.3, correlation=correlation)
    np.testing.assert_allclose(batch.covariance(AT), covariance, atol=1e-9)
    for form in batch, fed(episodes, KERNEL, discount, 0.3, correlation=correlation):
        np.testing.assert_allclose(form.value(AT), [r @ gain, covariance.diagonal()], atol=1e-7)


def test_finished_episodes_give_regression_on_returns():
    episodes = walks(0, [False] * 4)
    x = np.concatenate([e.states for e in episodes])
    returns = [np.polyval(e.rewards[t:][::-1], 0.9) for e in episodes for t in range(len(e.states))]
    mean = k(AT, x) @ np.linalg.solve(k(x, x) + 0.25 * np.eye(len(x)), returns)
    np.testing.assert_allclose(mf.gptd(episodes, KERNEL, 0.9, 0.5).value(AT).mean, mean)
    visits = AT[:, None] == x
    table = mf.gptd(episodes, lambda a, b: a[0] == b[0], 0.9, 0.5).value(AT)
    np.testing.assert_allclose(table.mean, visits @ returns / (visits.sum(1) + 0.25))
    np.testing.assert_allclose(table.variance, 0.25 / (visits.sum(1) + 0.25))


def test_the_posterior_passes_validate_update():
    episodes = walks(1, [False, True, True, False])
    h, x, rewards = dense(episodes, 0.9)
    states, index = np.unique(x, return_inverse=True)

    def model(r):
        value = numpyro.sample("value", dist.MultivariateNormal(0, k(states, states)))
        numpyro.sample("r", dist.MultivariateNormal(h @ value[index], 0.25 * h @ h.T), obs=r)

    def closed_form(_):
        posterior = mf.gptd(episodes, KERNEL, 0.9, 0.5)
        mean, covariance = posterior.value(states).mean, posterior.covariance(states)
        return {"value": dist.MultivariateNormal(mean, covariance)}

    grl.assert_valid_update(model, closed_form, rewards)


def test_a_nearly_singular_kernel_with_little_noise():
    x = np.tile(np.linspace(-2, 2, 150), 2)
    value = np.sin(x)
    episode = mf.Episode(x, value[:-1] - 0.9 * value[1:])
    online = fed(episode, KERNEL, 0.9, 1e-4, threshold=1e-9)
    for form in mf.gptd(episode, KERNEL, 0.9, 1e-4), online:
        np.testing.assert_allclose(form.value(AT).mean, np.sin(AT), atol=2e-3)
        assert (form.value(AT).sd < 2e-3).all()


def test_the_dictionary_covers_the_states_and_stops_growing():
    x = np.random.default_rng(0).uniform(-25, 25, 600)
    episodes = [mf.Episode(x, np.sin(x))] * 2
    once, twice = (fed(episodes[:n], KERNEL, 0, 0.1, threshold=0.05) for n in (1, 2))
    kept = once.dictionary[:, 0]
    assert 64 < len(kept) < 100
    np.testing.assert_array_equal(once.dictionary, twice.dictionary)
    assert once.nbytes == twice.nbytes
    explained = (k(kept, x) * np.linalg.solve(k(kept, kept), k(kept, x))).sum(0)
    assert explained.min() > 4 * 0.95
    assert np.abs(twice.value(x).mean - np.sin(x)).mean() < 0.03


def test_a_full_dictionary_leaves_new_states_at_their_prior():
    online = fed(mf.Episode(np.arange(70) * 9, np.ones(70)), KERNEL, 0, 2, capacity=64)
    np.testing.assert_allclose(online.value([0, 69 * 9]), [[0.5, 0], [2, 4]], atol=1e-9)


@jax.jit
def sarsa_q(sarsa, steps):
    def learn(memory, step):
        return sarsa.learn(memory, step, np.ones(2, bool)), None

    memory, _ = jax.lax.scan(learn, sarsa.start(4, 1), steps)
    return sarsa.gptd.value(memory.filter, jnp.array(PAIRS, float))


PAIRS = [[0, 0], [0, 1], [1, 0], [1, 1]]
MOVES = np.array([[[0.7, 0.2, 0.1], [0.1, 0.7, 0.2]], [[0.5, 0.3, 0.2], [0.3, 0.3, 0.4]]])
PAY, STEPS = np.array([[0.0, 1], [2, -1]]), 20_000


@pytest.fixture(scope="module")
def table_steps():
    """A coin chooses the actions, and state 2 is terminal."""
    rng, state, steps = np.random.default_rng(0), 0, []
    for time in range(STEPS):
        action = rng.integers(2)
        reached = 2 if time == STEPS - 1 else rng.choice(3, p=MOVES[state, action])
        steps.append(
            ([state * 1.0], action, PAY[state, action], [reached * 1.0], reached == 2, False)
        )
        state = reached % 2
    return Step(*map(np.array, zip(*steps, strict=True)))


def table_sarsa(discount, noise, memory=np.inf):
    kernel = Partial(pair_kernel, mf.delta_kernel(), np.eye(2))
    return Sarsa(Sparse(kernel, discount, noise, 0.1, 1.0), 3.0, 0.0, memory)


def test_gpsarsa_is_gptd_on_pairs_and_finds_the_policys_q(table_steps, float64):
    ends = np.flatnonzero(table_steps.terminated)[:-1] + 1
    pairs = np.column_stack([table_steps.state, table_steps.action])
    centred = table_steps.reward - 3 * (1 - 0.9 * ~table_steps.terminated)
    episodes = list(map(mf.Episode, np.split(pairs, ends), np.split(centred, ends), strict=True))
    found = np.array(sarsa_q(table_sarsa(0.9, 2.0), table_steps))
    np.testing.assert_allclose(found, mf.gptd(episodes, mf.delta_kernel(), 0.9, 2).value(PAIRS))

    exact = np.linalg.solve(
        np.eye(4) - 0.45 * MOVES[..., :2].reshape(4, 2).repeat(2, 1), PAY.ravel()
    )
    parts = [mf.gptd(episodes[i::10], lambda x, y: 1e6 * (x == y).all(), 0.9) for i in range(10)]
    error = np.std([part.value(PAIRS).mean for part in parts], 0, ddof=1) / 10**0.5
    assert (abs(3 + found[0] - exact) < Z * error).all()


def test_old_rewards_fade_as_if_they_were_noisier(table_steps, float64):
    steps = table_steps._replace(terminated=np.ones(STEPS, bool))
    weights = np.exp(-(STEPS // 100 - np.arange(STEPS) // 100) / 4)
    visits = (2 * steps.state[:, 0] + steps.action == np.arange(4)[:, None]) * weights
    mean, variance = sarsa_q(table_sarsa(0.9, 2.0, 400.0), steps)
    np.testing.assert_allclose(mean, visits @ (steps.reward - 3) / (visits.sum(1) + 4))
    np.testing.assert_allclose(variance, 4 / (visits.sum(1) + 4))


ONE = mf.Episode([0, 1], [1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], KERNEL, 0.9), "there is none"),
        ((mf.Episode([0], [1, 1]), KERNEL, 0.9), "1 states for 2 rewards"),
        ((mf.Episode([0, np.nan], [1]), KERNEL, 0.9), "finite"),
        (([ONE, mf.Episode([[0, 1]], [1])], KERNEL, 0.9), "Give 1"),
        ((mf.Episode(np.arange(5000), np.ones(5000)), KERNEL, 0.9), "Use OnlineGPTD"),
        ((ONE, KERNEL, 1.1), "from 0 to 1"),
        ((ONE, KERNEL, 0.9, 0), "above 0"),
        ((ONE, mf.gaussian_kernel([1, 2]), 0.9), "width"),
        ((ONE, lambda x, y: x * y, 0.9), "one number"),
        ((ONE, lambda x, y: np.exp(x @ y), 0.9), "jax.numpy"),
        ((ONE, lambda x, y: -x @ y, 0.9), "not a covariance"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(grl.InputError, match=message):
        mf.gptd(*arguments)


def test_a_refused_step_changes_nothing():
    online = fed(ONE, KERNEL, 0.9)
    before = online.value(AT)
    for step in (0, 1, np.inf), ([0, 1], [0, 1], 0), (0, "a", 0):
        with pytest.raises(grl.InputError):
            online.observe(*step)
    np.testing.assert_array_equal(online.value(AT), before)
