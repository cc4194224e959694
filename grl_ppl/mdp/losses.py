"""What a policy loses against the optimal one: Eq. 4.1 of Pavlov's thesis and its two variants."""

from typing import Literal

import jax.numpy as jnp

from grl_ppl.arrays import ByPair, ByParameter, ByState, Scalar
from grl_ppl.mdp.bellman import policy_value
from grl_ppl.mdp.layout import Layout

type Loss = Literal["worst_case", "start", "average"]


def policy_loss(
    loss: Loss, mdp: Layout, start: ByState, theta: ByParameter, best_value: ByState, policy: ByPair
) -> Scalar:
    """L(θ, π): the largest, start-weighted or mean value of V*_θ - V^π_θ over the states.

    `start` is the start distribution, and `best_value` is V*_θ.
    """
    regret = best_value - policy_value(mdp, theta, policy)
    match loss:
        case "worst_case":
            return regret.max()
        case "start":
            return jnp.dot(start, regret)
        case "average":
            return regret.mean()
