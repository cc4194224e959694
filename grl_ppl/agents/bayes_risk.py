"""Bayes-risk queries (Doshi, Pineau and Roy 2008): ask the expert when a guess would cost more.

Keep K solved models, weighted by how well they agree with the expert's answers. Take the action
with the least expected loss, Σ_i w_i [max_b Q_i(s, b) - Q_i(s, a)], and ask first if that loss is
above the cost of asking. When the weights collapse, the models are resampled and then moved: some
of a model's blocks are drawn afresh, and kept by the Metropolis rule on the answers' likelihood.
"""

from dataclasses import field
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.agents.context import Context, require_memory
from grl_ppl.agents.interface import ActiveLearner, Algorithm, Epoch, best_of
from grl_ppl.agents.replanning import BACKUPS, Memory, ModelBased
from grl_ppl.agents.tracker import Statistics
from grl_ppl.arrays import (
    STATIC,
    Array,
    ByAction,
    ByPair,
    ByParameter,
    ByReward,
    Index,
    Key,
    Scalar,
)
from grl_ppl.checks.asking import expected_losses
from grl_ppl.mdp.bellman import Optimum, best_actions, first_guess, solve
from grl_ppl.options import Count, NonNegative, between

MOVES = 6
SHARE = 0.3
"""The share of a model's blocks that one Metropolis move draws afresh."""


class _Particle(NamedTuple):
    theta: ByParameter
    rho: ByReward | None
    optimum: Optimum


class _Ensemble(NamedTuple):
    answers: ByPair
    """How often the expert named each action."""
    q: ByPair
    """(K, S, A)"""
    log_weight: Array
    due: Index
    """The time of the next draw."""


def _collapsed(log_weight: Array) -> Scalar:
    """Whether under half the models are effective."""
    return (jax.nn.softmax(log_weight) ** 2).sum() * len(log_weight) > 2


class BayesRisk(ActiveLearner, ModelBased):
    """It asks at most once in each state, since the same expert would say the same again."""

    error: Scalar
    period: Scalar
    samples: int = field(metadata=STATIC)

    def first_kept(self, key: Key) -> _Ensemble:
        """No models yet."""
        q = jnp.zeros((self.samples, *self.tracker.mdp.shape))
        return _Ensemble(q[0], q, q[:, 0, 0], jnp.array(0, int))

    def _log_likelihood(self, q: ByPair, answers: ByPair) -> Array:
        """Of the answers, under each Q*. A wrong one is any other action."""
        available = self.tracker.mdp.available
        wrong = self.error / jnp.maximum(available.sum(1, keepdims=True) - 1, 1)
        chance = jnp.where(best_actions(q, available) > 0, 1 - self.error, wrong)
        return (answers * jnp.log(chance)).sum((-2, -1))

    def _drawn(self, seen: Statistics, old: _Particle, share: Scalar, key: Key) -> _Particle:
        """`old` with a share of its blocks drawn afresh. The rewards count as one more block."""
        tracker, (key, other) = self.tracker, jax.random.split(key)
        theta, rho = tracker.draw_world(seen, key)
        fresh = jax.random.uniform(other, (tracker.mixture.blocks.count + 1,)) < share
        theta = jnp.where(tracker.mixture.per_parameter(fresh[:-1]), theta, old.theta)
        rho = jax.tree.map(lambda new, kept: jnp.where(fresh[-1], new, kept), rho, old.rho)
        solved = solve(tracker.mdp, tracker.model(theta, rho), old.optimum, BACKUPS)
        return _Particle(
            theta, rho, solved._replace(q=jnp.nan_to_num(solved.q, posinf=0, neginf=0))
        )

    def _moved(self, memory: Memory, model: _Particle, key: Key) -> Array:
        def move(i: Index, old: _Particle) -> _Particle:
            own, coin = jax.random.split(jax.random.fold_in(key, i))
            new = self._drawn(memory.seen, old, SHARE, own)
            after, before = (
                self._log_likelihood(m.optimum.q, memory.kept.answers) for m in (new, old)
            )
            accept = -jax.random.exponential(coin) < after - before
            return jax.tree.map(lambda a, b: jnp.where(accept, a, b), new, old)  # type: ignore[no-any-return]

        return jax.lax.fori_loop(0, MOVES, move, model).optimum.q

    def _planned(self, memory: Memory, epoch: Epoch) -> Memory:
        keys = jax.random.split(epoch.key, (3, self.samples))

        def plan() -> _Ensemble:
            blank = _Particle(*self.tracker.mean_world(memory.seen), first_guess(self.tracker.mdp))
            _, models = jax.lax.scan(
                lambda old, key: (self._drawn(memory.seen, old, 1.0, key),) * 2, blank, keys[0]
            )
            log_weight = self._log_likelihood(models.optimum.q, memory.kept.answers)

            def resampled() -> tuple[Array, Array]:
                parents = jax.random.categorical(keys[1, 0], log_weight, shape=log_weight.shape)
                chosen = jax.tree.map(lambda each: each[parents], models), keys[2]
                return jax.lax.map(lambda each: self._moved(memory, *each), chosen), 0 * log_weight

            q, weights = jax.lax.cond(
                _collapsed(log_weight), resampled, lambda: (models.optimum.q, log_weight)
            )
            return _Ensemble(memory.kept.answers, q, weights, epoch.time + self.period)

        kept = jax.lax.cond(epoch.time >= memory.kept.due, plan, lambda: memory.kept)
        return memory._replace(kept=kept)

    def _losses(self, memory: Memory, state: Index) -> ByAction:
        q, weights = memory.kept.q[:, state], jax.nn.softmax(memory.kept.log_weight)
        return expected_losses(q, self.tracker.mdp.available[state], weights)

    def query(self, memory: Memory, epoch: Epoch) -> tuple[Scalar, Memory]:
        """Whether the risk is above the cost."""
        memory = self._planned(memory, epoch)
        risky = self._losses(memory, epoch.state).min() > self.cost
        return risky & ~memory.kept.answers[epoch.state].any(), memory

    def advise(self, memory: Memory, state: Index, action: Index) -> Memory:
        """Reweight the models, and draw new ones at the next step if that leaves too few."""
        answers, q, log_weight, due = memory.kept
        answer = jnp.zeros_like(answers).at[state, action].set(1)
        log_weight += self._log_likelihood(q, answer)
        due = jnp.where(_collapsed(log_weight), 0, due)
        return memory._replace(kept=_Ensemble(answers + answer, q, log_weight, due))

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """The action with the least expected loss."""
        memory, available = self._planned(memory, epoch), self.tracker.mdp.available[epoch.state]
        return best_of(-self._losses(memory, epoch.state), available, epoch.uniform), memory


def bayes_risk(
    context: Context,
    *,
    cost: NonNegative | None = None,
    error: Annotated[float, partial(between, most=0.5, closed=False)] = 0.02,
    samples: Count = 32,
    period: Count | None = None,
) -> Algorithm:
    """`cost` is in units of reward, and `error` is how often an answer is thought to be wrong."""
    require_memory("samples", samples * len(context.problem.mdp.state))
    cost = context.reward_range / 20 if cost is None else cost
    return BayesRisk(context.tracker, cost, error, period or context.horizon, samples)
