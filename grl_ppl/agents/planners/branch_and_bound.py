"""Branch and bound on hyper-states (Paquet, Tobin and Chaib-draa 2005; Dimitrakakis 2008).

Each round follows the actions with the largest upper bounds to a leaf, expands it exactly, and
backs both bounds up. So an action whose upper bound is below another's lower bound is not searched
again. It ends when the root's bounds meet, and acts on the lower ones.
"""

import numpy as np

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.planners.bounds import certain, sampled, seconds_to_induce
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, require_fit
from grl_ppl.agents.planners.forward_search import expanded_nodes
from grl_ppl.agents.planners.host import HostSearcher
from grl_ppl.agents.planners.online import Heuristic
from grl_ppl.agents.planners.tree import NUMBERS_A_BRANCH, Task, Tree, branching, seconds_to_expand
from grl_ppl.options import Count, CountOrZero, Positive


def narrow(tree: Tree, expansions: int) -> Tree:
    """The root is expanded even if its value is known, since its actions need scores."""
    while expansions and (tree.root.gap > 0 or not tree.root.branches):
        path = [tree.root]
        while path[-1].branches and path[-1].gap > 0:
            path.append(path[-1].most_promising())
        if not (leaf := path[-1]).branches and (leaf.gap > 0 or leaf is tree.root):
            expansions -= 1
            for action in tree.actions(leaf):
                tree.expand(leaf, action)
        tree.back_up(reversed(path))
    tree.settle()
    return tree


def grow(task: Task, expansions: int, samples: int, depth: int) -> Tree:
    """Search under bounds from `samples` models or, with none, under the certain ones."""
    if samples:
        draws = task.dynamics.mixture.log_draws(np.random.default_rng(task.seed), samples)
        bounds = sampled(task.dynamics, task.leaf, depth, draws)
    else:
        bounds = certain(task.dynamics.mdp, task.leaf, depth)
    return narrow(Tree(task, depth, bounds), expansions)


def branch_and_bound(
    context: Context,
    *,
    expansions: Count = 20,
    samples: CountOrZero = 64,
    depth: Count = 10,
    leaf: Heuristic = "mean",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """`samples` models estimate the bounds."""
    mdp = context.problem.mdp
    (states, actions), branches = mdp.shape, branching(mdp)
    nodes = min(expansions, expanded_nodes(context.problem, depth))
    weighing = branches * (1.5e-5 + 2e-8 * samples) + 3e-7 * branches * min(depth, nodes)
    seconds = nodes * (seconds_to_expand(actions, branches) + weighing)
    seconds += seconds_to_induce(mdp, 5 * depth + 10, samples // 2 + 1)
    numbers = nodes * branches * NUMBERS_A_BRANCH
    numbers += (samples + 2) * (4 * depth * states + 6 * len(mdp.state))
    budget = {"expansions": expansions, "samples": samples, "depth": depth}
    require_fit("branch_and_bound: each step", budget, (seconds, numbers), most_seconds)
    return HostSearcher(context.planning_tracker, leaf, grow, budget, "lower")
