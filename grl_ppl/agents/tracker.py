"""A mixture belief inside compiled code: what every model-based agent knows as it runs.

The mixture stays as it was at the start. A run keeps its own counts and the components' weights,
and one observation changes one count and one block's weights:

    c_k ← c_k · (α_kj + N_j) / Σ_j (α_kj + N_j), renormalised

Where several outcomes of a shared row explain a transition, they share its count as `sharing`
describes. That alone is an approximation. A transition that they all explain says nothing.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.sharing import reshared
from grl_ppl.arrays import STATIC, Array
from grl_ppl.beliefs.belief import Belief
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.mdp.step import Step
from grl_ppl.model.knowledge import SILENT
from grl_ppl.model.priors.families import Tally
from grl_ppl.model.priors.gammas import Regime, dirichlets, regime
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.rewards import Rewards


class Seen(NamedTuple):
    """What a run has added to the belief."""

    counts: Array
    """(D,)"""
    totals: Array
    """(rows,)"""
    log_weight: Array
    """(K, B)"""
    rewards: Tally | None = None
    shares: Array | None = None
    """(G, n) the part of the last n `counts` that each set's ambiguous transitions make up."""


class Model(NamedTuple):
    """One MDP on the problem's layout."""

    probability: Array
    """(E,)"""
    rewards: Array
    """(S, A)"""


def window(mdp: Layout, width: int, state: Array, action: Array) -> tuple[Array, Array]:
    """(width,) a pair's edges, with the last one repeated to fill it, and which are not repeats."""
    pair = state * mdp.shape[1] + action
    edge, end = mdp.first_edge[pair] + jnp.arange(width), mdp.first_edge[pair + 1]
    return jnp.minimum(edge, end - 1), edge < end


def hurried(mdp: Layout, discount: float = 1 - 1e-7) -> Layout:
    """With a discount where there is none and a policy can cycle, since dawdling would then tie."""
    return replace(mdp, discount=np.float64(discount)) if mdp.can_cycle else mdp


