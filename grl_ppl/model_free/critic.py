"""The Bayesian actor-critic (Ghavamzadeh and Engel 2007).

The critic is GPTD on pairs, with the kernel k_s(s, s') + uᵀG⁻¹u', where u is a step's score. The
gradient then has the mean U α and the covariance G - U C Uᵀ.

We compute these over weights, so that the cost is linear in the steps. With G = L Lᵀ, that prior is
Q = φ(s)ᵀv + (L⁻¹u)ᵀw for standard normal v and w, and the gradient E[u Q] is L w.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from grl_ppl.arrays import STATIC, Array, ByCoordinate, ByWeight, Index, Scalar
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.ascent import Ascent, Climb
from grl_ppl.model_free.fisher import Fisher
from grl_ppl.model_free.kernels import Kernel, diagonal, gram
from grl_ppl.model_free.noise import decorrelated
from grl_ppl.model_free.policies import Policy
from grl_ppl.model_free.results import Gradient


def state_features(kernel: Kernel, states: ByCoordinate, rank: int) -> Array:
    """φ (n, rank) with φ φᵀ ≈ K, by pivoted Cholesky. It is exact if K's rank is no higher."""
    variances = diagonal(kernel, states)

    def extend(j: Index, phi: Array) -> Array:
        left = variances - (phi**2).sum(0)
        i = left.argmax()
        column = gram(kernel, states, states[i][None])[:, 0] - phi[:, i] @ phi
        return phi.at[j].set(
            jnp.where(left[i] > 1e-12 * variances.max(), column / left[i] ** 0.5, 0)
        )

    return jax.lax.fori_loop(0, rank, extend, jnp.zeros((rank, len(states)))).T


def levelled(kernel: Kernel, x: Array, y: Array) -> Array:
    """A k_s from a correlation: values vary far more than advantages, about an unknown level."""
    return 100 * (kernel(x, y) + 100)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Critic:
    """GPTD with the Fisher kernel. `rank` is the number of features that approximate k_s."""

    kernel: Kernel
    """k_s, the kernel over states."""
    discount: Scalar
    noise: Scalar
    rank: int = field(metadata=STATIC)

    def gradient(
        self, steps: Step, scores: ByWeight, fisher: Fisher, ages: Array | None = None
    ) -> tuple[Gradient, Scalar]:
        """The posterior, and the factor on its covariance that makes the rewards likeliest.

        L w is the gradient only if the fit weighs steps as G does, or if Q is in the kernel's span.
        Given the steps' `ages` t, the return from each has the weight γᵗ. Otherwise all have 1.
        """
        follows = (steps.next_state == jnp.roll(steps.state, -1, 0)).all(1).at[-1:].set(False)
        lasts = steps.terminated | steps.truncated | ~follows
        discounts = jnp.where(steps.terminated, 0, self.discount)
        both = jnp.vstack([steps.state, steps.next_state])
        here, ahead = jnp.split(state_features(self.kernel, both, self.rank), 2)
        white = fisher.whiten(scores)
        # Where a path stops there is no next action, and a score's mean is 0.
        ahead = jnp.hstack([ahead, jnp.where(lasts[:, None], 0, jnp.roll(white, -1, 0))])
        h = jnp.hstack([here, white]) - discounts[:, None] * ahead
        rows, links, count = jnp.column_stack([h, steps.reward]), discounts, len(h)
        if ages is not None:  # With ε_t = η_t / √γᵗ, a row times √γᵗ has the noise η_t - √γ η_t+1.
            weights = self.discount**ages
            rows, links, count = rows * weights[:, None] ** 0.5, discounts**0.5, weights.sum()
        rows = decorrelated(rows, links, lasts) / self.noise
        # The prior is more rows. In the triangular factor, w's block no longer depends on v.
        upper = jnp.linalg.qr(jnp.vstack([rows, jnp.eye(h.shape[1], h.shape[1] + 1)]), mode="r")
        own = upper[self.rank : -1, self.rank :]
        root = solve_triangular(own[:, :-1], jnp.eye(len(own)))
        return fisher.gradient(root @ own[:, -1], root @ root.T), upper[-1, -1] ** 2 / count


class Memory(NamedTuple):
    """The actor, and the steps since it last moved."""

    climb: Climb
    steps: Step
    count: Index


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Actor:
    """Moves a policy along the critic's gradient after each batch of steps."""

    policy: Policy
    """The policy before the first move."""
    critic: Critic
    ascent: Ascent
    batch: int = field(metadata=STATIC)

    def start(self, state: Array, action: Array) -> Memory:
        """An empty memory, for states and actions of these shapes."""
        blank = Step(state, action, jnp.zeros(()), state, jnp.array(False), jnp.array(False))
        steps = jax.tree.map(lambda a: jnp.zeros((self.batch, *a.shape), a.dtype), blank)
        return Memory(self.ascent.start(self.policy.parameters), steps, jnp.zeros((), int))

    def current(self, memory: Memory) -> Policy:
        """The policy now."""
        return self.policy._replace(parameters=memory.climb.parameters)

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Record a step, and move once the batch is full.

        G is the batch's average of u uᵀ: every step counts alike, however late it comes.
        """
        steps = jax.tree.map(lambda kept, new: kept.at[memory.count].set(new), memory.steps, step)

        def move() -> Climb:
            scores = self.current(memory).scores(steps.state, steps.action)
            gradient, _ = self.critic.gradient(steps, scores, self.ascent.fisher(scores))
            return self.ascent.move(memory.climb, gradient)

        count = (memory.count + 1) % self.batch
        return Memory(jax.lax.cond(count == 0, move, lambda: memory.climb), steps, count)
