"""Exact solutions of Bellman's equation, as pure JAX kernels for one θ. Batch them with `vmap`.

    Q(s, a) = Σ_s' θ(s, a, s') · [R(s, a, s') + γ V(s')]        V*(s) = max_a Q*(s, a)

The optimal policy comes from policy iteration (Howard 1960) with gradients stopped. It is locally
constant in θ almost everywhere, so gradients flow through one policy evaluation alone.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.arrays import Array, namespace
from grl_ppl.mdp.layout import REST, Layout

MOST_STATES_TO_ELIMINATE = 16
"""Above this, LAPACK is much faster than eliminating states one at a time."""


class Optimum(NamedTuple):
    """The solution for one θ."""

    value: Array
    """(S,) V*."""
    q: Array
    """(S, A) Q*, and 0 for unavailable actions."""
    policy: Array
    """(S,) an optimal action, or REST."""


def total_reward(moves: Array, leak: Array, reward: Array) -> Array:
    """Solve V = reward + moves · V, where row s of `moves` sums to 1 - leak[s].

    Neither method forms 1 - moves[s, s], which loses every digit when a state is hard to leave.
    Elimination (Grassmann, Taksar and Heyman 1985) never subtracts at all.
    """
    size = len(reward)
    states = jnp.arange(size)
    if size > MOST_STATES_TO_ELIMINATE:
        away = jnp.where(states[:, None] == states, 0, moves)
        return jnp.linalg.solve(jnp.diag(leak + away.sum(1)) - away, reward)

    def eliminate(table: Array, k: Array) -> tuple[Array, None]:
        """Send every move into state k on to wherever k leads next."""
        others = jnp.arange(size + 2) != k
        onward = jnp.where(others, table[k], 0)
        onward /= onward[:-1].sum()
        rerouted = jnp.where(others, table + table[:, k, None] * onward, 0)
        return jnp.where((states == k)[:, None], onward, rerouted), None

    table = jnp.column_stack([moves, leak, reward])
    return jax.lax.scan(eliminate, table, states, unroll=size <= 4)[0][:, -1]


def _evaluate(mdp: Layout, probability: Array, reward: Array, policy: Array) -> Array:
    policy = jnp.where(mdp.ended[:, None], 0, policy)
    leak = jnp.where(policy.any(1), 1 - mdp.discount, 1)
    moves = mdp.discount * mdp.moves(probability, policy)
    return total_reward(moves, leak, (policy * reward).sum(1))


def policy_value(mdp: Layout, theta: Array, policy: Array) -> Array:
    """V^π (S,) of a stochastic policy (S, A) under θ (D,)."""
    probability = mdp.probabilities(jnp.asarray(theta))
    return _evaluate(mdp, probability, mdp.sum_by_pair(probability * mdp.reward), policy)


def rounding(q: Array) -> Array:
    """The gap below which two entries of Q (..., S, A) count as tied."""
    xp = namespace(q)
    return xp.finfo(q.dtype).eps ** 0.75 * xp.abs(q).max((-2, -1), keepdims=True)


def optimum(mdp: Layout, theta: Array) -> Optimum:
    """V*, Q* and an optimal policy under θ (D,). Differentiable in θ and the rewards."""
    states, actions = mdp.shape

    def evaluate(mdp: Layout, probability: Array, policy: Array) -> Optimum:
        reward = mdp.sum_by_pair(probability * mdp.reward)
        chosen = jax.nn.one_hot(policy, actions, dtype=probability.dtype)
        value = _evaluate(mdp, probability, reward, chosen)
        return Optimum(value, reward + mdp.discount * mdp.expected(probability, value), policy)

    probability = mdp.probabilities(jnp.asarray(theta))
    frozen = jax.lax.stop_gradient((mdp, probability))

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        policy, _, sweeps = loop
        _, q, _ = evaluate(*frozen, policy)
        offers = jnp.where(mdp.available, q, -jnp.inf)
        rests = mdp.can_rest & (offers.max(1) < 0)
        best = jnp.where(rests, 0, offers.max(1))
        held = jnp.where(policy == REST, 0, q[jnp.arange(states), policy])
        # Changing only for a real gain ends the loop under ties, and at discount 1 it keeps the
        # policy out of cycles that never end.
        gains = best > held + rounding(q)[0]
        better = jnp.where(rests, REST, offers.argmax(1)).astype(policy.dtype)
        return jnp.where(gains, better, policy), gains.any(), sweeps + 1

    policy = jnp.asarray(mdp.first_policy)
    if actions > 1:
        policy, _, _ = jax.lax.while_loop(
            lambda loop: loop[1] & (loop[2] < 100 + 4 * states),
            improve,
            (policy, jnp.array(True), jnp.array(0)),
        )
    return evaluate(mdp, probability, policy)


def best_actions(q: Array, available: Array) -> Array:
    """Q* (..., S, A) -> 1 for each state's best action, shared equally among ties."""
    xp = namespace(q, available)
    offers = xp.where(available, q, -xp.inf)
    tied = available & (offers >= offers.max(-1, keepdims=True) - 4 * rounding(q))
    return tied / xp.maximum(tied.sum(-1, keepdims=True), 1)
