import jax
import numpy as np
import pytest
from oracles import Z

import grl_ppl as grl
from grl_ppl.agents.tracker import Tracker

pytestmark = pytest.mark.usefixtures("float64")
observe = jax.jit(Tracker.observe)
draw_many = jax.jit(jax.vmap(Tracker.draw, (None, None, 0)))


def test_it_follows_the_belief_through_any_observations(awkward, awkward_belief):
    mdp, belief = awkward.mdp, awkward_belief
    tracker = jax.device_put(Tracker.of(belief))
    seen = tracker.start()
    for edge in np.random.default_rng(0).integers(len(mdp.state), size=25):
        state, action, reached = mdp.state[edge], mdp.action[edge], mdp.next_state[edge]
        names = awkward.states[state], awkward.actions[action]
        predicted = awkward.transitions(jax.jit(Tracker.mean)(tracker, seen))[state, action]
        np.testing.assert_allclose(predicted, belief.predictive(*names))
        seen = observe(tracker, seen, state, action, reached)
        belief = belief.observe(*names, awkward.states[reached])
    np.testing.assert_allclose(jax.jit(Tracker.mean)(tracker, seen), belief.mean())
    found, exact = tracker.posterior(seen), awkward_belief.mixture.update(np.asarray(seen.counts))
    np.testing.assert_allclose(found.concentration, exact.concentration)
    np.testing.assert_allclose(found.log_weight, exact.log_weight, atol=1e-12)
    theta = np.asarray(draw_many(tracker, seen, jax.random.split(jax.random.key(0), 20_000)))
    squares = (theta - belief.mixture.mean()) ** 2
    for draws, exact in (theta, belief.mixture.mean()), (squares, belief.mixture.std() ** 2):
        assert (np.abs(draws.mean(0) - exact) < Z * draws.std(0) / np.sqrt(len(draws))).all()


def test_outcomes_that_explain_the_same_transition_share_its_count():
    row = {"shared": "s", "to": {"left": 0, "right": 0, "on": 1}}
    content = {
        "states": 2,
        "actions": 1,
        "transitions": {0: {0: row}, 1: {0: row}},
        "shared": {"s": {"prior": {"left": 1, "right": 3, "on": 2}}},
    }
    tracker = jax.device_put(Tracker.of(grl.fit(grl.Problem.from_dict(content))))
    seen = observe(tracker, tracker.start(), 0, 0, 0)
    exact = np.array([[2, 3, 2], [1, 4, 2]]).T @ [1 / 4, 3 / 4] / 7
    np.testing.assert_allclose(tracker.mean(seen), exact)


@pytest.mark.parametrize(
    ("steps", "mean_error"),
    [
        ([(0, 0)] * 200 + [(1, 0)] * 20, 1e-9),
        ([(1, 1)] * 200 + [(1, 0)] * 30 + [(2, 2)] * 20, 1e-9),
        ([(1, 1)] * 25 + [(2, 0)] * 20 + [(1, 0)] * 10 + [(2, 2)] * 15, 0.15),
    ],
    ids=["every outcome explains", "one set", "overlapping sets"],
)
def test_ambiguous_transitions_stay_near_the_exact_posterior(steps, mean_error):
    places = {0: (0, 0, 0), 1: (0, 1, 1), 2: (0, 0, 2)}
    rows = {
        s: {0: {"shared": "s", "to": dict(zip("abc", to, strict=True))}} for s, to in places.items()
    }
    shared = {"s": {"prior": {"a": 1, "b": 2, "c": 1}}}
    content = {"states": 3, "actions": 1, "transitions": rows, "shared": shared}
    belief = grl.fit(grl.Problem.from_dict(content))
    tracker = jax.device_put(Tracker.of(belief))
    seen = tracker.start()
    for state, reached in steps:
        seen, belief = observe(tracker, seen, state, 0, reached), belief.observe(state, 0, reached)
    mean, sd = belief.mixture.mean(), belief.mixture.std()
    assert belief.exact
    assert (np.abs(np.asarray(tracker.mean(seen)) - mean) < mean_error * sd).all()
    theta = np.asarray(draw_many(tracker, seen, jax.random.split(jax.random.key(0), 3000)))
    for draws, exact in (theta, mean), ((theta - mean) ** 2, sd**2):
        assert (np.abs(draws.mean(0) - exact) < Z * draws.std(0) / np.sqrt(len(draws))).all()
