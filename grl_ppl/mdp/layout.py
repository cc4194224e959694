"""A finite Markov decision process as a list of its possible transitions.

Each possible transition is an *edge*. Its probability is an entry of θ, or a known number. Pairs
that share a row point at the same entries of θ. Memory follows the number of edges.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.arrays import STATIC, Array, namespace, on_host

KNOWN = -1
"""The `parameter` of an edge whose probability is known."""

REST = -1
"""In a deterministic policy: collect nothing more from here on."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Layout:
    """S states, A actions and E edges, sorted by state, action and next state."""

    state: Array
    """(E,)"""
    action: Array
    """(E,)"""
    next_state: Array
    """(E,)"""
    parameter: Array
    """(E,) the entry of θ that is the edge's probability, or KNOWN."""
    known: Array
    """(E,) the probability of a known edge, and 1 for the others."""
    reward: Array
    """(E,)"""
    discount: Array
    available: Array
    """(S, A) whether the pair has edges. A terminal state has none."""
    can_rest: Array
    """(S,) terminal states and, at discount 1, those where one can stay for ever at no reward."""
    ended: Array
    """(S,) states whose value is 0 under every policy, and which are treated as terminal."""
    first_policy: Array
    """(S,) where policy iteration starts: actions or REST, with finite values."""
    dense: bool = field(metadata=STATIC)
    """Whether the edges are exactly the S·A·S triples, so that a reshape finds them."""

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return len(self.available), self.available.shape[1]

    @property
    def pair(self) -> Array:
        """(E,) each edge's (state, action) pair as a flat index."""
        return self.state * self.shape[1] + self.action

    def probabilities(self, theta: Array) -> Array:
        """θ (..., D) -> the probability of each edge (..., E)."""
        xp = namespace(theta, self.parameter)
        padded = xp.concatenate([theta, xp.ones((*theta.shape[:-1], 1), theta.dtype)], axis=-1)
        return padded[..., self.parameter] * self.known

    def sum_by_pair(self, x: Array) -> Array:
        """(E,) -> (S, A)."""
        if self.dense:
            return x.reshape(*self.shape, -1).sum(-1)
        if on_host(x, self.state):
            return np.bincount(self.pair, x, self.available.size).reshape(self.shape)
        return jax.ops.segment_sum(x, self.pair, self.available.size).reshape(self.shape)

    def moves(self, probability: Array, policy: Array) -> Array:
        """The (S, S) transition matrix of a policy (S, A), given the edges' probabilities (E,)."""
        states, actions = self.shape
        if self.dense:
            return (policy[..., None] * probability.reshape(states, actions, states)).sum(1)
        weight = probability * policy.ravel()[self.pair]
        flat = jax.ops.segment_sum(weight, self.state * states + self.next_state, states**2)
        return flat.reshape(states, states)

    def expected(self, probability: Array, value: Array) -> Array:
        """(S, A) the expectation of `value` (S,) at each pair's next state."""
        if self.dense:
            return probability.reshape(*self.shape, -1) @ value
        return self.sum_by_pair(probability * jnp.asarray(value)[self.next_state])
