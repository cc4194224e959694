"""Nothing that users do with JAX changes what an entry point returns."""

from contextlib import contextmanager

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import initialize_model

import grl_ppl as grl

mf = grl.model_free
SETTINGS = {
    "jax_default_prng_impl": "rbg",
    "jax_legacy_prng_key": "error",
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_threefry_partitionable": False,
    "jax_debug_nans": True,
    "jax_debug_infs": True,
}
EPISODE = mf.Episode(states=[0.0, 0.4, 0.9], rewards=[0, 0, 1], actions=[0.1, -0.2, 0.3])


@contextmanager
def configured(settings):
    """For every thread, as by an environment variable."""
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
        assert {name: getattr(jax.config, name) for name in settings} == settings
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def used_in_float32(*trees):
    """JAX remembers these arrays for as long as the function that is returned lives."""
    arrays = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, np.ndarray)]
    function = jax.jit(lambda x: x * sum(jnp.asarray(array).sum(dtype=float) for array in arrays))
    assert function(1.0).dtype == np.float32
    return function


def arrays_of(problem):
    return vars(problem), problem.rows.index, problem.counts.by_edge


def acted(problem):
    agent, actions = grl.Agent("psrl", problem), []
    for _ in range(5):
        actions.append(agent.act("s1"))
        agent.observe("s1", actions[-1], "s2")
    return actions


def coin(y):
    numpyro.sample("y", dist.Bernoulli(numpyro.sample("p", dist.Beta(2.0, 3.0))), obs=y)


def validated(_):
    claim = {"p": dist.Beta(4.0, 4.0)}
    return grl.validate_update(coin, lambda _: claim, np.array([1, 0, 1])).table.to_json()


def learnt(learner):
    learner.train(3, step_limit=10)
    return learner.policy.parameters if hasattr(learner, "policy") else learner.q([0]).mean


QUICK = {
    "sample": lambda p: grl.sample(p, p.counts)["posterior"]["theta"],
    "Agent": acted,
    "solve": lambda p: grl.solve(p).q,
    "bandits": lambda _: grl.bandits.simulate([0.3, 0.5], "thompson", steps=9, runs=2).regret,
    "gptd": lambda _: mf.gptd([EPISODE], mf.gaussian_kernel(), 0.9).value([0.5]),
}
SLOW = {
    "nuts": lambda p: grl.sample(p, p.counts, "nuts")["posterior"]["theta"],
    "check": lambda p: str(grl.check(p, p.counts).to_dict()),
    "fit": lambda p: grl.drift(grl.fit(p, p.counts)).mean_error,
    "plan": lambda p: grl.plan(p, p.counts, "cvar", tail=0.2, draws=500).frontier,
    "run": lambda p: grl.run(p, ["psrl", "boss", "bamcp:simulations=9", "bfs3"], 9, 2).regret,
    "validate_update": validated,
    "GPSARSA": lambda _: learnt(mf.GPSARSA(gym.make("FrozenLake-v1"))),
    "PolicyGradient": lambda _: learnt(mf.PolicyGradient(gym.make("Pendulum-v1"), paths=2)),
}


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW)])
def test_settings_and_earlier_float32_code_change_no_result(name):
    call, problem = (QUICK | SLOW)[name], grl.load_problem("two_state")
    _alive = used_in_float32(arrays_of(problem))
    with configured(SETTINGS):
        found = call(problem)
    used_in_float32(arrays_of(problem))
    np.testing.assert_equal(
        jax.tree.map(np.asarray, found), jax.tree.map(np.asarray, call(problem))
    )


def test_what_was_handed_out_can_be_used_in_float32_and_handed_back(two_state):
    belief = grl.fit(two_state)
    agent = grl.Agent("psrl", belief)
    _alive = used_in_float32(vars(belief.mixture), arrays_of(agent.problem))
    assert agent.act("s1") == grl.Agent("psrl", belief).act("s1")
    assert belief.problem is two_state


def test_a_kernel_can_be_used_in_float32_at_any_time():
    kernel = mf.gaussian_kernel(0.3)
    online, expected = mf.OnlineGPTD(kernel, 0.9), mf.gptd([EPISODE], kernel, 0.9).value([0.5])
    _alive = used_in_float32(kernel)
    online.observe(0.0, 0.4, 1)
    posterior = mf.gptd([EPISODE], kernel, 0.9)
    _also = used_in_float32(vars(posterior))
    np.testing.assert_equal(posterior.value([0.5]), expected)


@pytest.mark.slow
def test_our_models_run_under_the_users_own_settings(two_state, float64):
    problem, prior = two_state, grl.fit(two_state).distribution()

    def own():
        numpyro.sample("theta", prior.expand((3,)).to_event(1))

    with configured(dict(list(SETTINGS.items())[:3])):
        for model, arguments in (grl.model, (problem, problem.counts)), (own, ()):
            start = initialize_model(jax.random.key(0), model, model_args=arguments).param_info
            assert np.isfinite(start.potential_energy)
        assert np.isfinite(prior.log_prob(prior.sample(jax.random.key(0), (3,)))).all()
