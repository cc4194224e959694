"""BOLT (Araya-López, Thomas and Buffet 2012): add η artificial counts to each best outcome.

    V(s) = max_a [Σ_s' α(s, a, s') w(s') + η max_s' w(s')] / (n + η)

Here w(s') = R(s, a, s') + γ V(s'). Each component of a mixture gets η counts, at its old weight.
"""

import jax.numpy as jnp

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.replanning import Replanner
from grl_ppl.agents.tracker import Statistics
from grl_ppl.arrays import ByPair, ByState, Key, Scalar
from grl_ppl.mdp.bellman import Model, Optimum, solve_optimistic
from grl_ppl.options import Count, NonNegative


class Bolt(Replanner):
    """Pairs that share a row each get artificial counts of their own."""

    eta: Scalar

    def plan(self, seen: Statistics, kept: Optimum, key: Key) -> tuple[ByPair, Optimum]:
        """Solve for the actions and the artificial transitions together."""
        tracker, mdp = self.tracker, self.tracker.layout(self.tracker.mean_world(seen)[1])
        _, totals, weight = tracker.components(seen)
        real = mdp.probabilities(tracker.mean(seen, self.eta))
        artificial = tracker.by_pair((weight * self.eta / (totals + self.eta)).sum(0), 0)

        def best_model(value: ByState) -> Model:
            target = mdp.reward + mdp.discount * mdp.at_next_state(value)
            best = target == mdp.spread(mdp.max_by_pair(target))
            share = artificial / jnp.maximum(mdp.sum_by_pair(best * 1.0), 1)
            probability = real + best * mdp.spread(share)
            return Model(probability, mdp.rewards(probability))

        solved = solve_optimistic(mdp, best_model, kept)
        return solved.q, solved


def bolt(context: Context, *, eta: NonNegative | None = None, period: Count = 1) -> Algorithm:
    """`eta` is the number of artificial transitions; by default, the prior's weight."""
    return Bolt(context.tracker, period, context.prior_weight if eta is None else eta)
