"""Monomials in θ, and their expectations under a mixture belief.

    E[θ^n] = Π_blocks Σ_k c_k Π_rows B(α_k + n) / B(α_k)

For whole exponents each ratio is a product of factors α_j + r over factors Σα + r, with r = 0, 1, …
So the logs of many monomials' expectations come from one matrix product.
"""

from typing import NamedTuple, Self

import jax
import numpy as np
from scipy.special import logsumexp

from grl_ppl.agents.planners.budget import padded
from grl_ppl.agents.tracker import Seen, Tracker
from grl_ppl.arrays import Array, Floats, Ints, namespace
from grl_ppl.model.priors import dirichlet


class _Factors(NamedTuple):
    """The factors x[index] + r that some terms use."""

    index: Array
    r: Array
    """(F,)"""
    used: Array
    """(F, terms)"""

    @classmethod
    def of(cls, exponents: Ints) -> Self:
        """For (terms, n) exponents."""
        highest = exponents.max(0, initial=0)
        index, r = np.nonzero(highest[:, None] > np.arange(highest.max()))
        return cls(index, r, (exponents[:, index] > r).T * 1.0)

    def logs(self, before: Array, added: Array) -> Array:
        """(..., K, terms) the log of each term's product, where x is (K, n) plus (..., n)."""
        xp = namespace(before, added)
        logs = xp.log(before[:, self.index] + added[..., None, self.index] + self.r)
        flat = logs.reshape(int(np.prod(logs.shape[:-1])), len(self.r))  # One product is faster.
        return (flat @ self.used).reshape(*logs.shape[:-1], self.used.shape[1])


class Monomials(NamedTuple):
    """m monomials. A term is the part of one that lies in one block."""

    above: _Factors
    below: _Factors
    block: Array
    """(terms,)"""
    terms: Array
    """(terms, m) which make up each monomial."""

    @classmethod
    def of(cls, tracker: Tracker, exponents: Ints) -> Self:
        """From (m, D)."""
        rows, blocks = tracker.mixture.rows, tracker.mixture.blocks
        block_of = np.zeros_like(rows.index) if tracker.single else blocks.index[rows.index]
        monomial, entry = np.nonzero(exponents)
        monomial, block = np.unique([monomial, block_of[entry]], axis=1)
        parts = exponents[monomial] * (block_of == block[:, None])
        terms = (monomial[:, None] == np.arange(len(exponents))) * 1.0
        return cls(_Factors.of(parts), _Factors.of(rows.sum(parts)), block, terms)

    def padded(self) -> Self:
        """With factors and terms that nothing uses, and monomials that are 1."""
        return jax.tree.map(lambda a: padded(a, 0, 1), self)  # type: ignore[no-any-return]

    def log_means(self, tracker: Tracker, seen: Seen) -> Array:
        """(..., m) log E[θ^n], for any number of beliefs."""
        logs = self.above.logs(tracker.mixture.concentration, seen.counts)
        logs = logs - self.below.logs(tracker.totals, seen.totals)
        if tracker.single:
            return logs[..., 0, :] @ self.terms
        xp, logs = namespace(logs), logs + seen.log_weight[..., self.block]
        top = logs.max(-2)
        return (top + xp.log(xp.exp(logs - top[..., None, :]).sum(-2))) @ self.terms


def beliefs_after(tracker: Tracker, counts: Ints) -> tuple[Seen, Floats]:
    """The beliefs after each of (P, D) counts n, and (P,) log E[θ^n] before them."""
    mixture, added = tracker.mixture, counts * 1.0
    by_row = dirichlet.log_evidence(mixture.rows, mixture.concentration, added[:, None])
    joint = mixture.log_weight + mixture.blocks.sum(by_row)
    evidence = logsumexp(joint, axis=1, keepdims=True)
    return Seen(added, mixture.rows.sum(added), joint - evidence), evidence.sum((1, 2))


def one_more(tracker: Tracker, seen: Seen, entry: int) -> tuple[Seen, Floats]:
    """P beliefs after one more count on an entry of θ, and (P,) its probability under each."""
    mixture, (counts, totals, log_weight) = tracker.mixture, (a.copy() for a in seen[:3])
    row = mixture.rows.index[entry]
    alpha = mixture.concentration[:, entry] + counts[:, entry, None]
    means, block = (
        alpha / (tracker.totals[:, row] + totals[:, row, None]),
        mixture.blocks.index[row],
    )
    chance = (np.exp(log_weight[..., block]) * means).sum(1)
    log_weight[..., block] += np.log(means / chance[:, None])
    counts[:, entry] += 1
    totals[:, row] += 1
    return Seen(counts, totals, log_weight), chance
