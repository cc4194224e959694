import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_agree

from grl_ppl.agents.planners import search
from grl_ppl.agents.planners.scalar import Unsigned, bisect, uniform
from grl_ppl.agents.planners.urns import Urns
from grl_ppl.agents.tracker import Tracker

ROOM = 2**18 - 1
"""Budgets from half of this up share compiled code."""


def test_the_stream_is_splitmix64(float64):
    published = np.array([6457827717110365317, 3203168211198807973, 9817491932198370423]) / 2**64
    found = uniform(jnp.uint64(1234567), jnp.arange(1, 4))
    np.testing.assert_allclose(found, published.astype(float), atol=1e-15)


def test_bisection_stays_within_its_row(float64):
    below, x = jnp.array([9.0, 1, 1, 2, 4, 7, 0, 0]), jnp.array([0, 1, 1.5, 2, 6.9, 7, 99])
    found = jax.jit(jax.vmap(lambda x: bisect(below, Unsigned(1), Unsigned(5), x, 7)))(x)
    assert found.tolist() == [1, 3, 3, 4, 5, 5, 5]


def test_lazy_draws_are_distributed_as_under_a_whole_model(tangle, evidence, float64):
    """After two real steps, five scripted ones revisit a shared row, an own row and a known one."""
    real, script, n = [(1, 1, 0), (0, 1, 1)], [(0, 0), (1, 1), (0, 1), (0, 1), (0, 2)], 200_000
    tracker = Tracker.of(tangle)

    @jax.jit
    def next_states(tracker, urns):
        seen, below = tracker.start(), urns.prior
        for step in real:
            seen = tracker.observe(seen, *step)
            below = urns.refilled(below, tracker, seen, step[0] * 3 + step[1])
        move, unseen = urns.simulator(tracker.mdp, below, seen.log_weight, jnp.uint64(1), 5)

        def step(revealed, i):
            pair = jnp.array([s * 3 + a for s, a in script], Unsigned)[i % 5]
            revealed, _, reached = move(revealed, i // 5, pair, uniform(jnp.uint64(2), i))
            return revealed, reached

        return jax.lax.scan(step, unseen, jnp.arange(5 * n))[1].reshape(n, 5)

    found, counts = np.unique(next_states(tracker, Urns.of(tracker)), axis=0, return_counts=True)
    histories = ([(*pair, s) for pair, s in zip(script, each, strict=True)] for each in found)
    exact = np.array([evidence(tangle, real + history) for history in histories]) / evidence(
        tangle, real
    )
    assert exact.sum() == pytest.approx(1)
    assert_agree((counts / n, np.sqrt(exact / n)), (exact, 0))


def test_two_flat_arms_earn_the_known_total(bandit):
    found = search(bandit(), "bamcp", simulations=ROOM, depth=3, exploration=1)
    # Exploration biases the mean return down, by a share that falls as ln N / N.
    assert found.value == pytest.approx(5 / 3, abs=0.02)
    assert found.nodes == 1 + 4 + 16


def test_it_tends_to_the_exact_value_of_a_mixture(tangle, enumerated):
    exact = enumerated(tangle, 4)
    errors = []
    for simulations in 255, ROOM:
        found = [
            search(tangle, "bamcp", seed=s, simulations=simulations, depth=4, exploration=2)
            for s in range(4)
        ]
        errors.append(np.mean([abs(each.value - max(exact)) for each in found]))
    assert {each.action for each in found} == {tangle.problem.actions[np.argmax(exact)]}
    assert errors[1] < min(errors[0] / 4, 0.05)


@pytest.mark.parametrize(("wins", "losses", "best"), [(2, 1, "left"), (1, 4, "right")])
def test_it_agrees_with_the_gittins_index_in_clear_cases(bandit, wins, losses, best):
    """Against a known 1/2. The mean alone would also decide these."""
    belief = bandit((wins, losses), 0.5, discount=0.95)
    found = [search(belief, "bamcp", seed=seed, simulations=20_000).action for seed in range(3)]
    assert found == [best] * 3


def test_more_exploration_settles_a_close_case(bandit):
    """A flat arm beats a known 1/2 by 0.1 in 11.8. At the default c some seeds miss that."""
    belief = bandit((1, 1), 0.5, discount=0.95)
    for seed in range(3):
        assert (
            search(belief, "bamcp", seed=seed, simulations=10**5, exploration=10).action == "left"
        )


def test_it_tries_an_arm_that_looks_worse_for_what_it_would_learn(bandit, enumerated):
    belief = bandit((0.2, 0.3), 0.5, discount=0.95)
    exact = enumerated(belief, 6)
    assert exact[0] > exact[1]
    for seed in range(3):
        found = search(belief, "bamcp", seed=seed, simulations=ROOM, depth=6)
        assert found.action == "left"
