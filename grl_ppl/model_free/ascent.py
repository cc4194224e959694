"""Moving a policy along a gradient.

By default a move has a set length in Fisher's metric, so that it changes the policy by a set amount
whatever the units of the rewards: a length δ is a KL divergence of about δ² / 2 a step.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from grl_ppl.arrays import STATIC, Array, ByWeight, Index, Scalar, namespace
from grl_ppl.model_free.fisher import Fisher
from grl_ppl.model_free.results import Gradient

DECAY_MOVES = 50
"""After this many moves their length has fallen by √2, and it goes on as 1 / √moves."""
DAMPING = 1e-3
"""Added to a step's G, so that a parameter about which a batch says little moves little."""
IN_A_TABLE = 1.0
"""The furthest that a logit moves. Near a deterministic policy, the metric alone allows leaps."""


class Climb(NamedTuple):
    """The current parameters, the number of moves so far, and the optimizer's state."""

    parameters: Any
    moves: Index
    optimizer: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Ascent:
    """Gradient ascent, natural or plain: its settings, and pure functions of a `Climb`."""

    step: Scalar
    furthest: Scalar
    """The most that any one parameter changes in a move."""
    natural: bool = field(metadata=STATIC)
    optimizer: Any = field(default=None, metadata=STATIC)
    """An Optax transformation, which then sets the length."""

    def start(self, parameters: Any) -> Climb:
        """Before the first move."""
        return Climb(
            parameters, jnp.zeros((), int), self.optimizer and self.optimizer.init(parameters)
        )

    @staticmethod
    def fisher(scores: ByWeight, steps: float = 1) -> Fisher:
        """G for paths of so many steps, from the steps' scores (n, d)."""
        damping = DAMPING * namespace(scores).eye(scores.shape[1])
        return Fisher.of(steps * (scores.T @ scores / len(scores) + damping))

    def move(self, climb: Climb, gradient: Gradient, steps: Array = 1) -> Climb:
        """One move, along a gradient whose G is for paths of so many steps."""
        flat, unflatten = ravel_pytree(climb.parameters)
        direction, kept = gradient.natural if self.natural else gradient.mean, None
        if self.optimizer:  # Optax descends.
            change, kept = self.optimizer.update(
                unflatten(-direction), climb.optimizer, climb.parameters
            )
            change = ravel_pytree(change)[0]
        else:
            length = jnp.sqrt(direction @ gradient.fisher @ direction / steps)
            wanted = self.step / jnp.sqrt(1 + climb.moves / DECAY_MOVES)
            change = direction * wanted / jnp.where(length > 0, length, 1)
            change /= jnp.maximum(1, abs(change).max() / self.furthest)
        return Climb(unflatten(flat + change), climb.moves + 1, kept)
