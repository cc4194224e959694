"""Calling a search that is written in plain Python from an agent's compiled code."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState
from grl_ppl.agents.planners.online import RootValues, Searcher
from grl_ppl.agents.planners.tree import Task, Tree
from grl_ppl.agents.replanning import Memory
from grl_ppl.arrays import STATIC, Array, ByState, Floats, Index, Key


def call_back(function: Callable[..., Floats], size: int, *arguments: Any) -> Array:
    """`function` (size,) of pytrees of NumPy arrays.

    XLA may call back on a thread of its own, where JAX would round to single precision. So every
    number crosses as the two halves of a float64.
    """
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, arguments))
    forms, ends = [(a.shape, a.dtype) for a in leaves], np.cumsum([a.size for a in leaves])

    def on_host(halves: Array) -> Array:
        parts = np.split(np.asarray(halves).view(np.float64).ravel(), ends[:-1])
        arrays = (
            p.reshape(shape).astype(kind) for p, (shape, kind) in zip(parts, forms, strict=True)
        )
        return function(*jax.tree.unflatten(structure, arrays)).view(np.uint32).reshape(size, 2)

    flat = jnp.concatenate([leaf.ravel().astype(jnp.float64) for leaf in leaves])
    halves = jax.lax.bitcast_convert_type(flat, jnp.uint32)
    result = jax.ShapeDtypeStruct((size, 2), jnp.uint32)
    halves = jax.pure_callback(on_host, result, halves, vmap_method="sequential")
    return jax.lax.bitcast_convert_type(halves, jnp.float64)


class HostSearcher(Searcher):
    """It acts on the root of the tree that `grow(task, **budget)` returns."""

    grow: Callable[..., Tree] = field(metadata=STATIC)
    budget: dict[str, Array]
    acts_on: Literal["value", "lower", "upper"] = field(default="value", metadata=STATIC)
    """`value` if the tree's lower and upper values are one estimate."""

    def search(self, memory: Memory, state: Index, key: Key) -> RootValues:
        """Grow a tree from the present posterior, and read the values of its root."""
        grow, actions = self.grow, self.tracker.mdp.shape[1]

        def on_host(
            belief: Any, state: Array, leaf: ByState[Floats], seed: Array, budget: Any
        ) -> Floats:
            if not np.isfinite(leaf).all():  # Too large to compute, so every action ties.
                return np.append(np.full(2 * actions, np.nan), 0)
            task = Task(Dynamics(*belief), HyperState(int(state)), leaf, int(seed))
            tree = grow(task, **{name: number.item() for name, number in budget.items()})
            q = [tree.root.q.get(action, (np.nan, np.nan)) for action in range(actions)]
            return np.append(np.transpose(q), len(tree.nodes))

        belief = self.tracker.mdp, self.tracker.posterior(memory.seen)
        given = belief, state, memory.kept.value, jax.random.bits(key, (), jnp.uint32)
        flat = call_back(on_host, 2 * actions + 1, *given, self.budget)
        lower, upper = bounds = flat[:-1].reshape(2, actions)
        shown = bounds * (jnp.nan if self.acts_on == "value" else 1)
        return RootValues(upper if self.acts_on == "upper" else lower, shown[0], shown[1], flat[-1])
