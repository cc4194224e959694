"""A linear programme on sampled hyper-states (Castro and Precup 2007).

Random actions and predictive successors sample paths from the root. The values then minimise
Σ_h V(h) subject to, for each (h, a) on a path,

    V(h) ≥ Σ_h' P(h' | h, a) · [R + γ V(h')]

A successor that no path leaves is on the fringe, and is fixed at max_a Q(s, a) from Q-learning.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, require_fit
from grl_ppl.agents.planners.forward_search import expanded_nodes
from grl_ppl.agents.planners.host import HostSearcher
from grl_ppl.agents.planners.online import Heuristic
from grl_ppl.agents.planners.tree import NUMBERS_A_BRANCH, Task, Tree, seconds_to_expand
from grl_ppl.options import Count, Positive


def sample(task: Task, paths: int, depth: int) -> Tree:
    """The tree before it is solved. Every action is tried at the root."""
    tree = Tree(task, depth)
    for action in tree.actions(tree.root):
        tree.expand(tree.root, action)
    for _ in range(paths):
        node = tree.root
        while actions := tree.actions(node):
            children = tree.expand(node, action := tree.rng.choice(actions))
            (node,) = tree.rng.choices(children, list(node.branches[action].values()))
    return tree


def solve(tree: Tree) -> None:
    """Set the value of every node that is not on the fringe."""
    free = {node: i for i, node in enumerate(n for n in tree.nodes.values() if n.branches)}
    pairs = [(node, branches) for node in free for branches in node.branches.values()]
    entries, limits, discount = [], np.zeros(len(pairs)), tree.dynamics.discount
    for row, (node, branches) in enumerate(pairs):
        entries.append((-1.0, row, free[node]))
        for (reward, child), chance in branches.items():
            limits[row] -= chance * (reward + (0 if child in free else discount * child.lower))
            if child in free:
                entries.append((chance * discount, row, free[child]))
    weights, rows, columns = map(np.array, zip(*entries, strict=True))
    scale = np.abs(limits).max() or 1  # HiGHS's tolerances are absolute.
    matrix: Any = sparse.csr_array((weights, (rows, columns)), shape=(len(pairs), len(free)))
    solution = linprog(np.ones(len(free)), matrix, limits / scale, bounds=(None, None)).x
    for node, value in zip(free, np.asarray(solution) * scale, strict=True):
        node.lower = node.upper = float(value)


def grow(task: Task, paths: int, depth: int) -> Tree:
    """Sample, solve, and score the root's actions."""
    solve(tree := sample(task, paths, depth))
    tree.back_up([tree.root])
    return tree


def hmdp(
    context: Context,
    *,
    paths: Count = 30,
    depth: Count = 3,
    leaf: Heuristic = "learned",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """Sample `paths` paths of `depth` steps. `leaf` gives the values on the fringe."""
    actions, width = context.problem.mdp.shape[1], context.problem.mdp.widest
    pairs = min(actions + paths * depth, actions * expanded_nodes(context.problem, depth))
    seconds = paths * depth * (3e-6 + 1e-7 * width) + pairs * 2 * seconds_to_expand(1, width)
    numbers = pairs * width * NUMBERS_A_BRANCH
    budget = {"paths": paths, "depth": depth}
    require_fit("hmdp: each step", budget, (seconds, numbers), most_seconds)
    return HostSearcher(context.planning_tracker, leaf, grow, budget)
