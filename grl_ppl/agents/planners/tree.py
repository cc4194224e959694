"""A search tree over hyper-states, with a lower and an upper value at each node.

    Q(h, a) = Σ_h' w(h') · [R + γ V(h')] / Σ_h' w(h')        V(h) = max_a Q(h, a)

The weights w are predictive probabilities, or counts of draws from them. Paths that reach the same
hyper-state with as many steps left share a node.
"""

from collections import Counter
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

import numpy as np

from grl_ppl.agents.planners.bounds import Bounds
from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState, Move
from grl_ppl.arrays import ByState, Floats
from grl_ppl.mdp.layout import Layout

NUMBERS_A_BRANCH = 90
"""The rough memory that a branch takes with its child, in units of 8 bytes."""


def branching(mdp: Layout) -> int:
    """The most branches that a node can have."""
    return int(np.bincount(mdp.state).max())


def seconds_to_expand(actions: int, branches: int) -> float:
    """The rough cost of expanding one node."""
    return 1.5e-5 * actions + 4e-6 * branches


class Task(NamedTuple):
    """What a search starts from."""

    dynamics: Dynamics
    root: HyperState
    leaf: ByState[Floats]
    """The value where the search ends."""
    seed: int = 0


class Node:
    """A hyper-state with some steps left. Until it is expanded, it holds its bounds."""

    __slots__ = "at", "branches", "left", "lower", "q", "upper"

    def __init__(self, at: HyperState, left: int, lower: float, upper: float) -> None:
        self.at, self.left, self.lower, self.upper = at, left, lower, upper
        self.branches: dict[int, dict[tuple[float, Node], float]] = {}
        """By action, and then by reward and child: the weight."""
        self.q: dict[int, tuple[float, float]] = {}
        """By action: the lower and the upper value."""

    @property
    def gap(self) -> float:
        """What is still unknown of its value."""
        return self.upper - self.lower

    def most_promising(self) -> Node:
        """Under the action with the largest upper value, the child with most weight · gap."""
        branches = self.branches[max(self.q, key=lambda action: self.q[action][1])]
        return max(branches, key=lambda branch: branches[branch] * branch[1].gap)[1]


class Tree:
    """It starts as the root alone. Without `bounds`, a new node holds its state's leaf value."""

    def __init__(self, task: Task, depth: int, bounds: Bounds | None = None) -> None:
        leaf = task.leaf.tolist()
        self._bounds = bounds or (lambda at, left: (leaf[at.state], leaf[at.state]))
        self.dynamics, self.root = (
            task.dynamics,
            Node(task.root, depth, *self._bounds(task.root, depth)),
        )
        self.nodes = {(task.root, depth): self.root}
        self.rng = Random(task.seed)  # Far faster than NumPy at single draws.

    def actions(self, node: Node) -> list[int]:
        """None at the depth limit, or in a terminal state."""
        return self.dynamics.actions[node.at.state] if node.left else []

    def link(self, node: Node, action: int, move: Move, weight: float) -> Node:
        """Add weight to a branch, and return the child."""
        left = node.left - 1
        at = node.at.after(move) if left else HyperState(move.next_state)  # A leaf needs no belief.
        if (child := self.nodes.get((at, left))) is None:
            child = self.nodes[at, left] = Node(at, left, *self._bounds(at, left))
        branches = node.branches.setdefault(action, {})
        branches[move.reward, child] = branches.get((move.reward, child), 0) + weight
        return child

    def expand(self, node: Node, action: int) -> list[Node]:
        """Link every successor with its probability, unless that is done. Returns the children."""
        if action not in node.branches:
            moves, probability, _ = self.dynamics.forecast(node.at, action)
            for move, chance in zip(moves, probability, strict=True):
                self.link(node, action, move, chance)
        return [child for _, child in node.branches[action]]

    def draw(self, node: Node, action: int, draws: int = 1) -> list[Node]:
        """Link successors drawn from the predictive distribution. Returns the distinct children."""
        moves, _, below = self.dynamics.forecast(node.at, action)
        drawn = Counter(self.rng.choices(moves, cum_weights=below, k=draws))
        return [self.link(node, action, move, count) for move, count in drawn.items()]

    def back_up(self, nodes: Iterable[Node]) -> None:
        """Bellman's backup of both values, over the actions tried, at each node in turn."""
        discount = self.dynamics.discount
        for node in nodes:
            for action, branches in node.branches.items():
                total = lower = upper = 0.0
                for (reward, child), weight in branches.items():
                    total += weight
                    lower += weight * (reward + discount * child.lower)
                    upper += weight * (reward + discount * child.upper)
                node.q[action] = lower / total, upper / total
            if node.q:
                node.lower, node.upper = map(max, zip(*node.q.values(), strict=True))

    def settle(self) -> None:
        """Backward induction on the whole tree."""
        self.back_up(sorted(self.nodes.values(), key=lambda node: node.left))
