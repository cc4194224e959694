"""MDPs solved a second: `grl.solve` against jaxdp and quantecon, with answers that agree to 1e-8.

Every method starts from the same NumPy array of transition probabilities, and may use every core.

Run: uv run --with-requirements benchmarks/peers.txt python -m benchmarks.solving
"""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxdp.mdp import MDP
from jaxdp.planning import PolicyIteration
from quantecon.markov import DiscreteDP

import grl_ppl as grl
from benchmarks.timing import fastest, header, line

BATCHES = {(5, 2): 100_000, (64, 4): 2000, (500, 6): 60}


def world(states: int, actions: int, count: int, *, ring: bool) -> tuple[np.ndarray, ...]:
    """Concentrations, rewards, a discount, and `count` draws. A ring moves by one state at most."""
    rng = np.random.default_rng(0)
    ahead = (np.arange(states) - np.arange(states)[:, None, None] + 1) % states
    prior = np.broadcast_to((ahead <= 2) | (not ring), (states, actions, states)) * 1.0
    p = rng.standard_exponential((count, *prior.shape)) * prior
    return (
        prior,
        rng.uniform(size=(states, actions)),
        0.99 if ring else 0.95,
        p / p.sum(-1)[..., None],
    )


@partial(jax.jit, static_argnums=2)
def by_jaxdp(p: jax.Array, rewards: jax.Array, discount: float) -> jax.Array:
    """Policy iteration under `vmap`, until the policy stays."""
    states, actions = rewards.shape
    planner, reward = PolicyIteration(gamma=discount), rewards.T[..., None] * jnp.ones(states)

    def solve(p: jax.Array) -> jax.Array:
        mdp = MDP(
            transition=p.transpose(1, 2, 0),
            reward=reward,
            initial=jnp.ones(states) / states,
            terminal=jnp.zeros(states),
        )
        first = planner.init(mdp, jax.nn.one_hot(rewards.argmax(1), actions).T)
        return jax.lax.while_loop(
            lambda loop: (loop[0].policy != loop[1]).any(),
            lambda loop: (planner.update(mdp, loop[0]), loop[0].policy),
            (first, jnp.zeros_like(first.policy)),
        )[0].v_val

    return jax.vmap(solve)(p)


def by_quantecon(method: str, p: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
    """One `DiscreteDP` for each draw."""
    options = {"epsilon": 1e-8, "max_iter": 10_000}
    return np.array([DiscreteDP(rewards, one, discount).solve(method, **options).v for one in p])


def compare(states: int, actions: int, count: int, *, ring: bool) -> None:
    """Print one line of the table."""
    prior, rewards, discount, p = world(states, actions, count, ring=ring)
    problem = grl.Problem.from_arrays(prior, rewards, discount)
    theta = np.ascontiguousarray(p[:, prior > 0])
    value = grl.solve(problem, theta).value.to_numpy()
    few = min(count, 500)
    peers = {
        "jaxdp": (
            lambda *given: np.asarray(by_jaxdp(*given)),
            count if states < 20 else count // 6,
        ),
        "quantecon pi": (partial(by_quantecon, "pi"), few),
        "quantecon mpi": (partial(by_quantecon, "mpi"), few),
    }
    rates = {}
    for name, (solve, n) in peers.items():
        work = partial(solve, p[:n], rewards, discount)
        np.testing.assert_allclose(work(), value[:n], rtol=0, atol=1e-8)
        rates[name] = n / fastest(work, 2)
    ours, best = count / fastest(lambda: grl.solve(problem, theta)), max(rates, key=rates.get)
    name = f"{states} × {actions}, {'ring' if ring else 'dense'}"
    line(name, best, f"{rates[best]:,.0f}", f"{ours:,.0f}", f"{ours / rates[best]:.1f}")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    chex.disable_asserts()
    header("states × actions", "fastest peer", "its rate", "`grl.solve`", "ratio")
    for size, count in BATCHES.items():
        for ring in False, True:
            compare(*size, count, ring=ring)
