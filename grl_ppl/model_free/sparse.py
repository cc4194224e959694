"""Online sparse GPTD (Engel, Mannor and Meir 2005), in square-root form.

A state joins the dictionary only if the dictionary leaves more than a threshold of its prior
variance unexplained. With K̃ = L Lᵀ the dictionary's kernel matrix, V(x) = φ(x)ᵀw, where
φ(x) = L⁻¹ k̃(x) and w ~ N(0, I). Each reward is then one linear observation of w, and Potter's
update keeps a square root of its covariance, which so stays positive whatever the rounding.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from grl_ppl.arrays import Array, ByCoordinate, Index, Scalar
from grl_ppl.model_free.kernels import Kernel, diagonal, gram
from grl_ppl.model_free.noise import Trace, decorrelate

JITTER = 1e-12
"""Added to K̃'s diagonal, relatively. Large pivots alone do not keep K̃ well conditioned."""
LEAST_THRESHOLD = 1e-9


class Dictionary(NamedTuple):
    """Room for m points, of which the first `size` are in use."""

    points: ByCoordinate
    """(m, D)"""
    upper: Array
    """(m, m) Lᵀ, padded with the identity."""
    size: Index


class Filter(NamedTuple):
    """The posterior of w, and where the episode stands. It does not grow with the steps."""

    dictionary: Dictionary
    mean: Array
    """(m,) E[w]."""
    root: Array
    """(m, m) Cov(w) = root rootᵀ."""
    here: Array
    """(m,) φ of the current state."""
    trace: Trace


@partial(jax.jit, static_argnums=(0, 1))
def prior(room: int, dimension: int) -> Filter:
    """The filter before any step, with room for so many points of `dimension` numbers."""
    dictionary = Dictionary(jnp.zeros((room, dimension)), jnp.eye(room), jnp.zeros((), int))
    return Filter(
        dictionary, jnp.zeros(room), jnp.eye(room), jnp.zeros(room), Trace.fresh(1 + room)
    )


def enlarged(old: Filter, room: int) -> Filter:
    """The same posterior with more room, made on the host."""

    def overlay(part: Array, blank: Array) -> Array:
        whole = np.array(blank)
        whole[tuple(map(slice, part.shape))] = part
        return whole

    blank = prior(room, old.dictionary.points.shape[1])
    return jax.device_put(jax.tree.map(overlay, old, blank))  # type: ignore[no-any-return]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Sparse:
    """Sparse GPTD: its settings, and pure functions of a filter."""

    kernel: Kernel
    discount: Scalar
    noise: Scalar
    """σ, the standard deviation of a return about its state's value."""
    threshold: Scalar
    """The share of k(x, x) that must be unexplained for x to join the dictionary."""
    correlation: Scalar
    """1 for the noise σ² H Hᵀ, and 0 for σ² I."""

    def features(self, dictionary: Dictionary, xs: ByCoordinate) -> Array:
        """φ (m, n) of points (n, D)."""
        used = jnp.arange(len(dictionary.points)) < dictionary.size
        covariance = jnp.where(used[:, None], gram(self.kernel, dictionary.points, xs), 0)
        return solve_triangular(dictionary.upper.T, covariance, lower=True)

    def value(self, state: Filter, xs: ByCoordinate) -> tuple[Array, Array]:
        """The mean and the variance (n,). What the dictionary cannot express keeps its prior."""
        phi = self.features(state.dictionary, xs)
        unexplained = jnp.maximum(diagonal(self.kernel, xs) - (phi**2).sum(0), 0)
        return state.mean @ phi, unexplained + ((state.root.T @ phi) ** 2).sum(0)

    def admit(
        self, dictionary: Dictionary, x: ByCoordinate, allowed: Scalar
    ) -> tuple[Dictionary, Array]:
        """Keep x if it is new enough and there is room. Also returns φ(x)."""
        points, upper, size = dictionary
        phi, variance = self.features(dictionary, x[None])[:, 0], self.kernel(x, x)
        residual = variance - phi @ phi
        new = allowed & (residual > self.threshold * variance) & (size < len(points))
        slot = jnp.where(new, size, len(points))  # A write out of bounds is dropped.
        pivot = jnp.sqrt(residual + JITTER * variance)
        upper = upper.at[:, slot].set(phi.at[slot].set(pivot))
        grown = Dictionary(points.at[slot].set(x), upper, size + new)
        return grown, phi.at[slot].set(residual / pivot)

    def visit(
        self, state: Filter, x: ByCoordinate, reward: Scalar, first: Scalar, terminal: Scalar
    ) -> Filter:
        """Arrive at x with a reward, or begin an episode there if `first`."""
        dictionary, phi = self.admit(state.dictionary, x, ~terminal)
        discount = jnp.where(terminal, 0, self.discount)
        row = jnp.append(reward, state.here - discount * phi)
        trace, row = decorrelate(state.trace, row, self.correlation * discount, first | terminal)
        row = jnp.where(first, 0, row)
        spread = row[1:] @ state.root
        variance = spread @ spread + self.noise**2
        covariance = state.root @ spread
        mean = state.mean + covariance * (row[0] - row[1:] @ state.mean) / variance
        shrink = 1 / (variance + self.noise * jnp.sqrt(variance))
        return Filter(
            dictionary, mean, state.root - jnp.outer(shrink * covariance, spread), phi, trace
        )


def forgetting(state: Filter, kept: Scalar) -> Filter:
    """The posterior if all rewards so far had the noise variance σ² / `kept`.

    The precision P⁻¹ becomes kept · P⁻¹ + (1 - kept) · I.
    """
    blend = kept * jnp.eye(len(state.mean)) + (1 - kept) * state.root.T @ state.root
    root = solve_triangular(jnp.linalg.cholesky(blend), state.root.T, lower=True).T
    return state._replace(mean=state.mean - (1 - kept) * root @ (state.mean @ root), root=root)
