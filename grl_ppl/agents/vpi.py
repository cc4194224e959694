"""The value of perfect information (Dearden, Friedman and Andre 1999).

Solve K drawn models for samples of Q*. With m1 ≥ m2 the two largest means in a state, learning an
action's true value would gain

    E[(m2 - q)⁺] for the leading action,        E[(q - m1)⁺] for any other.

Take the action with the largest mean plus gain.
"""

from collections.abc import Callable
from dataclasses import field

import jax
import jax.numpy as jnp

from grl_ppl.agents.context import Context, require_memory
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.replanning import Replanner, solve_draw
from grl_ppl.agents.tracker import Statistics
from grl_ppl.arrays import STATIC, ByAction, ByPair, Key
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.options import Count


def information_value(
    mean: ByAction, available: ByAction, excess: Callable[[ByAction], ByAction]
) -> ByAction:
    """The gain, from the means and from `excess(x)` = E[(q - x)⁺]."""
    offers = jnp.where(available, mean, -jnp.inf)
    leads = jnp.arange(mean.shape[-1]) == offers.argmax(-1, keepdims=True)
    second = jnp.where(leads, -jnp.inf, offers).max(-1, keepdims=True)
    rival = jnp.where(leads, second, offers.max(-1, keepdims=True))
    gain = excess(rival) + jnp.where(leads, rival - mean, 0)
    return jnp.where(jnp.isfinite(rival), gain, 0)


class Vpi(Replanner):
    """Every plan draws its models afresh."""

    samples: int = field(metadata=STATIC)

    def plan(self, seen: Statistics, kept: Optimum, key: Key) -> tuple[ByPair, Optimum]:
        """Score each action by its mean Q* plus the value of perfect information about it."""

        def sample(guess: Optimum, key: Key) -> tuple[Optimum, ByPair]:
            solved = solve_draw(self.tracker, seen, guess, key)
            return solved, solved.q

        kept, q = jax.lax.scan(sample, kept, jax.random.split(key, self.samples))
        gain = information_value(
            q.mean(0), self.tracker.mdp.available, lambda x: jnp.maximum(q - x, 0).mean(0)
        )
        return q.mean(0) + gain, kept


def vpi(context: Context, *, samples: Count = 8, period: Count | None = None) -> Algorithm:
    """Solve `samples` models every `period` steps; by default, twice in a horizon."""
    require_memory("samples", samples * len(context.problem.mdp.state))
    return Vpi(context.tracker, period or -(-context.horizon // 2), samples)
