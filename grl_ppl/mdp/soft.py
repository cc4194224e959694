"""The soft Bellman equation, for an expert whose choices are logit (Rust 1987; Ziebart 2010).

    V(s) = scale · log Σ_a exp(Q(s, a) / scale)        P(a | s) = exp((Q(s, a) - V(s)) / scale)

Newton's method on it is policy iteration with an entropy bonus. The solution's own policy
maximises that value, so gradients flow through one policy evaluation alone.
"""

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.arrays import Array, ByEdge, ByPair, ByParameter, ByState, Index, Scalar
from grl_ppl.mdp.bellman import backup, evaluate
from grl_ppl.mdp.layout import Layout

MOST_STEPS = 100


def _log_policy(mdp: Layout, probability: ByEdge, scale: Scalar, value: ByState) -> ByPair:
    """(S, A), and 0 where an action is not available."""
    q = backup(mdp, probability, mdp.rewards(probability), value)
    offered = mdp.available | ~mdp.available.any(1, keepdims=True)
    return jnp.where(mdp.available, jax.nn.log_softmax(q / scale, where=offered), 0)


def _value(mdp: Layout, probability: ByEdge, scale: Scalar, log_policy: ByPair) -> ByState:
    rewards = mdp.rewards(probability) - scale * log_policy
    return evaluate(mdp, probability, rewards, mdp.available * jnp.exp(log_policy))


def _search(mdp: Layout, probability: ByEdge, scale: Scalar, guess: Array) -> ByPair:
    """Newton's error is about the square of its last step, and one more step follows these."""
    enough = np.finfo(probability.dtype).eps ** (1 / 7)

    def step(loop: tuple[ByPair, Scalar, Index]) -> tuple[ByPair, Scalar, Index]:
        old = loop[0]
        new = _log_policy(mdp, probability, scale, _value(mdp, probability, scale, old))
        moved = jnp.abs(new - old) * jnp.exp(jnp.maximum(new, old) / 2)
        return new, moved.max(), loop[2] + 1

    weights = jnp.where(mdp.available, guess + 0.01, 0).astype(probability.dtype)
    first = jnp.where(mdp.available, jnp.log(weights / weights.sum(1, keepdims=True)), 0)
    start = first, jnp.array(jnp.inf, first.dtype), jnp.array(0)
    found, moved, _ = jax.lax.while_loop(
        lambda loop: (loop[1] > enough) & (loop[2] < MOST_STEPS), step, start
    )
    return jnp.where(moved <= enough, found, jnp.nan)


def log_choices(mdp: Layout, theta: ByParameter, scale: Scalar, guess: Array = 0) -> ByPair:
    """Log P(a | s) under θ; 0 for unavailable actions, NaN if it cannot be computed.

    The search starts from a policy in proportion to `guess`, such as counts of choices.
    """
    probability = mdp.probabilities(jnp.asarray(theta))
    found = _search(*jax.lax.stop_gradient((mdp, probability, scale)), guess)
    return _log_policy(mdp, probability, scale, _value(mdp, probability, scale, found))
