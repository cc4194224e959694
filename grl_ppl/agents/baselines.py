"""Two agents that learn nothing: one knows the world, and the other does not care."""

from dataclasses import dataclass, replace
from typing import Self

import jax

from grl_ppl.agents.briefing import Briefing
from grl_ppl.agents.interface import Algorithm, Moment, greedy_policy, pick
from grl_ppl.agents.tracker import hurried
from grl_ppl.arrays import Array
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import search
from grl_ppl.mdp.layout import Layout
from grl_ppl.model.priors.rewards import Rewards


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Fixed(Algorithm):
    """Its memory is a policy (S, A)."""

    mdp: Layout

    @property
    def lockstep(self) -> bool:
        """It has no branches."""
        return True

    def start(self, key: Array) -> Array:
        """Any available action."""
        return self.mdp.available * 1.0

    def act(self, memory: Array, moment: Moment) -> tuple[Array, Array]:
        """Follow the policy."""
        return pick(memory[moment.state], moment.uniform), memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Optimal(Fixed):
    """The yardstick for regret."""

    theta: Array | None
    rewards: Rewards | None
    rho: Array | None

    def told(self, theta: Array, rho: Array | None = None) -> Self:
        """It looks."""
        return replace(self, theta=theta, rho=rho)

    def start(self, key: Array) -> Array:
        """The actions that are best at the problem's discount."""
        if self.theta is None or (self.rewards and self.rho is None):
            raise InputError("optimal: the problem has no truth for this agent to know. Add one.")
        mdp = self.rewards.paying(self.mdp, self.rho) if self.rewards else self.mdp
        return greedy_policy(search(mdp, self.theta).q, self.mdp.available)


def optimal(briefing: Briefing) -> Algorithm:
    """The optimal policy of the true world."""
    problem = briefing.problem
    theta = problem.truth if len(problem.prior) else problem.prior
    return Optimal(hurried(problem.mdp), theta, problem.unknown_rewards, problem.true_rewards)


def random(briefing: Briefing) -> Algorithm:
    """Every available action is equally likely."""
    return Fixed(briefing.problem.mdp)
