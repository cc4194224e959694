"""Two agents that learn nothing: one knows the true MDP, and the other acts at random."""

from dataclasses import replace
from typing import Self

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, greedy_policy, pick
from grl_ppl.arrays import ByPair, ByParameter, ByReward, Index, Key
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import search
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.undiscounted import strictly_discounted
from grl_ppl.model.priors.rewards import Rewards


class Fixed(Algorithm):
    """Its memory is a policy (S, A)."""

    mdp: Layout

    lockstep = True

    def start(self, key: Key) -> ByPair:
        """Any available action."""
        return self.mdp.available * 1.0

    def act(self, memory: ByPair, epoch: Epoch) -> tuple[Index, ByPair]:
        """Follow the policy."""
        return pick(memory[epoch.state], epoch.uniform), memory


class Optimal(Fixed):
    """The policy against which regret is measured."""

    theta: ByParameter | None
    rewards: Rewards | None
    rho: ByReward | None

    def with_truth(self, theta: ByParameter, rho: ByReward | None = None) -> Self:
        """The oracle for that world."""
        return replace(self, theta=theta, rho=rho)

    def start(self, key: Key) -> ByPair:
        """The actions that are best at the problem's discount."""
        if self.theta is None or (self.rewards and self.rho is None):
            raise InputError("optimal: the problem has no truth for this agent to know. Add one.")
        mdp = self.rewards.added_to(self.mdp, self.rho) if self.rewards else self.mdp
        return greedy_policy(search(mdp, self.theta).q, self.mdp.available)


def optimal(context: Context) -> Algorithm:
    """The optimal policy of the true world."""
    problem = context.problem
    theta = problem.truth if len(problem.prior) else problem.prior
    return Optimal(
        strictly_discounted(problem.mdp), theta, problem.unknown_rewards, problem.true_rewards
    )


def random(context: Context) -> Algorithm:
    """Every available action is equally likely."""
    return Fixed(context.problem.mdp)
