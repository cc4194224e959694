"""The posterior of a model-based agent, updated one transition at a time in compiled code.

The `Mixture` that the agent starts from is shared by all its runs, and never changes. Each run
keeps the counts N that it has added and the components' present weights, so that its posterior is
`mixture.update(N)`. A transition changes one count and, by `log_joint`, one block's weights.

Where several outcomes of a shared row explain a transition, they share its count as `sharing`
describes. That alone is an approximation. A transition that they all explain says nothing.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.sharing import reshared
from grl_ppl.arrays import (
    STATIC,
    Array,
    ByBlock,
    ByEdge,
    ByPair,
    ByParameter,
    ByReward,
    ByRow,
    Index,
    Key,
)
from grl_ppl.beliefs.belief import Belief
from grl_ppl.mdp.bellman import Model
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.mdp.step import Step
from grl_ppl.mdp.undiscounted import strictly_discounted
from grl_ppl.model.knowledge import SILENT
from grl_ppl.model.priors.families import Tally
from grl_ppl.model.priors.gammas import Regime, dirichlets, regime
from grl_ppl.model.priors.mixture import Mixture, log_joint
from grl_ppl.model.priors.rewards import Rewards


class Statistics(NamedTuple):
    """The sufficient statistics of one run's observations."""

    counts: ByParameter
    """The counts N."""
    totals: ByRow
    """The sum of each row's counts."""
    log_weight: ByBlock
    """(K, B) the posterior log weights of the components."""
    rewards: Tally | None = None
    shares: Array | None = None
    """(G, n) the part of the last n `counts` that each set's ambiguous transitions make up."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Tracker:
    """The prior of a run, with pure functions that update and read its `Statistics`."""

    mdp: Layout
    mixture: Mixture
    totals: ByRow
    """(K, rows) the sum of each row's concentrations."""
    pair_row: ByPair
    """Each pair's row, or KNOWN."""
    width: int = field(metadata=STATIC)
    """The most edges that a pair has."""
    ways: int = field(metadata=STATIC)
    """The most edges that explain one transition."""
    regime: Regime = field(metadata=STATIC)
    rewards: Rewards | None = None
    """The belief about unknown rewards. `mdp` holds only their prior mean."""
    set_of_edge: ByEdge | None = None
    sets: Array | None = None
    """(G, n) the problem's ambiguous sets, over the shared rows' outcomes, if it has any."""

    @classmethod
    def of(cls, belief: Belief) -> Self:
        """Start from `belief`."""
        problem, mdp, mixture = (
            belief.problem,
            strictly_discounted(belief.problem.mdp),
            belief.mixture,
        )
        if not len(problem.prior):  # JAX cannot index an empty array, even behind a mask.
            mixture = Mixture.single(Groups.of([0]), np.ones(1))
        pair_row = np.full(mdp.shape, KNOWN)
        edge_row = np.where(mdp.parameter == KNOWN, KNOWN, mixture.rows.index[mdp.parameter])
        pair_row[mdp.state, mdp.action] = edge_row
        ways = int(problem.find_edges(mdp.state, mdp.action, mdp.next_state)[1].max())
        rows, alpha = mixture.rows, mixture.concentration
        tracker = cls(
            mdp, mixture, rows.sum(alpha), pair_row, mdp.widest, ways, regime(rows, alpha)
        )
        if problem.ambiguity:
            sets, set_of_edge = problem.ambiguity
            shared = sets[:, problem.first_shared :] if len(sets) else None
            tracker = replace(tracker, set_of_edge=set_of_edge, sets=shared)
        return replace(tracker, rewards=belief.rewards)

    @property
    def single(self) -> bool:
        """Whether the belief is one product of Dirichlets."""
        return len(self.totals) == 1

    def start(self) -> Statistics:
        """Nothing seen yet."""
        counts, totals = (jnp.zeros(a.shape[1]) for a in (self.mixture.concentration, self.totals))
        rewards = Tally(*jnp.zeros((3, self.pair_row.size))) if self.rewards else None
        shares = None if self.sets is None else jnp.zeros(self.sets.shape)
        return Statistics(counts, totals, jnp.asarray(self.mixture.log_weight), rewards, shares)

    def posterior(self, seen: Statistics) -> Mixture:
        """The belief about θ."""
        alpha = self.mixture.concentration + seen.counts
        return replace(self.mixture, concentration=alpha, log_weight=seen.log_weight)

    def log_joint(self, seen: Statistics, row: Index, entries: Array) -> Array:
        """(..., K, n) the posterior's `log_joint` for some `entries` (n,) of θ in one row."""
        alpha = self.mixture.concentration[:, entries] + seen.counts[..., None, entries]
        total = self.totals[:, row] + seen.totals[..., row, None]
        return log_joint(seen.log_weight[..., self.mixture.blocks.index[row]], alpha, total)

    def _edge(self, state: Index, action: Index, next_state: Index) -> Index:
        """The first edge that explains a transition."""
        mdp, pair = self.mdp, state * self.mdp.shape[1] + action
        first, end = mdp.first_edge[pair], mdp.first_edge[pair + 1]
        if mdp.full:
            return first + next_state
        edges = first + jnp.arange(self.width)
        return first + ((edges < end) & (mdp.next_state[edges] < next_state)).sum()

    def after(self, seen: Statistics, step: Step) -> Statistics:
        """The statistics after a transition and its reward."""
        seen = self.observe(seen, step.state, step.action, step.next_state)
        if not (self.rewards and seen.rewards):
            return seen
        known = self.rewards.known[self._edge(step.state, step.action, step.next_state)]
        pair = step.state * self.mdp.shape[1] + step.action
        return seen._replace(rewards=seen.rewards.with_reward(pair, step.reward - known))

    def observe(
        self, seen: Statistics, state: Index, action: Index, next_state: Index
    ) -> Statistics:
        """After one transition, in time that does not depend on the number of states."""
        mdp, row = self.mdp, self.pair_row[state, action]
        pair = state * mdp.shape[1] + action
        edge = self._edge(state, action, next_state) + jnp.arange(self.ways)
        parameter, unknown = mdp.parameter[edge], row != KNOWN
        if self.set_of_edge is not None:
            unknown &= self.set_of_edge[edge[0]] != SILENT
        share, log_weight = jnp.ones(1), seen.log_weight
        if self.ways > 1 or not self.single:
            explains = (edge < mdp.first_edge[pair + 1]) & (mdp.next_state[edge] == next_state)
            joint = jnp.where(explains, self.log_joint(seen, row, parameter), -jnp.inf)
            joint = jax.nn.log_softmax(joint, axis=(0, 1))
            share, block = jnp.exp(joint).sum(0), self.mixture.blocks.index[row]
            weights = jnp.where(unknown, jax.nn.logsumexp(joint, 1), log_weight[:, block])
            log_weight = log_weight.at[:, block].set(weights)
        counts = seen.counts.at[parameter].add(jnp.where(unknown, share, 0))
        after = seen._replace(
            counts=counts, totals=seen.totals.at[row].add(unknown), log_weight=log_weight
        )
        if self.sets is None or self.set_of_edge is None or seen.shares is None:
            return after
        added, ambiguous = (counts - seen.counts)[-self.sets.shape[1] :], self.set_of_edge[edge[0]]
        after = after._replace(shares=seen.shares.at[ambiguous].add((ambiguous >= 0) * added))
        weight = self.mixture.per_parameter(jnp.exp(log_weight))
        return self._reshared(after, (weight * self.mixture.concentration).sum(0))

    def _reshared(self, seen: Statistics, alpha: ByParameter, key: Key | None = None) -> Statistics:
        """Share the ambiguous transitions out again, under the concentrations `alpha`."""
        assert seen.shares is not None
        at = slice(-seen.shares.shape[1], None)
        clear = (seen.counts[at] - seen.shares.sum(0)).round()
        shares = reshared(self.sets, seen.shares, alpha[at] + clear, key)
        return seen._replace(counts=seen.counts.at[at].set(clear + shares.sum(0)), shares=shares)

    def components(self, seen: Statistics) -> tuple[ByParameter, ByRow, ByRow]:
        """α (K, D), and each row's total and weight (K, rows)."""
        weight = self.mixture.blocks.spread(jnp.exp(seen.log_weight))
        return self.posterior(seen).concentration, self.totals + seen.totals, weight

    def by_pair(self, by_row: ByRow, known: float) -> ByPair:
        """Each pair gets its row's value, or `known` if it has no unknown row."""
        return jnp.where(self.pair_row == KNOWN, known, by_row[self.pair_row])

    def mean(self, seen: Statistics, added: Array = 0) -> ByParameter:
        """E[θ]; or what is left of it once each row has `added` more counts elsewhere."""
        alpha, totals, weight = self.components(seen)
        return (alpha * self.mixture.rows.spread(weight / (totals + added))).sum(0)

    def draw(self, seen: Statistics, key: Key) -> ByParameter:
        """A draw of θ."""
        mixture, alpha = self.mixture, self.mixture.concentration[0]
        if not self.single:
            key, other = jax.random.split(key)
            component = mixture.per_parameter(jax.random.categorical(other, seen.log_weight, 0))
            alpha = jnp.take_along_axis(mixture.concentration, component[None], 0)[0]
        if self.sets is not None:
            key, other = jax.random.split(key)
            seen = self._reshared(seen, alpha, other)
        return dirichlets(key, mixture.rows, alpha + seen.counts, self.regime)

    def mean_world(self, seen: Statistics) -> tuple[ByParameter, ByReward | None]:
        """E[θ], and E[ρ] if rewards are unknown."""
        return self.mean(seen), self.rewards and self.rewards.update(seen.rewards).mean

    def draw_world(self, seen: Statistics, key: Key) -> tuple[ByParameter, ByReward | None]:
        """A draw of θ, and of ρ if rewards are unknown."""
        if self.rewards is None:
            return self.draw(seen, key), None
        key, other = jax.random.split(key)
        return self.draw(seen, key), self.rewards.update(seen.rewards).sample(other)

    def layout(self, rho: ByReward | None) -> Layout:
        """The layout with the rewards of one ρ."""
        return self.mdp if self.rewards is None else self.rewards.added_to(self.mdp, rho)

    def model(self, theta: ByParameter, rho: ByReward | None = None) -> Model:
        """The MDP of one θ and, if rewards are unknown, one ρ."""
        probability = self.mdp.probabilities(theta)
        return Model(probability, self.layout(rho).rewards(probability))
