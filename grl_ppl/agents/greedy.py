"""Act as if the posterior mean were the truth. It never explores on purpose."""

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.agents.replanning import Replanner
from grl_ppl.agents.tracker import Statistics
from grl_ppl.arrays import ByPair, Key
from grl_ppl.mdp.bellman import Optimum, solve
from grl_ppl.options import Count


class Greedy(Replanner):
    """Certainty equivalence. A subclass may add an exploration bonus to the rewards."""

    def bonus(self, seen: Statistics) -> ByPair | int:
        """What is added to the expected rewards."""
        return 0

    def plan(self, seen: Statistics, kept: Optimum, key: Key) -> tuple[ByPair, Optimum]:
        """Solve the mean model."""
        model = self.tracker.model(*self.tracker.mean_world(seen))
        model = model._replace(rewards=model.rewards + self.bonus(seen))
        solved = solve(self.tracker.mdp, model, kept)
        return solved.q, solved


def greedy(context: Context, *, period: Count = 1) -> Algorithm:
    """Solve the mean model every `period` steps."""
    return Greedy(context.tracker, period)
