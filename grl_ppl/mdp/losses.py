"""What a policy loses against the optimal one: Eq. 4.1 of Pavlov's thesis and its two variants."""

from typing import Literal

import jax.numpy as jnp

from grl_ppl.arrays import Array
from grl_ppl.mdp.bellman import policy_value
from grl_ppl.mdp.layout import Layout

type Loss = Literal["worst_case", "start", "average"]


def policy_loss(
    loss: Loss, mdp: Layout, start: Array, theta: Array, best_value: Array, policy: Array
) -> Array:
    """L(θ, π): the largest, start-weighted or mean value of V*_θ - V^π_θ over the states.

    `start` (S,) is the start distribution, `best_value` (S,) is V*_θ and `policy` is (S, A).
    """
    regret = best_value - policy_value(mdp, theta, policy)
    match loss:
        case "worst_case":
            return regret.max()
        case "start":
            return jnp.dot(start, regret)
        case "average":
            return regret.mean()
