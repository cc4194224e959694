"""Posterior draws of the MDP, as a fixed set of scenarios in which to evaluate policies.

A policy's *return* in a scenario is its expected discounted reward from the start: the sum over
states of its discounted visits times its reward there. At discount 1 a policy may be *endless*, or
improper: it can collect rewards or costs for ever, and so has no return.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from grl_ppl.arrays import Bools, ByEdge, ByPair, ByState, Floats, Ints
from grl_ppl.mdp.batches import NUMBERS_IN_A_BATCH
from grl_ppl.mdp.bellman import backup
from grl_ppl.mdp.chains import MarkovChains
from grl_ppl.mdp.undiscounted import can_reach, reachable
from grl_ppl.model.problem import Problem
from grl_ppl.parallel import in_threads
from grl_ppl.sampling.draws import Draws, pooled


def reached(problem: Problem, policy: ByPair[Floats]) -> ByState[Bools]:
    """The states that the policy can reach from the start."""
    return reachable(problem.mdp, policy > 0, problem.start > 0)


def _fates(problem: Problem, policy: ByPair[Floats]) -> tuple[ByState[Bools], ByState[Bools]]:
    """Where the policy collects nothing more, and where it collects for ever undiscounted."""
    mdp, unknown = problem.mdp, problem.unknown_rewards
    if not mdp.can_cycle:
        return mdp.ended, np.zeros(len(policy), bool)
    pays = (mdp.sum_by_pair(mdp.reward != 0) > 0) | (unknown.unknown if unknown else False)
    over = ~can_reach(mdp, policy > 0, (pays & (policy > 0)).any(1))
    return over, ~can_reach(mdp, policy > 0, over)


def endless(problem: Problem, policy: ByPair[Floats]) -> ByState[Bools]:
    """The states in which the policy has no value. That depends only on what is possible."""
    return _fates(problem, policy)[1]


def endless_from_start(problem: Problem, policy: ByPair[Floats]) -> list[str]:
    """The names of the states that the policy can reach, and in which it has no finite value."""
    trapped = endless(problem, policy) | problem.traps
    trapped = trapped & reached(problem, policy) if trapped.any() else trapped
    return [problem.states[s] for s in np.flatnonzero(trapped)]


def stopped(problem: Problem, policy: ByPair[Floats]) -> ByPair[Floats]:
    """The policy, with 0 where it collects nothing more or is endless, so that its chain ends."""
    return np.where(np.logical_or(*_fates(problem, policy))[:, None], 0, policy)


def effort(problem: Problem) -> int:
    """Roughly the numbers that are touched in evaluating a policy in one scenario."""
    states = len(problem.states)
    return len(problem.mdp.state) + problem.available.size + min(2 * states**2, 100 * states)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """n MDPs on the layout of one problem. A policy is (S, A)."""

    problem: Problem
    probability: ByEdge[Floats]
    """(n, E) of each edge; or (1, E), where the scenarios differ only in their rewards."""
    rewards: ByPair[Floats]
    """(n, S, A) the expected reward of each pair."""
    masses: Floats
    """(n,) their probabilities, up to a factor. They differ only where an outcome is rare."""
    drawn: Bools
    """(n,) whether each is a draw, and not one that stands for a rare outcome."""

    @classmethod
    def of(cls, draws: Draws, chains: slice = slice(None)) -> Self:
        """The draws of some chains, one chain after another."""
        weighted = draws.weighted
        theta, masses = pooled(weighted.worlds.theta[chains]), weighted.weights[chains]
        probability = draws.problem.mdp.probabilities(theta if theta.size else theta[:1])
        drawn = np.tile(np.arange(masses.shape[1]) < weighted.length, len(masses))
        rewards = pooled(weighted.worlds.rewards[chains])
        return cls(draws.problem, probability, rewards, masses.ravel(), drawn)

    @classmethod
    def even(cls, problem: Problem, probability: Floats, rewards: Floats) -> Self:
        """Equally likely ones."""
        return cls(
            problem, probability, rewards, np.ones(len(rewards)), np.ones(len(rewards), bool)
        )

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, some: slice | Ints | Bools) -> Self:
        probability = self.probability if self.same_transitions else self.probability[some]
        arrays = self.rewards[some], self.masses[some], self.drawn[some]
        return type(self)(self.problem, probability, *arrays)

    @property
    def same_transitions(self) -> bool:
        """Whether the scenarios differ only in their rewards."""
        return len(self.probability) == 1

    def mean(self) -> Self:
        """The one scenario whose transitions and rewards are the means of these."""
        shares = self.masses / self.masses.sum()
        probability = self.probability[0] if self.same_transitions else shares @ self.probability
        return self.even(
            self.problem, probability[None], np.tensordot(shares, self.rewards, 1)[None]
        )

    def in_parts[T](self, work: Callable[[Self, Ints], T], among: Ints | None = None) -> list[T]:
        """`work(scenarios, their positions)` for a few scenarios at a time, on all the cores."""
        among = np.arange(len(self)) if among is None else among
        size = (
            len(self)
            if self.same_transitions
            else 4 * NUMBERS_IN_A_BATCH // effort(self.problem) + 1
        )
        parts = np.split(among, range(size, len(among), size))
        return in_threads(lambda at: work(self[at], at), parts)

    def returns_and_visits(self, policy: ByPair[Floats]) -> tuple[Floats, ByState[Floats]]:
        """The return (n,) of a policy in each scenario, and its discounted visits (n, S)."""
        policy, start = stopped(self.problem, policy), self.problem.start

        def work(part: Scenarios, _: Ints) -> tuple[Floats, ByState[Floats]]:
            chains = MarkovChains(self.problem.mdp, part.probability, policy)
            reward = np.einsum("nsa,sa->ns", part.rewards, policy)
            visits = chains.solve(start, visits=True)
            returns = (visits * reward).sum(1)
            for chain in chains.lost_digits(visits):
                for i in range(len(part)) if part.same_transitions else [chain]:
                    returns[i] = start @ chains.careful_values(chain, reward[i])
            return returns, np.broadcast_to(np.maximum(visits, 0), reward.shape)

        returns, visits = zip(*self.in_parts(work), strict=True)
        return np.concatenate(returns), np.concatenate(visits)

    def returns(self, policy: ByPair[Floats]) -> Floats:
        """The return (n,) of a policy in each scenario."""
        return self.returns_and_visits(policy)[0]

    def values(self, policy: ByPair[Floats]) -> ByState[Floats]:
        """(n, S) V^π, in a few scenarios with transitions of their own."""
        policy = stopped(self.problem, policy)
        reward = np.einsum("nsa,sa->ns", self.rewards, policy)
        return MarkovChains(self.problem.mdp, self.probability, policy).solve(reward)

    def q(self, value: ByState) -> ByPair[Floats]:
        """(n, S, A) one step in each scenario, and then `value`, which may differ by scenario."""
        return np.asarray(backup(self.problem.mdp, self.probability, self.rewards, value))
