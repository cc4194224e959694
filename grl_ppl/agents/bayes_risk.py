"""Bayes-risk queries (Doshi, Pineau and Roy 2008): ask the expert when a guess would cost more.

Keep K solved models, weighted by how well they agree with the expert's answers. Take the action
with the least expected loss, Σ_i w_i [max_b Q_i(s, b) - Q_i(s, a)], and ask first if that loss is
above the cost of asking. When the weights collapse, the models are resampled and then moved: some
of a model's blocks are drawn afresh, and kept by the Metropolis rule on the answers' likelihood.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from grl_ppl.agents.briefing import Briefing, Count, Weight
from grl_ppl.agents.interface import Algorithm, Asker, Moment, best_of
from grl_ppl.agents.replanning import BACKUPS, solve
from grl_ppl.agents.tracker import Seen, Tracker
from grl_ppl.arrays import STATIC, Array
from grl_ppl.checks.asking import expected_losses
from grl_ppl.mdp.bellman import Optimum, best_actions, first_guess
from grl_ppl.mdp.step import Step
from grl_ppl.options import between

MOVES = 6
SHARE = 0.3
"""Of the blocks, in one move."""


class _Model(NamedTuple):
    theta: Array
    rho: Array | None
    optimum: Optimum


class _Memory(NamedTuple):
    seen: Seen
    answers: Array
    """(S, A) how often the expert named each action."""
    q: Array
    """(K, S, A)"""
    log_weight: Array
    due: Array
    """The time of the next draw."""


def _collapsed(log_weight: Array) -> Array:
    """Whether under half the models are effective."""
    return (jax.nn.softmax(log_weight) ** 2).sum() * len(log_weight) > 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BayesRisk(Asker):
    """It asks at most once in each state, since the same expert would say the same again."""

    tracker: Tracker
    cost: Array
    error: Array
    period: Array
    samples: int = field(metadata=STATIC)

    def start(self, key: Array) -> _Memory:
        """No models yet."""
        q = jnp.zeros((self.samples, *self.tracker.mdp.shape))
        return _Memory(self.tracker.start(), q[0], q, q[:, 0, 0], jnp.array(0, int))

    def _log_likelihood(self, q: Array, answers: Array) -> Array:
        """Of the answers, under each Q* (..., S, A). A wrong one is any other action."""
        available = self.tracker.mdp.available
        wrong = self.error / jnp.maximum(available.sum(1, keepdims=True) - 1, 1)
        chance = jnp.where(best_actions(q, available) > 0, 1 - self.error, wrong)
        return (answers * jnp.log(chance)).sum((-2, -1))

    def _drawn(self, seen: Seen, old: _Model, share: Array, key: Array) -> _Model:
        """`old` with a share of its blocks drawn afresh. The rewards count as one more block."""
        tracker, (key, other) = self.tracker, jax.random.split(key)
        theta, rho = tracker.draw_world(seen, key)
        fresh = jax.random.uniform(other, (tracker.mixture.blocks.count + 1,)) < share
        theta = jnp.where(tracker.mixture.per_parameter(fresh[:-1]), theta, old.theta)
        rho = jax.tree.map(lambda new, kept: jnp.where(fresh[-1], new, kept), rho, old.rho)
        solved = solve(tracker.mdp, tracker.model(theta, rho), old.optimum, BACKUPS)
        return _Model(theta, rho, solved._replace(q=jnp.nan_to_num(solved.q, posinf=0, neginf=0)))

    def _moved(self, memory: _Memory, model: _Model, key: Array) -> Array:
        def move(i: Array, old: _Model) -> _Model:
            own, coin = jax.random.split(jax.random.fold_in(key, i))
            new = self._drawn(memory.seen, old, SHARE, own)
            after, before = (self._log_likelihood(m.optimum.q, memory.answers) for m in (new, old))
            accept = -jax.random.exponential(coin) < after - before
            return jax.tree.map(lambda a, b: jnp.where(accept, a, b), new, old)  # type: ignore[no-any-return]

        return jax.lax.fori_loop(0, MOVES, move, model).optimum.q

    def _planned(self, memory: _Memory, moment: Moment) -> _Memory:
        keys = jax.random.split(moment.key, (3, self.samples))

        def plan() -> _Memory:
            blank = _Model(*self.tracker.mean_world(memory.seen), first_guess(self.tracker.mdp))
            _, models = jax.lax.scan(
                lambda old, key: (self._drawn(memory.seen, old, 1.0, key),) * 2, blank, keys[0]
            )
            log_weight = self._log_likelihood(models.optimum.q, memory.answers)

            def resampled() -> tuple[Array, Array]:
                kept = jax.random.categorical(keys[1, 0], log_weight, shape=log_weight.shape)
                chosen = jax.tree.map(lambda each: each[kept], models), keys[2]
                return jax.lax.map(lambda each: self._moved(memory, *each), chosen), 0 * log_weight

            q, weights = jax.lax.cond(
                _collapsed(log_weight), resampled, lambda: (models.optimum.q, log_weight)
            )
            return memory._replace(q=q, log_weight=weights, due=moment.time + self.period)

        return jax.lax.cond(moment.time >= memory.due, plan, lambda: memory)  # type: ignore[no-any-return]

    def _losses(self, memory: _Memory, state: Array) -> Array:
        available = self.tracker.mdp.available[state]
        return expected_losses(memory.q[:, state], available, jax.nn.softmax(memory.log_weight))

    def question(self, memory: _Memory, moment: Moment) -> tuple[Array, _Memory]:
        """Whether the risk is above the cost."""
        memory = self._planned(memory, moment)
        risky = self._losses(memory, moment.state).min() > self.cost
        return risky & ~memory.answers[moment.state].any(), memory

    def hear(self, memory: _Memory, state: Array, action: Array) -> _Memory:
        """Reweight the models, and draw new ones at the next step if that leaves too few."""
        answer = jnp.zeros_like(memory.answers).at[state, action].set(1)
        log_weight = memory.log_weight + self._log_likelihood(memory.q, answer)
        due = jnp.where(_collapsed(log_weight), 0, memory.due)
        return memory._replace(answers=memory.answers + answer, log_weight=log_weight, due=due)

    def act(self, memory: _Memory, moment: Moment) -> tuple[Array, _Memory]:
        """The action with the least expected loss."""
        memory, available = self._planned(memory, moment), self.tracker.mdp.available[moment.state]
        return best_of(-self._losses(memory, moment.state), available, moment.uniform), memory

    def learn(self, memory: _Memory, step: Step) -> _Memory:
        """Count the transition."""
        return memory._replace(seen=self.tracker.after(memory.seen, step))


def bayes_risk(
    briefing: Briefing,
    *,
    cost: Weight | None = None,
    error: Annotated[float, partial(between, most=0.5, closed=False)] = 0.02,
    samples: Count = 32,
    period: Count | None = None,
) -> Algorithm:
    """`cost` is in units of reward, and `error` is how often an answer is thought to be wrong."""
    briefing.require_room("samples", samples)
    cost = briefing.reward_range / 20 if cost is None else cost
    return BayesRisk(briefing.full_tracker, cost, error, period or briefing.horizon, samples)
