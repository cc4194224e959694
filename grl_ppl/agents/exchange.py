"""Exchanging the rows of actions that the belief cannot tell apart.

If some of a state's actions have the same successors, rewards and prior, and none has been tried,
then passing their rows round changes neither the Dirichlet density nor V*. It only permutes that
state's Q*. So a sampler can weigh every such shift, in all the states at once, with no solve.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.tracker import Tracker
from grl_ppl.arrays import Array
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.mdp.layout import KNOWN, REST, Layout
from grl_ppl.model.problem import Problem


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Exchange:
    """The actions that are alike before any data."""

    alike: Array
    """(S, A) the largest such set in each state that has an opinion, and no statement."""
    prior: Array
    """(D,)"""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Compare the pairs that have rows of their own."""
        mdp, alike = problem.mdp, np.zeros(problem.mdp.shape, bool)
        compared = [each.state for each in problem.statements if each.kind == "better"]
        for state in np.setdiff1d(np.flatnonzero(problem.advised), compared).astype(int).tolist():
            kinds = {}
            for action in np.flatnonzero(problem.available[state]).tolist():
                edges = problem.edges_of(state, action)
                if KNOWN < (at := mdp.parameter[edges])[0] < problem.first_shared:
                    kinds[action] = *mdp.next_state[edges], *mdp.reward[edges], *problem.prior[at]
            for common, _ in Counter(kinds.values()).most_common(1):
                alike[state, [action for action, kind in kinds.items() if kind == common]] = True
        return cls(alike, problem.prior)

    def shifts(self, tracker: Tracker, counts: Array) -> tuple[Array, Array]:
        """(A, S, A) whose row each pair gets under each shift, and (A, S) which shifts exist."""
        seen = tracker.mixture.rows.sum(tracker.mixture.concentration[0] - self.prior + counts)
        free = self.alike & (tracker.by_pair(seen, 1) == 0)
        actions, size = jnp.arange(free.shape[1]), jnp.maximum(free.sum(1), 1)
        place = (free.cumsum(1) - 1 + actions[:, None, None]) % size[:, None]
        source = jnp.take_along_axis(jnp.argsort(~free, axis=1)[None], place, 2)
        return jnp.where(free, source, actions), actions[:, None] < size


def exchanged(mdp: Layout, theta: Array, optimum: Optimum, source: Array) -> tuple[Array, Optimum]:
    """θ and its optimum, after each pair takes the row of the action `source` (S, A)."""
    first = mdp.first_edge[:-1].reshape(mdp.shape)
    edge = jnp.arange(len(mdp.state)) + mdp.spread(jnp.take_along_axis(first, source, 1) - first)
    at = jnp.where(mdp.parameter == KNOWN, len(theta), mdp.parameter)
    value, q, policy = optimum
    policy = jnp.where(policy == REST, REST, (source == policy[:, None]).argmax(1))
    theta = theta.at[at].set(theta[mdp.parameter[edge]], mode="drop")
    return theta, Optimum(value, jnp.take_along_axis(q, source, 1), policy)
