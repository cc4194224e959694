"""A factored mixture of products of Dirichlets: Eq. 4.6 of Pavlov's thesis, block by block.

    B(θ) = Π_blocks Σ_k c_k Π_{rows of the block} Dir(θ_row; α_k)

After counts N it is again such a mixture, exactly:

    α_k ← α_k + N        c_k ← c_k · B(α_k + N) / B(α_k), renormalised

`Mixture.update` is that rule. For a single count j the ratio is α_kj / Σ α_k, over j's row, and
`log_joint` is that case, for the agents and planners that update one transition at a time.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from grl_ppl.arrays import Array, ByBlock, ByParameter, Floats, Ints, namespace
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors import dirichlet


def log_joint(log_weight: Array, alpha: Array, total: Array) -> Array:
    """(..., K, n) log P(component k, and a row's next outcome is j), on the host or in a kernel.

    `log_weight` (..., K) is that of the row's block, `alpha` (..., K, n) holds some of the row's
    concentrations, and `total` (..., K) is the sum of all of them. A column's sum is the outcome's
    predictive probability, and the column divided by that is the block's weights after it.
    """
    return log_weight[..., None] + namespace(alpha, total).log(alpha / total[..., None])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Mixture:
    """D parameters in rows, rows in B blocks, and up to K components in each block."""

    rows: Groups
    """The row of each parameter."""
    blocks: Groups
    """The block of each row."""
    concentration: ByParameter
    """(K, D) α."""
    log_weight: ByBlock
    """(K, B) log c; -inf where a block has fewer than K components."""

    @classmethod
    def single(cls, rows: Groups, concentration: ByParameter, blocks: Groups | None = None) -> Self:
        """Independent Dirichlet rows, in one block unless `blocks` is given."""
        blocks = blocks or Groups.of(np.zeros(rows.count))
        return cls(rows, blocks, concentration[None], np.zeros((1, blocks.count)))

    @property
    def components(self) -> ByBlock[Ints]:
        """The number of components of each block."""
        return np.asarray(np.isfinite(self.log_weight).sum(0))

    def per_parameter(self, by_block: ByBlock) -> ByParameter:
        """Each parameter gets its block's value."""
        return self.rows.spread(self.blocks.spread(by_block))

    def reweighted(self, counts: ByParameter[Floats]) -> tuple[ByBlock[Floats], Array]:
        """The log weights (..., K, B) after counts, and the counts' log evidence (...)."""
        by_row = dirichlet.log_relative_evidence(
            self.rows, self.concentration, counts[..., None, :]
        )
        joint = self.log_weight + self.blocks.sum(by_row)
        top = joint.max(-2, keepdims=True)
        rest = np.log(np.exp(joint - top).sum(-2, keepdims=True))
        common = dirichlet.log_best_likelihood(self.rows, counts).sum(-1)
        return joint - top - rest, common + (top + rest).sum((-2, -1))

    def update(self, counts: ByParameter[Floats]) -> Self:
        """The posterior after `counts`."""
        log_weight = self.reweighted(counts)[0] if counts.any() else self.log_weight
        return replace(self, concentration=self.concentration + counts, log_weight=log_weight)

    def log_evidence(self, counts: ByParameter[Floats]) -> float:
        """The log probability of observations with these counts, in the order that they came."""
        return float(self.reweighted(counts)[1])

    def _average(self, by_component: ByParameter[Floats]) -> ByParameter[Floats]:
        return np.asarray((self.per_parameter(np.exp(self.log_weight)) * by_component).sum(0))

    def mean(self) -> ByParameter[Floats]:
        """E[θ]."""
        return self._average(self.rows.normalise(self.concentration))

    def std(self) -> ByParameter[Floats]:
        """From the variance within components plus the variance between them."""
        rows, alpha = self.rows, self.concentration
        # Near 1, the complement has the digits.
        own: Floats = rows.normalise(np.asarray(alpha))
        means: Array = np.where(self.mean() > 0.5, rows.others(own), own)
        between = (means - self._average(means)) ** 2
        return np.sqrt(self._average(dirichlet.variance(rows, alpha) + between))

    def nearest_dirichlet(self) -> ByParameter[Floats]:
        """The concentrations of the independent Dirichlet rows nearest in KL divergence."""
        if len(self.concentration) == 1:
            return self.concentration[0]  # type: ignore[no-any-return]
        logs = self._average(dirichlet.expected_logs(self.rows, self.concentration))
        return dirichlet.maximum_likelihood(self.rows, logs)

    def log_draws(self, rng: np.random.Generator, n: int) -> ByParameter[Floats]:
        """(n, D) draws of log θ."""
        size = self.concentration.shape[1]
        alpha = np.broadcast_to(self.concentration[0], (n, size))
        if len(self.concentration) > 1:
            below = np.exp(self.log_weight).cumsum(0)
            uniform = rng.random((n, self.blocks.count)) * below[-1]
            component = (uniform[:, None] >= below[:-1]).sum(1)
            alpha = self.concentration[self.per_parameter(component), np.arange(size)]
        return dirichlet.log_draws(rng, self.rows, alpha)

    def log_densities(self, logs: ByParameter[Floats]) -> ByBlock[Floats]:
        """Log θ (n, D) -> (n, B) the log density of each block."""
        scale = self.log_weight - self.blocks.sum(dirichlet.log_beta(self.rows, self.concentration))
        densities = np.empty((len(logs), self.blocks.count))
        for block in range(self.blocks.count):
            at = self.rows.members(self.blocks.members(block))
            terms = scale[:, block] + logs[:, at] @ (self.concentration[:, at] - 1).T
            densities[:, block] = np.logaddexp.reduce(terms, axis=1)
        return densities

    def select(self, blocks: Ints) -> tuple[Self, Ints]:
        """The mixture over some of the blocks, given in order, and the parameters that it keeps."""
        rows = self.blocks.members(blocks)
        kept = self.rows.members(rows)
        part = type(self)(
            Groups.of(self.rows.index[kept]),
            Groups.of(self.blocks.index[rows]),
            self.concentration[:, kept],
            self.log_weight[:, blocks],
        )
        return part, kept
