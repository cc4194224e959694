"""The mean model with a bonus for what is not yet known.

BEB (Kolter and Ng 2009):                    β / (1 + n(s, a)), n counting the prior too
The variance-based bonus (Sorg et al. 2010):  β · sqrt(Σ_s' Var θ(s, a, s')) + β_R · sd R(s, a)
"""

from dataclasses import replace

import jax.numpy as jnp

from grl_ppl.agents.context import Context
from grl_ppl.agents.greedy import Greedy
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import ByPair, Scalar
from grl_ppl.mdp.undiscounted import strictly_discounted
from grl_ppl.options import Count, NonNegative

DISCOUNT_ON_CYCLES = 0.99
"""At discount 1, a bonus on a cycle would be worth an infinite amount."""


class Beb(Greedy):
    """Under a mixture, n is the components' average."""

    beta: Scalar

    def bonus(self, seen: Statistics) -> ByPair:
        """0 for a known row with a known reward. An unknown reward's n is the pair's tries."""
        _, totals, weight = self.tracker.components(seen)
        bonus = self.tracker.by_pair(self.beta / (1 + (weight * totals).sum(0)), 0)
        if not (self.tracker.rewards and seen.rewards):
            return bonus
        tries = seen.rewards.seen.reshape(bonus.shape)
        return jnp.maximum(bonus, self.tracker.rewards.unknown * self.beta / (1 + tries))


class Vbrb(Greedy):
    """A shared row gives every pair that uses it the same bonus."""

    beta: Scalar
    reward_beta: Scalar = 0.0

    def bonus(self, seen: Statistics) -> ByPair:
        """The variance within the components, plus that between them."""
        tracker, rows = self.tracker, self.tracker.mixture.rows
        alpha, totals, weight = tracker.components(seen)
        means = alpha / rows.spread(totals)
        within = jnp.maximum(1 - rows.sum(means**2), 0) / (totals + 1)
        between = 0 if tracker.single else rows.sum((means - tracker.mean(seen)) ** 2)
        bonus = tracker.by_pair(self.beta * jnp.sqrt((weight * (within + between)).sum(0)), 0)
        if tracker.rewards is None:
            return bonus
        variance = tracker.rewards.update(seen.rewards).variance_by_pair()
        return bonus + self.reward_beta * variance**0.5


def _discounted(tracker: Tracker) -> Tracker:
    return replace(tracker, mdp=strictly_discounted(tracker.mdp, DISCOUNT_ON_CYCLES))


def beb(context: Context, *, beta: NonNegative | None = None, period: Count = 1) -> Algorithm:
    """`beta` is in units of reward; by default, half their range times the prior's weight."""
    beta = context.reward_range * context.prior_weight / 2 if beta is None else beta
    return Beb(_discounted(context.tracker), period, beta)


def vbrb(
    context: Context,
    *,
    beta: NonNegative | None = None,
    reward_beta: NonNegative = 2.0,
    period: Count = 1,
) -> Algorithm:
    """`beta` is in units of reward; by default, half the rewards' range."""
    beta = context.reward_range / 2 if beta is None else beta
    return Vbrb(_discounted(context.tracker), period, beta, reward_beta)
