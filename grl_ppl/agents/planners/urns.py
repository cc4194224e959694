"""A model from a mixture belief, drawn only as far as one simulation looks at it.

A simulation picks one component for each block. It then reveals each row of θ one outcome at a
time, by Pólya's urn (Blackwell and MacQueen 1973): after m outcomes of a row with concentrations α,

    the next is a copy of one of those m, with probability m / (m + Σα), or else a draw from α / Σα.

The outcomes have exactly the joint distribution that they have under a whole row θ ~ Dir(α), at a
cost that hardly depends on the row's length.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.planners.scalar import Unsigned, bisect, once, put, uniform
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import STATIC, Array, ByEdge, Index, Scalar
from grl_ppl.mdp.layout import KNOWN, Layout

CERTAIN = 2.0**80
"""The precision of a known row, which no number of copies can rival."""


class Revealed(NamedTuple):
    """What the present simulation has drawn from each urn."""

    outcomes: Array
    """(S · A · depth,)"""
    uses: Array
    """(S · A,) simulation i counts from i · depth, so that nothing has to be cleared for it."""


type Move = Callable[[Revealed, Index, Index, Scalar], tuple[Revealed, Scalar, Index]]
"""(revealed, simulation, pair, a uniform number) -> (revealed, reward, next state)."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Urns:
    """An urn for each row. Their outcomes lie end to end: θ's, and then the known edges."""

    urn: Array
    """(S · A,) of each pair."""
    first: Array
    last: Array
    """(S · A,) the ends of its outcomes."""
    block: Array
    """(S · A,)"""
    edge: ByEdge
    """Each pair's edges, in the order of their outcomes."""
    prior: Array
    """(K, outcomes + width) running sums of α within each urn, before anything is seen."""
    width: int = field(metadata=STATIC)

    @classmethod
    def of(cls, tracker: Tracker) -> Self:
        """Lay out the tracker's mixture."""
        mdp, mixture = tracker.mdp, tracker.mixture
        known, alpha = mdp.parameter == KNOWN, mixture.concentration
        outcome = np.where(known, alpha.shape[1] + known.cumsum() - 1, mdp.parameter)
        edge = np.lexsort((outcome, mdp.pair))
        first, used = np.zeros(mdp.available.size, int), mdp.possible.ravel()
        first[used] = outcome[edge[mdp.first_edge[:-1][used]]]
        last = first + np.maximum(np.diff(mdp.first_edge) - 1, 0)
        starts, urn = np.unique(first, return_inverse=True)
        weights = np.hstack([alpha, np.tile(CERTAIN * mdp.known[known], (len(alpha), 1))])
        prior = np.hstack([part.cumsum(1) for part in np.split(weights, starts, axis=1)])
        block = mixture.blocks.index[tracker.pair_row.ravel()]
        urn, first, last, block, edge = (
            a.astype(Unsigned) for a in (urn, first, last, block, edge)
        )
        prior = np.pad(prior, [(0, 0), (0, tracker.width)])
        return cls(urn, first, last, block, edge, prior, tracker.width)

    def refilled(self, below: Array, tracker: Tracker, seen: Statistics, pair: Index) -> Array:
        """The running sums `below`, with one pair's urn brought up to date."""
        first, place = self.first[pair], jnp.arange(self.width, dtype=Unsigned)
        changed = (first + place <= self.last[pair]) & (tracker.pair_row.ravel()[pair] != KNOWN)
        prior, old = (
            jax.lax.dynamic_slice_in_dim(a, first, self.width, 1) for a in (self.prior, below)
        )
        new = jnp.where(changed, prior + seen.counts[first + place].cumsum(), old)
        return jax.lax.dynamic_update_slice_in_dim(below, new, first, 1)

    def simulator(
        self, mdp: Layout, below: Array, log_weight: Array, seed: Array, depth: int
    ) -> tuple[Move, Revealed]:
        """For simulations 0, 1, 2 …, which run in turn and take at most `depth` steps each."""
        (components, blocks), pairs = log_weight.shape, len(self.urn)
        shares = jax.nn.softmax(log_weight, 0).cumsum(0).T.ravel()
        flat, first_edge = below.ravel(), mdp.first_edge.astype(Unsigned)
        results = jnp.stack([mdp.reward[self.edge], mdp.next_state[self.edge]], 1)

        def move(
            revealed: Revealed, simulation: Index, pair: Index, u: Scalar
        ) -> tuple[Revealed, Scalar, Index]:
            urn, first, last = self.urn[pair], self.first[pair], self.last[pair]
            if components > 1:
                block = self.block[pair]
                start, own = block * components, uniform(seed, simulation * blocks + block)
                component = bisect(shares, start, start + components - 1, own, components) - start
                first, last = (end + component * below.shape[1] for end in (first, last))
            m = jnp.maximum(revealed.uses[urn] - simulation * depth, 0)
            x = once(u * (m + flat[last]))
            fresh = bisect(flat, first, last, x - m, self.width) - first
            # The fresh draw waits in slot m, behind the earlier outcomes, and x picks a slot.
            slot, picked = (urn * depth + i.astype(Unsigned) for i in (m, jnp.minimum(x, m)))
            outcomes = put(revealed.outcomes, slot, fresh)
            outcomes = put(outcomes, slot, once(outcomes[picked]))
            reward, reached = once(results[first_edge[pair] + once(outcomes[slot])])
            uses = put(revealed.uses, urn, simulation * depth + m + 1)
            return Revealed(outcomes, uses), reward, reached.astype(Unsigned)

        return move, Revealed(jnp.zeros(pairs * depth, Unsigned), jnp.zeros(pairs, int))
