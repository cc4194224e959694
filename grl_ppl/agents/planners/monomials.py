"""Monomials in θ, and their expectations under a mixture belief.

    E[θ^n] = Π_blocks Σ_k c_k Π_rows B(α_k + n) / B(α_k)

For whole exponents each ratio is a product of factors α_j + r over factors Σα + r, with r = 0, 1, …
So the logs of many monomials' expectations come from one matrix product.
"""

from typing import NamedTuple, Self

import jax
import numpy as np

from grl_ppl.agents.planners.budget import padded
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import Array, ByParameter, Floats, Ints, namespace


class _Factors(NamedTuple):
    """The factors x[index] + r that some terms use."""

    index: Array
    r: Array
    """(F,)"""
    used: Array
    """(F, terms)"""

    @classmethod
    def of(cls, exponents: Ints) -> Self:
        """The factors of terms with these exponents (terms, n)."""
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
    def of(cls, tracker: Tracker, exponents: ByParameter[Ints]) -> Self:
        """The monomials with these exponents (m, D)."""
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

    def log_means(self, tracker: Tracker, seen: Statistics) -> Array:
        """(..., m) log E[θ^n], for any number of beliefs."""
        logs = self.above.logs(tracker.mixture.concentration, seen.counts)
        logs = logs - self.below.logs(tracker.totals, seen.totals)
        if tracker.single:
            return logs[..., 0, :] @ self.terms
        xp, logs = namespace(logs), logs + seen.log_weight[..., self.block]
        top = logs.max(-2)
        return (top + xp.log(xp.exp(logs - top[..., None, :]).sum(-2))) @ self.terms


def beliefs_after(tracker: Tracker, counts: ByParameter[Ints]) -> tuple[Statistics, Floats]:
    """The beliefs after each of (P, D) counts n, and (P,) log E[θ^n] before them."""
    log_weight, log_evidence = tracker.mixture.reweighted(added := counts * 1.0)
    return Statistics(added, tracker.mixture.rows.sum(added), log_weight), log_evidence


def one_more(tracker: Tracker, seen: Statistics, entry: int) -> tuple[Statistics, Floats]:
    """P beliefs after one more count on an entry of θ, and (P,) its probability under each."""
    mixture, (counts, totals, log_weight) = tracker.mixture, (a.copy() for a in seen[:3])
    row = mixture.rows.index[entry]
    joint = tracker.log_joint(seen, row, [entry])[..., 0]
    log_chance = np.logaddexp.reduce(joint, axis=1)
    log_weight[..., mixture.blocks.index[row]] = joint - log_chance[:, None]
    counts[:, entry] += 1
    totals[:, row] += 1
    return Statistics(counts, totals, log_weight), np.exp(log_chance)
