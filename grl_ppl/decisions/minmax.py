"""The min-max criterion: the best policy when each pair behaves as in its worst scenario.

    V(s) = max_a min_i [R_i(s, a) + γ Σ_s' θ_i(s, a, s') · V(s')]

Robust policy iteration (Iyengar 2005; Nilim and El Ghaoui 2005): nature's best reply to a policy is
itself found by policy iteration. Nature chooses for each pair separately, even among pairs that
share a row, so V is a lower bound on the policy's value in every one of the scenarios.
"""

import numpy as np

from grl_ppl.arrays import Floats, Ints
from grl_ppl.decisions.worlds import Worlds
from grl_ppl.mdp.bellman import best_actions, rounding
from grl_ppl.mdp.layout import REST


def _patchwork(scenarios: Worlds, chosen: Ints) -> Worlds:
    """The world in which each pair behaves as in its `chosen` (S, A) scenario."""
    probability, pair = scenarios.probability, scenarios.problem.mdp.pair
    if not scenarios.share_moves:
        probability = np.take_along_axis(probability, chosen.ravel()[pair][None], 0)
    rewards = np.take_along_axis(scenarios.rewards, chosen[None], 0)
    return Worlds(scenarios.problem, probability, rewards)


def minmax(scenarios: Worlds) -> tuple[Floats, Floats]:
    """The policy (S, A), with ties shared, and V (S,). One scenario gives its own optimum."""
    mdp = scenarios.problem.mdp
    states, actions = np.arange(mdp.shape[0]), mdp.shape[1]
    # Resting is one more action, worth 0.
    action = np.where(mdp.first_policy == REST, actions, mdp.first_policy)
    chosen = np.zeros(mdp.shape, np.int64)
    for _ in range(1000 + 40 * len(states)):
        policy = np.eye(actions + 1, actions)[action]
        value = _patchwork(scenarios, chosen).values(policy)[0]
        q, margin = scenarios.q(value), rounding(value)
        worst = q.min(0)
        hurts = worst < np.take_along_axis(q, chosen[None], 0)[0] - margin[:, None]
        chosen = np.where(hurts, q.argmin(0), chosen)
        if (hurts & (policy > 0)).any():
            continue
        offers = np.column_stack(
            [np.where(mdp.available, worst, -np.inf), np.where(mdp.can_rest, 0, -np.inf)]
        )
        gains = offers.max(1) > offers[states, action] + margin
        if not gains.any():
            break
        action = np.where(gains, offers.argmax(1), action)
    return best_actions(worst, mdp.available), value
