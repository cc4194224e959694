"""psrl's draws against importance sampling."""

import jax
import numpy as np
import pytest
from oracles import assert_agree, chain_mean, dirichlet_tables, enumerated, tilt, weighted_mean

import grl_ppl as grl

pytestmark = pytest.mark.usefixtures("float64")
ALPHA, REWARDS = np.ones((3, 2, 3)), np.broadcast_to([0, 1.0, 3], (3, 2, 3))
OPINIONS = np.array([[19.0, 1], [1, 19], [19, 1]])
PROBLEM = grl.Problem.from_arrays(ALPHA, REWARDS, 0.9, OPINIONS, temperature=0.05)


def weighed(alpha):
    p = dirichlet_tables(np.random.default_rng(0), alpha, 60_000)
    q = enumerated(p, REWARDS, 0.9)[1]
    return p, q, tilt(q, OPINIONS, 0.05, doubt=0)


@jax.jit
def chains(agent, counts, keys):
    """Each starts before the counts, and has to be carried to them."""

    def chain(keys):
        def draw(state, key):
            q, state = agent.source.draw(agent.tracker, seen, state, key)
            return state, (state.theta, q)

        seen = agent.tracker.start()._replace(counts=counts)
        return jax.lax.scan(draw, agent.first_kept(keys[0]), keys[1:])[1]

    return jax.vmap(chain)(keys)


@pytest.mark.parametrize("doubt", [0, 0.25])
@pytest.mark.parametrize("against", [0, 4])
def test_draws_come_from_the_exact_posterior(build, doubt, against):
    counts = np.zeros_like(ALPHA)
    counts[0, 0, 0] = counts[0, 1, 2] = counts[2, 0, 1] = against
    p, q, w = weighed(ALPHA + counts)
    weights = (1 - doubt) * w + doubt
    keys = jax.random.split(jax.random.key(0), (16, 501))
    theta, drawn = chains(build(f"psrl:doubt={doubt}", PROBLEM), counts.ravel(), keys)
    assert_agree(chain_mean(theta), weighted_mean(p.reshape(len(p), -1), weights))
    agrees = [(each.argmax(-1) == [0, 1, 0]) for each in (np.asarray(drawn), q)]
    for found, exact in agrees, [each.all(-1) for each in agrees]:
        assert_agree(chain_mean(found), weighted_mean(exact, weights))


def test_each_draw_s_q_belongs_to_its_theta(build):
    keys = jax.random.split(jax.random.key(0), (16, 501))
    theta, q = chains(build("psrl", PROBLEM), np.zeros(18), keys)
    np.testing.assert_allclose(q[0], enumerated(theta[0].reshape(-1, 3, 2, 3), REWARDS, 0.9)[1])


@pytest.mark.slow
def test_shared_and_known_rows_agree_with_the_sampler(build, awkward):
    keys = jax.random.split(jax.random.key(0), (16, 301))
    theta, _ = chains(build("psrl:doubt=0", awkward), np.zeros(len(awkward.prior)), keys)
    exact = grl.sample(awkward.with_expert(doubt=0))["posterior"]["theta"]
    assert_agree(chain_mean(theta), chain_mean(exact))


@pytest.mark.slow
def test_a_right_expert_cuts_the_regret():
    without, helped = (
        grl.run(grl.load_problem(name), "psrl", 1000, 64).table.loc["psrl"]
        for name in ("chain", "chain_expert")
    )
    error = np.hypot(helped["regret_se"], without["regret_se"] / 3)
    assert helped["regret"] < without["regret"] / 3 + 2 * error
