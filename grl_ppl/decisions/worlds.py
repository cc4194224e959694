"""Draws from a posterior as worlds in which to try a policy.

A policy's *return* in a world is its expected discounted reward from the start: the sum over states
of its visits times its reward there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from grl_ppl.arrays import Array, Bools, Floats, Ints
from grl_ppl.decisions.chains import Chains
from grl_ppl.mdp.batches import NUMBERS_IN_A_BATCH
from grl_ppl.model.problem import Problem
from grl_ppl.parallel import in_threads
from grl_ppl.sampling.draws import Draws, pooled


def _spread(problem: Problem, policy: Floats, sources: Bools, *, backward: bool = False) -> Bools:
    """(S,) the states that the policy can reach from `sources`, or reach `sources` from."""
    mdp = problem.mdp
    used = policy.ravel()[mdp.pair] > 0
    ends = (mdp.state[used], mdp.next_state[used])[:: -1 if backward else 1]
    graph = sparse.csr_array((np.ones(used.sum()), ends), (len(policy),) * 2)
    steps = csgraph.dijkstra(graph, indices=np.flatnonzero(sources), min_only=True)
    return np.asarray(np.isfinite(steps))


def reached(problem: Problem, policy: Floats) -> Bools:
    """(S,) the states that the policy can reach from the start."""
    return _spread(problem, policy, problem.start > 0)


def _fates(problem: Problem, policy: Floats) -> tuple[Bools, Bools]:
    """(S,) where the policy collects nothing more, and where it collects for ever undiscounted."""
    mdp, unknown = problem.mdp, problem.unknown_rewards
    if not mdp.can_cycle:
        return mdp.ended, np.zeros(len(policy), bool)
    pays = (mdp.sum_by_pair(mdp.reward != 0) > 0) | (unknown.unknown if unknown else False)
    over = ~_spread(problem, policy, (pays & (policy > 0)).any(1), backward=True)
    return over, ~_spread(problem, policy, over, backward=True)


def endless(problem: Problem, policy: Floats) -> Bools:
    """(S,) the states in which the policy has no value. That depends only on what is possible."""
    return _fates(problem, policy)[1]


def endless_from_start(problem: Problem, policy: Floats) -> list[str]:
    """The names of those that it can reach, and of the traps that it can."""
    trapped = endless(problem, policy) | problem.traps
    trapped = trapped & reached(problem, policy) if trapped.any() else trapped
    return [problem.states[s] for s in np.flatnonzero(trapped)]


def acting(problem: Problem, policy: Floats) -> Floats:
    """The policy, with 0 in the states where it is over or endless, so that its chain ends."""
    return np.where(np.logical_or(*_fates(problem, policy))[:, None], 0, policy)


def effort(problem: Problem) -> int:
    """Roughly the numbers that are touched in trying a policy in one world."""
    states = len(problem.states)
    return len(problem.mdp.state) + problem.available.size + min(2 * states**2, 100 * states)


@dataclass(frozen=True, eq=False)
class Worlds:
    """n worlds of one problem. A policy is (S, A)."""

    problem: Problem
    probability: Floats
    """(n, E) of each edge; or (1, E), where the worlds differ only in their rewards."""
    rewards: Floats
    """(n, S, A) the expected reward of each pair."""

    @classmethod
    def of(cls, draws: Draws, chains: slice = slice(None)) -> Self:
        """The draws of some chains, one chain after another."""
        theta = pooled(draws.theta[chains])
        probability = draws.problem.mdp.probabilities(theta if theta.size else theta[:1])
        return cls(draws.problem, probability, pooled(draws.rewards[chains]))

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, some: slice | Ints) -> Self:
        probability = self.probability if self.share_moves else self.probability[some]
        return replace(self, probability=probability, rewards=self.rewards[some])

    @property
    def share_moves(self) -> bool:
        """Whether one chain serves all the worlds."""
        return len(self.probability) == 1

    def mean(self) -> Self:
        """The one world whose transitions and rewards are the means of these."""
        return replace(
            self, probability=self.probability.mean(0)[None], rewards=self.rewards.mean(0)[None]
        )

    def in_parts[T](self, work: Callable[[Self, Ints], T], among: Ints | None = None) -> list[T]:
        """`work(worlds, their positions)` for a few worlds at a time, on all the cores."""
        among = np.arange(len(self)) if among is None else among
        size = len(self) if self.share_moves else 4 * NUMBERS_IN_A_BATCH // effort(self.problem) + 1
        parts = np.split(among, range(size, len(among), size))
        return in_threads(lambda at: work(self[at], at), parts)

    def follow(self, policy: Floats) -> tuple[Floats, Floats]:
        """The return (n,) of a policy in each world, and its visits (n, S)."""
        policy, start = acting(self.problem, policy), self.problem.start

        def work(part: Worlds, _: Ints) -> tuple[Floats, Floats]:
            chains = Chains(self.problem.mdp, part.probability, policy)
            reward = np.einsum("nsa,sa->ns", part.rewards, policy)
            visits = chains.solve(start, visits=True)
            returns = (visits * reward).sum(1)
            for chain in chains.lost_digits(visits):
                for world in range(len(part)) if part.share_moves else [chain]:
                    returns[world] = start @ chains.careful_values(chain, reward[world])
            return returns, np.broadcast_to(np.maximum(visits, 0), reward.shape)

        returns, visits = zip(*self.in_parts(work), strict=True)
        return np.concatenate(returns), np.concatenate(visits)

    def returns(self, policy: Floats) -> Floats:
        """(n,)."""
        return self.follow(policy)[0]

    def values(self, policy: Floats) -> Floats:
        """(n, S) V^π, of a few worlds with transitions of their own."""
        policy = acting(self.problem, policy)
        reward = np.einsum("nsa,sa->ns", self.rewards, policy)
        return Chains(self.problem.mdp, self.probability, policy).solve(reward)

    def q(self, value: Array) -> Floats:
        """(n, S, A) one step in each world, and then `value`, which is (S,) or (n, S)."""
        mdp = self.problem.mdp
        onward = np.zeros((len(self.probability), *mdp.shape))
        weighted = self.probability * value[..., mdp.next_state]
        firsts = mdp.first_edge[:-1][mdp.possible.ravel()]
        onward[:, mdp.possible] = np.add.reduceat(weighted, firsts, axis=1)
        return np.asarray(self.rewards + mdp.discount * onward)