def widest(mdp: Layout) -> int:
    """The most edges that any pair has."""
    return int(np.diff(mdp.first_edge).max())


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Tracker:
    """The fixed part of a running belief."""

    mdp: Layout
    mixture: Mixture
    totals: Array
    """(K, rows) the sum of each row's concentrations."""
    pair_row: Array
    """(S, A) each pair's row, or KNOWN."""
    width: int = field(metadata=STATIC)
    ways: int = field(metadata=STATIC)
    """The most edges that explain one transition."""
    regime: Regime = field(metadata=STATIC)
    rewards: Rewards | None = None
    """The belief about unknown rewards. `mdp` pays only their prior mean."""
    set_of_edge: Array | None = None
    sets: Array | None = None
    """(G, n) the problem's ambiguous sets, over the shared rows' outcomes, if it has any."""

    @classmethod
    def of(cls, belief: Belief) -> Self:
        """Start from `belief`."""
        problem, mdp, mixture = belief.problem, hurried(belief.problem.mdp), belief.mixture
        if not len(problem.prior):  # JAX cannot index an empty array, even behind a mask.
            mixture = Mixture.single(Groups.of([0]), np.ones(1))
        pair_row = np.full(mdp.shape, KNOWN)
        edge_row = np.where(mdp.parameter == KNOWN, KNOWN, mixture.rows.index[mdp.parameter])
        pair_row[mdp.state, mdp.action] = edge_row
        ways = int(problem.find_edges(mdp.state, mdp.action, mdp.next_state)[1].max())
        rows, alpha = mixture.rows, mixture.concentration
        tracker = cls(
            mdp,
            mixture,
            rows.sum(alpha),
            pair_row,
            widest(mdp),
            ways,
            regime(rows, alpha),
            belief.rewards,
        )
        if problem.ambiguity is None:
            return tracker
        sets, set_of_edge = problem.ambiguity
        return replace(
            tracker,
            set_of_edge=set_of_edge,
            sets=sets[:, problem.first_shared :] if len(sets) else None,
        )

    @property
    def single(self) -> bool:
        """Whether the belief is one product of Dirichlets."""
        return len(self.totals) == 1

    def start(self) -> Seen:
        """Nothing seen yet."""
        counts, totals = (jnp.zeros(a.shape[1]) for a in (self.mixture.concentration, self.totals))
        rewards = Tally(*jnp.zeros((3, self.pair_row.size))) if self.rewards else None
        shares = None if self.sets is None else jnp.zeros(self.sets.shape)
        return Seen(counts, totals, jnp.asarray(self.mixture.log_weight), rewards, shares)

    def _log_joint(self, seen: Seen, row: Array, parameter: Array) -> Array:
        """(K, n) the log probability of each component together with each of a row's outcomes."""
        alpha = self.mixture.concentration[:, parameter] + seen.counts[parameter]
        scale = seen.log_weight[:, self.mixture.blocks.index[row]]
        return (scale - jnp.log(self.totals[:, row] + seen.totals[row]))[:, None] + jnp.log(alpha)

    def predictive(self, seen: Seen, state: Array, action: Array) -> tuple[Array, Array]:
        """(width,) a pair's edges, and the probability of each; 0 for the repeats that fill it."""
        mdp, row = self.mdp, self.pair_row[state, action]
        edge, used = window(mdp, self.width, state, action)
        mean = jnp.exp(self._log_joint(seen, row, mdp.parameter[edge])).sum(0)
        return edge, used * jnp.where(row == KNOWN, mdp.known[edge], mean)

    def _edge(self, state: Array, action: Array, next_state: Array) -> Array:
        """The first that explains a transition."""
        mdp, before = self.mdp, next_state
        if not mdp.full:
            edges, used = window(mdp, self.width, state, action)
            before = (used & (mdp.next_state[edges] < next_state)).sum()
        return mdp.first_edge[state * mdp.shape[1] + action] + before

    def after(self, seen: Seen, step: Step) -> Seen:
        """After a transition and its reward."""
        seen = self.observe(seen, step.state, step.action, step.next_state)
        if not (self.rewards and seen.rewards):
            return seen
        known = self.rewards.known[self._edge(step.state, step.action, step.next_state)]
        pair = step.state * self.mdp.shape[1] + step.action
        return seen._replace(rewards=seen.rewards.with_reward(pair, step.reward - known))

    def observe(self, seen: Seen, state: Array, action: Array, next_state: Array) -> Seen:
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
            joint = jnp.where(explains, self._log_joint(seen, row, parameter), -jnp.inf)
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

    def _reshared(self, seen: Seen, alpha: Array, key: Array | None = None) -> Seen:
        """Share the ambiguous transitions out again, under the concentrations `alpha` (D,)."""
        assert seen.shares is not None
        at = slice(-seen.shares.shape[1], None)
        clear = (seen.counts[at] - seen.shares.sum(0)).round()
        shares = reshared(self.sets, seen.shares, alpha[at] + clear, key)
        return seen._replace(counts=seen.counts.at[at].set(clear + shares.sum(0)), shares=shares)

    def components(self, seen: Seen) -> tuple[Array, Array, Array]:
        """α (K, D), and each row's total and weight (K, rows)."""
        weight = self.mixture.blocks.spread(jnp.exp(seen.log_weight))
        return self.mixture.concentration + seen.counts, self.totals + seen.totals, weight

    def by_pair(self, by_row: Array, known: float) -> Array:
        """(rows,) -> (S, A), with `known` for the pairs that have no unknown row."""
        return jnp.where(self.pair_row == KNOWN, known, by_row[self.pair_row])

    def mean(self, seen: Seen, added: Array = 0) -> Array:
        """(D,) E[θ]; or what is left of it once each row has `added` more counts elsewhere."""
        alpha, totals, weight = self.components(seen)
        return (alpha * self.mixture.rows.spread(weight / (totals + added))).sum(0)

    def draw(self, seen: Seen, key: Array) -> Array:
        """(D,) a draw of θ."""
        mixture, alpha = self.mixture, self.mixture.concentration[0]
        if not self.single:
            key, other = jax.random.split(key)
            component = mixture.per_parameter(jax.random.categorical(other, seen.log_weight, 0))
            alpha = jnp.take_along_axis(mixture.concentration, component[None], 0)[0]
        if self.sets is not None:
            key, other = jax.random.split(key)
            seen = self._reshared(seen, alpha, other)
        return dirichlets(key, mixture.rows, alpha + seen.counts, self.regime)

    def mean_world(self, seen: Seen) -> tuple[Array, Array | None]:
        """E[θ], and E[ρ] if rewards are unknown."""
        return self.mean(seen), self.rewards and self.rewards.update(seen.rewards).mean

    def draw_world(self, seen: Seen, key: Array) -> tuple[Array, Array | None]:
        """A draw of θ, and of ρ if rewards are unknown."""
        if self.rewards is None:
            return self.draw(seen, key), None
        key, other = jax.random.split(key)
        return self.draw(seen, key), self.rewards.update(seen.rewards).sample(other)

    def paying(self, rho: Array | None) -> Layout:
        """The layout with the rewards of one ρ."""
        return self.mdp if self.rewards is None else self.rewards.paying(self.mdp, rho)

    def model(self, theta: Array, rho: Array | None = None) -> Model:
        """The MDP of one θ and, if rewards are unknown, one ρ."""
        probability = self.mdp.probabilities(theta)
        return Model(probability, self.paying(rho).rewards(probability))
