"""Values and bounds for the nodes that a search has not expanded, by backward induction.

A node with k steps left is worth the best return of k steps followed by the leaf value. For any θ
that is V*_θ,k, and the Bayes-optimal value of a belief lies between (Dimitrakakis 2008)

    E[V^π_θ,k(s)] for any fixed policy π        and        E[V*_θ,k(s)].
"""

from collections.abc import Callable
from functools import cache
from itertools import islice

import numpy as np

from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState, Observation
from grl_ppl.arrays import ByParameter, ByState, Floats
from grl_ppl.mdp.bellman import backup, backward_induction, best_value
from grl_ppl.mdp.layout import Layout

type Bounds = Callable[[HyperState, int], tuple[float, float]]
"""(hyper-state, steps left) -> (lower, upper)."""


def certain(mdp: Layout, leaf: ByState[Floats], depth: int) -> Bounds:
    """As if every move went to the worst of its possible next states, or to the best."""
    lower, upper = [leaf], [leaf]
    for values, extreme in (lower, np.minimum), (upper, np.maximum):
        for _ in range(depth):
            by_edge = mdp.reward + mdp.at_next_state(mdp.discount * values[-1])
            values.append(best_value(mdp.reduce_by_pair(extreme, by_edge), mdp.available))
    low, high = np.array([lower, upper]).tolist()
    return lambda at, left: (low[left][at.state], high[left][at.state])


def sampled(
    dynamics: Dynamics, leaf: ByState[Floats], depth: int, log_theta: ByParameter[Floats]
) -> Bounds:
    """The two expectations, from draws (n, D) of the root's belief, with π the mean model's.

    The draws are weighted by the likelihood of what a node has seen. The certain bounds count as
    one more draw, so a node that few draws explain keeps a wide gap.
    """
    mdp, sure = dynamics.mdp, certain(dynamics.mdp, leaf, depth)
    models, states = mdp.probabilities(np.exp(log_theta)), np.arange(len(leaf))
    rewards, acts = mdp.rewards(models), mdp.available.any(1)
    plans = backward_induction(mdp, mdp.probabilities(dynamics.mixture.mean()), leaf)
    values, lower = np.empty((depth, 2, len(models), len(leaf))), leaf
    for step, q in enumerate(islice(backward_induction(mdp, models, leaf), depth)):
        policy = np.where(mdp.available, next(plans), -np.inf).argmax(1)
        lower = acts * backup(mdp, models, rewards, lower)[..., states, policy]
        values[step, 0], values[step, 1] = lower, best_value(q, mdp.available)

    @cache
    def log_likelihood(observation: Observation) -> Floats:
        return np.asarray(np.logaddexp.reduce(log_theta[:, observation], axis=1))

    def bounds(at: HyperState, left: int) -> tuple[float, float]:
        if not left:
            return sure(at, left)
        logs = sum(map(log_likelihood, at.seen), np.zeros(len(log_theta)))
        weight = np.exp(logs - logs.max())
        weight *= weight.sum() / (weight @ weight)  # They now sum to the effective sample size.
        low, high = (values[left - 1, :, :, at.state] @ weight + sure(at, left)) / (
            weight.sum() + 1
        )
        return float(low), float(high)

    return bounds


def seconds_to_induce(mdp: Layout, steps: float, models: int = 1) -> float:
    """The rough cost of backward induction."""
    return steps * (1.5e-5 + 4e-9 * models * len(mdp.state))
