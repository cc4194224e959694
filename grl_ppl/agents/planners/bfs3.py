"""BFS3 (Asmuth and Littman 2011): forward search sparse sampling on hyper-states.

Expanding a node draws C successors of each action. A rollout takes the action with the largest
upper bound U, then the child with the largest count · (U - L), and backs both bounds up. The root's
actions are scored by the mean of R + γ U over their C successors, after N rollouts from each.
"""

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.planners.bounds import certain, seconds_to_induce
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, require_fit
from grl_ppl.agents.planners.forward_search import expanded_nodes
from grl_ppl.agents.planners.host import HostSearcher
from grl_ppl.agents.planners.online import Heuristic
from grl_ppl.agents.planners.tree import NUMBERS_A_BRANCH, Node, Task, Tree, seconds_to_expand
from grl_ppl.options import Count, Positive


def expand(tree: Tree, node: Node, width: int) -> None:
    """In a random order, so that ties do not always go to the first action."""
    actions = tree.actions(node)
    for action in tree.rng.sample(actions, len(actions)):
        tree.draw(node, action, width)
    tree.back_up([node])


def rollout(tree: Tree, node: Node, width: int) -> None:
    """Descend to a node whose bounds meet, expanding on the way, and back the bounds up."""
    path = []
    while node.gap > 0:
        if not node.branches:
            expand(tree, node, width)
        path.append(node)
        node = node.most_promising()
    tree.back_up(reversed(path))


def grow(task: Task, rollouts: int, width: int, depth: int) -> Tree:
    """A successor that was drawn twice gets twice the rollouts."""
    tree = Tree(task, depth, certain(task.dynamics.mdp, task.leaf, depth))
    expand(tree, tree.root, width)
    for branches in tree.root.branches.values():
        for (_, child), count in branches.items():
            for _ in range(int(count) * rollouts):
                if child.gap <= 0:
                    break
                rollout(tree, child, width)
    tree.back_up([tree.root])
    return tree


def bfs3(
    context: Context,
    *,
    rollouts: Count = 10,
    width: Count = 20,
    depth: Count = 2,
    leaf: Heuristic = "mean",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """`rollouts` is N, and `width` is C."""
    mdp = context.problem.mdp
    (states, actions), children = mdp.shape, min(width, mdp.widest)
    tree_size = min(
        expanded_nodes(context.problem, depth), depth * (actions * children) ** min(depth - 1, 50)
    )
    nodes = min(actions * width * rollouts * depth, tree_size)
    visit = seconds_to_expand(actions, actions * children) + 3e-7 * actions * width
    seconds = 2 * nodes * visit + seconds_to_induce(mdp, 2 * depth)
    numbers = nodes * actions * children * NUMBERS_A_BRANCH + 10 * depth * states + width
    budget = {"rollouts": rollouts, "width": width, "depth": depth}
    require_fit("bfs3: each step", budget, (seconds, numbers), most_seconds)
    return HostSearcher(context.planning_tracker, leaf, grow, budget, "upper")
