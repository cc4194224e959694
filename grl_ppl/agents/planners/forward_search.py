"""Forward search: backward induction on every hyper-state within d steps. It is exact.

    V_d(h) = max_a Σ_h' P(h' | h, a) · [R + γ V_d-1(h')]

V_0 is the leaf value. Each hyper-state is visited once for each depth, however it was reached.
"""

from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, cut_off, require_fit
from grl_ppl.agents.planners.host import HostSearcher
from grl_ppl.agents.planners.online import Heuristic
from grl_ppl.agents.planners.tree import NUMBERS_A_BRANCH, Task, Tree, branching, seconds_to_expand
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.model.knowledge import SILENT
from grl_ppl.model.problem import Problem
from grl_ppl.options import Count, Positive

DEFAULT_BRANCHES = 2000
MOST_LEVELS = 500
"""Levels whose sizes are estimated one by one. Deeper ones count as the last does."""


def grow(task: Task, depth: int) -> Tree:
    """Expand every hyper-state within `depth` steps, and solve by backward induction."""
    tree = Tree(task, depth)
    waiting = [tree.root]
    while waiting:
        if not (node := waiting.pop()).branches:
            for action in tree.actions(node):
                waiting += tree.expand(node, action)
    tree.settle()
    return tree


def level_sizes(problem: Problem) -> Iterator[float]:
    """At most how many hyper-states lie 0, 1, 2 … steps from any one.

    There are no more than paths, and no more than states times multisets of observations.
    """
    mdp, states = problem.mdp, len(problem.states)
    paths, multisets = np.ones(states), 1.0
    kinds = len(problem.prior) + (mdp.parameter == KNOWN).any()
    if ambiguity := problem.ambiguity:  # A set of outcomes, or a whole row, is one more kind.
        silent = mdp.parameter[ambiguity.set_of_edge == SILENT]
        kinds += len(ambiguity.sets) + len(set(problem.rows.index[silent]))
    for steps in range(MOST_LEVELS):
        yield min(float(paths.max()), states * multisets)
        paths = np.minimum(np.bincount(mdp.state, paths[mdp.next_state], states), 1e100)
        multisets *= float(kinds + steps) / (steps + 1)


def expanded_nodes(problem: Problem, depth: int) -> float:
    """An upper bound on the nodes that a whole tree of this depth expands."""
    sizes = list(islice(level_sizes(problem), depth))
    return sum(sizes) + sizes[-1] * (depth - len(sizes))


def require_room(work: str, problem: Problem, depth: int, most_seconds: float) -> None:
    """Refuse a whole tree that would not fit."""
    nodes, branches = expanded_nodes(problem, depth), branching(problem.mdp)
    seconds = nodes * seconds_to_expand(problem.mdp.shape[1], branches)
    numbers = nodes * branches * NUMBERS_A_BRANCH
    require_fit(work, {"depth": depth}, (seconds, numbers), most_seconds, "use bamcp")


def forward_search(
    context: Context,
    *,
    depth: Count | None = None,
    leaf: Heuristic = "mean",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """By default, as deep as 2,000 branches allow."""
    problem = context.problem
    if depth is None:
        totals = accumulate(islice(level_sizes(problem), cut_off(context)))
        most = DEFAULT_BRANCHES / branching(problem.mdp)
        depth = max(sum(nodes <= most for nodes in totals), 1)
    require_room("forward_search: each step", problem, depth, most_seconds)
    return HostSearcher(context.planning_tracker, leaf, grow, {"depth": depth})
