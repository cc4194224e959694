"""BOSS (Asmuth et al. 2009): the best of a sampled set.

Draw K models, and solve the MDP in which every pair may use its row from any of them. Draw again
whenever a pair has been tried B times.
"""

from dataclasses import field
from typing import NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.agents.context import Context, require_memory
from grl_ppl.agents.interface import Algorithm, Epoch
from grl_ppl.agents.replanning import Memory, Replanner
from grl_ppl.agents.tracker import Statistics
from grl_ppl.arrays import STATIC, ByPair, ByState, Key, Scalar
from grl_ppl.mdp.bellman import Model, Optimum, backup, first_guess, solve_optimistic, spliced
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.mdp.step import Step
from grl_ppl.options import Count


def merged(mdp: Layout, models: Model, guess: Optimum) -> Optimum:
    """The optimum of K models, stacked on the first axis."""

    def best_model(value: ByState) -> Model:
        q = jax.vmap(backup, (None, 0, 0, None))(mdp, *models, value)
        return spliced(mdp, models, q.argmax(0))

    return solve_optimistic(mdp, best_model, guess)


class _Kept(NamedTuple):
    optimum: Optimum
    tries: ByPair
    stale: Scalar


class Boss(Replanner):
    """Its `period` is B, and counts one pair's tries."""

    samples: int = field(metadata=STATIC)

    lockstep = False  # Each run draws at its own times.

    def first_kept(self, key: Key) -> _Kept:
        """Nothing tried."""
        mdp = self.tracker.mdp
        return _Kept(first_guess(mdp), jnp.zeros(mdp.shape, int), jnp.array(True))

    def due(self, memory: Memory, epoch: Epoch) -> Scalar:
        """Whether a pair with an unknown row or reward has just been tried B times."""
        return memory.kept.stale

    def plan(self, seen: Statistics, kept: _Kept, key: Key) -> tuple[ByPair, _Kept]:
        """Draw K models from the posterior, and solve the MDP that merges them."""
        tracker, keys = self.tracker, jax.random.split(key, self.samples)
        models = jax.lax.map(lambda key: tracker.model(*tracker.draw_world(seen, key)), keys)
        solved = merged(tracker.mdp, models, kept.optimum)
        return solved.q, _Kept(solved, kept.tries, jnp.array(False))

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Update the posterior, and count the pair's tries."""
        kept, pair = memory.kept, (step.state, step.action)
        tries = kept.tries.at[pair].add(1)
        unknown = self.tracker.pair_row[pair] != KNOWN
        unknown |= self.tracker.rewards.unknown[pair] if self.tracker.rewards else False
        now_known = unknown & (tries[pair] == self.period)
        kept = kept._replace(tries=tries, stale=kept.stale | now_known)
        return super().learn(memory._replace(kept=kept), step)


def boss(context: Context, *, samples: Count = 5, tries: Count | None = None) -> Algorithm:
    """`samples` is K, and `tries` is B: by default, 20 times the prior's weight."""
    require_memory("samples", samples * len(context.problem.mdp.state))
    return Boss(context.tracker, tries or round(20 * context.prior_weight), samples)
