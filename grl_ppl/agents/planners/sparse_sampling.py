"""Bayesian sparse sampling (Wang, Lizotte, Bowling and Schuurmans 2005).

The tree grows by descents from the root. At each node a model is drawn from that node's belief, and
its optimal action is followed to a successor drawn from the predictive distribution. A descent ends
at a new node, which is valued by its own mean model, or at the depth limit.

An action that no model prefers is never tried, however much it would teach. So the value tends to
the Bayes-optimal one on bandits, and need not elsewhere.
"""

from itertools import islice

import numpy as np

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.planners.bounds import seconds_to_induce
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, require_fit
from grl_ppl.agents.planners.host import HostSearcher
from grl_ppl.agents.planners.hyperstates import HyperState
from grl_ppl.agents.planners.online import Heuristic
from grl_ppl.agents.planners.tree import NUMBERS_A_BRANCH, Task, Tree
from grl_ppl.arrays import ByParameter, Floats
from grl_ppl.mdp.bellman import backward_induction
from grl_ppl.options import Count, Positive


def grow(task: Task, descents: int, depth: int) -> Tree:
    """The weights of its branches count the descents."""
    dynamics, mdp, rng = task.dynamics, task.dynamics.mdp, np.random.default_rng(task.seed)

    def q(theta: ByParameter[Floats], state: int, left: int) -> Floats:
        *_, last = islice(backward_induction(mdp, mdp.probabilities(theta), task.leaf), left)
        return np.asarray(np.where(mdp.available[state], last[state], -np.inf))

    def by_mean_model(at: HyperState, left: int) -> tuple[float, float]:
        value = float(task.leaf[at.state])
        if left and dynamics.actions[at.state]:
            value = float(q(dynamics.mean_model(at), at.state, left).max())
        return value, value

    tree = Tree(task, depth, by_mean_model)
    for _ in range(descents):
        node, size = tree.root, len(tree.nodes)
        while tree.actions(node) and len(tree.nodes) == size:
            theta = np.exp(dynamics.belief(node.at, rng).log_draws(rng, 1)[0])
            offers = q(theta, node.at.state, node.left)
            best = np.flatnonzero(offers >= offers.max() - 1e-12 * abs(offers.max()))
            (node,) = tree.draw(node, tree.rng.choice(best.tolist()))
    tree.settle()
    return tree


def sparse_sampling(
    context: Context,
    *,
    descents: Count = 50,
    depth: Count = 3,
    leaf: Heuristic = "mean",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """Each descent adds at most one node."""
    mdp, reached = context.problem.mdp, min(depth, descents)
    visit = 6e-5 + 5e-8 * len(context.problem.prior) + seconds_to_induce(mdp, depth - reached / 2)
    seconds = descents * (reached + 1) * visit
    numbers = descents * (NUMBERS_A_BRANCH + 10 * mdp.widest) + depth * mdp.available.size
    budget = {"descents": descents, "depth": depth}
    require_fit("sparse_sampling: each step", budget, (seconds, numbers), most_seconds)
    return HostSearcher(context.planning_tracker, leaf, grow, budget)
